"""Convert a recogniser to one .tflite file, and score that file on a table of recordings.

    python export/speech.py digits.keras digits.tflite test.tsv

`kseq export` does the same conversion. Start from this script to add steps of your own.
"""

import argparse

import kseq


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a .keras file")
    parser.add_argument("out", help="the .tflite file to write")
    parser.add_argument("table", nargs="?", help="clips on which to compare it with Keras")
    parser.add_argument("--quantize", choices=["none", "float16", "int8"], default="int8")
    options = parser.parse_args()

    clips, texts = kseq.read_recordings(options.table) if options.table else (None, None)
    model = kseq.load_model(options.model, compile=False)
    print(kseq.export.to_tflite(model, options.out, options.quantize, check=clips))
    if clips:
        print(kseq.evaluation.evaluate_speech(kseq.runtime.load(options.out), clips, texts))


if __name__ == "__main__":
    main()
