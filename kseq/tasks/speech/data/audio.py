"""Reads audio files and arrays as mono float32 samples, at a model's sample rate."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import soundfile
import soxr

from kseq.data.inputs import as_items

RATES = (1_000, 768_000)
MAX_CHANNELS = 16
_BLOCK_SECONDS = 30
_MIN_READ_SHARE = 0.95  # The header's length is only an estimate in some MP3 files.
_PADDING_SECONDS = 0.5  # More than an MP3 encoder adds at the ends.
_HEADER_BYTES = 4096
_LONGEST_OGG_PAGE = 65_307
_UNKNOWN_BYTES = 0x7F000000  # A program that writes to a pipe puts at least this in the header.
_MAX_AMPLITUDE = 16  # Floats may exceed 1 a little. Larger ones are integers cast to float.


class Samples(NamedTuple):
    """A clip in memory, with its sample rate in Hz."""

    array: np.ndarray
    rate: float


Clip: TypeAlias = Path | Samples
"""A validated clip: the path of a file that is not yet read, or samples in memory."""


class UnreadableAudioError(ValueError):
    """The error for one audio file that cannot be read. Other files can still be used."""


def as_clips(items: Any, rate: float | None = None) -> list[Clip]:
    """Returns a `Clip` for each path, pair `(samples, rate)`, or bare array at `rate`."""
    is_numbers = isinstance(items, np.ndarray) and items.dtype.kind in "iuf"
    is_one_array = is_numbers and items.shape[1:] <= (MAX_CHANNELS,)
    if isinstance(items, str | os.PathLike) or is_one_array or _is_pair(items):
        raise ValueError("Give a list of clips, such as ['a.wav'] or [(samples, rate)].")
    return [as_clip(item, rate) for item in as_items(items, "The clips")]


def as_clip(item: Any, rate: float | None = None) -> Clip:
    """Returns a path, a pair `(samples, rate)` or a bare array at `rate` as a `Clip`."""
    if isinstance(item, str | os.PathLike):
        return Path(item)
    if _is_pair(item):  # soundfile puts the rate last, and SciPy first.
        item, rate = item[::-1] if isinstance(item[0], Real) else item
    array = np.asarray(item)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise ValueError(f"A clip is a path or a pair (samples, rate), not {item!r:.60}.")
    if rate is None:
        raise ValueError("An array does not say its rate. Give the pair (samples, rate).")
    if array.dtype == "int32" and 0 < np.abs(array).max(initial=0) <= 2**15:
        raise ValueError("These int32 samples fit in 16 bits, and so would be silent. Give int16.")
    if array.ndim == 2 and array.shape[1] > MAX_CHANNELS:
        array = array.T  # Channels first, as in PyTorch.
    return Samples(array, checked_rate(rate))


def _is_pair(item: object) -> bool:
    """Returns whether `item` is a pair of samples and a rate, in either order."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    return sum(isinstance(part, Real) for part in item) == 1


def checked_rate(rate: float) -> float:
    """Returns `rate`. Raises `ValueError` if it is not a plausible sample rate in Hz."""
    if not isinstance(rate, Real) or not RATES[0] <= rate <= RATES[1]:
        raise ValueError(f"A sample rate is in Hz, from {RATES[0]} to {RATES[1]}, not {rate}.")
    return rate


def read_audio(clip: Any, sample_rate: int) -> np.ndarray:
    """Reads a clip as mono samples at `sample_rate`.

    Args:
        clip: The path of a WAV, FLAC, MP3 or OGG file, or a pair `(samples, rate)`.
        sample_rate: The rate to resample to, in Hz.

    Returns:
        The float32 samples, shape `(time,)`, with full scale at 1.

    Raises:
        ValueError: If the clip is invalid, or its file cannot be read to the end.

    >>> read_audio((np.array([[16384, 0], [-32768, 0]], "int16"), 8000), 8000).tolist()
    [0.25, -0.5]
    """
    return np.concatenate([np.zeros(0, "float32"), *read_blocks(as_clip(clip), sample_rate)])


def read_blocks(clip: Clip, sample_rate: int) -> Iterator[np.ndarray]:
    """Yields a clip as blocks of mono float32 samples, so that memory use stays constant."""
    if isinstance(clip, Samples):
        size = int(_BLOCK_SECONDS * clip.rate)
        pieces = (clip.array[start : start + size] for start in range(0, len(clip.array), size))
        yield from _convert(pieces, clip.rate, sample_rate)
        return
    with _open_audio(clip) as file:
        size = _BLOCK_SECONDS * file.samplerate
        yield from _convert(_read_frames(file, size), file.samplerate, sample_rate)


def _read_frames(file: soundfile.SoundFile, size: int) -> Iterator[np.ndarray]:
    """Yields `size` frames at a time. Raises `ValueError` at the end if a part is missing."""
    # Not `file.blocks`, which trusts the header's length and fills the rest with stale memory.
    frames_read = 0
    while len(piece := file.read(size, "float32")):
        frames_read += len(piece)
        yield piece
    seconds = frames_read / file.samplerate
    # An MP3 file's length is exact if a header says that its bit rate varies.
    is_exact = re.search(r"bitrate mode +: (variable|average)", file.extra_info)
    min_frames = file.frames - _PADDING_SECONDS * file.samplerate if is_exact else 0
    min_frames = max(min_frames, _MIN_READ_SHARE * file.frames)
    if frames_read < min_frames or _is_truncated(file.extra_info):
        raise ValueError(f"It is cut short after {seconds:.1f} seconds.")
    if _has_unread_sound(file, seconds):
        raise ValueError(
            f"Only its first {seconds:.1f} seconds can be read, as when files are joined or the "
            "header has no length. Convert it to WAV or FLAC."
        )


