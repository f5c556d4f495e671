"""Finds where each recording in a file starts and ends, and whether it is whole.

FFmpeg decodes a recording, but takes the end of a cut file for its true end, and stops or errs
where files were joined. So the containers' framing is followed here, with no decoding.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import BinaryIO, Literal, NamedTuple

_SEARCH_BYTES = 1 << 18
_HEAD_BYTES = 48  # Enough to tell a format, and to find the Xing header of an MP3 file.
_TAG_BYTES = 128  # An ID3 tag of version 1.
_UNKNOWN_SIZE = 0x7F000000  # A program that writes to a pipe puts at least this in a WAV header.
_WAV_UNCOMPRESSED = (1, 3, 6, 7, 0xFFFE)  # Integers, floats, A-law, mu-law and "extensible".
_WAV_MISREAD = (0x38, 0x40)  # FFmpeg decodes NMS and G.721 ADPCM wrongly.
_NAME = re.compile(rb"[ -~]{4}")
_FLAC = rb"fLaC[\0\x80]\0\0\x22"
_MP3_FRAME = rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"
_AAC_FRAME = rb"\xff[\xf0\xf1\xf8\xf9]"
_XING = re.compile(rb".{6}\0{7,32}(?:Xing|Info)\0\0\0(.)(....)?", re.DOTALL)
_LAME = re.compile(rb"(?:LAME|Lav[cf]).{17}(...)", re.DOTALL)  # The delay and the padding.
_MPEG1_RATES = (44_100, 48_000, 32_000)
_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_EBML, _SEGMENT, _CLUSTER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"


class Part(NamedTuple):
    """The bytes of one recording in a file.

    Attributes:
        start: The offset of its first byte.
        end: The offset after its last byte.
        format: The name of FFmpeg's demuxer, perhaps with a codec, or None if FFmpeg must find it.
        whole: False if its framing shows that something is missing.
        samples: How many samples each channel should have, or 0 if the framing does not say.
        rate: The rate of those samples, in Hz.
        header: Bytes to read in place of its first ones, if those are wrong.
    """

    start: int
    end: int
    format: str | None = None
    whole: bool = True
    samples: int = 0
    rate: int = 0
    header: bytes = b""


class _Bytes:
    """Random access to a file that may be larger than memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)

    def read(self, start: int, count: int = _HEAD_BYTES) -> bytes:
        self._file.seek(min(start, self.size))
        return self._file.read(count)

    def number(self, start: int, count: int, order: Literal["big", "little"] = "big") -> int:
        return int.from_bytes(self.read(start, count), order)

    def find(self, pattern: bytes, start: int) -> int:
        """Returns the offset of the next match of a short `pattern`, or else the file's size."""
        for offset in range(start, self.size, _SEARCH_BYTES):
            if found := re.search(pattern, self.read(offset, _SEARCH_BYTES + 16), re.DOTALL):
                return offset + found.start()
        return self.size


def find_parts(file: BinaryIO) -> list[Part]:
    """Returns the recordings in a file: one, or several if files were joined as by `cat`."""
    data = _Bytes(file)
    start = _skip_tags(data, 0)
    parts: list[Part] = []
    while measure := _measurer(data, start):
        parts.append(measure(data, start))
        start = _skip_tags(data, parts[-1].end)
        if start < data.size and not _measurer(data, start):
            start = _skip_junk(data, start, parts[-1].format in ("mp3", "aac"))
            if start < data.size and parts[-1].format in ("mp3", "aac"):
                parts[-1] = parts[-1]._replace(whole=False)
    return parts or [Part(min(start, data.size), data.size)]


def _measurer(data: _Bytes, start: int) -> Callable[[_Bytes, int], Part] | None:
    """Returns the function that measures the recording at `start`, if one starts there."""
    head = data.read(start)
    if size := _frame_size(head[:6]):
        following = data.read(start + size, 2)
        is_stream = following in (head[:2], b"") or _XING.match(head)
        return _frames if is_stream else None
    return next((measure for magic, measure in _FORMATS if re.match(magic, head, re.DOTALL)), None)


