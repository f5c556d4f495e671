"""The image captioning model."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Feed
from kseq.data.incomplete import allow_incomplete
from kseq.data.inputs import MAX_LENGTH, as_items
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.factory import make_tokenizer
from kseq.data.tokenizers.tokenizer import SPACE_PIECES, Tokenizer
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.array_to_sequence import ArrayToSequence
from kseq.models.decoding import length_mask
from kseq.networks import Decoder, RecurrentDecoder
from kseq.pretrained.checkpoint import Checkpoint
from kseq.pretrained.vision import load_image_encoder
from kseq.search import Beam, Scorer, Search
from kseq.search.beam import LENGTH_SLACK
from kseq.tasks.caption.data import CaptionCodec, image_key, read_image
from kseq.tasks.caption.naming import WordDetector

DINOV2_SMALL = "facebook/dinov2-small"
IMAGENET_MEAN, IMAGENET_SCALE = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

_IMAGES_AT_ONCE = 16
_FEW_CAPTIONS = 5_000
_MAX_SUBWORDS = 8_000  # Far more than few captions need, so that a noun is one token.
_SIZES = dict.fromkeys(["lstm", "gru", "rnn"], presets.RECURRENT_SIZES)


@keras.saving.register_keras_serializable("kseq")
class Captioner(ArrayToSequence):
    """A model that describes an image, attending to its regions.

    It follows Xu et al. 2015, "Show, Attend and Tell". An image is anything that
    `kseq.data.read_image` takes. The backbone is frozen, so `fit` runs it once for each image,
    and a call takes its `regions` as steps.

    Args:
        backbone: Any Keras layer from `(batch, size, size, 3)` to `(batch, rows, rows, features)`.
        decoder: The network that generates the caption from the regions.
        codec: The image size, and the tokenizer and length limit of the captions.
        mean: The red, green and blue values, from 0 to 255, to subtract for the backbone.
        scale: The red, green and blue values to divide by after that.
        dropout: The dropout rate on the regions' features.
        coverage_weight: The weight of `coverage_loss` in training. It needs a `RecurrentDecoder`.
        naming_weight: How strongly a search favours the words that a `WordDetector` finds in the
            picture. `fit` solves for that detector. With 0 there is none.
        search: The search that decodes, or None for `Beam()`.
        **kwargs: Arguments for `keras.Model`, such as `name`.
    """

    task = "caption"
    saved_parts = ("backbone", "decoder", "search", "dropout", "coverage_weight", "naming_weight")
    stream_window = None  # A dataset is read whole, or the backbone would run in every epoch.
    codec: CaptionCodec

    def __init__(
        self,
        backbone: keras.layers.Layer,
        decoder: Decoder,
        codec: CaptionCodec,
        *,
        mean: Sequence[float] = IMAGENET_MEAN,
        scale: Sequence[float] = IMAGENET_SCALE,
        dropout: float = 0.1,
        coverage_weight: float = 0.0,
        naming_weight: float = 0.0,
        search: Search | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(decoder, codec, search or Beam(), **kwargs)
        if coverage_weight and not (isinstance(decoder, RecurrentDecoder) and decoder.attends):
            raise ValueError("coverage_weight needs a RecurrentDecoder that attends.")
        if not 0 <= naming_weight <= 100:
            raise ValueError(f"naming_weight must be 0 to 100, not {naming_weight}.")
        self.backbone, self.special_ids = backbone, codec.tokenizer.special_ids
        self.backbone.trainable = False
        self.mean, self.scale = (np.full(3, rgb, "float32") for rgb in (mean, scale))
        self.dropout, self.coverage_weight = dropout, coverage_weight
        self.naming_weight = naming_weight
        self.detector = (
            WordDetector(codec.tokenizer.spellings(), naming_weight) if naming_weight else None
        )
        dtype = self.dtype_policy
        self.region_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)
        self.region_dropout = keras.layers.Dropout(dropout, (None, 1, None), dtype=dtype)
        self.region_projection = keras.layers.Dense(decoder.units, dtype=dtype)
        self.scene_projection = keras.layers.Dense(decoder.units, dtype=dtype)

    @classmethod
    def for_data(
        cls,
        images: Iterable[Any],
        captions: Iterable[str] | None = None,
        architecture: str = "lstm",
        size: str = "tiny",
        *,
        backbone: Any = DINOV2_SMALL,
        image_size: int = CaptionCodec.image_size,
        tokenizer: Any = "subword",
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "Captioner":
        """Builds a captioner with a pretrained backbone, and an untrained decoder for `captions`.

        Args:
            images: The training images, or a dataset of images and captions.
            captions: The caption of each image, or None with a dataset.
            architecture: The decoder's cell: "lstm", "gru" or "rnn".
            size: The decoder's size: "tiny", "small", "base" or "big".
            backbone: A DINOv2 checkpoint's name on the Hugging Face Hub or its folder, a keras-nlp
                preset, or a layer.
            image_size: The side of the square to which each image is resized, in pixels.
            tokenizer: The kind of tokenizer to learn, or a tokenizer. See `Seq2Seq.for_data`.
            vocabulary_size: The most tokens to keep. See `Tokenizer.learn`.
            min_rows: A piece longer than a character is kept only if this many captions use it.
            dropout: The dropout rate. By default it is high for few pictures, and falls to 0.1.
            **kwargs: Arguments for the constructor, such as `naming_weight`.

        Returns:
            The built model.
        """
        _, captions = cls.as_lists(images, captions)
        shape = presets.named_size(architecture, size, _SIZES)
        texts = as_items(captions, "captions")
        if invalid := [text for text in texts if not isinstance(text, str)]:
            raise ValueError(f"A caption is text, not {invalid[0]!r:.60}. Drop empty cells.")
        learned = _learn_tokenizer(list(map(str, texts)), tokenizer, vocabulary_size, min_rows)
        lengths = [len(learned.encode(str(text))) + 1 for text in texts]
        limit = min(max(*lengths, CaptionCodec.max_target_length), MAX_LENGTH)
        codec = CaptionCodec(learned, image_size, limit)
        # With few captions, a decoder would learn them by heart from any handful of a picture's
        # features, and has seen most nouns too seldom to trust them.
        scarcity = float(np.clip(_FEW_CAPTIONS / (_FEW_CAPTIONS + len(texts)), 0.1, 0.8))
        settings: dict[str, Any] = {
            "dropout": scarcity if dropout is None else dropout,
            "naming_weight": 4 * scarcity,
        }
        if dropout is None:
            dropout = 0.5 if len(texts) < 400 * shape.units else 0.1
        sizes = learned.vocabulary_size, shape.units, shape.decoder_layers
        decoder = RecurrentDecoder(*sizes, architecture, "bahdanau", dropout=dropout)
        backbone = _load_backbone(backbone, image_size) if isinstance(backbone, str) else backbone
        # Length is favoured strongly, but only up to that of the mean caption.
        regions, _ = _regions_shape(backbone, image_size)
        ratio = max(float(np.mean(lengths)) - LENGTH_SLACK, 1) / regions
        settings["search"] = Beam(length_penalty=2.0, length_ratio=ratio)
        model = cls(backbone, decoder, codec, **settings | kwargs)
        model.ensure_built()
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        _, features = _regions_shape(self.backbone, self.codec.image_size)
        layers = [self.region_norm, self.region_projection, self.scene_projection, self.detector]
        for layer in filter(None, layers):
            layer.build((None, None, features))
        self._build_decoder((None, None, self.decoder.units))

    def regions(self, pixels: Tensor) -> Tensor:
        """Returns the backbone's features `(batch, regions, features)`, with regions row by row.

        `pixels` is `(batch, size, size, 3)`, from 0 to 255.
        """
        grid = self.backbone((pixels - self.mean) / self.scale, training=False)
        return ops.reshape(grid, (-1, grid.shape[1] * grid.shape[2], grid.shape[3]))

    def encode(
        self, steps: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the decoder's memory for the regions' features in `steps`, and its mask."""
        mask = length_mask(steps, lengths)
        regions = self.region_dropout(self.region_norm(steps), training=training)
        real = ops.cast(mask[..., None], regions.dtype)
        count = ops.maximum(ops.sum(real, 1)[:, None], 1)
        scene = ops.sum(regions * real, 1, keepdims=True) / count
        # A recurrent decoder starts from the memory's ends, which are only two corners of the
        # image. So the mean of all regions is added to each.
        return self.region_projection(regions) + self.scene_projection(scene), mask

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        if not (training and self.coverage_weight):
            return super().call(inputs, training)
        (memory, mask), decoder_ids = self.encode(inputs[0], inputs[1], training), inputs[2]
        logits, attention = self.decoder.logits_and_attention(decoder_ids, memory, mask, training)
        real = ops.not_equal(decoder_ids, self.special_ids.pad)
        self.add_loss(self.coverage_weight * coverage_loss(attention, real, mask))
        return logits

    def scorer(self, pixels: Tensor) -> Scorer:
        regions = self.regions(pixels)
        # Computed from the data, as a search's buffers can grow only if its mask is not constant.
        lengths = ops.sum(ops.cast(regions[..., 0] > -np.inf, "int32"), axis=1)
        scorer = super().scorer(regions, lengths)
        return self.detector.steer(scorer, regions) if self.detector else scorer

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        scores, (regions, _, decoder_ids) = super().step_scores(inputs, expected), inputs
        return self.detector.steer_steps(scores, regions, decoder_ids) if self.detector else scores

    @contextmanager
    def _feed_scope(self, feed: Feed) -> Iterator[None]:
        if self.detector:
            self.detector.solve(itertools.islice(feed.repeat(), len(feed)))
        yield

    def encode_inputs(self, x: Sequence[Any]) -> list[np.ndarray]:
        """Returns the regions' features of each image. An image that repeats is encoded once."""
        x = list(x)  # An array makes a new view on each access, and views could share an id.
        keys = list(map(image_key, x))
        firsts = list({key: index for index, key in reversed(list(enumerate(keys)))}.values())
        graph = self._cached_graph("regions", self.regions)
        regions: dict[Any, np.ndarray] = {}
        for start in range(0, len(firsts), _IMAGES_AT_ONCE):
            indices = firsts[start : start + _IMAGES_AT_ONCE]
            pixels = self.codec.batch([self.codec.encode(x[n], n + 1) for n in indices])["pixels"]
            regions.update(zip((keys[index] for index in indices), graph(pixels), strict=True))
        return [regions[key] for key in keys]

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        limit = self.codec.max_target_length
        for row in rows:
            if not (ids := self.codec.encode_target(row.y, row.line)):
                skipped.add(f"line {row.line}", "have no caption")
            elif len(ids) > limit:
                skipped.add(reprlib.repr(row.y), f"exceed the limit of {limit} tokens")
            else:
                yield row, (row.x, ids)

    def plot_attention(self, image: Any) -> Any:
        """Captions an image, and plots the regions that each word attended to.

        Args:
            image: Anything that `kseq.data.read_image` takes.

        Returns:
            A Matplotlib figure, with a panel for each word.
        """
        from kseq.tasks.caption.plot import draw_attention

        best, tokenizer = allow_incomplete(self.generate, [image])[0][0], self.codec.tokenizer
        if best.error:
            raise ValueError(best.error)
        if best.attention is None or not best.tokens:
            raise ValueError("The plot needs a decoder that attends, and a caption with a word.")
        pieces = tokenizer.pieces(best.tokens)
        starts = [n for n, piece in enumerate(pieces) if not n or piece.startswith(SPACE_PIECES)]
        words = [tokenizer.decode(ids).strip() for ids in np.split(best.tokens, starts[1:])]
        return draw_attention(read_image(image), best.attention[starts], words)

    def get_config(self) -> Config:
        return {**super().get_config(), "mean": self.mean.tolist(), "scale": self.scale.tolist()}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return super().from_config({**config, "codec": CaptionCodec.from_config(config["codec"])})