def _has_unread_sound(file: soundfile.SoundFile, seconds: float) -> bool:
    """Returns whether more audio follows the place at which reading stopped.

    libsndfile stops at the length that it expects of an MP3 or OGG file, whatever follows.
    """
    descriptor = file.name
    if file.format not in ("MP3", "OGG") or not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return False
    bytes_read = os.lseek(descriptor, 0, os.SEEK_CUR)
    bytes_left = os.fstat(descriptor).st_size - bytes_read
    if bytes_left * seconds <= _PADDING_SECONDS * bytes_read:
        return False
    rest = os.read(descriptor, _LONGEST_OGG_PAGE + _HEADER_BYTES)
    if file.format == "OGG":
        return b"OggS" in rest
    # After the first file's closing tag, if any, comes a frame or the second file's opening tag.
    return re.match(rb"(TAG.{125})?(\xff[\xe0-\xff]|ID3)", rest, re.DOTALL) is not None


def _is_truncated(log: str) -> bool:
    """Returns whether libsndfile's `log` shows that the file is truncated.

    libsndfile fits the length of a WAV, AIFF or OGG file to what is left, and only logs that.
    """
    if sizes := re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", log):
        return int(sizes[2]) + _HEADER_BYTES < int(sizes[1]) < _UNKNOWN_BYTES
    # Some recorders never mark the end, but only a cut leaves half a page.
    return "lacks an end-of-stream" in log and "Junk after the last page" in log


def duration_and_rate(clip: Clip) -> tuple[float, float]:
    """Returns a clip's duration in seconds, and its rate. Only a file's header is read."""
    if isinstance(clip, Samples):
        return len(clip.array) / clip.rate, clip.rate
    with _open_audio(clip) as file:
        return file.frames / file.samplerate, file.samplerate


class _ForwardOnlyFile(soundfile.SoundFile):
    """A sound file that is read from start to end, without seeking."""

    def seekable(self) -> bool:
        return False  # Otherwise it seeks after each read, which disturbs the MP3 decoder.


@contextmanager
def _open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    """Opens an audio file. Errors in opening or reading it become `UnreadableAudioError`."""
    try:
        with path.open("rb") as raw, _ForwardOnlyFile(raw.fileno(), closefd=False) as file:
            checked_rate(file.samplerate)
            if not file.frames and file.format == "WAV" and path.stat().st_size > _HEADER_BYTES:
                raise ValueError("Its header is unfinished, as when a recorder is killed.")
            yield file
    except OSError as error:
        raise UnreadableAudioError(f"Cannot read {path}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        raise UnreadableAudioError(
            f"Cannot read {path}: it is damaged, or is not WAV, FLAC, MP3 or OGG."
        ) from error
    except ValueError as error:
        raise UnreadableAudioError(f"Cannot read {path}. {error}") from error


def _convert(pieces: Iterable[np.ndarray], rate: float, new_rate: int) -> Iterator[np.ndarray]:
    """Yields the consecutive `pieces` of one recording as mono float32 samples at `new_rate`."""
    converter = AudioConverter(rate, new_rate)
    yield from map(converter.push, pieces)
    yield converter.finish()


class AudioConverter:
    """A streaming converter of audio to mono float32 samples at a new rate.

    The output does not depend on how the input is cut into pieces.
    """

    def __init__(self, rate: float, new_rate: int) -> None:
        same = checked_rate(rate) == new_rate
        self._resampler = None if same else soxr.ResampleStream(rate, new_rate, 1)

    def push(self, samples: np.ndarray, last: bool = False) -> np.ndarray:
        """Takes the next samples, and returns the converted ones that are ready."""
        mono = _to_mono(np.asarray(samples))
        return self._resampler.resample_chunk(mono, last) if self._resampler else mono

    def finish(self) -> np.ndarray:
        """Returns the samples that the resampler still holds."""
        return self.push(np.zeros(0, "float32"), last=True)


def _to_mono(samples: np.ndarray) -> np.ndarray:
    """Returns `samples` as float32 with full scale at 1, averaged over the channels."""
    if samples.dtype.kind in "SU":
        raise ValueError("Sound is an array. Read raw bytes with numpy.frombuffer(data, 'int16').")
    if samples.ndim not in (1, 2) or samples.shape[1:] > (MAX_CHANNELS,):
        raise ValueError(f"Sound has the shape (time,) or (time, channels), not {samples.shape}.")
    if samples.dtype.kind == "f":
        scaled = samples.astype("float32", copy=False)
        if not np.abs(scaled).max(initial=0) <= _MAX_AMPLITUDE:  # So that NaN fails.
            raise ValueError(
                "Float samples lie between -1 and 1, but these are far larger, or NaN. "
                "Give integer samples in their own type, such as int16."
            )
    elif samples.dtype.kind in "iu" and samples.itemsize <= 4:
        half = np.float32(2 ** (8 * samples.itemsize - 1))
        scaled = samples.astype("float32") / half - (samples.dtype.kind == "u")
    else:
        raise ValueError(f"No sound is stored as {samples.dtype}. Give its own type, as int16.")
    return np.ascontiguousarray(scaled.mean(axis=1) if scaled.ndim == 2 else scaled)
