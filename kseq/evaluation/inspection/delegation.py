"""Which operators this machine's LiteRT hands to XNNPACK."""

import struct
from collections.abc import Iterator

from ai_edge_litert.interpreter import Interpreter

from kseq.evaluation.inspection.graph import Graph

_SUBGRAPHS = 8  # Where the schema's `Model` keeps the offset of that field.


def delegated(graph: Graph) -> list[set[int]]:
    """For each subgraph, the places of the operators that XNNPACK runs.

    The interpreter shows the nodes of the first subgraph alone, so each is loaded in that place.
    """
    return [set(_replaced(_as_first(graph, index))) for index in range(len(graph.subgraphs))]


def _as_first(graph: Graph, index: int) -> bytes:
    # Those that it does not run give way to the smallest, or XNNPACK would pack their weights.
    places = range(len(graph.subgraphs))
    leaves = (place for place in places if graph.reached([place]) == {place})
    smallest, kept = min(leaves, key=lambda place: len(graph.kinds[place])), graph.reached([index])
    order = [index, *(place if place in kept - {index} else smallest for place in places[1:])]
    table = graph.model._tab
    start = table.Vector(table.Offset(_SUBGRAPHS))
    offsets = [
        graph.subgraphs[one]._tab.Pos - (start + 4 * place) for place, one in enumerate(order)
    ]
    content, entries = memoryview(graph.content), struct.pack(f"<{len(order)}I", *offsets)
    return b"".join([content[:start], entries, content[start + len(entries) :]])


def _replaced(content: bytes) -> Iterator[int]:
    """A delegate's node stands for the operators between its inputs and its outputs."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    nodes = interpreter._interpreter  # It has no public list of its nodes.
    everything = range(nodes.NumNodes())
    delegates = [node for node in everything if nodes.NodeName(node) == "DELEGATE"]
    makers = {
        tensor: node
        for node in everything
        if node not in delegates
        for tensor in nodes.NodeOutputs(node)
    }
    for delegate in delegates:
        seen, wanted = set(nodes.NodeInputs(delegate)), list(nodes.NodeOutputs(delegate))
        while wanted:
            if (tensor := wanted.pop()) not in seen and tensor in makers:
                seen.add(tensor)
                wanted.extend(nodes.NodeInputs(makers[tensor]))
                yield makers[tensor]
