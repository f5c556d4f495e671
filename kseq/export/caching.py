"""The rewrite that keeps a signature's cache inside the interpreter, from one call to the next.

A cache is traced as an input and an output of the same name. A host would copy it twice in every
call, at its largest size, which takes longer than a language model's step.
"""

from collections.abc import Mapping

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.plan import Signature
from kseq.export.variables import assign, handle

_BITCAST_RUNTIME = "2.13.0"


def keep_caches(file: Flatbuffer, signatures: Mapping[str, Signature]) -> None:
    """Replaces the inputs and outputs in each signature's `cache` by variables."""
    for definition in file.model.signatureDefs:
        if cache := signatures[definition.signatureKey.decode()].cache:
            subgraph = file.model.subgraphs[definition.subgraphIndex]
            start = schema.SubGraphT([], [], [], [], "start")
            for name, (spec, filler) in cache.items():
                values = np.full([size or 1 for size in spec.shape], filler, spec.dtype)
                first = handle(file, start, name)
                bits = file.add_constant(start, values.view("int32"))
                start.operators += [first, assign(file, first, bits)]
                _read_and_write(file, subgraph, name, *_take(definition, subgraph, name))
            once = file.operator(
                Op.CALL_ONCE, 1, [], 0, schema.CallOnceOptionsT(len(file.model.subgraphs))
            )
            once.outputs = []
            subgraph.operators.insert(0, once)
            file.model.subgraphs.append(start)
            file.require_runtime(_BITCAST_RUNTIME)


def _take(definition: schema.SignatureDefT, subgraph: schema.SubGraphT, name: str) -> list[int]:
    """Removes the input and the output `name` from a signature, and returns their tensors."""
    tensors = []
    for side in ("inputs", "outputs"):
        (entry,) = (entry for entry in getattr(definition, side) if entry.name == name.encode())
        getattr(definition, side).remove(entry)
        setattr(subgraph, side, [x for x in getattr(subgraph, side) if x != entry.tensorIndex])
        tensors.append(entry.tensorIndex)
    return tensors


def _read_and_write(
    file: Flatbuffer, subgraph: schema.SubGraphT, name: str, source: int, result: int
) -> None:
    """Makes `subgraph` read the tensor `source` from a variable, and leave `result` in it."""
    variable = handle(file, subgraph, name)
    # XNNPACK would take over float variables, and cannot resize them. So these hold the bits. And
    # LiteRT takes a value's shape at run time only if the tensor declares none.
    old, new = (file.add_tensor(subgraph, [], "int32") for _ in range(2))
    read = file.operator(Op.READ_VARIABLE, 1, list(variable.outputs), old)
    subgraph.operators[:0] = [variable, read, file.operator(Op.BITCAST, 1, [old], source)]
    subgraph.operators += [file.operator(Op.BITCAST, 1, [result], new), assign(file, variable, new)]
