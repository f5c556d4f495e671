"""Compare the word starts of a Whisper file with those of `transformers`, for the same words."""

import argparse
import difflib

import numpy as np
import transformers

import kseq
from benchmarks.recordings import RATE
from kseq.tasks.speech.evaluation import normalize_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="A .tflite file.")
    parser.add_argument("manifest", help="English recordings of up to 30 s.")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--every", type=int, default=1, help="Take every Nth recording.")
    options = parser.parse_args()

    file, gaps = kseq.runtime.load(options.file), []
    peer = transformers.pipeline("automatic-speech-recognition", options.model, device="cpu")
    settings = {"return_timestamps": "word", "generate_kwargs": {"language": "en", "num_beams": 1}}
    for clip in kseq.read_recordings(options.manifest)[0][:: options.every]:
        (transcript,) = file.transcribe([clip], language="en")
        ours = [word for segment in transcript.segments for word in segment.words]
        theirs = peer(kseq.read_audio(clip, RATE), **settings)["chunks"]
        texts = [normalize_text(w.text) for w in ours], [normalize_text(w["text"]) for w in theirs]
        for i, j, count in difflib.SequenceMatcher(None, *texts, False).get_matching_blocks():
            gaps += [ours[i + k].start - theirs[j + k]["timestamp"][0] for k in range(count)]
    median, most = 1000 * np.quantile(np.abs(gaps), [0.5, 0.9])
    print(f"{len(gaps)} words: median {median:.0f} ms apart, nine in ten within {most:.0f} ms")


if __name__ == "__main__":
    main()
