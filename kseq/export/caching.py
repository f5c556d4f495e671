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
from kseq.export.splice import Splice

# A variable's id is a plain number here, and not a handle. So the graph can compute it, and XNNPACK
# does not take the variable over, which could then not change its size.
_FIRST_ID = 1 << 20  # Handles count from 0.
_SLOT_SIZE = 1 << 12  # The most arrays in a slot.


def keep_stores(file: Flatbuffer, signatures: Mapping[str, Signature]) -> None:
    """Turns the inputs and outputs of each signature's `store` into variables."""
    for definition in file.model.signatureDefs:
        if store := signatures[definition.signatureKey.decode()].store:
            _keep_store(file, definition, store)


def _keep_store(file: Flatbuffer, definition: schema.SignatureDefT, store: Store) -> None:
    subgraph = file.model.subgraphs[definition.subgraphIndex]
    new, writes = Splice(file, subgraph), []

    def take(side: str, name: str) -> int:
        """Removes an input or an output from the signature, and returns its tensor."""
        (entry,) = (entry for entry in getattr(definition, side) if entry.name == name.encode())
        getattr(definition, side).remove(entry)
        setattr(subgraph, side, [x.tensorIndex for x in getattr(definition, side)])
        return int(entry.tensorIndex)

    def ids(name: str, count: int) -> list[int]:
        """Returns a tensor with the id of each variable in the slot that `name` uses."""
        first = new.apply(Op.MUL, take("outputs", name + SLOT), np.int32(_SLOT_SIZE))
        return [new.apply(Op.ADD, first, np.int32(_FIRST_ID + n)) for n in range(count)]

    for name, specs in store.reads.items():
        for n, variable in enumerate(ids(name, len(specs))):
            values = take("inputs", f"{name}_{n}")
            if None in specs[n].shape:  # LiteRT takes it at run time only if none is declared.
                subgraph.tensors[values].shape, subgraph.tensors[values].shapeSignature = [], None
            new.operators.append(file.operator(Op.READ_VARIABLE, 1, [variable], values))
    for name, count in store.writes.items():
        for n, variable in enumerate(ids(name, count)):
            writes.append(variables.assign(file, variable, take("outputs", f"{name}_{n}")))
    ordered = _in_order([*subgraph.operators, *new.operators])
    subgraph.operators = [_filling_once(file, store), *ordered, *writes]


def _in_order(operators: list[schema.OperatorT]) -> list[schema.OperatorT]:
    """Returns the operators in their order, except that each follows those that it reads from."""
    waiting = {index: operator for operator in operators for index in operator.outputs}
    ordered = []

    def add(operator: schema.OperatorT) -> None:
        for index in operator.outputs:
            del waiting[index]
        for index in operator.inputs:
            if index in waiting:
                add(waiting[index])
        ordered.append(operator)

    for operator in operators:
        if operator.outputs[0] in waiting:
            add(operator)
    return ordered


def _filling_once(file: Flatbuffer, store: Store) -> schema.OperatorT:
    """Adds a subgraph that fills the first slots, and returns an operator that calls it once."""
    subgraph = schema.SubGraphT([], [], [], [], "fill")
    new = Splice(file, subgraph)
    for slot, (values, count) in enumerate(store.initial):
        shape, dtype = values.shape, values.dtype.name
        filled = new.apply(
            Op.FILL, np.array(shape, "int32"), values.flat[0], shape=shape, dtype=dtype
        )
        for variable in _FIRST_ID + slot * _SLOT_SIZE + np.arange(count, dtype="int32"):
            constant = file.add_constant(subgraph, np.asarray(variable, "int32"))
            new.operators.append(variables.assign(file, constant, filled))
    subgraph.operators = new.operators
    options = schema.CallOnceOptionsT(len(file.model.subgraphs))
    file.model.subgraphs.append(subgraph)
    return file.operator(Op.CALL_ONCE, 1, [], None, options)
