"""The `TransformerLanguageModel`, which continues texts and holds conversations."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.calibration import Calibrator
from kseq.data.batching.batcher import BatchShape, pad
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights, padded_feed
from kseq.data.inputs import Item, as_items
from kseq.data.results import Hypothesis, LengthLimit
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import GlobalScores
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import transfer
from kseq.models.graphs import run_in_batches
from kseq.networks import DecoderOnlyTransformer
from kseq.objectives import Likelihood, TokenLoss
from kseq.objectives.sequence import gather_tokens
from kseq.search import Constraint, Greedy, Scorer, Search
from kseq.search.base import log_softmax
from kseq.search.constraints import banned_texts
from kseq.tasks.language.data.chat_template import ChatTemplate
from kseq.tasks.language.data.feed import TextFeed, weights_by_token
from kseq.tasks.language.data.lines import as_stream
from kseq.tasks.language.data.messages import as_messages
from kseq.tasks.language.data.passages import Passage, UnusableError
from kseq.tasks.language.data.steps.job import text_job
from kseq.tasks.language.data.steps.shared import Settings
from kseq.tasks.language.data.transformer_predictor import TransformerPredictor
from kseq.tasks.language.model import spacing
from kseq.tasks.language.model.base import Continuer
from kseq.tasks.language.model.cached_network import JobSearch, KerasNetwork, LastJob
from kseq.tasks.seq2seq.data.codec import Codec, Pair
from kseq.tasks.seq2seq.model.normalization import Normalizing
from kseq.text.protocol import Step
from kseq.training import Schedule, lora
from kseq.training.adapter import BatchAdapter


@keras.saving.register_keras_serializable("kseq")
class TransformerLanguageModel(Continuer, Normalizing, TransformerPredictor):
    """A decoder-only Transformer that continues a prompt, answers messages and suggests words.

    Get one from `kseq.import_model`, or from `LanguageModel.for_data(lines, "transformer")`.

    `fit` takes lines, which it reads as one long text, or conversations, of which it learns the
    answers. There is no `y`. A call takes ids `(batch, time)`, and returns the logits of the token
    that follows each.

    Args:
        decoder: The network.
        tokenizer: The tokenizer of the text.
        prompt_start: The ids that are put before any prompt. By default it is the end token, which
            comes before each line in training.
        chat_template: The ids around messages. By default each follows its speaker's name.
        window: The tokens in a row of a batch of lines. Unless the network is pretrained, the two
            limits may add up to no more.
        is_pretrained: Whether `fit` takes the small steps that keep what the network has learnt.
        search: The search that continues a prompt; `Greedy()` if None.
        constraints: Constraints on the continuations. A `Ban` also applies to suggestions.
        max_source_length: The most tokens in a prompt, or in the conversation before an answer.
        max_target_length: The most tokens in a continuation or an answer.
        **kwargs: Arguments of `keras.Model`, such as `name`.

    Attributes:
        lora_rank: The rank that `enable_lora` was given, or None.
    """

    saved_parts = (
        *("decoder", "prompt_start", "window", "is_pretrained"),
        *("search", "calibrator", "is_global"),
    )
    stream_window = None

    def __init__(
        self,
        decoder: DecoderOnlyTransformer,
        tokenizer: Tokenizer,
        *,
        prompt_start: Sequence[int] | None = None,
        chat_template: ChatTemplate | None = None,
        window: int = 256,
        is_pretrained: bool = False,
        search: Search | None = None,
        constraints: Sequence[Constraint] = (),
        max_source_length: int = 192,
        max_target_length: int = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(constraints=constraints, **kwargs)
        if not isinstance(decoder, DecoderOnlyTransformer):
            raise ValueError(f"Expected a DecoderOnlyTransformer, not {type(decoder).__name__}.")
        if window < 1:
            raise ValueError(f"window must be at least 1, not {window}.")
        tokenizer, size = as_tokenizer(tokenizer), decoder.vocabulary_size
        if type(tokenizer) is Tokenizer and tokenizer.vocabulary_size != size:
            raise ValueError(f"The decoder needs the tokenizer's {tokenizer.vocabulary_size} ids.")
        start = [tokenizer.special_ids.end] if prompt_start is None else prompt_start
        self.decoder, self.prompt_start = decoder, tuple(map(int, start))
        self.chat_template = chat_template or ChatTemplate.plain(tokenizer)
        self.window, self.is_pretrained = window, is_pretrained
        self.lora_rank: int | None = None
        self._job = LastJob()
        self.turn = threading.RLock()
        codec = Codec.with_one_tokenizer(tokenizer, max_source_length, max_target_length)
        self.codec = replace(codec, source_vocabulary_size=size, target_vocabulary_size=size)
        self.search = self.resolve_search(search or Greedy())

    @property
    def context_length(self) -> int:
        """The most tokens that the network reads at once: a prompt and its continuation."""
        self._check_limits()
        return int(self.max_source_length + self.max_target_length)

    def _check_limits(self) -> None:
        """Raises `ValueError` if the limits reach past the distances that the network knows."""
        length, style = self.max_source_length + self.max_target_length, self.decoder.stack.style
        total = f"max_source_length and max_target_length add up to {length}"
        has_limit = self.is_pretrained or style.positions == "learned"
        if has_limit and max(length, self.window) > style.max_positions:
            raise ValueError(
                f"The network has {style.max_positions} positions, but {total}, and window is "
                f"{self.window}. Lower them."
            )
        if not self.is_pretrained and length > self.window:
            raise ValueError(
                f"The network learns to read {self.window} tokens, but {total}. It would fail at "
                "the longer distances. Lower them, or train with a larger window."
            )

    def enable_lora(self, rank: int = 16) -> None:
        """Freezes the weights, and lets `fit` learn a change of low rank to each block's matrices.

        This is Keras's own LoRA (Hu et al. 2021). Saving and export merge the change.

        Args:
            rank: The rank of each matrix's change.
        """
        if self.lora_rank:
            raise ValueError(f"LoRA is enabled already, with the rank {self.lora_rank}.")
        if rank < 1:
            raise ValueError(f"LoRA's rank must be at least 1, not {rank}.")
        self.ensure_built()
        frozen = list(self.decoder.weights)
        for block in self.decoder.stack.blocks:
            lora.enable(block, rank)
        self._freeze(frozen)
        self.lora_rank = rank

    def build(self, input_shape: Shape | None = None) -> None:
        self._build_decoder((None, None, self.decoder.units))

    def encode(self, source: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns the vectors of padded prompts, after `prompt_start`, and their mask."""
        lengths = self.prompt_lengths(source)[:, None]
        # With no `prompt_start`, the end token stands in for a blank prompt.
        start = np.array(self.prompt_start or [self.special_ids.end], "int32")
        is_started = ops.equal(lengths, 0) | bool(self.prompt_start)
        tokens = ops.concatenate([ops.zeros_like(lengths) + start, source], axis=1)
        is_real = ops.arange(ops.shape(source)[1]) < lengths
        mask = ops.concatenate([ops.repeat(is_started, len(start), axis=1), is_real], axis=1)
        return self.decoder.embed(tokens), mask

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        """Returns logits for ids, or for `(prompts, continuations after the start id)`."""
        if not isinstance(inputs, tuple | list):
            return self.decoder(inputs, training=training)
        memory, mask = self.encode(inputs[0])
        return self.decoder(inputs[1], memory, memory_mask=mask, training=training)

    def scorer(self, source: Tensor) -> Scorer:
        return self.vector_scorer(*self.encode(source))

    def vector_scorer(self, vectors: Tensor, mask: Tensor) -> Scorer:
        """Returns the scorer that continues embedded prompts, with the model's calibration."""
        scorer = self.network_scorer(vectors, mask)
        return self.calibrator(scorer) if self.calibrator else scorer

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        logits = self(inputs)
        if self.is_global:
            return self.global_scores.score_tokens(logits, log_softmax(logits))
        return self.log_probabilities(logits)

    def checked_settings(self, *settings: Any) -> tuple[Search, tuple[Constraint, ...]]:
        self._check_limits()
        search, rules = super().checked_settings(*settings)
        return search, tuple(spacing.with_both_spellings(self.tokenizer, rule) for rule in rules)

    def generate(
        self, sources: Iterable[Item], *args: Any, **options: Any
    ) -> list[list[Hypothesis]]:
        """Searches for each prompt's best continuations, with their scores.

        Args:
            sources: The prompts, as texts or lists of ids.
            *args: As for `LanguageModel.generate`.
            **options: As for `LanguageModel.generate`, such as `search` and `constraints`.

        Returns:
            For each prompt its hypotheses, best first.
        """
        if options.get("prefixes") is not None:
            sources = as_items(sources, "sources")
            options["prefixes"] = spacing.after_prompts(
                self.tokenizer, sources, options["prefixes"]
            )
        return super().generate(sources, *args, **options)

    def token_scores(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[np.ndarray]:
        prompts = as_items(sources, "prompts")
        return super().token_scores(
            prompts, spacing.after_prompts(self.tokenizer, prompts, targets)
        )

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """Returns the log-probabilities of the next token, which are calibrated if the model is."""
        scores, end = log_softmax(logits), self.special_ids.end
        return self.calibrator.calibrate(scores, end, None) if self.calibrator else scores

    def calibrate(
        self, x: Iterable[Any], y: Iterable[Item] | None = None, method: str | None = None
    ) -> Calibrator:
        """Fits a temperature on held-out text, so that each output has a `confidence`.

        Args:
            x: Lines or conversations that the model was not trained on; or prompts.
            y: With prompts, the continuation of each.
            method: "temperature", the only one that needs no attention to a source.

        Returns:
            The fitted calibrator, which is also stored in `calibrator`.
        """
        if y is None:
            pairs = [pair for one in self.encode_all(x, None, 0.1) for pair in self._pairs(one)]
            x, y = [prompt for prompt, _ in pairs], [answer for _, answer in pairs]
        prompts = as_items(x, "prompts")
        return super().calibrate(prompts, spacing.after_prompts(self.tokenizer, prompts, y), method)

    def job_settings(self, search: Search, constraints: Sequence[Constraint]) -> Settings:
        """Returns what the steps of a job know of the model."""
        return Settings(
            self.tokenizer,
            self.decoder.vocabulary_size,
            self.prompt_start,
            self.chat_template,
            self.max_source_length,
            self.max_target_length,
            LengthLimit(search),
            banned_texts(constraints),
        )

    def job_steps(self) -> dict[str, Step]:
        search, constraints = self.checked_settings(None, None, False)

        def new_steps() -> dict[str, Step]:
            settings = self.job_settings(search, constraints)
            chooser = JobSearch(self, search, constraints)
            network = KerasNetwork(self, chooser, settings.capacity, self._cached_graph)
            job = text_job(settings, network)
            return {name: partial(job.run, name) for name in job.steps}

        return self._job.get((search, constraints, self._graph_settings()), new_steps)

    def token_scores_along(self, texts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns the log-probability of each text's ids but the first, with no cache."""

        def scores(ids: Tensor) -> dict[str, Tensor]:
            return {"scores": gather_tokens(self.log_probabilities(self(ids[:, :-1])), ids[:, 1:])}

        def collate(batch: list[Any], shape: BatchShape) -> np.ndarray:
            return pad(batch, self.special_ids.pad, shape)

        rows = dict(run_in_batches(self._cached_graph("along", scores), texts, collate, 1))
        return [rows[n]["scores"][: len(ids) - 1] for n, ids in enumerate(texts)]

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        """Yields a line's ids, or each `Passage` of a conversation."""
        encode, has_lines = self.conversation_encoder(), None
        for row in rows:
            has_lines = isinstance(row.x, str) if has_lines is None else has_lines
            if isinstance(row.x, str) != has_lines:
                raise ValueError(f"Give lines or conversations, but line {row.line} mixes them.")
            if not has_lines:
                try:
                    yield from ((row, one) for one in encode(as_messages(row.x, row.line)))
                except UnusableError as error:
                    skipped.add(f"line {row.line}", str(error))
            elif row.x.strip():
                yield row, as_stream(self.tokenizer, [row.x])

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        if not isinstance(self.objective, Likelihood | TokenLoss):
            return self._pair_batches(examples, weights, batching)
        if not isinstance(examples[0], Passage):
            stream, by_token = np.concatenate(examples), weights_by_token(weights, examples)
            return TextFeed(stream, self.special_ids.pad, self.window, batching, by_token, False)

        def collate(indices: np.ndarray, shape: BatchShape) -> Arrays:
            pad_id, passages = self.special_ids.pad, [examples[index] for index in indices]
            targets = [np.where(is_learnt, ids, pad_id)[1:] for ids, is_learnt in passages]
            inputs = [ids[:-1] for ids, _ in passages]
            return pad(inputs, pad_id, shape), pad(targets, pad_id, shape)

        lengths = [[len(passage.tokens) - 1] for passage in examples]
        return padded_feed(lengths, collate, lambda: chain(*examples), batching, weights)

    def _pair_batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        """Returns batches of prompts and answers, for an objective that generates its own."""
        pairs = [self._pairs(example) for example in examples]
        by_pair = weights and [w for w, own in zip(weights, pairs, strict=True) for _ in own]
        return super().batches([pair for own in pairs for pair in own], by_pair, batching)

    def _pairs(self, example: Passage | np.ndarray) -> list[Pair]:
        """Returns each answer with all that is before it. A line answers a blank prompt."""
        end = self.special_ids.end
        if not isinstance(example, Passage):
            return [([end], example[:-1].tolist())]
        ids, first = example.tokens.tolist(), len(self.prompt_start)
        return [
            ([*ids[first:start], end], ids[start : stop - 1]) for start, stop in example.answers()
        ]

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        self._drop_calibrator()
        if batching:
            lora.revive(self)
        try:
            yield
        finally:
            self._job.clear()

    def _graph_settings(self) -> object:
        own = (
            self.prompt_start,
            self.chat_template,
            self.calibrator,
            id(self.global_scores),
            self.lora_rank,
        )
        return super()._graph_settings(), own

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return transfer.optimizer() if self.is_pretrained else super().default_optimizer()

    def default_schedule(self) -> Schedule:
        if not self.is_pretrained:
            return Schedule(peak=0.08 / self.decoder.units**0.5)
        return Schedule(peak=1e-3 if self.lora_rank else 1e-4, warmup_steps=20, decay=0.9)

    def default_steps(self, steps_per_pass: int) -> int:
        if self.is_pretrained:
            return 3 * steps_per_pass
        return super().default_steps(steps_per_pass)

    def default_batch_tokens(self) -> int:
        return transfer.BATCH_TOKENS if self.is_pretrained else super().default_batch_tokens()

    def get_build_config(self) -> Config:
        return super().get_build_config() | {"lora_rank": self.lora_rank}

    def build_from_config(self, config: Config) -> None:
        if config["lora_rank"]:
            self.enable_lora(config["lora_rank"])
        super().build_from_config(config)

    def get_config(self) -> Config:
        return super().get_config() | {"chat_template": self.chat_template.get_config()}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        arguments = dict(config)
        codec = Codec.from_config(arguments.pop("codec"))
        calibrator, is_global = arguments.pop("calibrator"), arguments.pop("is_global")
        arguments.update(
            tokenizer=codec.target_tokenizer, max_target_length=codec.max_target_length
        )
        arguments["chat_template"] = ChatTemplate.from_config(config["chat_template"])
        model = super().from_config(arguments)
        model.codec = codec  # It has the settings that were changed after construction.
        model.calibrator = keras.saving.deserialize_keras_object(calibrator)
        model.global_scores = GlobalScores() if is_global else None
        return model
