"""The private parts of LiteRT that kseq depends on.

Other modules reach them only through this one, and `tests/test_internals.py` fails when LiteRT
moves one. This module imports neither Keras nor TensorFlow.
"""

from typing import NamedTuple

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

_SUBGRAPHS_FIELD = 8  # Where the schema's `Model` keeps the offset of its subgraphs.


class Node(NamedTuple):
    """An operator or a delegate in the interpreter, with the indices of its tensors."""

    name: str
    inputs: list[int]
    outputs: list[int]


def interpreter_nodes(interpreter: Interpreter) -> list[Node]:
    """Returns the nodes of the first subgraph: its operators, and then those of delegates."""
    native = interpreter._interpreter
    return [
        Node(native.NodeName(i), list(native.NodeInputs(i)), list(native.NodeOutputs(i)))
        for i in range(native.NumNodes())
    ]


def subgraph_list_position(model: schema.Model) -> int:
    """Returns the position in the file, in bytes, of the list of offsets to the subgraphs."""
    return int(model._tab.Vector(model._tab.Offset(_SUBGRAPHS_FIELD)))


def subgraph_position(subgraph: schema.SubGraph) -> int:
    """Returns the position in the file, in bytes, of a subgraph's table."""
    return int(subgraph._tab.Pos)
