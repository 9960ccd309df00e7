"""The stored form of a theorem and of its outline. It is part of the certificate format."""

from typing import Annotated, Any, NamedTuple

import msgspec

from verify.core.evaluation.encoding import StoredStatement

MAX_OUTLINE_DEPTH = 100

type Node = Any  # a JSON value that defines one table entry, in terms of the indices of earlier entries


def is_theorem_citation(node: Node) -> bool:
    """Return whether `node` cites an earlier theorem by its index, which is then `node[1]`."""
    return isinstance(node, list) and len(node) > 1 and node[0] == "cite" and type(node[1]) is int


class StoredTheorem(msgspec.Struct, forbid_unknown_fields=True):
    label: str
    statement: StoredStatement
    nodes: list[Node]
    facts: list[int]  # for the definedness obligations, then the conclusion

    def list_cited_indices(self) -> list[int]:
        """Return the indices of the theorems that the nodes cite, in ascending order."""
        return sorted({node[1] for node in self.nodes if is_theorem_citation(node)})


class StoredOutlineStep(NamedTuple):
    depth: Annotated[int, msgspec.Meta(ge=0, le=MAX_OUTLINE_DEPTH)]
    verb: str
    terms: list[int]  # indices in the table of the last theorem
    variable_names: list[tuple[int, str]]
    justification: str
