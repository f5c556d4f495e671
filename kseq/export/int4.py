"""The rewrite that stores weight matrices in four bits, with a scale for each row.

Scales for blocks of a row would be more exact, but XNNPACK multiplies those at a third of the
speed. So the quality comes from rounding by the activations instead.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keras
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kseq._keras_internals import all_layers
from kseq.export import mixing
from kseq.export.activations import Moments, Product, add_recorders, recording
from kseq.export.checking import pack_with_manifest
from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.int4_rows import even_then_odd, flat_ids, in_order, replace_lookup
from kseq.export.plan import CalibrationSet, CheckSet, ExportPlan
from kseq.export.rewrites import (
    Matrices,
    WeightUse,
    dense_kernels,
    embedding_tables,
    set_kernel,
    set_scales,
    to_int8,
)
from kseq.export.rounding import Rounded, round_rows, round_to_int4
from kseq.export.splice import Splice
from kseq.networks import VoiceDetector
from kseq.runtime.model import load

_MIN_SIDE = 64  # A narrower matrix is mostly its scales, or is the last layer of a classifier.
_MIN_TABLE_ROWS = 1024  # A shorter table is one of positions or characters, which every step reads.
# A vocabulary starts with its commonest tokens, whose rows make half of a tied table's error. So
# one row in this many gets four more bits. Choosing them by the inputs would show their words.
_REFINED_SHARE = 16
_NO_BIAS = -1


def record_moments(path: Path, model: keras.Model, plan: ExportPlan, inputs: CheckSet) -> Moments:
    """Returns what the kernels that suit int4 read on `inputs`. It uses up the float32 file."""
    # No check of a rounded file would notice if a voice detector heard less.
    detectors = [layer for layer in all_layers(model) if isinstance(layer, VoiceDetector)]
    kept = [*plan.exact, *(matrix for layer in detectors for matrix in layer.get_weights())]
    graph = Flatbuffer(path.read_bytes())
    if not (products := int4_products(graph, kept)):
        return {}
    add_recorders(graph, products)
    to_int8(graph, model.get_weights(), plan.exact)  # It reads much the same, and is faster.
    path.unlink()
    path.write_bytes(pack_with_manifest(graph, plan, "int8"))
    del graph, products
    recorder = load(path, weight_cache=False)
    with recording(recorder.file) as moments:
        # Only its plan knows how to run a file.
        plan.compare(recorder, CalibrationSet(inputs), "int8", False)
    return moments


def int4_products(file: Flatbuffer, kept: Matrices) -> dict[str, list[Product]]:
    """Returns the products whose kernels suit int4 and are not in `kept`, by the kernel's name."""
    products: dict[str, list[Product]] = {}
    for name, (subgraph, operator, _, _) in _suitable(dense_kernels(file, kept)):
        products.setdefault(name, []).append((subgraph, operator))
    return products


def to_int4(file: Flatbuffer, weights: Matrices, moments: Moments, mixes: bool = False) -> int:
    """Stores the kernels that have `moments`, and large lookup tables, in int4.

    A table that is also a kernel is stored once. All other weights are left for `to_int8`.

    Args:
        file: The file to change.
        weights: The model's weights. A lookup table is rounded only if it is one of them.
        moments: What the kernels read, by their names in `int4_products`. It is used up.
        mixes: Whether to rotate the kernels' columns. `mixing.HADAMARD` must then stay exact.

    Returns:
        The number of matrices in int4.
    """
    kernels = list(_suitable(dense_kernels(file, ())))
    lookups = list(_suitable(embedding_tables(file, weights)))
    tables, multiplied = ({name for name, _ in uses} for uses in (lookups, kernels))
    rounded: dict[str, Rounded] = {}
    remainders: dict[str, Rounded] = {}
    for name, (subgraph, product, _, values) in kernels:
        if name in moments:
            rounded[name] = round_to_int4(values, moments.pop(name), name in tables, mixes)
            if name in tables and len(values) >= _MIN_TABLE_ROWS:
                remainders[name] = _remainder(values, rounded[name])
        if name in rounded:
            kernel = add_int4_matrix(file, subgraph, rounded[name])
            set_kernel(file, subgraph, product, kernel, rounded[name].columns)
            if rounded[name].is_mixed:
                _mix_input(Splice(file, subgraph), product, values.shape[1])
        if name in remainders and not product.builtinOptions.fusedActivationFunction:
            _add_remainder(Splice(file, subgraph), product, remainders[name])
    for name, (subgraph, gather, _, values) in lookups:
        if name not in multiplied | rounded.keys() and len(values) >= _MIN_TABLE_ROWS:
            rounded[name] = round_to_int4(values)
        if name in rounded:
            _look_up(Splice(file, subgraph), gather, rounded[name], remainders.get(name))
    return len(rounded)


