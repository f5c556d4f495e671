"""Tells a recording from a table or from raw samples, without decoding it."""

import re

_SUFFIX = re.compile(
    r"\.(3g2|3gpp?|aac|ac3|aif[cf]?|amr|ape|au|avi|awb|bwf|caf|flac|flv|m2ts|m4[abv]|mk[av]|mov"
    r"|mp[234g]|mpeg|mpga|mts|og[agv]|opus|rf64|sph|spx|ts|w64|wave?|web[am]|wm[av]|wv)$",
    re.IGNORECASE,
)
_HEADER = re.compile(
    rb"RIF[FX]|riff|[RB][FW]64|FORM|fLaC|OggS|ID3|caff|\.snd|#!AMR|NIST_1A|FLV\x01"
    rb"|\x1a\x45\xdf\xa3"  # Matroska and WebM.
    rb"|\x30\x26\xb2\x75"  # Windows Media.
    rb"|....ftyp"  # MP4, M4A, MOV and 3GP.
    rb"|\xff.{12,37}(Xing|Info)",  # The two bytes that start an MP3 frame could be a sample.
    re.DOTALL,
)


def has_audio_suffix(path: str) -> bool:
    """Returns whether `path` is named as a recording or a video is."""
    return _SUFFIX.search(path) is not None


def has_audio_header(data: bytes) -> bool:
    """Returns whether `data` is the start of an audio or video file, and not raw samples."""
    return _HEADER.match(data) is not None
