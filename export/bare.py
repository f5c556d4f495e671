"""A whole host in LiteRT and NumPy: `python bare.py MODEL.tflite [task=...] < lines`.

It follows the protocol of FORMAT.md, and prints what `kseq predict` prints.
"""

import hashlib
import json
import sys
import unicodedata
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import Model

Table = dict[str, np.ndarray]
ESCAPE = "surrogateescape"  # The file itself reports bytes that are not UTF-8.


def read_manifest(content: bytes) -> dict:
    if hashlib.sha256(content[:-32]).digest() != content[-32:]:
        sys.exit("This file is damaged, or is not from kseq.")
    model = Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    (buffer,) = (entry.Buffer() for entry in entries if entry.Name() == b"kseq")
    return json.loads(model.Buffers(buffer).DataAsNumpy().tobytes())


def run_pass(runners: list, table: Table) -> None:
    step, last = 0, len(runners) - 1
    while True:
        inputs = {}
        for name, details in runners[step].get_input_details().items():
            inputs[name] = np.zeros(details["shape"], details["dtype"])
            if name in table:
                inputs[name].ravel()[: table[name].size] = table[name]
        outputs = {name: array.ravel() for name, array in runners[step](**inputs).items()}
        table.update(outputs)
        if step == last:
            return
        step = last if outputs.get("status", [0])[0] else outputs.get("next", [step + 1])[0]


def run_job(runners: list, table: Table, rest: np.ndarray) -> tuple[bytes, list[int]]:
    window, answer, faults = runners[0].get_input_details()["input"]["shape"][1], [], []
    while not table.get("done", [0])[0]:
        table["input"] = rest[:window]
        table["input_length"] = np.int32([table["input"].size])
        table["final"] = np.int32([rest.size <= window])
        run_pass(runners, table)
        answer += table["output"][: table["output_length"][0]].tolist()
        faults += filter(None, table["fault"])
        rest = rest[table["consumed"][0] :]
    return bytes(answer), faults


def main(path: str, *options: str) -> int:
    content = Path(path).read_bytes()
    manifest = read_manifest(content)
    if manifest.get("protocol", {}).get("input") != "text":
        sys.exit("No protocol for text. For a text model, run `kseq export` on its .keras file.")
    protocol, file, status = manifest["protocol"], Interpreter(model_content=content), 0
    runners = [file.get_signature_runner(name) for name in protocol["steps"]]
    choices = {}
    for name, _, value in (option.partition("=") for option in options):
        if value not in (values := protocol["choices"].get(name, {}).get("values", [])):
            sys.exit(f"This file's choices are {protocol['choices']}.")
        choices[name] = np.int32([values.index(value) + 1])
    for number, line in enumerate(sys.stdin.buffer, 1):
        text = unicodedata.normalize(manifest["normalization"], line.decode("utf-8-sig", ESCAPE))
        answer, faults = run_job(runners, dict(choices), np.uint8([*text.encode(errors=ESCAPE)]))
        print(" ".join(answer.decode(errors="replace").splitlines()), flush=True)
        for fault in faults:
            print(f"Line {number}: {protocol['faults'][fault]}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
