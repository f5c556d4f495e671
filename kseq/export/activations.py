"""The statistics of what a file's dense layers read, by which their weights are rounded.

They are recorded in a copy of the converted file, so they fit its matrices whatever the converter
fused or folded. Variables carry the rows out of loops. That copy is deleted afterwards.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kseq.export import variables
from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.runtime.file import ModelFile
from kseq.training.patching import patched

_TAKE, _CLEAR = "kseq_take_rows", "kseq_clear_rows"
_ROWS_AT_ONCE = 512  # A product of fewer rows would take as long as adding it to the sum.

Product = tuple[schema.SubGraphT, schema.OperatorT]
"""A `FULLY_CONNECTED` operator, after its subgraph."""

Moments = dict[str, np.ndarray]
"""For each kernel's name, the sum of the outer products of the rows that it multiplied."""


def add_recorders(file: Flatbuffer, products: dict[str, list[Product]]) -> None:
    """Makes the products of each named kernel append the rows that they read to a variable."""
    take, clear = _add_signature(file, _TAKE), _add_signature(file, _CLEAR)
    reading, clearing = (file.model.subgraphs[x.subgraphIndex] for x in (take, clear))
    for name, uses in products.items():
        for subgraph, product in uses:
            width = int(subgraph.tensors[product.inputs[1]].shape[1])
            position = subgraph.operators.index(product)
            steps = _append_rows(file, subgraph, name, product.inputs[0], width)
            subgraph.operators[position:position] = steps
        reading.operators += _read(file, reading, name, width)
        reading.outputs += reading.operators[-1].outputs
        take.outputs.append(schema.TensorMapT(name, reading.outputs[-1]))
        handle = variables.handle(file, clearing, name)
        zeros = file.add_constant(clearing, np.zeros((1, width), np.int32))
        clearing.operators += [handle, variables.assign(file, handle.outputs[0], zeros)]


@contextmanager
def recording(file: ModelFile) -> Iterator[Moments]:
    """Yields moments, which afterwards cover all that ran in the context. `file` has recorders."""
    run = file.run
    moments: Moments = {}
    waiting: dict[str, list[np.ndarray]] = {}

    def add(names: Iterable[str]) -> None:
        for name in list(names):
            rows = np.concatenate(waiting.pop(name))
            moments[name] = moments.get(name, 0) + rows.T @ rows

    def run_and_record(signature: str, **inputs: np.ndarray) -> Any:
        run(_CLEAR)
        outputs = run(signature, **inputs)
        for name, rows in run(_TAKE).items():
            if len(rows := _unit_rows(rows.view(np.float32))):
                waiting.setdefault(name, []).append(rows)
        add(name for name, parts in waiting.items() if sum(map(len, parts)) >= _ROWS_AT_ONCE)
        return outputs

    with patched([file], "run", run_and_record):
        yield moments
    add(waiting)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    """Returns the finite rows that are not zero, at length 1, so that none outweighs the rest."""
    norms = np.linalg.norm(rows, axis=1)
    usable = np.isfinite(norms) & (norms > 0)
    return np.asarray(rows[usable] / norms[usable, None])


def _add_signature(file: Flatbuffer, name: str) -> schema.SignatureDefT:
    """Adds a signature with an empty subgraph, and returns it."""
    signature = schema.SignatureDefT([], [], name, len(file.model.subgraphs))
    file.model.subgraphs.append(schema.SubGraphT([], [], [], [], name))
    file.model.signatureDefs.append(signature)
    return signature


def _append_rows(
    file: Flatbuffer, subgraph: schema.SubGraphT, name: str, source: int, width: int
) -> list[schema.OperatorT]:
    """Returns the operators that append the rows of the tensor `source` to a variable."""
    handle, read = _read(file, subgraph, name, width)
    rows, joined = _add_rows(file, subgraph, width), _add_rows(file, subgraph, width)
    shape = file.add_constant(subgraph, np.array([-1, width], np.int32))
    join = file.operator(Op.CONCATENATION, 1, [*read.outputs, rows], joined)
    # XNNPACK would take over float variables, and cannot resize them. So these hold the bits.
    bits = file.add_tensor(subgraph, subgraph.tensors[source].shape, "int32")
    cast = file.operator(Op.BITCAST, 1, [source], bits)
    reshape = file.operator(Op.RESHAPE, 1, [bits, shape], rows)
    return [handle, read, cast, reshape, join, variables.assign(file, handle.outputs[0], joined)]


def _add_rows(file: Flatbuffer, subgraph: schema.SubGraphT, width: int) -> int:
    """Adds a tensor for any number of rows, and returns its index."""
    index = file.add_tensor(subgraph, [1, width], "int32")
    subgraph.tensors[index].shapeSignature = [-1, width]
    return index


def _read(
    file: Flatbuffer, subgraph: schema.SubGraphT, name: str, width: int
) -> list[schema.OperatorT]:
    """Returns the operators that find a variable and read it."""
    handle = variables.handle(file, subgraph, name)
    # LiteRT takes the value's shape at run time only if the tensor declares none.
    rows = file.add_tensor(subgraph, [], "int32")
    return [handle, file.operator(Op.READ_VARIABLE, 1, list(handle.outputs), rows)]
