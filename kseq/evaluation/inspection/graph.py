"""A file's operators and bytes, read from its flatbuffer."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from kseq.runtime.manifest import METADATA_NAME

TEXT_SIGNATURES = ("tokenize", "detokenize")

_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_WEIGHTS = {
    schema.TensorType.INT8: "int8 weights",
    schema.TensorType.FLOAT16: "float16 weights",
    schema.TensorType.FLOAT32: "float32 weights",
}


class Graph:
    """The subgraphs of a file: one for each signature, and more for its loops and branches.

    Attributes:
        kinds: For each subgraph, the kind of each operator.
        entries: Each signature's subgraph.
    """

    def __init__(self, content: bytes) -> None:
        self.content, self.model = content, schema.Model.GetRootAs(content)
        self.subgraphs = _all(self.model, "Subgraphs")
        self.operators = [_all(subgraph, "Operators") for subgraph in self.subgraphs]
        names = [_KINDS[code.BuiltinCode()] for code in _all(self.model, "OperatorCodes")]
        self.kinds = [[names[one.OpcodeIndex()] for one in ops] for ops in self.operators]
        self.entries = {
            signature.SignatureKey().decode(): signature.SubgraphIndex()
            for signature in _all(self.model, "SignatureDefs")
        }

    def reached(self, starts: Iterable[int]) -> set[int]:
        """These subgraphs, and all that they run."""
        found = set(starts)
        for index in set(found):
            for kind, operator in zip(self.kinds[index], self.operators[index], strict=True):
                found |= self.reached(_callees(kind, operator))
        return found

    def count_operators(self) -> dict[str, int]:
        """By kind, the commonest first."""
        return dict(Counter(kind for kinds in self.kinds for kind in kinds).most_common())

    def size_by_part(self) -> dict[str, int]:
        """Bytes, the largest part first. The part "graph" is all that is no other."""
        models = self.reached(n for name, n in self.entries.items() if name not in TEXT_SIGNATURES)
        sizes: Counter[str] = Counter()
        parts = {}  # By buffer, which tensors may share.
        for index, subgraph in enumerate(self.subgraphs):
            for tensor in _all(subgraph, "Tensors"):
                if index in models:
                    parts[tensor.Buffer()] = _WEIGHTS.get(tensor.Type(), "graph")
                else:
                    parts.setdefault(tensor.Buffer(), "tokenizer tables")
                if scaling := tensor.Quantization():
                    sizes["int8 scales"] += (
                        4 * scaling.ScaleLength() + 8 * scaling.ZeroPointLength()
                    )
        for entry in _all(self.model, "Metadata"):
            if entry.Name() == METADATA_NAME:
                parts[entry.Buffer()] = "manifest"
        for buffer, part in parts.items():
            sizes[part] += self.model.Buffers(buffer).DataLength()
        sizes["graph"] += len(self.content) - sizes.total()
        return dict((+sizes).most_common())


def _all(table: Any, field: str) -> list[Any]:
    return list(map(getattr(table, field), range(getattr(table, f"{field}Length")())))


def _callees(kind: str, operator: Any) -> tuple[int, ...]:
    if kind not in ("WHILE", "IF"):
        return ()
    options = schema.WhileOptions() if kind == "WHILE" else schema.IfOptions()
    options.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
    if kind == "WHILE":
        return options.CondSubgraphIndex(), options.BodySubgraphIndex()
    return options.ThenSubgraphIndex(), options.ElseSubgraphIndex()
