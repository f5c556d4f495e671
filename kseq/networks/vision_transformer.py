"""The image encoder of Dosovitskiy et al. (2021), "An Image Is Worth 16x16 Words"."""

import math
from typing import Any

import keras
from keras import ops

from kseq.layers import TransformerBlock, TransformerStyle
from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class VisionTransformer(keras.layers.Layer):
    """A Transformer over an image's patches, which is the network of DINOv2 (Oquab et al. 2023).

    It maps scaled pixels `(batch, size, size, 3)` to a grid `(batch, rows, rows, units)`. A class
    token precedes the patches, and its output is dropped.

    Args:
        image_size: The side of an image, in pixels.
        patch_size: The side of a patch. An image is padded to a whole number of patches.
        units: The width of the model.
        num_layers: The number of Transformer blocks.
        num_heads: The number of attention heads.
        hidden_units: The width of the feed-forward networks.
        activation: The activation of the feed-forward networks.
        epsilon: The constant that is added to the variance in each normalisation.
        pool_size: Each cell of the grid is the mean of a square with this many patches a side.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> tuple(VisionTransformer(16, 4, 8, 1, 2, 16, pool_size=2)(ops.ones((1, 16, 16, 3))).shape)
    (1, 2, 2, 8)
    """

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        units: int,
        num_layers: int,
        num_heads: int,
        hidden_units: int,
        *,
        activation: str = "gelu",
        epsilon: float = 1e-6,
        pool_size: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.settings = {
            "image_size": image_size,
            "patch_size": patch_size,
            "units": units,
            "num_layers": num_layers,
            "num_heads": num_heads,
            "hidden_units": hidden_units,
            "activation": activation,
            "epsilon": epsilon,
            "pool_size": pool_size,
        }
        self.units, self.side = units, math.ceil(image_size / patch_size)
        style, dtype = TransformerStyle(epsilon=epsilon, activation=activation), self.dtype_policy
        self.patches = keras.layers.Conv2D(units, patch_size, patch_size, "same", dtype=dtype)
        self.blocks = [
            TransformerBlock(num_heads, hidden_units, style=style, dtype=dtype)
            for _ in range(num_layers)
        ]
        self.norm = style.new_normalization(units, dtype)
        self.pooling = keras.layers.AveragePooling2D(pool_size, padding="same", dtype=dtype)

    def build(self, input_shape: Shape | None = None) -> None:
        # The class token's vector is the first row, as it is only ever added to its position's.
        shape = (1 + self.side**2, self.units)
        self.positions = self.add_weight(name="positions", shape=shape, initializer="random_normal")
        self.patches.build((None, None, None, 3))
        for block in self.blocks:
            block.build((None, None, self.units))

    def call(self, pixels: Tensor) -> Tensor:
        patches = ops.reshape(self.patches(pixels), (-1, self.side**2, self.units))
        hidden = ops.pad(patches, ((0, 0), (1, 0), (0, 0))) + self.positions
        for block in self.blocks:
            hidden = block(hidden)
        grid = ops.reshape(self.norm(hidden)[:, 1:], (-1, self.side, self.side, self.units))
        return self.pooling(grid)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        grid = (input_shape[0], self.side, self.side, self.units)
        return tuple(self.pooling.compute_output_shape(grid))

    def get_config(self) -> Config:
        return {**super().get_config(), **self.settings}
