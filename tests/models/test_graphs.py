import keras
import numpy as np

from kseq.models.graphs import GraphCache


def test_a_graph_is_traced_anew_if_one_value_deep_in_an_array_differs():
    model, graphs = keras.Sequential([keras.Input((1,)), keras.layers.Identity()]), GraphCache()

    def graph_of(mask):
        return graphs.get(model, ["masked", mask], lambda x: x * mask.argmax(), None)

    first, second = np.eye(2000)[[1000, 1001]]
    assert [graph_of(mask)(np.ones((1, 1))).item() for mask in (first, second)] == [1000, 1001]
    assert graph_of(first) is graph_of(first.copy())
