"""The architectural options in which one Transformer differs from another."""

from dataclasses import asdict, dataclass

import keras

from kseq.layers.normalization import LayerNormalization
from kseq.layers.types import Config

_NORMALIZATIONS = {"layer": LayerNormalization, "rms": keras.layers.RMSNormalization}
_POSITIONS = ("sinusoidal", "sinusoidal_halves", "relative", "learned", "rotary", "none")


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True, kw_only=True)
class TransformerStyle:
    """The architectural options of a Transformer's blocks, apart from their size.

    Attributes:
        norm_first: Whether to normalise each branch's input, which trains more steadily. If false,
            each residual sum is normalised, as in Vaswani et al. (2017).
        normalization: "layer", or "rms" (Zhang and Sennrich 2019).
        epsilon: The constant that is added to the variance in each normalisation.
        activation: The name of the feed-forward networks' Keras activation.
        gated: Whether the feed-forward networks multiply their activation by a second projection
            (Shazeer 2020).
        experts: If 2 or more, each feed-forward network is a `MixtureOfExperts` of this many.
        use_bias: Whether projections have a bias.
        head_units: The width of an attention head. By default the heads divide the model's width.
        key_value_heads: The number of heads of keys and values in self-attention. A group of query
            heads shares each (Ainslie et al. 2023). By default every head has its own.
        head_by_head: Whether self-attention computes its heads one at a time. The result is the
            same, and an exported file needs far less memory for an input of a thousand steps.
        positions: "sinusoidal", "sinusoidal_halves" (all sines, then all cosines), "relative" (a
            learnt bias on self-attention), "learned" (a vector for each position), "rotary" (a turn
            of queries and keys), or "none" for inputs that already encode their positions.
        relative_buckets: The `buckets` of `RelativePositions`.
        relative_distance: The `max_distance` of `RelativePositions`.
        max_positions: The number of position vectors, if `positions` is "learned". A pretrained
            language model reads no more tokens than this.
        rotary_base: The `base` of `Rotation.at`.

    >>> TransformerStyle(normalization="rms", positions="relative", use_bias=False).norm_first
    True
    """

    norm_first: bool = True
    normalization: str = "layer"
    epsilon: float = 1e-5
    activation: str = "relu"
    gated: bool = False
    experts: int = 1
    use_bias: bool = True
    head_units: int | None = None
    key_value_heads: int | None = None
    head_by_head: bool = False
    positions: str = "sinusoidal"
    relative_buckets: int = 32
    relative_distance: int = 128
    max_positions: int = 512
    rotary_base: float = 10_000.0

    def __post_init__(self) -> None:
        if not 1 <= self.experts <= 64:
            raise ValueError(f"experts must be 1 to 64, not {self.experts}.")
        for name, choices in (("normalization", _NORMALIZATIONS), ("positions", _POSITIONS)):
            if getattr(self, name) not in choices:
                raise ValueError(
                    f"{name} is one of {', '.join(choices)}; got {getattr(self, name)!r}."
                )

    def new_normalization(self, units: int, dtype: keras.DTypePolicy) -> keras.layers.Layer:
        """Returns a new, built normalisation layer for inputs of shape `(batch, time, units)`."""
        layer = _NORMALIZATIONS[self.normalization](epsilon=self.epsilon, dtype=dtype)
        layer.supports_masking = True  # Keras's RMSNormalization does not say so itself.
        layer.build((None, None, units))
        return layer

    def get_config(self) -> Config:
        return asdict(self)

    @classmethod
    def from_config(cls, config: Config) -> "TransformerStyle":
        return cls(**config)


def deserialize_style(config: Config) -> Config:
    """Returns a layer's saved configuration with its `style` deserialised."""
    return {**config, "style": TransformerStyle.from_config(config["style"])}