def add_int4_matrix(file: Flatbuffer, subgraph: schema.SubGraphT, matrix: Rounded) -> int:
    """Adds the integers and row scales of `matrix` as a tensor, and returns its index.

    `set_kernel` gives such a tensor to a product. Its rows must have an even length.
    """
    return set_scales(subgraph, file.add_int4_constant(subgraph, matrix.integers), matrix.scales)


def _suitable(uses: Iterator[WeightUse]) -> Iterator[tuple[str, WeightUse]]:
    """Yields the uses of matrices whose shapes suit int4, each after a name for its values."""
    for use in uses:
        values = use[-1]
        # A row must fill whole bytes.
        if values.ndim == 2 and min(values.shape) >= _MIN_SIDE and values.shape[1] % 2 == 0:
            yield f"{values.shape} {hashlib.sha256(values.data).hexdigest()}", use


def _remainder(table: np.ndarray, rounded: Rounded) -> Rounded:
    """Returns what `rounded` lacks in the first rows of `table`, and then a row of zeros."""
    count = len(table) // _REFINED_SHARE
    missing = table[:count] / rounded.columns
    missing = mixing.mixed(missing) if rounded.is_mixed else missing
    missing -= rounded.integers[:count] * rounded.scales[:count, None]
    return Rounded(*round_rows(np.pad(missing, ((0, 1), (0, 0)))), rounded.columns)


def _mix_input(new: Splice, product: schema.OperatorT, width: int) -> None:
    """Makes a product read its input with the rotation that its kernel has."""
    shape = [*new.shape(product.outputs[0])[:-1], width]
    product.inputs = [mixing.mix(new, int(product.inputs[0]), shape), *product.inputs[1:]]
    new.operators.append(product)
    new.replace(product)


def _add_remainder(new: Splice, product: schema.OperatorT, remainder: Rounded) -> None:
    """Makes an int4 product add the product with `remainder` to its first outputs."""
    *leading, size = new.shape(product.outputs[0])
    features, count = int(product.inputs[0]), len(remainder.integers)
    multiply = partial(new.apply, Op.FULLY_CONNECTED, features, options=product.builtinOptions)
    scores = multiply(*map(int, product.inputs[1:]), shape=[*leading, size])
    kernel = add_int4_matrix(new.file, new.subgraph, remainder)
    changes = multiply(kernel, _NO_BIAS, shape=[*leading, count])
    widths = np.array([[0, 0]] * len(leading) + [[0, size - count]], np.int32)
    new.apply(Op.ADD, scores, new.apply(Op.PAD, changes, widths, shape=[*leading, size]))
    new.replace(product)


def _look_up(
    new: Splice, gather: schema.OperatorT, table: Rounded, remainder: Rounded | None
) -> None:
    """Replaces `table[ids]` by operators that unpack only the rows that they read."""

    def rows_of(matrix: Rounded, ids: int) -> int:
        integers = in_order(new, even_then_odd(new, matrix.integers, ids))
        return new.apply(Op.MUL, integers, new.reshape(new.gather(matrix.scales, ids), -1, 1))

    ids = flat_ids(new, gather)
    rows = rows_of(table, ids)
    if remainder is not None:
        last = np.int32(len(remainder.integers) - 1)
        clipped = new.apply(Op.MINIMUM, new.apply(Op.CAST, ids, dtype="int32"), last)
        rows = new.apply(Op.ADD, rows, rows_of(remainder, clipped))
    if table.is_mixed:
        rows = mixing.mix(new, rows, new.shape(rows))
    replace_lookup(new, gather, new.apply(Op.MUL, rows, table.columns))
