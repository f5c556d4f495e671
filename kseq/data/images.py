"""Read pictures, and tables of their captions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kseq.data.codec import MAX_LENGTH, tokenizer_from_config
from kseq.data.files import PathLike
from kseq.data.labelling.tables import table_rows
from kseq.data.tokenizer import Tokenizer

if TYPE_CHECKING:  # Pillow is imported on first use, so that other tasks do not wait for it.
    from PIL import Image


def read_image(image: Any) -> "Image.Image":
    """A path, a Pillow image or an array of `uint8`, in RGB and as a viewer shows it.

    It is turned as its EXIF data says, and what is transparent is white.
    """
    from PIL import Image, ImageOps

    if isinstance(image, str | os.PathLike):
        try:
            with Image.open(image) as opened:
                return read_image(opened)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise ValueError(f"Cannot read the image {image}: {cause}.") from error
    upright = ImageOps.exif_transpose(image if isinstance(image, Image.Image) else _drawn(image))
    if upright.mode == "F":
        raise ValueError("Its pixels are floats, whose range is unknown. Save it with 8 bits.")
    if upright.mode.startswith("I"):  # Of 16 bits, which Pillow would clip to white.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype("uint8"))
    paper = Image.new("RGBA", upright.size, "white")
    return Image.alpha_composite(paper, upright.convert("RGBA")).convert("RGB")


def image_key(image: Any) -> Any:
    """The same for each mention of one picture, as long as that is kept in memory."""
    return image if isinstance(image, str | os.PathLike) else id(image)


def _drawn(pixels: Any) -> "Image.Image":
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


def read_captions(path: PathLike, *, encoding: str | None = None) -> tuple[list[Path], list[str]]:
    """The images and captions of a table with the columns `path` and `caption`.

    Paths are relative to the table, and may repeat. Each image is checked.
    """
    images, captions = [], []
    for line, image, (caption,) in _rows(path, encoding, "caption"):
        if not caption.strip():
            raise ValueError(f"{path}, line {line}: the caption is empty. Fill or drop the row.")
        images.append(image)
        captions.append(" ".join(caption.split()))
    return images, captions


def read_image_paths(path: PathLike, *, encoding: str | None = None) -> list[Path]:
    """The image of each row of a table with the column `path`."""
    return [image for _, image, _ in _rows(path, encoding)]


def _rows(path: PathLike, encoding: str | None, *others: str) -> Iterator[tuple[int, Path, Any]]:
    checked = set()
    for line, (name, *cells) in table_rows(path, encoding, ["path", *others], multiline=True):
        if not "".join([name, *cells]).strip():
            continue
        if not name.strip():
            raise ValueError(f"{path}, line {line}: the path is empty. Fill or drop the row.")
        image = Path(path).parent / name.strip().replace("\\", "/")
        if image not in checked:
            checked.add(image)
            try:
                read_image(image)
            except ValueError as error:
                raise ValueError(f"{path}, line {line}: {error}") from error
        yield line, image, cells
    if not checked:
        raise ValueError(f"{path} has no rows under its header.")


@dataclass(frozen=True)
class CaptionCodec:
    """Pictures as squares of `image_size` pixels, and captions as tokens."""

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
        return self.tokenizer.vocabulary_size

    def encode(self, item: Any, line: int) -> np.ndarray:
        from PIL import Image

        try:
            image = read_image(item)
        except ValueError as error:
            raise ValueError(f"Input {line}: {error}") from error
        return np.asarray(image.resize((self.image_size,) * 2, Image.Resampling.BICUBIC))

    def batch(
        self, encoded: Sequence[np.ndarray], shape: tuple[int, int] | None = None
    ) -> dict[str, np.ndarray]:
        return {"pixels": np.array(encoded, "float32")}

    def encode_target(self, target: Any, line: int) -> list[int]:
        if not isinstance(target, str):
            raise ValueError(f"A caption is text, but line {line} holds {target!r:.60}.")
        return self.tokenizer.encode(target.strip())

    def decode(self, item: Any, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens)

    def get_config(self) -> dict[str, Any]:
        return {**vars(self), "tokenizer": self.tokenizer.get_config()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "CaptionCodec":
        tokenizer = tokenizer_from_config(config["tokenizer"])
        return cls(tokenizer, config["image_size"], config["max_target_length"])
