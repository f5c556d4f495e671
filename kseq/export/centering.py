"""The rewrite that lets a language model's output layer be rounded.

A few of the features that it reads are up to hundreds of times as large as the rest, and are
nearly the same for every token. They would take all of the eight bits, and multiply the error of
the weights. So the layer reads each feature less its mean, and a float bias makes up for that.
"""

import numpy as np

from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.plan import OutputLayer
from kseq.export.rewrites import dense_kernels


def center_features(file: Flatbuffer, layer: OutputLayer) -> None:
    """Makes each product with the float32 `layer.table` read centred features."""
    mean = layer.features.mean(axis=0)
    for subgraph, product, _, table in list(dense_kernels(file, ())):
        features, kernel, bias = product.inputs
        old = 0 if bias < 0 else file.float_constant(subgraph.tensors[bias])
        if old is None or not np.array_equal(table, layer.table):
            continue
        centered = file.add_tensor(subgraph, subgraph.tensors[features].shape, "float32")
        subtraction = file.operator(
            Op.SUB, 1, [features, file.add_constant(subgraph, mean)], centered
        )
        subgraph.operators.insert(subgraph.operators.index(product), subtraction)
        product.inputs = [centered, kernel, file.add_constant(subgraph, old + table @ mean)]
