"""An ensemble of `Seq2Seq` models that write one output together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

import keras

from kseq.layers.types import Config, Shape, Tensor
from kseq.search import Scorer, Search
from kseq.search.base import log_softmax
from kseq.search.wrapping import ensemble_scorer, log_mean_exp
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq
from kseq.tasks.seq2seq.model.teacher import Teacher
from kseq.training import Schedule


@keras.saving.register_keras_serializable("kseq")
class Ensemble(Teacher):
    """Averages the probabilities of several `Seq2Seq` models at each step of a search.

    It predicts, saves and exports as they do.

    Args:
        members: Trained models of one vocabulary, with any networks. It keeps copies of them,
            each with its calibration. Limits, search and attention are the first member's.
        search: The search that `predict` and export use by default, if not the first member's.
        **kwargs: As for `Seq2Seq`. The `constraints` are by default those of all the members.

    >>> first = Seq2Seq.for_data(["one two"], ["eins zwei"], architecture="gru")
    >>> second = Seq2Seq.for_data(["one two"], ["eins zwei"], architecture="lstm")
    >>> len(Ensemble([first, second]).members)
    2
    """

    saved_parts = ("members", "search")

    def __init__(
        self, members: Sequence[Seq2Seq], *, search: Search | None = None, **kwargs: Any
    ) -> None:
        _check_members(members)
        rules = dict.fromkeys(rule for member in members for rule in member.constraints)
        kwargs.setdefault("constraints", list(rules))
        super().__init__(**kwargs)
        self.members = [_inference_copy(member) for member in members]
        self.codec, self.search = members[0].codec, search or members[0].search
        self.ensure_built()

    @property
    def is_calibrated(self) -> bool:
        return all(member.is_calibrated for member in self.members)

    def build(self, input_shape: Shape | None = None) -> None:
        """Does nothing, because the members are already built."""

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        return log_mean_exp([log_softmax(member(inputs)) for member in self._synced_members()])

    def scorer(self, source: Tensor) -> Scorer:
        return ensemble_scorer([member.scorer(source) for member in self._synced_members()])

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        members = self._synced_members()
        return log_mean_exp([member.step_scores(inputs, expected) for member in members])

    def attention_along(self, source: Tensor, expected: Tensor) -> Tensor:
        return self._synced_members()[0].attention_along(source, expected)

    def _synced_members(self) -> list[Seq2Seq]:
        """Returns the members, after giving each the ensemble's current `max_target_length`."""
        for member in self.members:
            member.codec = replace(member.codec, max_target_length=self.max_target_length)
        return list(self.members)

    def _graph_settings(self) -> object:
        settings = [(member.calibrator, member.corrections) for member in self.members]
        return super()._graph_settings(), settings

    def fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises `ValueError`, because an ensemble's members are trained separately."""
        raise ValueError("An ensemble does not train. Train its members apart, then join them.")

    def default_schedule(self) -> Schedule:
        return self.members[0].default_schedule()

    def facts(self) -> dict[str, str]:
        decoders = ", ".join(type(member.decoder).__name__ for member in self.members)
        return {"members": decoders} | super().facts()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        model = super().from_config({name: config[name] for name in config.keys() - {"codec"}})
        model.codec = Codec.from_config(config["codec"])
        return model


def _check_members(members: Sequence[Seq2Seq]) -> None:
    """Raises `ValueError` unless the probabilities of `members` can be averaged."""
    if len(members) < 2 or not all(isinstance(member, Seq2Seq) for member in members):
        raise ValueError("An ensemble needs a list of at least two Seq2Seq models.")

    def vocabulary(codec: Codec) -> object:
        tokenizers = codec.source_tokenizer, codec.target_tokenizer
        sizes = codec.source_vocabulary_size, codec.target_vocabulary_size
        pieces = [tokenizer and tokenizer.vocabulary() for tokenizer in tokenizers]
        return pieces, sizes, codec.special_ids, codec.source_prefix

    for number, member in enumerate(members, 1):
        if vocabulary(member.codec) != vocabulary(members[0].codec):
            raise ValueError(
                f"Member {number} has another vocabulary or source prefix than the first. "
                "Make them from the same text, or give them the same tokenizers."
            )
        if member.is_global or member.shortlist:
            raise ValueError(
                f"Member {number} has global scores or a shortlist, so it has no probabilities "
                "of all tokens to average."
            )


def _inference_copy(member: Seq2Seq) -> Seq2Seq:
    """Returns a copy of `member` without its optimizer and objective, whose weights come last."""
    member.ensure_built()
    copy = type(member).from_config(member.get_config())
    copy.ensure_built()
    # `set_weights` would drop the calibrator, which suits these weights.
    for weight, original in zip(copy.weights, member.weights, strict=False):
        weight.assign(original)
    return copy
