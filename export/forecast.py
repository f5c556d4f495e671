"""Convert a trained forecaster to one .tflite file, and backtest that file on a table.

    python export/forecast.py demand.keras demand.tflite recent.csv

`kseq export` does the same conversion. Start from this script to add steps of your own.
"""

import argparse

import kseq


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a .keras file")
    parser.add_argument("out", help="the .tflite file to write")
    parser.add_argument("table", nargs="?", help="rows on which to compare the file with Keras")
    parser.add_argument("--quantize", choices=["none", "float16", "int8"], default="int8")
    options = parser.parse_args()

    model = kseq.load_model(options.model, compile=False)
    print(kseq.export.to_tflite(model, options.out, options.quantize, check=options.table))
    if options.table:
        print(kseq.evaluation.backtest(kseq.runtime.load(options.out), options.table))


if __name__ == "__main__":
    main()
