"""Reads images, and tables of their captions."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kseq.data.batching.batcher import BatchShape
from kseq.data.files import PathLike
from kseq.data.inputs import MAX_LENGTH
from kseq.data.tables import Row, TableFile
from kseq.data.tokenizers.factory import tokenizer_from_config
from kseq.data.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:  # Pillow is imported on first use, so that other tasks do not wait for it.
    from PIL import Image


def read_image(image: Any) -> "Image.Image":
    """Reads an image as a viewer shows it: turned as its EXIF data says, on a white background.

    Args:
        image: A path, a Pillow image, or a `uint8` array `(height, width[, colours])`.

    Returns:
        A Pillow image in RGB.

    Raises:
        ValueError: If the file cannot be read, or the pixels are not those of an image.
    """
    from PIL import Image, ImageOps

    if isinstance(image, str | os.PathLike):
        try:
            with Image.open(image) as opened:
                return read_image(opened)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise ValueError(f"Cannot read the image {image}: {cause}.") from error
    image = image if isinstance(image, Image.Image) else _from_array(image)
    upright = ImageOps.exif_transpose(image)
    if upright.mode == "F":
        raise ValueError("Its pixels are floats, whose range is unknown. Save it with 8 bits.")
    if upright.mode.startswith("I"):  # Pillow would clip 16-bit pixels to white.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype("uint8"))
    background = Image.new("RGBA", upright.size, "white")
    return Image.alpha_composite(background, upright.convert("RGBA")).convert("RGB")


def image_key(image: object) -> object:
    """Returns a key that identifies an image: its path, or its `id` while it stays in memory."""
    return image if isinstance(image, str | os.PathLike) else id(image)


def _from_array(pixels: Any) -> "Image.Image":
    """Returns a `uint8` array as a Pillow image. Raises `ValueError` for any other array."""
    from PIL import Image

    array = np.asarray(pixels)
    colours = array.shape[2:]
    if array.dtype != "uint8" or array.ndim < 2 or colours not in [(), (1,), (3,), (4,)]:
        raise ValueError(
            "An image is a path, or uint8 values (height, width, colours) from 0 to 255; "
            f"not {array.dtype} of the shape {array.shape}."
        )
    if not array.size:
        raise ValueError("The image has no pixels.")
    return Image.fromarray(array[..., 0] if colours == (1,) else array)


def read_captions(
    path: PathLike,
    *,
    columns: str | Sequence[str] | None = None,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[Path], list[str]]:
    """Reads a table of image paths and their captions, and checks that each image can be read.

    Args:
        path: The table's file. The paths in it are relative to it, and may repeat.
        columns: The names of the two columns, if not "path,caption".
        split: Keep the rows that have this value in a column `split`.
        encoding: The encoding of a text file. By default it is UTF-8, or else is detected.
        sheet: The one sheet of a workbook to read.

    Returns:
        The paths of the images, and their captions.

    Raises:
        ValueError: If an image cannot be read, or a row lacks its path or its caption.
    """
    file = TableFile(path, encoding, sheet)
    names = file.requested_columns(columns) or ["path", "caption"]
    images, captions = [], []
    for row, image in images_in(file.rows(names, split)):
        caption = " ".join(row.cells[1].split())
        if bool(image) != bool(caption):
            missing = names[1] if image else names[0]
            raise ValueError(f"{row.location}: the {missing} is empty. Fill or drop the row.")
        if image:
            images.append(image)
            captions.append(caption)
    return images, captions


def images_in(rows: Iterable[Row]) -> Iterator[tuple[Row, Path | None]]:
    """Yields each row with the image that its first cell names, if any. Each image is checked."""
    checked = set()
    for row in rows:
        image = row.linked_path()
        if image and image not in checked:
            checked.add(image)
            try:
                read_image(image)
            except ValueError as error:
                raise ValueError(f"{row.location}: {error}") from error
        yield row, image


@dataclass(frozen=True)
class CaptionCodec:
    """The encoding of images as square arrays of pixels, and of captions as tokens.

    Args:
        tokenizer: The tokenizer of the captions.
        image_size: The side of the square to which each image is resized, in pixels.
        max_target_length: The most tokens in a caption.
    """

    tokenizer: Tokenizer
    image_size: int = 224
    max_target_length: int = 64

    def __post_init__(self) -> None:
        if not (8 <= self.image_size <= 1024 and 1 <= self.max_target_length <= MAX_LENGTH):
            raise ValueError(
                f"image_size must be 8 to 1024, and max_target_length 1 to {MAX_LENGTH}; "
                f"got {self.image_size} and {self.max_target_length}."
            )

    @property
    def vocabulary_size(self) -> int:
        """The number of tokens that the decoder must have."""
        return self.tokenizer.vocabulary_size

    def encode(self, item: Any, line: int) -> np.ndarray:
        """Returns an image's resized `uint8` pixels. An error names it by its number, `line`."""
        from PIL import Image

        try:
            image = read_image(item)
        except ValueError as error:
            raise ValueError(f"Input {line}: {error}") from error
        return np.asarray(image.resize((self.image_size,) * 2, Image.Resampling.BICUBIC))

    def batch(
        self, encoded: Sequence[np.ndarray], shape: BatchShape = None
    ) -> dict[str, np.ndarray]:
        """Returns the model's input `pixels` for encoded images, as float32 from 0 to 255."""
        return {"pixels": np.array(encoded, "float32")}

    def encode_target(self, target: Any, line: int) -> list[int]:
        """Returns the token ids of a caption."""
        if not isinstance(target, str):
            raise ValueError(f"A caption is text, but line {line} holds {target!r:.60}.")
        return self.tokenizer.encode(target.strip())

    def decode(self, item: Any, tokens: list[int]) -> str:
        """Returns the caption that `tokens` spell."""
        return self.tokenizer.decode(tokens)

    def facts(self) -> dict[str, str]:
        pixels = f"{self.image_size} by {self.image_size} pixels"
        return {"input": pixels, "text": f"{self.vocabulary_size:,} tokens"}

    def get_config(self) -> dict[str, Any]:
        return {**vars(self), "tokenizer": self.tokenizer.get_config()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "CaptionCodec":
        tokenizer = tokenizer_from_config(config["tokenizer"])
        return cls(tokenizer, config["image_size"], config["max_target_length"])
