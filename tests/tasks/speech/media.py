"""Writes recordings and videos for tests, with FFmpeg's encoders."""

import io
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np


def sweep(seconds, rate):
    """Returns a rising tone. It never repeats, so a shift in time shows."""
    times = np.arange(round(seconds * rate)) / rate
    return 0.4 * np.sin(2 * np.pi * (200 + 400 * times / seconds) * times)


def encode(
    sound, rate, container, codec, *, piped=False, video=False, start=0, gap=0, options=None
):
    """Returns the bytes of a file with `sound`, which has the shape `(time,)` or `(time, 2)`.

    The sound starts `start` seconds after the video, and its second half `gap` seconds late.
    """
    buffer = io.BytesIO()
    target = SimpleNamespace(write=buffer.write) if piped else buffer
    with av.open(target, "w", container, container_options=options) as file:
        packets = []
        if video:
            pictures = file.add_stream("libvpx" if container == "webm" else "mpeg4", 5)
            pictures.width = pictures.height = 16
            for number in range(10):
                picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "uint8"))
                picture.pts = number
                packets += pictures.encode(picture)
            packets += pictures.encode()
        if codec:
            layout = "stereo" if sound.ndim == 2 else "mono"
            track = file.add_stream(codec, rate, layout=layout)
            track.bit_rate = 12_200 if "amr" in codec else 64_000
            samples = sound.astype("float32").reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(samples, "flt", layout)
            frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate)
            coded = track.encode(frame) + track.encode()
            for packet in coded[len(coded) // 2 :] if gap else []:
                packet.pts = packet.dts = packet.pts + round(gap / packet.time_base)
            packets += coded
        file.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return buffer.getvalue()
