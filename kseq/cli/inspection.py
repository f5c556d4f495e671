"""`kseq inspect`: a file's facts as data, and as a page."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from kseq.cli import opening
from kseq.evaluation.description import describe
from kseq.evaluation.inspection import costs
from kseq.evaluation.inspection.delegation import delegated
from kseq.evaluation.inspection.graph import Graph
from kseq.evaluation.inspection.samples import samples
from kseq.runtime.file import ModelFile

_PRODUCTS = {"FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}
_WIDEST = 100


def inspect(path: Path, imports: list[str] | None, threads: int, as_json: bool) -> None:
    model = opening.open_model(path, imports, threads, plain=True)
    exported = path.suffix == ".tflite"
    found: dict[str, Any] = {"file": str(path), "bytes": path.stat().st_size}
    found["facts"] = describe(model)
    if exported:
        found |= _examine(path, model.file, threads)
    if as_json:
        print(json.dumps(found, ensure_ascii=False))
        return
    _print("", {"file": f"{path}, {_size(found['bytes'])}", **found["facts"]})
    if exported:
        _print_graph(found)


def _examine(path: Path, file: ModelFile, threads: int) -> dict[str, Any]:
    graph, made_up = Graph(path.read_bytes()), samples(file)
    taken = delegated(graph)
    measured = costs.measure(path, {name: one.inputs for name, one in made_up.items()}, threads)

    def share(subgraphs: Any) -> dict[str, Any]:
        operators = [
            (kind in _PRODUCTS, place in taken[index])
            for index in subgraphs
            for place, kind in enumerate(graph.kinds[index])
        ]
        products = [is_taken for is_product, is_taken in operators if is_product]
        return {
            "operators": {"taken": sum(one for _, one in operators), "of": len(operators)},
            "products": {"taken": sum(products), "of": len(products)},
        }

    signatures = {
        name: {
            "inputs": _tensors(file.signatures[name].get_input_details()),
            "outputs": _tensors(file.signatures[name].get_output_details()),
            "xnnpack": share(graph.reached([graph.entries[name]])),
            "milliseconds": measured["milliseconds"][name],
            "timed_on": sample.text,
        }
        for name, sample in made_up.items()
    }
    return {
        "min_runtime": file.manifest["min_runtime"],
        "signatures": signatures,
        "operators": graph.count_operators(),
        "xnnpack": share(range(len(graph.subgraphs))),
        "parts": graph.size_by_part(),
        "threads": threads,
        "peak_memory": measured["memory"],
    }


def _tensors(details: dict[str, Any]) -> dict[str, Any]:
    return {
        name: {"dtype": one["dtype"].__name__, "shape": one["shape"].tolist()}
        for name, one in sorted(details.items())
    }


def _print_graph(found: dict[str, Any]) -> None:
    signatures, operators, parts = found["signatures"], found["operators"], found["parts"]
    for name, one in signatures.items():
        sides = {"takes": one["inputs"], "returns": one["outputs"]}
        _print(f"Signature {name}", {side: _listed(tensors) for side, tensors in sides.items()})
    _print(
        f"Operators: {sum(operators.values()):,} of {len(operators)} kinds, all builtin",
        {"": ", ".join(f"{kind} {count}" for kind, count in operators.items())},
    )
    shares = {name: _share(one["xnnpack"]) for name, one in signatures.items()}
    whole = {"all": _share(found["xnnpack"])} if len(shares) > 1 else {}
    _print("Taken by XNNPACK on this machine", shares | whole)
    _print("Size", {part: f"{_size(n):>9}  {n / found['bytes']:4.0%}" for part, n in parts.items()})
    threads = "one thread" if found["threads"] == 1 else f"{found['threads']} threads"
    _print(
        f"Time of a call on this machine (median, {threads}, made-up input)",
        {
            name: f"{one['milliseconds']:8.2f} ms  {one['timed_on']}"
            for name, one in signatures.items()
        },
    )
    if (memory := found["peak_memory"]) is not None:
        text = f"{memory / 1e6:.0f} MB more than Python with LiteRT, to load and make those calls"
        _print("Memory", {"peak": text})


def _listed(tensors: dict[str, Any]) -> str:
    return ", ".join(f"{name} {one['dtype']}{one['shape']}" for name, one in tensors.items())


def _share(share: dict[str, Any]) -> str:
    taken, total = share["operators"].values()
    text = f"{taken / max(total, 1):4.0%}  {taken:,} of {total:,} operators"
    taken, total = share["products"].values()
    return text + f", {taken:,} of {total:,} matrix products" * bool(total)


def _size(count: int) -> str:
    return f"{count / 1e6:.2f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def _print(title: str, rows: dict[str, str]) -> None:
    """Long values go on in their own column, after a comma that is in no shape."""
    if title:
        print(f"\n{title}")
    width, columns = max(map(len, rows)), min(shutil.get_terminal_size().columns, _WIDEST)
    for label, value in rows.items():
        line = f"{'  ' * bool(title)}{label:<{width}}{'  ' * bool(width)}"
        indent, (first, *rest) = len(line), re.split(r"(?<=,) (?![^\[]*\])", value)
        line += first
        for piece in rest:
            if len(line) + 1 + len(piece) > columns:
                print(line)
                line = " " * (indent - 1)
            line += f" {piece}"
        print(line)
