"""Rewrites that give the same results with fewer operators.

The converter surrounds each dense layer on a sequence of dynamic length with ten operators that
work out its shapes. They are cheap, but XNNPACK lacks them, so it would get the network in many
small parts. And in a decoding step, even an idle operator costs a few cache misses.
"""

import numpy as np
from ai_edge_litert.schema_py_generated import OperatorT, SubGraphT

from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.splice import shape_of

_BIAS = 2  # The position of the bias among the inputs of `FULLY_CONNECTED`.


def simplify_shapes(file: Flatbuffer) -> None:
    """Fuses dense layers, gives reshapes constant shapes, and drops what is then unused."""
    for subgraph in file.model.subgraphs:
        if subgraph.operators:
            _bypass_identities(file, subgraph)
            _fuse_dense_layers(file, subgraph)
            _fix_reshapes(file, subgraph)
            _drop_unused_operators(subgraph)


def fold_scales(file: Flatbuffer) -> None:
    """Turns `x * a * b` into one product, where `a` and `b` are constant vectors or numbers.

    Rounding adds such scales: that of a matrix's columns mostly follows a normalisation's own.
    """

    def scale(subgraph: SubGraphT, operator: OperatorT | None) -> np.ndarray | None:
        if operator is None or file.code_of(operator) != Op.MUL:
            return None
        values = file.float_constant(subgraph.tensors[operator.inputs[1]])
        is_plain = not (operator.builtinOptions and operator.builtinOptions.fusedActivationFunction)
        return values if is_plain and values is not None and values.ndim <= 1 else None

    for subgraph in filter(lambda subgraph: subgraph.operators, file.model.subgraphs):
        writers = _writers(subgraph)
        for second in subgraph.operators:
            if (outer := scale(subgraph, second)) is not None:
                first = writers.get(second.inputs[0])
                if first and (inner := scale(subgraph, first)) is not None:
                    both = file.add_constant(subgraph, np.asarray(inner * outer))
                    second.inputs = [first.inputs[0], both]
        _drop_unused_operators(subgraph)


def _bypass_identities(file: Flatbuffer, subgraph: SubGraphT) -> None:
    """Lets the readers of a slice of everything, or of a split into one part, read its input.

    The converter leaves such a slice behind each `x[:, None]`.
    """
    originals: dict[int, int] = {}
    for operator in subgraph.operators:
        operator.inputs = [originals.get(index, index) for index in operator.inputs]
        code, options = file.code_of(operator), operator.builtinOptions
        if code == Op.SPLIT and len(operator.outputs) == 1:
            originals[operator.outputs[0]] = operator.inputs[1]
        elif code == Op.STRIDED_SLICE:
            strides = file.model.buffers[subgraph.tensors[operator.inputs[3]].buffer].data
            if strides is None or options.shrinkAxisMask | options.newAxisMask:
                continue
            steps = np.frombuffer(strides, np.int32)
            if (steps == 1).all() and options.beginMask == options.endMask == 2 ** len(steps) - 1:
                originals[operator.outputs[0]] = operator.inputs[0]


def _fuse_dense_layers(file: Flatbuffer, subgraph: SubGraphT) -> None:
    """Turns `reshape(product(reshape(x))) + bias` into one product that keeps the axes of `x`."""
    tensors, writers = subgraph.tensors, _writers(subgraph)
    readers: dict[int, list[OperatorT | None]] = {index: [None] for index in subgraph.outputs}
    for operator in subgraph.operators:
        for index in operator.inputs:
            readers.setdefault(index, []).append(operator)

    def only_reader(operator: OperatorT, code: int) -> OperatorT | None:
        first, *others = readers.get(operator.outputs[0], [None])
        return first if first and not others and file.code_of(first) == code else None

    for product in list(subgraph.operators):
        if file.code_of(product) != Op.FULLY_CONNECTED:
            continue
        before, after = writers.get(product.inputs[0]), only_reader(product, Op.RESHAPE)
        if not (before and after and file.code_of(before) == Op.RESHAPE):
            continue
        source, result = before.inputs[0], shape_of(tensors[after.outputs[0]])
        units, width = shape_of(tensors[product.inputs[1]])
        if result.count(-1) != 1 or result[-1] != units or min(units, width) < 1 or 0 in result:
            continue
        if shape_of(tensors[source]) != (wanted := [*result[:-1], width]):
            reshaped = file.add_tensor(subgraph, [abs(size) for size in wanted], "float32")
            tensors[reshaped].shapeSignature = wanted
            inputs = [source, file.add_constant(subgraph, np.array(wanted, "int32"))]
            reshape, source = file.operator(Op.RESHAPE, 1, inputs, reshaped), reshaped
            subgraph.operators.insert(subgraph.operators.index(product), reshape)
        product.inputs = [source, *product.inputs[1:]]
        product.outputs, product.builtinOptions.keepNumDims = after.outputs, True
        file.opcode(Op.FULLY_CONNECTED, 5)
        subgraph.operators.remove(after)
        addition = only_reader(after, Op.ADD)
        is_plain = product.inputs[_BIAS] < 0 and not product.builtinOptions.fusedActivationFunction
        if addition and is_plain:
            bias = file.float_constant(tensors[addition.inputs[1]])
            if bias is not None and bias.shape == (units,):
                product.inputs[_BIAS], product.outputs = addition.inputs[1], addition.outputs
                activation = addition.builtinOptions.fusedActivationFunction
                product.builtinOptions.fusedActivationFunction = activation
                subgraph.operators.remove(addition)
        writers[product.outputs[0]] = product


def _fix_reshapes(file: Flatbuffer, subgraph: SubGraphT) -> None:
    """Gives a constant shape to each reshape whose result has one dynamic axis."""
    for product in (x for x in subgraph.operators if file.code_of(x) == Op.FULLY_CONNECTED):
        rows, kernel = (subgraph.tensors[index] for index in product.inputs[:2])
        # The converter forgets the width of these rows, which the kernel shows.
        if shape_of(rows) == [-1, -1] and (width := shape_of(kernel)[1]) > 0:
            rows.shape, rows.shapeSignature = [1, width], [-1, width]
    computed = _writers(subgraph)
    for operator in subgraph.operators:
        if file.code_of(operator) == Op.RESHAPE and operator.inputs[1] in computed:
            shape = shape_of(subgraph.tensors[operator.outputs[0]])
            if shape.count(-1) == 1 and 0 not in shape:
                constant = file.add_constant(subgraph, np.array(shape, "int32"))
                operator.inputs = [operator.inputs[0], constant]


def _drop_unused_operators(subgraph: SubGraphT) -> None:
    """Removes the operators that no output and no variable depends on."""
    needed, kept = set(subgraph.outputs), []
    for operator in reversed(subgraph.operators):
        if not len(operator.outputs) or needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    subgraph.operators = kept[::-1]


def _writers(subgraph: SubGraphT) -> dict[int, OperatorT]:
    """Returns the operator that computes each tensor, by the tensor's index."""
    return {index: operator for operator in subgraph.operators for index in operator.outputs}