def coverage_loss(attention: Tensor, step_mask: Tensor, region_mask: Tensor) -> Tensor:
    """Returns the sum over regions of `(1 - total attention) ** 2`, per decoder step in the batch.

    `attention` is `(batch, time, regions)`. The masks are false at padded steps and regions.
    """
    real = ops.cast(step_mask, "float32")
    totals = ops.sum(ops.cast(attention, "float32") * real[..., None], axis=1)
    missed = ops.square(1 - totals) * ops.cast(region_mask, "float32")
    return ops.divide_no_nan(ops.sum(missed), ops.sum(real))


def _learn_tokenizer(texts: list[str], kind: Any, size: int | None, min_rows: int) -> Tokenizer:
    """Returns the captions' tokenizer, in which a word that recurs is one token if it can be."""
    if kind != "subword":
        return make_tokenizer(texts, kind, size, min_rows)
    # SentencePiece passes over a word that is always followed by a space, as most are in few texts.
    rows = [(text, ". ".join(text.split())) for text in texts]
    return make_tokenizer(rows, kind, size or _MAX_SUBWORDS, min_rows)


def _regions_shape(backbone: keras.layers.Layer, image_size: int) -> tuple[int, int]:
    """Returns the number of regions that the backbone cuts an image into, and their width."""
    pixels = keras.KerasTensor((None, image_size, image_size, 3))
    grid: Any = getattr(backbone(pixels), "shape", ())
    if len(grid) != 4:
        raise ValueError("The backbone must return a grid (batch, rows, rows, features).")
    return grid[1] * grid[2], grid[3]


def _load_backbone(name: str, image_size: int) -> keras.layers.Layer:
    """Loads a backbone from a checkpoint or a keras-nlp preset, which is downloaded if need be."""
    # A preset has a scheme or a bare name, or is a folder whose config has no model type.
    if "://" not in name and ("/" in name or Path(name).is_dir()):
        checkpoint = Checkpoint(name)
        if "model_type" in checkpoint.config:
            return load_image_encoder(checkpoint, image_size, pool_size=2)
    import keras_nlp  # The import takes seconds.

    return keras_nlp.models.Backbone.from_preset(name)
