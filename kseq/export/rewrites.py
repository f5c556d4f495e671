"""Make a float file smaller, and fit for every host. The export's check runs on the result.

The converter's own quantiser takes every large constant, masks and position tables too, which
spoils outputs in silence. It also gives an embedding one scale for all rows, and stores a tied
one twice. So kseq quantises weight matrices itself, and nothing else.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kseq.export.flatbuffer import Flatbuffer, Op

Matrices = Sequence[np.ndarray]

_LARGE = 1024  # Values. Smaller constants are not worth a rewrite.
_UNEVEN = 2  # Columns are evened out if one is this many times larger or smaller than most.
_FILTERS = 30_000  # Values. A convolution with fewer is often the first, which rounding hurts most.
_TINY = np.float32(1e-12)  # In place of zero, as a divisor.

# Per-row int8 weights with float inputs are this version of the operator, from this release on.
INT8_PRODUCT_VERSION, INT8_RUNTIME = 12, "2.17.0"
INT8_CONVOLUTION_VERSION = 5


def fill_zeros_at_run_time(file: Flatbuffer) -> None:
    """The converter stores the search's empty buffers as constants."""
    for subgraph in file.model.subgraphs:
        for index, tensor in enumerate(list(subgraph.tensors)):
            values = file.float_constant(tensor)
            if (
                values is not None
                and values.ndim > 2
                and values.size >= _LARGE
                and not values.any()
            ):
                shape = file.add_constant(subgraph, np.array(values.shape, np.int32))
                zero = file.add_constant(subgraph, np.zeros((), np.float32))
                tensor.buffer = 0
                subgraph.operators.insert(0, file.operator(Op.FILL, 1, [shape, zero], index))


def copy_outputs_of_loops(file: Flatbuffer) -> None:
    """A loop reallocates its outputs, so `CompiledModel` would never fill a host's own buffer."""
    for subgraph, loop in file.operators(Op.WHILE):
        place = file.model.subgraphs.index(subgraph)
        own = (one for one in file.model.signatureDefs if one.subgraphIndex == place)
        for output in (output for signature in own for output in signature.outputs):
            if (looped := output.tensorIndex) in loop.outputs:
                tensor = subgraph.tensors[looped]
                subgraph.tensors.append(copy.copy(tensor))
                copied = output.tensorIndex = len(subgraph.tensors) - 1
                shape = file.add_constant(subgraph, np.array(tensor.shape, np.int32))
                subgraph.operators.append(file.operator(Op.RESHAPE, 1, [looped, shape], copied))
                subgraph.outputs = [copied if one == looped else one for one in subgraph.outputs]


def to_float16(file: Flatbuffer, weights: Matrices, exact: Matrices = ()) -> None:
    """Store weights in half precision. LiteRT widens them once, when it loads the file."""
    uses = [*_products(file, exact), *_convolutions(file), *_lookups(file, weights)]
    for subgraph, operator, place, values in uses:
        index = operator.inputs[place]
        if subgraph.tensors[index].buffer:  # Not yet done for another operator.
            subgraph.tensors[index].buffer = 0
            halves = file.add_constant(subgraph, values.astype(np.float16))
            subgraph.operators.insert(0, file.operator(Op.DEQUANTIZE, 3, [halves], index))


def to_int8(file: Flatbuffer, weights: Matrices, exact: Matrices = ()) -> None:
    """Store weights as bytes and scales. LiteRT rounds activations as it runs."""
    for subgraph, operator, place, values in list(_products(file, exact)):
        integers, scales, columns = _round(values)
        if columns is not None:
            scaling = _scale_columns(file, subgraph, operator.inputs[0], columns)
            subgraph.operators.insert(subgraph.operators.index(operator), scaling)
            _replace_input(operator, 0, scaling.outputs[0])
        _replace_input(
            operator, place, _scaled(subgraph, file.add_constant(subgraph, integers), scales)
        )
        operator.builtinOptions.asymmetricQuantizeInputs = True
        file.opcode(Op.FULLY_CONNECTED, INT8_PRODUCT_VERSION)
        file.require_runtime(INT8_RUNTIME)
    for subgraph, operator, place, values in list(_convolutions(file)):
        integers, scales = _round_rows(values.reshape(len(values), -1))
        filters = file.add_constant(subgraph, integers.reshape(values.shape))
        _replace_input(operator, place, _scaled(subgraph, filters, scales))
        file.opcode(Op.CONV_2D, INT8_CONVOLUTION_VERSION)
        file.require_runtime(INT8_RUNTIME)
    for subgraph, operator, _, values in list(_lookups(file, weights)):
        _look_up_in_int8(file, subgraph, operator, values)


