"""A whole host in LiteRT and NumPy, which prints what `kseq predict` prints. See FORMAT.md.

Run `python bare.py MODEL.tflite [NAME=VALUE ...] < lines`, or put a WAV file after a speech model.
"""

import hashlib
import json
import sys
import unicodedata
import wave
from contextlib import suppress
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import Model

Table = dict[str, np.ndarray]


def read_manifest(content: bytes) -> dict:
    if hashlib.sha256(content[:-32]).digest() != content[-32:]:
        sys.exit("This file is damaged, or is not from kseq.")
    model = Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    (buffer,) = (entry.Buffer() for entry in entries if entry.Name() == b"kseq")
    return json.loads(model.Buffers(buffer).DataAsNumpy().tobytes())


def read_sound(path: str, rate: int) -> np.ndarray:
    with suppress(OSError, EOFError, wave.Error), wave.open(path) as wav:
        is_whole = Path(path).stat().st_size == 8 + int(np.fromfile(path, "<u4", 2)[1])
        if is_whole and wav.getparams()[:3] == (1, 2, rate):
            return np.frombuffer(wav.readframes(wav.getnframes()), "<i2") / np.float32(32768)
    sys.exit(f"After the model, name a whole WAV file of mono 16-bit PCM at {rate} Hz.")


def encode(text: str) -> np.ndarray:  # The file itself reports bytes that are not UTF-8.
    return np.uint8([*unicodedata.normalize("NFC", text).encode(errors="surrogateescape")])


def choose(choices: dict, name: str, value: str) -> Table:
    with suppress(KeyError, ValueError):
        if "values" in choices[name]:
            return {name: np.int32([choices[name]["values"].index(value) + 1])}
        array = encode(value) if choices[name]["kind"] == "text" else np.float32([value])
        return {name: array, f"{name}_length": np.int32([array.size])}
    sys.exit(f"This file's choices are {choices}.")


def run_pass(runners: list, table: Table) -> None:
    step, last = 0, len(runners) - 1
    while step <= last:
        inputs = {}
        for name, details in runners[step].get_input_details().items():
            inputs[name] = np.zeros(details["shape"], details["dtype"])
            values = table.get(name, [])[: inputs[name].size]
            inputs[name].ravel()[: len(values)] = values
        table |= (outputs := {name: x.ravel() for name, x in runners[step](**inputs).items()})
        has_failed = step < last and outputs.get("status", [0])[0]
        step = last if has_failed else outputs.get("next", [step + 1])[0]


def run_job(runners: list, table: Table, rest: np.ndarray) -> tuple[bytes, list[int]]:
    window, answer, faults = runners[0].get_input_details()["input"]["shape"][1], [], []
    while not table.get("done", [0])[0]:
        table["input"], table["final"] = rest[:window], np.int32([rest.size <= window])
        table["input_length"] = np.int32([table["input"].size])
        run_pass(runners, table)
        answer += map(int, table.get("output", [])[: table["output_length"][0]])
        faults += filter(None, table["fault"])
        rest = rest[table["consumed"][0] :]
    return bytes(answer), faults


def main(path: str, *options: str) -> int:
    manifest, status, table = read_manifest(content := Path(path).read_bytes()), 0, {}
    if (protocol := manifest.get("protocol", {})).get("input") == "sound":
        inputs, options = [read_sound("".join(options[:1]), manifest["sample_rate"])], options[1:]
    elif protocol.get("input") == "text":
        inputs = (encode(line.decode("utf-8-sig", "surrogateescape")) for line in sys.stdin.buffer)
    else:
        sys.exit("No protocol. For text or speech, run `kseq export` on its .keras file again.")
    runners = [*map(Interpreter(model_content=content).get_signature_runner, protocol["steps"])]
    for name, _, value in (option.partition("=") for option in options):
        table |= choose(protocol["choices"], name, value)
    for number, values in enumerate(inputs, 1):
        answer, faults = run_job(runners, job := dict(table), values)
        table["memory"] = job.get("memory", [])  # A chat goes on from line to line.
        print(" ".join(answer.decode(errors="replace").splitlines()), flush=True)
        for fault in faults:
            place = f"Line {number}: " if protocol["input"] == "text" else ""
            print(place + protocol["faults"][fault], file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
