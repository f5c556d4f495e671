"""Which operators this machine's LiteRT hands to XNNPACK."""

import struct
from collections.abc import Iterator

from ai_edge_litert.interpreter import Interpreter

from kseq._litert_internals import interpreter_nodes, subgraph_list_position, subgraph_position
from kseq.evaluation.inspection.graph import Graph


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
    start = subgraph_list_position(graph.model)
    offsets = [
        subgraph_position(graph.subgraphs[one]) - (start + 4 * place)
        for place, one in enumerate(order)
    ]
    content, entries = memoryview(graph.content), struct.pack(f"<{len(order)}I", *offsets)
    return b"".join([content[:start], entries, content[start + len(entries) :]])


def _replaced(content: bytes) -> Iterator[int]:
    """A delegate's node stands for the operators between its inputs and its outputs."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    nodes = interpreter_nodes(interpreter)
    delegates = [node for node in nodes if node.name == "DELEGATE"]
    makers = {
        tensor: index
        for index, node in enumerate(nodes)
        if node.name != "DELEGATE"
        for tensor in node.outputs
    }
    for delegate in delegates:
        seen, wanted = set(delegate.inputs), list(delegate.outputs)
        while wanted:
            if (tensor := wanted.pop()) not in seen and tensor in makers:
                seen.add(tensor)
                wanted.extend(nodes[makers[tensor]].inputs)
                yield makers[tensor]