def _look_up_in_int8(file: Flatbuffer, subgraph: Any, gather: Any, table: np.ndarray) -> None:
    """`table[ids]` becomes `float(integers[ids]) * scales[ids]`, so no step widens it all."""
    integers, scales, columns = _round(table)
    ids, (vectors,) = gather.inputs[1], gather.outputs
    shape, unit = list(subgraph.tensors[vectors].shape), np.ones(1, np.float32)
    stored = _scaled(subgraph, file.add_constant(subgraph, integers), unit)
    rows = _scaled(subgraph, file.add_tensor(subgraph, shape, "int8"), unit)
    wide_rows = file.add_tensor(subgraph, shape, "float32")
    row_scales = file.add_tensor(subgraph, [*shape[:-1], 1], "float32")
    steps = [
        file.operator(Op.GATHER, 2, [stored, ids], rows),
        file.operator(
            Op.GATHER, 1, [file.add_constant(subgraph, scales[:, None]), ids], row_scales
        ),
        file.operator(Op.DEQUANTIZE, 2, [rows], wide_rows),
    ]
    if columns is not None:
        steps.append(_scale_columns(file, subgraph, wide_rows, columns))
    steps.append(file.operator(Op.MUL, 1, [*steps[-1].outputs, row_scales], vectors))
    place = subgraph.operators.index(gather)
    subgraph.operators[place : place + 1] = steps


def _scale_columns(file: Flatbuffer, subgraph: Any, index: int, columns: np.ndarray) -> Any:
    scaled = file.add_tensor(subgraph, subgraph.tensors[index].shape, "float32")
    return file.operator(Op.MUL, 1, [index, file.add_constant(subgraph, columns)], scaled)


_Use = tuple[Any, Any, int, np.ndarray]  # Subgraph, operator, which of its inputs, the values.


def _products(file: Flatbuffer, exact: Matrices) -> Iterator[_Use]:
    for subgraph, operator in file.operators(Op.FULLY_CONNECTED):
        values = file.float_constant(subgraph.tensors[operator.inputs[1]])
        if values is None or values.size < _LARGE:
            continue
        if not any(np.array_equal(values.T, matrix) for matrix in exact):
            yield subgraph, operator, 1, values


def _convolutions(file: Flatbuffer) -> Iterator[_Use]:
    """Those of pictures. Sound's have one row, and some are Fourier transforms."""
    for subgraph, operator in file.operators(Op.CONV_2D):
        values = file.float_constant(subgraph.tensors[operator.inputs[1]])
        if values is not None and values.size >= _FILTERS and min(values.shape[1:3]) > 1:
            yield subgraph, operator, 1, values


def _lookups(file: Flatbuffer, weights: Matrices) -> Iterator[_Use]:
    """Lookups of rows in one of the model's weights. Any other table may hold a mask."""
    for subgraph, operator in file.operators(Op.GATHER):
        values = file.float_constant(subgraph.tensors[operator.inputs[0]])
        if values is None or values.ndim != 2 or values.size < _LARGE:
            continue
        if operator.builtinOptions.axis == 0 and any(np.array_equal(values, w) for w in weights):
            yield subgraph, operator, 0, values


def _round(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """`matrix` as integers times a scale a row and, if its columns are uneven, a scale a column.

    Large models keep a few huge activations, which meet small columns. LiteRT rounds a vector
    with one scale, so they would drown the rest. Scaling the input by column evens out both.
    """
    sizes = np.maximum(np.sqrt(np.square(matrix).mean(axis=0)), _TINY)
    sizes /= np.median(sizes)
    columns = sizes if max(sizes.max(), 1 / sizes.min()) > _UNEVEN else None
    return *_round_rows(matrix if columns is None else matrix / columns), columns


def _round_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(matrix).max(axis=1), _TINY) / np.float32(127)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


def _scaled(subgraph: Any, index: int, scales: np.ndarray) -> int:
    quantization = subgraph.tensors[index].quantization = schema.QuantizationParametersT()
    quantization.scale, quantization.zeroPoint = scales, np.zeros(len(scales), np.int64)
    return index


def _replace_input(operator: Any, place: int, index: int) -> None:
    operator.inputs = [*operator.inputs[:place], index, *operator.inputs[place + 1 :]]


QUANTIZERS: dict[str, Callable[..., None]] = {
    "none": lambda file, weights, exact=(): None,
    "float16": to_float16,
    "int8": to_int8,
}