def _skip_tags(data: _Bytes, start: int) -> int:
    """Returns the offset after any ID3 and APE tags, which may hold pictures, at `start`."""
    while head := data.read(start):
        if re.match(rb"ID3[\x02-\x04]..[\0-\x7f]{4}", head, re.DOTALL):
            start += 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
            start += 10 * bool(head[5] & 0x10)
            after_padding = data.find(rb"[^\0]", start)
            start = after_padding if data.read(after_padding, 1) == b"\xff" else start
        elif head.startswith(b"APETAGEX"):
            start += 32 + data.number(start + 12, 4, "little")
        elif head.startswith(b"TAG"):
            start += _TAG_BYTES
        else:
            break
    return start


def _skip_junk(data: _Bytes, start: int, frames: bool) -> int:
    """Returns the offset of the next recording or, with `frames`, of the next run of frames."""
    pattern = b"|".join([_ANY_START, *[_MP3_FRAME, _AAC_FRAME] * frames])
    while (start := data.find(pattern, start)) < data.size:
        # Two headers of frames may follow each other by chance, but hardly three.
        following = start + _frame_size(data.read(start, 6))
        if _measurer(data, start) and _measurer(data, following):
            break
        start += 1
    return start


def _chunks(
    data: _Bytes, start: int, order: Literal["big", "little"]
) -> Iterator[tuple[bytes, int, int]]:
    """Yields the name, the offset and the size of the contents of each RIFF or AIFF chunk."""
    while len(head := data.read(start, 8)) == 8 and _NAME.match(head):
        size = int.from_bytes(head[4:], order)
        yield head[:4], start + 8, size
        start += 8 + size + size % 2


