"""Decodes the sound of a local recording or video with FFmpeg, through PyAV."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard, Disposition

from kseq.tasks.speech.data.audio_parts import Part, find_parts

_OPTIONS = {
    # Only formats that hold their own sound. A playlist or a script would name files or hosts.
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,ircam,matroska,mov,mp3,"
    "mpeg,mpegts,nistsphere,ogg,voc,w64,wav,wv",
    "protocol_whitelist": "none",
}
# A WAV file's part ends where its samples do. Probing them would take longer than reading a clip.
_WAV_OPTIONS = _OPTIONS | {"ignore_length": "1", "max_probe_packets": "1"}
# FFmpeg reads the length of these formats. That of others may be a guess from the bit rate.
_STATE_THEIR_LENGTH = ("ape", "au", "caf", "mov", "nistsphere", "ogg", "w64", "wv")
_MAX_PADDING_SECONDS = 0.25  # More than an encoder adds at the ends.
_MIN_GAP_SECONDS = 0.1  # Timestamps jitter by less.
_AMR_PAUSE_BYTES = 6  # The most that a telephone sends for a frame of silence.
_MAX_GAP_SECONDS = 3600  # A longer jump is a clock that was reset.


def decode(path: Path, block_seconds: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yields blocks of a file's samples, each of shape `(time, channels)`, with their rate.

    Raises:
        ValueError: If the file has no sound that can be read or, after all that can be, if some
            is missing.
        OSError: If the file cannot be opened.
    """
    seconds, faults = 0.0, []
    with _open_file(path) as file:
        for part in find_parts(file):
            try:
                with _open_track(file, part) as track:
                    decoder = _TrackDecoder(track, part)
                    yield from _blocks(decoder.frames(), block_seconds)
            except av.FFmpegError:
                if not seconds:
                    raise _unreadable(part) from None
                faults.append(seconds)
                continue
            faults += [] if decoder.fault is None else [seconds + decoder.fault]
            seconds += decoder.seconds
    if faults and faults[0] < seconds - _MAX_PADDING_SECONDS:
        raise ValueError(f"It is damaged after {faults[0]:.1f} of its {seconds:.1f} seconds.")
    if faults:
        raise ValueError(f"It is cut short after {seconds:.1f} seconds, or damaged.")


def measure(path: Path) -> tuple[float, int]:
    """Returns the seconds of sound in a file and their highest rate, without decoding them."""
    with _open_file(path) as file:
        lengths = [_measure_part(file, part) for part in find_parts(file)]
    return sum(seconds for seconds, _ in lengths), max(rate for _, rate in lengths)


def _measure_part(file: BinaryIO, part: Part) -> tuple[float, int]:
    if part.samples and part.rate:
        return part.samples / part.rate, part.rate
    try:
        with _open_track(file, part) as track:
            if part.whole and (end := _stated_end(track)):
                return end, track.rate
            ticks = 0
            for packet in _container(track).demux(track):
                ticks = max(ticks, (packet.pts or 0) + (packet.duration or 0))
            return max(0, float(ticks * (track.time_base or 0)) - _origin(track)), track.rate
    except av.FFmpegError:
        raise _unreadable(part) from None


def _unreadable(part: Part) -> ValueError:
    if not part.whole:
        return ValueError("It is cut short, and what is left cannot be decoded.")
    return ValueError("It is damaged, or is not a recording or a video in a known format.")


@contextmanager
def _open_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file here, so that FFmpeg never sees a name that it could take for a URL."""
    with path.open("rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:  # A pipe can be read only once.
            shutil.copyfileobj(file, copy)
            yield copy


class _PartFile:
    """A part of a file, which FFmpeg reads as a file of its own."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self._file, self._start, self._size = file, part.start, part.end - part.start
        self._header, self._position = part.header, 0

    def read(self, count: int) -> bytes:
        self._file.seek(self._start + min(self._position, self._size))
        data = self._file.read(max(0, min(count, self._size - self._position)))
        header = self._header[self._position : self._position + len(data)]
        self._position += len(data)
        return header + data[len(header) :]

    def seek(self, offset: int, whence: int) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def tell(self) -> int:
        return self._position


@contextmanager
def _open_track(file: BinaryIO, part: Part) -> Iterator[av.AudioStream]:
    """Opens the sound track that a player would choose."""
    with av.open(
        _PartFile(file, part),
        "r",
        part.format,
        container_options=_WAV_OPTIONS if str(part.format).startswith("wav") else _OPTIONS,
        metadata_errors="ignore",
    ) as container:
        tracks = [track for track in container.streams.audio if track.codec_context]
        if container.streams.audio and not tracks:
            raise ValueError("Its sound has an encoding that cannot be decoded.")
        if not tracks:
            raise ValueError("It has no sound track.") if part.whole else _unreadable(part)
        track = max(tracks, key=lambda track: Disposition.default in track.disposition)
        for stream in container.streams:
            stream.discard = Discard.default if stream is track else Discard.all
        if part.format == "flac":
            track.codec_context.options = {"err_detect": "crccheck+explode"}
        yield track


