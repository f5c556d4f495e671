"""An editable form of a `.tflite` file."""

import copy
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kseq.export.report import ExportError
from kseq.runtime.manifest import with_checksum

Op = schema.BuiltinOperator

_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "float16": schema.TensorType.FLOAT16,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
    "int4": schema.TensorType.INT4,
    "resource": schema.TensorType.RESOURCE,
}
_STATEFUL = {Op.VAR_HANDLE, Op.READ_VARIABLE, Op.ASSIGN_VARIABLE, Op.CALL_ONCE}
_MIN_RUNTIME = b"min_runtime_version"
_BUFFER_LOCATION = b"buffer_location"
_ALIGNMENT = 16
_GRAPH_BYTES = 2**23  # The room for all but the data, in a new builder.

MAX_INLINE_BYTES = 2**31 - 2**27
"""The maximum size of the data inside the flatbuffer, which with the graph must fit in 2 GiB."""


class Flatbuffer:
    """The tables of a `.tflite` file as Python objects, with the edits that the rewrites need."""

    def __init__(self, content: bytes) -> None:
        self.model = schema.ModelT.InitFromPackedBuf(content, 0)
        self._buffers: dict[bytes, int] = {}
        self._read_external_data(content)

    def _read_external_data(self, content: bytes) -> None:
        """Reads the data that the converter puts after the flatbuffer, as it must above 2 GiB."""
        buffers = self.model.buffers
        for buffer in buffers:
            if buffer.offset > 1:  # The schema keeps 0 and 1 for "none".
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        # Several buffers then name the same data, which `pack` would store once for each.
        buffer_at: dict[tuple[int, int], int] = {}
        for tensor in (tensor for subgraph in self.model.subgraphs for tensor in subgraph.tensors):
            if (buffer := buffers[tensor.buffer]).offset > 1:
                tensor.buffer = buffer_at.setdefault((buffer.offset, buffer.size), tensor.buffer)
        self.model.metadata = [old for old in self.model.metadata if old.name != _BUFFER_LOCATION]

    def operators(self, code: int) -> Iterator[tuple[schema.SubGraphT, schema.OperatorT]]:
        """Yields `(subgraph, operator)` for each operator with the builtin `code`."""
        for subgraph in self.model.subgraphs:
            for operator in list(subgraph.operators or ()):
                if self.code_of(operator) == code:
                    yield subgraph, operator

    def code_of(self, operator: schema.OperatorT) -> int:
        """Returns the builtin code of `operator`."""
        return int(self.model.operatorCodes[operator.opcodeIndex].builtinCode)

    def float_constant(self, tensor: schema.TensorT) -> np.ndarray | None:
        """Returns the values of a tensor if it is a float32 constant, and otherwise None."""
        data = self.model.buffers[tensor.buffer].data
        if data is None or tensor.type != schema.TensorType.FLOAT32:
            return None
        return np.frombuffer(data, np.float32).reshape(tensor.shape)

    def add_tensor(self, subgraph: schema.SubGraphT, shape: Sequence[int], dtype: str) -> int:
        """Adds a tensor without data to `subgraph`, and returns its index."""
        tensor = schema.TensorT()
        tensor.name = f"kseq_{len(subgraph.tensors)}"
        tensor.shape, tensor.type = list(shape), _TYPES[dtype]
        subgraph.tensors.append(tensor)
        return len(subgraph.tensors) - 1

    def add_constant(self, subgraph: schema.SubGraphT, values: np.ndarray) -> int:
        """Adds a constant to `subgraph`, and returns its index. Equal data is stored only once."""
        index = self.add_tensor(subgraph, values.shape, values.dtype.name)
        subgraph.tensors[index].buffer = self._buffer_index(values.tobytes())
        return index

    def add_int4_constant(self, subgraph: schema.SubGraphT, integers: np.ndarray) -> int:
        """Adds an int4 constant whose last axis is even, and returns its index.

        Each byte has two values, the first in its low bits. Equal data is stored only once.
        """
        index = self.add_tensor(subgraph, integers.shape, "int4")
        bits = integers.astype(np.int8).view(np.uint8).ravel()
        subgraph.tensors[index].buffer = self._buffer_index(
            (bits[::2] & 15 | bits[1::2] << 4).tobytes()
        )
        return index

    def operator(
        self, code: int, version: int, inputs: list[int], output: int | None, options: Any = None
    ) -> schema.OperatorT:
        """Returns a new operator, which the caller must insert into a subgraph."""
        operator = schema.OperatorT()
        operator.opcodeIndex = self.opcode(code, version)
        operator.inputs, operator.outputs = inputs, [] if output is None else [output]
        if options:
            name = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            operator.builtinOptions = options
        return operator

    def opcode(self, code: int, version: int) -> int:
        """Returns the index of `code` in the operator table, with a version of at least `version`.

        The entry is added, or its version raised, if necessary.
        """
        codes = self.model.operatorCodes
        if all(entry.builtinCode != code for entry in codes):
            codes.append(schema.OperatorCodeT())
            codes[-1].builtinCode = code
            codes[-1].deprecatedBuiltinCode = min(code, Op.PLACEHOLDER_FOR_GREATER_OP_CODES)
        index = next(i for i, entry in enumerate(codes) if entry.builtinCode == code)
        codes[index].version = max(codes[index].version, version)
        return index

    def refuse_foreign_operators(self) -> None:
        """Raises `ExportError` if the file has custom, Flex or variable operators.

        Stock LiteRT has no custom or Flex operators, and variables would hold no weights.
        """
        for code in self.model.operatorCodes:
            if code.builtinCode == Op.CUSTOM:
                raise ExportError(
                    f"The model needs {code.customCode.decode()}, which LiteRT lacks."
                )
            if code.builtinCode in _STATEFUL:
                raise ExportError(
                    "The model changes a variable when it predicts, so the file's answers would "
                    "depend on earlier calls. Carry that value in the decoder's state, or as an "
                    "input and an output; and turn dropout off."
                )

    @property
    def min_runtime(self) -> str:
        """The oldest TensorFlow Lite release that has all of the file's operators."""
        (entry,) = (entry for entry in self.model.metadata if entry.name == _MIN_RUNTIME)
        return bytes(self.model.buffers[entry.buffer].data).rstrip(b"\0").decode()

    def require_runtime(self, version: str) -> None:
        """Sets the file's minimum runtime version to `version`, unless it is already higher."""
        newest = max(version, self.min_runtime, key=lambda text: [*map(int, text.split("."))])
        self.set_metadata(_MIN_RUNTIME, newest.encode().ljust(16, b"\0"))

    def set_metadata(self, name: bytes, content: bytes) -> None:
        """Stores `content` as the metadata entry `name`, replacing any entry of that name."""
        entry = schema.MetadataT()
        entry.name, entry.buffer = name, self._buffer_index(content)
        self.model.metadata = [old for old in self.model.metadata if old.name != name] + [entry]

    def pack(self) -> bytes:
        """Returns the file's bytes, without the data that no operator reads any more."""
        metadata, constants = {entry.buffer for entry in self.model.metadata}, set()
        for subgraph in self.model.subgraphs:
            used = {index for operator in subgraph.operators or () for index in operator.inputs}
            for index, tensor in enumerate(subgraph.tensors):
                if index not in used and index not in subgraph.outputs:
                    tensor.buffer = 0  # The empty buffer.
                if index not in subgraph.inputs and index not in subgraph.outputs:
                    tensor.name = None  # Only a debugger reads it, and it outweighs small tensors.
                constants.add(tensor.buffer)
        stored = {
            index: buffer.data
            for index, buffer in enumerate(self.model.buffers)
            if buffer.data is not None and (index in constants or index in metadata)
        }
        # Linux maps up to 2 MB around whatever is read. So the kernels, which a host with a weight
        # cache never reads, are kept apart from the small constants.
        dense = self.operators(Op.FULLY_CONNECTED)
        kernels = {subgraph.tensors[operator.inputs[1]].buffer for subgraph, operator in dense}
        stored = dict(sorted(stored.items(), key=lambda item: (item[0] in kernels, len(item[1]))))
        numbers = {index: number for number, index in enumerate(stored, 1)}  # 0 is the empty one.
        model = copy.copy(self.model)
        model.buffers = [_AlignedBuffer(data) for data in (None, *stored.values())]
        model.metadata = [
            schema.MetadataT(x.name, numbers.get(x.buffer, 0)) for x in model.metadata
        ]
        model.subgraphs = [_with_shared_tables(subgraph, numbers) for subgraph in model.subgraphs]
        if (size := sum(map(len, stored.values()))) <= MAX_INLINE_BYTES:
            return with_checksum(_serialize(model, size))
        # The manifest stays inside, where hosts look for it.
        outside = {numbers[index]: data for index, data in stored.items() if index not in metadata}
        return with_checksum(*_with_external_data(model, outside))

    def _buffer_index(self, content: bytes) -> int:
        """Returns the index of a buffer that holds `content`, and adds one for new content."""
        if content not in self._buffers:
            self._buffers[content] = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))
        return self._buffers[content]


