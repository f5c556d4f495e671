"""Rewrites that make a converted file smaller, and let every host run it.

The converter's own quantiser takes every large constant, including masks and position tables, which
silently spoils outputs. It also gives an embedding one scale for all rows, and stores a tied one
twice. So kseq quantises the weight matrices itself, and nothing else. The export's check runs on
the result.
"""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
from ai_edge_litert.schema_py_generated import (
    OperatorT,
    QuantizationParametersT,
    SubGraphT,
)

from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.plan import OutputLayer

Matrices = Sequence[np.ndarray]
_Quantized = tuple[np.ndarray, np.ndarray, np.ndarray | None]

_MIN_SIZE = 1024  # Constants with fewer values are not worth a rewrite.
_MAX_COLUMN_RATIO = 2  # Columns get scales if one is this many times above or below the median.
_MIN_CONV_SIZE = 30_000  # A smaller convolution is often the first, which rounding hurts most.
_EPSILON = np.float32(1e-12)  # Replaces zero as a divisor.

# The operator version, and the first release, that support per-row int8 weights with float inputs.
INT8_PRODUCT_VERSION, INT8_RUNTIME = 12, "2.17.0"
INT8_CONVOLUTION_VERSION = 5


def fill_zeros_at_run_time(file: Flatbuffer) -> None:
    """Replaces large constants of zeros, such as a search's empty buffers, by `FILL` operators."""
    for subgraph in file.model.subgraphs:
        for index, tensor in enumerate(list(subgraph.tensors)):
            values = file.float_constant(tensor)
            if values is None or values.ndim <= 2 or values.size < _MIN_SIZE or values.any():
                continue
            shape = file.add_constant(subgraph, np.array(values.shape, np.int32))
            zero = file.add_constant(subgraph, np.zeros((), np.float32))
            tensor.buffer = 0
            subgraph.operators.insert(0, file.operator(Op.FILL, 1, [shape, zero], index))


def separate_outputs(file: Flatbuffer) -> None:
    """Makes a copy of each signature output that comes straight from a loop, or has two names.

    A loop reallocates its outputs, so `CompiledModel` would never fill a host's own buffer. And of
    a tensor's two names, it knows only one.
    """
    for signature in file.model.signatureDefs:
        subgraph = file.model.subgraphs[signature.subgraphIndex]
        loops = (loop for owner, loop in file.operators(Op.WHILE) if owner is subgraph)
        taken = {index for loop in loops for index in loop.outputs}
        for output in signature.outputs:
            if (original := output.tensorIndex) in taken:
                tensor = subgraph.tensors[original]
                subgraph.tensors.append(copy.copy(tensor))
                copied = output.tensorIndex = len(subgraph.tensors) - 1
                subgraph.tensors[copied].name = b"%s copy %d" % (tensor.name, copied)
                shape = file.add_constant(subgraph, np.array(tensor.shape, np.int32))
                subgraph.operators.append(file.operator(Op.RESHAPE, 1, [original, shape], copied))
            taken.add(original)
        subgraph.outputs = [output.tensorIndex for output in signature.outputs]


def to_float16(file: Flatbuffer, weights: Matrices, exact: Matrices = ()) -> None:
    """Stores weights in half precision. LiteRT widens them once, when it loads the file.

    The arguments are as for `to_int8`.
    """
    uses = [*dense_kernels(file, exact), *_conv_kernels(file), *embedding_tables(file, weights)]
    for subgraph, operator, slot, values in uses:
        index = operator.inputs[slot]
        if subgraph.tensors[index].buffer:  # Not yet done for another operator.
            subgraph.tensors[index].buffer = 0
            halves = file.add_constant(subgraph, values.astype(np.float16))
            subgraph.operators.insert(0, file.operator(Op.DEQUANTIZE, 3, [halves], index))


def to_int8(
    file: Flatbuffer, weights: Matrices, exact: Matrices = (), layer: OutputLayer | None = None
) -> None:
    """Stores weights as int8 values with scales. LiteRT quantises the activations as it runs.

    Args:
        file: The file to change.
        weights: The model's weights. A lookup table is quantised only if it is one of them.
        exact: The matrices that must not be rounded.
        layer: An output layer, whose features `center_features` has centred.
    """
    for subgraph, operator, _, values in list(dense_kernels(file, exact)):
        integers, scales, columns = _quantize(values, layer)
        kernel = set_scales(subgraph, file.add_constant(subgraph, integers), scales)
        set_kernel(file, subgraph, operator, kernel, columns)
    for subgraph, operator, slot, values in list(_conv_kernels(file)):
        integers, scales = _quantize_rows(values.reshape(len(values), -1))
        filters = file.add_constant(subgraph, integers.reshape(values.shape))
        _replace_input(operator, slot, set_scales(subgraph, filters, scales))
        file.opcode(Op.CONV_2D, INT8_CONVOLUTION_VERSION)
        file.require_runtime(INT8_RUNTIME)
    for subgraph, operator, _, values in list(embedding_tables(file, weights)):
        _quantize_lookup(file, subgraph, operator, _quantize(values, layer))


def set_kernel(
    file: Flatbuffer,
    subgraph: SubGraphT,
    product: OperatorT,
    kernel: int,
    columns: np.ndarray | None,
) -> None:
    """Gives a float product the integer tensor `kernel`, and scales its input by any `columns`."""
    if columns is not None:
        scaling = scale_columns(file, subgraph, product.inputs[0], columns)
        subgraph.operators.insert(subgraph.operators.index(product), scaling)
        _replace_input(product, 0, scaling.outputs[0])
    _replace_input(product, 1, kernel)
    product.builtinOptions.asymmetricQuantizeInputs = True
    file.opcode(Op.FULLY_CONNECTED, INT8_PRODUCT_VERSION)
    file.require_runtime(INT8_RUNTIME)