def _container(track: av.AudioStream) -> InputContainer:
    return cast(InputContainer, track.container)


def _origin(track: av.AudioStream) -> float:
    """Returns the timestamp at which a player starts. A video's sound may start after it."""
    return (_container(track).start_time or 0) / av.time_base


def _stated_end(track: av.AudioStream) -> float:
    """Returns the time at which the container says that the sound ends, or 0 if it does not."""
    if track.container.format.name.split(",")[0] not in _STATE_THEIR_LENGTH or not track.duration:
        return 0
    ticks = (track.start_time or 0) + track.duration
    return float(ticks * (track.time_base or 0)) - _origin(track)


class _TrackDecoder:
    """A decoder that keeps a track's sound at the times at which a player would play it.

    Attributes:
        seconds: The duration of the frames so far.
        fault: The first time at which sound is missing, or None.
    """

    def __init__(self, track: av.AudioStream, part: Part) -> None:
        self._track, self._part = track, part
        self._is_ogg_vorbis = part.format == "ogg" and track.codec_context.name == "vorbis"
        self.seconds = 0.0
        self.fault: float | None = None

    def frames(self) -> Iterator[av.AudioFrame]:
        """Yields the frames that can be decoded, with silence where their timestamps jump."""
        part, origin, end = self._part, _origin(self._track), _stated_end(self._track)
        is_padded = part.format == "mov" or self._is_ogg_vorbis
        for frame in self._decode():
            gap = (frame.time or 0) - origin - self.seconds
            if gap > _MAX_GAP_SECONDS:
                origin += gap
            elif gap > _MIN_GAP_SECONDS:
                if self.seconds and part.format in ("flac", "ogg"):  # These never leave gaps.
                    self._note_fault()
                yield from self._silence(gap)
                self.seconds += gap
            wanted = round((end - self.seconds) * frame.rate)
            if is_padded and 0 < wanted < frame.samples:
                frame = _first_samples(frame, wanted)  # The rest is the encoder's padding.
            self.seconds += frame.samples / frame.rate
            yield frame
        if part.format == "flac" and part.rate:
            is_short = round(self.seconds * part.rate) < part.samples
        else:
            is_short = self.seconds < end - _MAX_PADDING_SECONDS
        if is_short or not part.whole:
            self._note_fault()

    def _decode(self) -> Iterator[av.AudioFrame]:
        is_amr = self._track.codec_context.name.startswith("amr")
        try:
            for packet in _container(self._track).demux(self._track):
                if self._is_ogg_vorbis and self.seconds and packet.has_sidedata("skip_samples"):
                    # FFmpeg would trim the end of a file of one page at the wrong place.
                    skips = packet.get_sidedata("skip_samples")
                    skips.update(bytes(skips)[:4].ljust(skips.data_size, b"\0"))
                    packet.set_sidedata(skips)
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    if is_amr and packet.size <= _AMR_PAUSE_BYTES:  # FFmpeg does not decode these.
                        yield from self._silence(0.02)
                    else:
                        self._note_fault()
        except av.FFmpegError:
            self._note_fault()

    def _note_fault(self) -> None:
        if self.fault is None:
            self.fault = self.seconds

    def _silence(self, seconds: float) -> Iterator[av.AudioFrame]:
        track = self._track
        samples, zero = round(seconds * track.rate), b"\x80" if "u8" in track.format.name else b"\0"
        for start in range(0, samples, track.rate):
            frame = av.AudioFrame(track.format.name, track.layout, min(track.rate, samples - start))
            frame.rate = track.rate
            for plane in frame.planes:
                plane.update(zero * plane.buffer_size)
            yield frame


def _first_samples(frame: av.AudioFrame, count: int) -> av.AudioFrame:
    queue, frame.pts = av.AudioFifo(), None
    queue.write(frame)
    return queue.read(count) or frame


def _blocks(frames: Iterator[av.AudioFrame], seconds: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yields `frames` joined into arrays, each with its rate. A broadcast's format may change."""
    for (rate, *_), run in groupby(frames, lambda f: (f.rate, f.format.name, f.layout.name)):
        queue = av.AudioFifo()
        for frame in run:
            frame.pts = None  # The queue would refuse timestamps that jitter.
            queue.write(frame)
            if queue.samples >= seconds * rate:
                yield _read_array(queue, seconds * rate), rate
        if queue.samples:
            yield _read_array(queue, queue.samples), rate


def _read_array(queue: av.AudioFifo, count: int) -> np.ndarray:
    frame = cast(av.AudioFrame, queue.read(count))
    array = frame.to_ndarray()
    return array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