def _serialize(model: schema.ModelT, data_size: int = 0) -> memoryview:
    """Returns the flatbuffer. Given the size of its data, the builder seldom has to grow."""
    builder = _Builder(data_size + _GRAPH_BYTES)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return memoryview(builder.Bytes)[builder.Head() :]


def _with_external_data(model: schema.ModelT, buffers: dict[int, np.ndarray]) -> list[Any]:
    """Returns the parts of a file in which the data of `buffers` follows the flatbuffer."""
    model.metadata = [*model.metadata, schema.MetadataT(_BUFFER_LOCATION, len(model.buffers))]
    model.buffers.append(_AlignedBuffer(np.frombuffer(b"outside flatbuffers", np.uint8)))
    for index, data in buffers.items():
        model.buffers[index] = schema.BufferT(offset=1, size=len(data))
    end = len(_serialize(model))  # An offset takes eight bytes, whatever its value.
    parts: list[Any] = []
    for index, data in buffers.items():
        padding = -end % _ALIGNMENT
        model.buffers[index].offset = end + padding
        parts += [bytes(padding), data]
        end += padding + len(data)
    return [_serialize(model), *parts]


def _with_shared_tables(subgraph: schema.SubGraphT, numbers: dict[int, int]) -> schema.SubGraphT:
    """Returns a copy in which equal tensors and equal options are each stored once.

    Most tensors have no name and no data, so this about halves the size of a graph. `numbers` has
    the new index of each buffer with data.
    """
    subgraph = copy.copy(subgraph)
    tensors = [copy.copy(tensor) for tensor in subgraph.tensors]
    for tensor in tensors:
        tensor.buffer = numbers.get(tensor.buffer, 0)
    subgraph.tensors = [_SharedTable(tensor) for tensor in tensors]
    subgraph.operators = [copy.copy(operator) for operator in subgraph.operators or ()]
    for operator in subgraph.operators:
        operator.builtinOptions = operator.builtinOptions and _SharedTable(operator.builtinOptions)
    return subgraph


class _SharedTable:
    """A table that refers to an equal one, if the builder has written that already."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def Pack(self, builder: "_Builder") -> int:  # noqa: N802 (the schema's name)
        """Returns the offset of the table in `builder`."""
        key = pickle.dumps(self.table)
        if key not in builder.tables:
            builder.tables[key] = self.table.Pack(builder)
        return builder.tables[key]


class _Builder(flatbuffers.Builder):
    """A builder that knows the offset of each shared table, by its content."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.tables: dict[bytes, int] = {}


class _AlignedBuffer:
    """A buffer whose data is aligned to 16 bytes, as the schema asks but its own writer ignores."""

    def __init__(self, data: np.ndarray | None) -> None:
        self.data = data

    def Pack(self, builder: flatbuffers.Builder) -> int:  # noqa: N802 (the schema's name)
        """Writes the buffer to `builder`, and returns its offset."""
        if self.data is not None:
            builder.Prep(_ALIGNMENT, len(self.data))
            data = builder.CreateNumpyVector(self.data)
        schema.BufferStart(builder)
        if self.data is not None:
            schema.BufferAddData(builder, data)
        return int(schema.BufferEnd(builder))
