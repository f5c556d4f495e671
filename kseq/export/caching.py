"""The rewrite that keeps a signature's cache inside the interpreter, from one call to the next.

Through a host, a language model's cache would be copied twice for each token, at its largest size.
That takes several times as long as the network.
"""

from collections.abc import Mapping

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kseq.export import variables
from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.plan import SLOT, Signature, Store

# A variable's id is a plain number here, and not a handle. So the graph can compute it, and XNNPACK
# does not take the variable over, which could then not change its size.
_FIRST_ID = np.int32(1 << 20)  # Handles count from 0.


def keep_stores(file: Flatbuffer, signatures: Mapping[str, Signature]) -> None:
    """Turns the inputs and outputs of each signature's `store` into variables."""
    for definition in file.model.signatureDefs:
        if store := signatures[definition.signatureKey.decode()].store:
            _keep_store(file, definition, store)


def _keep_store(file: Flatbuffer, definition: schema.SignatureDefT, store: Store) -> None:
    subgraph = file.model.subgraphs[definition.subgraphIndex]
    operators, reads, writes = list(subgraph.operators), [], []

    def take(side: str, name: str) -> int:
        """Removes an input or an output from the signature, and returns its tensor."""
        (entry,) = (entry for entry in getattr(definition, side) if entry.name == name.encode())
        getattr(definition, side).remove(entry)
        setattr(subgraph, side, [x.tensorIndex for x in getattr(definition, side)])
        return int(entry.tensorIndex)

    def variable(name: str) -> int:
        operands = [take("outputs", name + SLOT), file.add_constant(subgraph, np.array(_FIRST_ID))]
        operators.append(file.operator(Op.ADD, 1, operands, file.add_tensor(subgraph, [], "int32")))
        return int(operators[-1].outputs[0])

    for name, spec in store.reads.items():
        values = take("inputs", name)
        if None in spec.shape:  # LiteRT takes the shape at run time only if a tensor declares none.
            subgraph.tensors[values].shape, subgraph.tensors[values].shapeSignature = [], None
        reads.append(file.operator(Op.READ_VARIABLE, 1, [variable(name)], values))
    for name in store.writes:
        writes.append(variables.assign(file, variable(name), take("outputs", name)))
    ordered = _in_order(file, operators, reads)
    subgraph.operators = [_filling_once(file, store), *ordered, *writes]


def _in_order(
    file: Flatbuffer, operators: list[schema.OperatorT], reads: list[schema.OperatorT]
) -> list[schema.OperatorT]:
    """Returns all operators, with each read and each slice of one just before it is needed.

    The converter puts all slices first, which would hold a second copy of the cache.
    """
    read = {operator.outputs[0] for operator in reads}
    waiting = {index: operator for operator in operators + reads for index in operator.outputs}
    ordered = []

    def add(operator: schema.OperatorT) -> None:
        for index in operator.outputs:
            del waiting[index]
        for index in operator.inputs:
            if index in waiting:
                add(waiting[index])
        ordered.append(operator)

    for operator in operators:
        is_slice = file.code_of(operator) == Op.STRIDED_SLICE and operator.inputs[0] in read
        if operator.outputs[0] in waiting and not is_slice:
            add(operator)
    return ordered


def _filling_once(file: Flatbuffer, store: Store) -> schema.OperatorT:
    """Adds a subgraph that fills the first slots, and returns an operator that calls it once."""
    subgraph = schema.SubGraphT([], [], [], [], "fill")
    for slot, values in enumerate(store.initial):
        parts = (
            np.array(values.shape, "int32"),
            np.array(values.flat[0]),
            np.array(_FIRST_ID + slot),
        )
        shape, filler, variable = (file.add_constant(subgraph, part) for part in parts)
        filled = file.add_tensor(subgraph, values.shape, values.dtype.name)
        fill = file.operator(Op.FILL, 1, [shape, filler], filled)
        subgraph.operators += [fill, variables.assign(file, variable, filled)]
    once = file.operator(Op.CALL_ONCE, 1, [], 0, schema.CallOnceOptionsT(len(file.model.subgraphs)))
    once.outputs = []
    file.model.subgraphs.append(subgraph)
    return once