def _quantize_lookup(
    file: Flatbuffer, subgraph: SubGraphT, gather: OperatorT, table: _Quantized
) -> None:
    """Rewrites `table[ids]` as `float(integers[ids]) * scales[ids]`, so the table stays int8."""
    integers, scales, columns = table
    ids, (vectors,) = gather.inputs[1], gather.outputs
    shape, unit = list(subgraph.tensors[vectors].shape), np.ones(1, np.float32)
    stored = set_scales(subgraph, file.add_constant(subgraph, integers), unit)
    rows = set_scales(subgraph, file.add_tensor(subgraph, shape, "int8"), unit)
    float_rows = file.add_tensor(subgraph, shape, "float32")
    row_scales = file.add_tensor(subgraph, [*shape[:-1], 1], "float32")
    all_scales = file.add_constant(subgraph, scales[:, None])
    steps = [
        file.operator(Op.GATHER, 2, [stored, ids], rows),
        file.operator(Op.GATHER, 1, [all_scales, ids], row_scales),
        file.operator(Op.DEQUANTIZE, 2, [rows], float_rows),
    ]
    if columns is not None:
        steps.append(scale_columns(file, subgraph, float_rows, columns))
    steps.append(file.operator(Op.MUL, 1, [*steps[-1].outputs, row_scales], vectors))
    position = subgraph.operators.index(gather)
    subgraph.operators[position : position + 1] = steps


def scale_columns(
    file: Flatbuffer, subgraph: SubGraphT, index: int, columns: np.ndarray
) -> OperatorT:
    """Returns a new operator that multiplies the last axis of tensor `index` by `columns`."""
    scaled = file.add_tensor(subgraph, subgraph.tensors[index].shape, "float32")
    return file.operator(Op.MUL, 1, [index, file.add_constant(subgraph, columns)], scaled)


WeightUse = tuple[SubGraphT, OperatorT, int, np.ndarray]
"""A subgraph, an operator in it, the position of a weight among its inputs, and that weight."""


def dense_kernels(file: Flatbuffer, exact: Matrices) -> Iterator[WeightUse]:
    """Yields the large constant kernels of `FULLY_CONNECTED` operators, except those in `exact`."""
    for subgraph, operator in file.operators(Op.FULLY_CONNECTED):
        values = file.float_constant(subgraph.tensors[operator.inputs[1]])
        if values is None or values.size < _MIN_SIZE:
            continue
        if not any(np.array_equal(values.T, matrix) for matrix in exact):
            yield subgraph, operator, 1, values


def _conv_kernels(file: Flatbuffer) -> Iterator[WeightUse]:
    """Yields the large constant kernels of convolutions over images.

    Convolutions over sound are left out. Their kernels have one row, and some are Fourier
    transforms.
    """
    for subgraph, operator in file.operators(Op.CONV_2D):
        values = file.float_constant(subgraph.tensors[operator.inputs[1]])
        if values is not None and values.size >= _MIN_CONV_SIZE and min(values.shape[1:3]) > 1:
            yield subgraph, operator, 1, values


def embedding_tables(file: Flatbuffer, weights: Matrices) -> Iterator[WeightUse]:
    """Yields the large lookup tables that are among `weights`. Any other table may hold a mask."""
    for subgraph, operator in file.operators(Op.GATHER):
        values = file.float_constant(subgraph.tensors[operator.inputs[0]])
        if values is None or values.ndim != 2 or values.size < _MIN_SIZE:
            continue
        if operator.builtinOptions.axis == 0 and any(np.array_equal(values, w) for w in weights):
            yield subgraph, operator, 0, values


def _quantize(matrix: np.ndarray, layer: OutputLayer | None = None) -> _Quantized:
    """Quantises `matrix` to int8, and returns `(integers, row_scales, column_scales)`.

    The column scales are None unless the columns differ much in size. Large models have a few huge
    activations, which meet small columns. LiteRT quantises a vector with one scale, so these would
    drown the rest. Scaling the input by column evens out both. For the table of `layer`, the
    activations are known, and share the range with the weights (Xiao et al. 2023, SmoothQuant).
    """
    sizes = np.maximum(np.sqrt(np.square(matrix).mean(axis=0)), _EPSILON)
    if layer and not layer.is_drafted and np.array_equal(matrix, layer.table):
        sizes = np.sqrt(sizes / np.maximum(layer.features.std(axis=0), _EPSILON))
    sizes /= np.median(sizes)
    columns = sizes if max(sizes.max(), 1 / sizes.min()) > _MAX_COLUMN_RATIO else None
    return *_quantize_rows(matrix if columns is None else matrix / columns), columns


def _quantize_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantises `matrix` to int8 with one scale per row, and returns `(integers, scales)`."""
    scales = np.maximum(np.abs(matrix).max(axis=1), _EPSILON) / np.float32(127)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


def set_scales(subgraph: SubGraphT, index: int, scales: np.ndarray) -> int:
    """Sets the quantisation scales of the tensor `index`, and returns `index`."""
    quantization = subgraph.tensors[index].quantization = QuantizationParametersT()
    quantization.scale, quantization.zeroPoint = scales, np.zeros(len(scales), np.int64)
    return index


def _replace_input(operator: OperatorT, slot: int, index: int) -> None:
    operator.inputs = [*operator.inputs[:slot], index, *operator.inputs[slot + 1 :]]
