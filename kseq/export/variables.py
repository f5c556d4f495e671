"""The operators that name and write a variable in a converted file."""

from ai_edge_litert import schema_py_generated as schema

from kseq.export.flatbuffer import Flatbuffer, Op


def handle(file: Flatbuffer, subgraph: schema.SubGraphT, name: str) -> schema.OperatorT:
    """Returns a new operator whose output stands for the variable `name`."""
    resource = file.add_tensor(subgraph, [], "resource")
    return file.operator(Op.VAR_HANDLE, 1, [], resource, schema.VarHandleOptionsT("", name))


def assign(file: Flatbuffer, variable: int, value: int) -> schema.OperatorT:
    """Returns a new operator that copies the tensor `value` to the one that `variable` names."""
    return file.operator(Op.ASSIGN_VARIABLE, 1, [variable, value], None)