def _wav(data: _Bytes, start: int) -> Part:
    """Measures a WAV or RF64 file. Its part ends with the samples, whatever the header says."""
    order: Literal["big", "little"] = "big" if data.read(start, 4) == b"RIFX" else "little"
    rate = width = long_size = 0
    # FFmpeg takes big-endian samples for little-endian ones, and can be corrected only for 16 bits.
    demuxer = "wav:pcm_s16be" if order == "big" else "wav"
    for name, body, size in _chunks(data, start + 12, order):
        if name == b"ds64":
            long_size = data.number(body + 8, 8, order)
        elif name == b"fmt ":
            encoding, channels, bits = (data.number(body + at, 2, order) for at in (0, 2, 14))
            if encoding in _WAV_MISREAD or (order == "big" and (encoding, bits) != (1, 16)):
                raise ValueError("Its sound has an encoding that cannot be decoded.")
            if encoding in _WAV_UNCOMPRESSED:
                rate, width = data.number(body + 4, 4, order), channels * -(-bits // 8)
        elif name == b"data":
            end = body + (long_size or size)
            is_unknown = not long_size and size >= _UNKNOWN_SIZE
            # Some programs count the header in the size of the samples.
            whole = is_unknown or end <= data.size + body - start
            if end > data.size or not _is_end_of_samples(data, start, end, order):
                end = data.find(_ANY_START, body)
            return Part(start, end, demuxer, whole, (end - body) // width if width else 0, rate)
    return Part(start, data.size, "wav", whole=False)


def _aiff(data: _Bytes, start: int) -> Part:
    for name, body, size in _chunks(data, start + 12, "big"):
        if name != b"SSND" or body + size > data.size:
            continue
        if size and _is_end_of_samples(data, start, body + size, "big"):
            end = max(body + size, start + 8 + data.number(start + 4, 4))
            return Part(start, min(end, data.size), "aiff")
        end = data.find(_ANY_START, body)
        header = bytearray(data.read(start, body - start))
        header[4:8] = min(end - start - 8, 2**31 - 1).to_bytes(4)
        header[-4:] = min(end - body, 2**31 - 1).to_bytes(4)
        return Part(start, end, "aiff", end - body < 2**31, header=bytes(header))
    return Part(start, data.size, "aiff", whole=False)


def _is_end_of_samples(data: _Bytes, start: int, end: int, order: Literal["big", "little"]) -> bool:
    """Returns False if samples go on after `end`, as when a recorder did not renew its header."""
    if data.size - end < 8:
        return True
    declared_size = data.number(start + 4, 4, order)
    limit = max(data.size, start + 8 + declared_size if declared_size < _UNKNOWN_SIZE else 0)
    for offset in {end, end + (end - start) % 2}:  # Not every program pads to an even size.
        name, body, size = next(_chunks(data, offset, order), (b"", 0, 0))
        if name and body + size <= limit:
            return True
        head = data.read(offset)
        if re.match(_ANY_START + rb"|ID3|TAG|APETAGEX", head, re.DOTALL) or _XING.match(head):
            return True
    return False


def _avi(data: _Bytes, start: int) -> Part:
    end = start
    for name, body, size in _chunks(data, start, "little"):
        if name != b"RIFF" or (end > start and data.read(body, 4) != b"AVIX"):
            break
        end = body + size if 0 < size < 0xFFFFFFFF else data.size
    return Part(start, min(end, data.size), "avi", end <= data.size)


def _flac(data: _Bytes, start: int) -> Part:
    body, is_last = start + 4, False
    while not is_last and body < data.size:  # The blocks of metadata.
        is_last = data.number(body, 1) >= 0x80
        body += 4 + data.number(body + 1, 3)
    end = data.find(_FLAC, body)
    # The search for other formats is slow, and is needless if the end has a frame like the first.
    window = _TAG_BYTES + (data.number(start + 15, 3) or 1 << 15)
    tail, first = data.read(max(body, end - window), window), data.read(body, 4).ljust(4)
    frames = re.findall(rb"\xff[\xf8\xf9](?=(..))", tail, re.DOTALL)
    if all((int.from_bytes(frame) ^ int.from_bytes(first[2:])) & 0x0F0F for frame in frames):
        end = _skip_junk(data, body, frames=True)
    fields = data.number(start + 18, 8)
    return Part(start, end, "flac", samples=fields % 2**36, rate=fields >> 44)


def _w64(data: _Bytes, start: int) -> Part:
    size = data.number(start + 16, 8, "little")
    end = start + size if 40 < size < 2**62 else data.size
    return Part(start, min(end, data.size), "w64", end <= data.size)


def _caf(data: _Bytes, start: int) -> Part:
    end = start + 8
    while _NAME.match(name := data.read(end, 4)) and name != b"caff":
        size = data.number(end + 4, 8)
        end = end + 12 + size if size < 2**63 else data.size
    return Part(start, min(end, data.size), "caf", end <= data.size)


def _until_next(data: _Bytes, start: int) -> Part:
    """Measures a recording whose framing is left to FFmpeg."""
    magic = next(magic for magic, _ in _FORMATS if re.match(magic, data.read(start), re.DOTALL))
    return Part(start, data.find(magic + b"|" + _ANY_START, start + 4))


def _frames(data: _Bytes, start: int) -> Part:
    """Measures a run of MP3 or AAC frames of one kind."""
    first = data.read(start)
    is_mp3 = first[1] & 6 != 0
    kind = first[1], first[2] & (0x0C if is_mp3 else 0xFD)
    end, count, head = start, 0, first
    while (size := _frame_size(head[:3] if is_mp3 else head[:6])) and (
        (head[1], head[2] & (0x0C if is_mp3 else 0xFD)) == kind
    ):
        if count and _XING.match(head):
            break
        end, count = end + size, count + 1
        head = data.read(end)
    whole = end <= data.size and not (head.startswith(b"\xff") and len(head) < 6)
    if not is_mp3:
        return Part(start, min(end, data.size), "aac", whole)
    version, padding = first[1] >> 3 & 3, 0
    if xing := _XING.match(first):  # This frame has no sound, but may count the others.
        whole &= not xing[1][0] & 1 or count >= int.from_bytes(xing[2] or b"")
        count -= 1
        if lame := _LAME.search(data.read(start, _frame_size(first))):
            padding = sum(divmod(int.from_bytes(lame[1]), 2**12))
    samples = max(0, count * (1152 if version == 3 else 576) - padding)
    rate = _MPEG1_RATES[first[2] >> 2 & 3] // {3: 1, 2: 2, 0: 4}[version]
    return Part(start, min(end, data.size), "mp3", whole, samples, rate)


def _frame_size(head: bytes) -> int:
    """Returns the size of the MP3 or AAC frame that starts with `head`, or 0 if none does."""
    if len(head) < 3 or head[0] != 0xFF:
        return 0
    if head[1] & 0xF6 == 0xF0:
        return int.from_bytes(head[3:6]) >> 5 & 0x1FFF
    return _mp3_frame_size(head[1], head[2])


@cache
def _mp3_frame_size(second: int, third: int) -> int:
    version, rate = second >> 3 & 3, third >> 2 & 3
    if second & 0xE6 != 0xE2 or version == 1 or rate == 3:
        return 0
    kilobits = (_MPEG1_KILOBITS if version == 3 else _MPEG2_KILOBITS)[third >> 4]
    size = 144_000 * kilobits * (2 if version == 0 else 1) // _MPEG1_RATES[rate]
    return size and size + (third >> 1 & 1)


def _ogg(data: _Bytes, start: int) -> Part:
    """Measures one link of an Ogg chain. Many recorders never mark the last page as the last."""
    end, has_begun = start, False
    while head := data.read(end, 27 + 255):
        if not b"OggS".startswith(head[:4]):
            page = data.find(b"OggS", end)
            if page == data.size or data.find(_ANY_START, end) <= page:
                break
            end = page
        elif len(head) < 27:
            end += 27
        elif head[5] & 2 and has_begun:
            break
        else:
            has_begun = not head[5] & 2
            end += 27 + head[26] + sum(head[27 : 27 + head[26]])
    return Part(start, min(end, data.size), "ogg", end <= data.size)


def _mp4(data: _Bytes, start: int) -> Part:
    end = start
    while _NAME.match(name := data.read(end + 4, 4)) and (name != b"ftyp" or end == start):
        size = data.number(end, 4)
        size = data.number(end + 8, 8) if size == 1 else size or data.size - end
        if size < 8 or end + size > data.size:
            # Anything else is a trailer, such as some phones add.
            if name in (b"ftyp", b"moov", b"moof", b"mdat"):
                return Part(start, data.size, "mov", whole=False)
            break
        end += size
    return Part(start, end, "mov")


def _matroska(data: _Bytes, start: int) -> Part:
    """Measures a Matroska or WebM file. A browser's recording states the size of blocks alone."""
    end = segment_end = start
    while (head := data.read(end, 12)) and (end == start or not head.startswith(_EBML)):
        name_width = 9 - head[0].bit_length()
        width = 9 - head[name_width].bit_length() if name_width < min(5, len(head)) else 9
        if width > 8:
            return Part(start, data.size, "matroska", whole=False)
        size = int.from_bytes(head[name_width : name_width + width]) % 2 ** (7 * width)
        end += name_width + width
        if head.startswith(_SEGMENT) and size < 2 ** (7 * width) - 1:
            segment_end = end + size
        end += 0 if head.startswith((_SEGMENT, _CLUSTER)) else size
        if end == segment_end and size:
            break
    return Part(start, min(end, data.size), "matroska", segment_end <= end <= data.size)


_COMMON_FORMATS = (
    (rb"R(?:IF[FX]|F64)....WAVE", _wav),
    (_FLAC, _flac),
    (rb"OggS\0\x02\0\0", _ogg),
    (rb"\0\0\0.ftyp", _mp4),
    (rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86", _matroska),
    (rb"FORM....AIF[FC]", _aiff),
)
_FORMATS = (
    *_COMMON_FORMATS,
    (rb"RIFF....AVI ", _avi),
    (rb"riff\x2e\x91\xcf\x11", _w64),
    (rb"caff\0\x01\0\0", _caf),
    (rb"#!AMR(?:-WB)?\n", _until_next),
    (rb"\.snd\0\0\0", _until_next),
    (rb"NIST_1A\n", _until_next),
    (rb"FLV\x01.\0\0\0\x09", _until_next),
    (rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", _until_next),  # Windows Media.
)
_ANY_START = b"|".join(magic for magic, _ in _COMMON_FORMATS)
