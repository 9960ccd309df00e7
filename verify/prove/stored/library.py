"""Stored proofs of the lemmas that users' claims cite. Replaying one is several times faster than finding it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec

from verify.core.evaluation.encoding import decode_without_procedures, is_stored_statement
from verify.core.proof.kernel import Kernel, ProvedTheorem
from verify.core.syntax.claims import Claim
from verify.core.terms.terms import Term
from verify.errors import ReplayError
from verify.prove.stored.decoder import REPLAY_EFFORT, TableDecoder
from verify.prove.stored.encoder import encode_theorems
from verify.prove.stored.nodes import StoredTheorem

LIBRARY_PATH = Path(__file__).with_name("library.json")


class _Entry(msgspec.Struct, array_like=True):
    index: int  # of the theorem
    quantity_names: list[str]  # in its conclusion, so that a lookup builds no statement


class _LibraryFile(msgspec.Struct):
    entries: dict[str, _Entry]  # by claim id
    side_conditions: dict[str, msgspec.Raw]  # each a `StoredTheorem`, by the SHA-256 of its encoded statement
    theorems: list[msgspec.Raw]  # each a `StoredTheorem`, which cites earlier ones by index


def serialize_library(theorems: Mapping[str, ProvedTheorem], side_conditions: Iterable[StoredTheorem] = ()) -> bytes:
    """Return the content of a library with `theorems` by claim id, with one line per theorem."""
    stored_theorems, indices = encode_theorems(theorems.values())
    entries = {
        id: _Entry(indices[theorem], _list_quantity_names(theorem.statement.conclusion))
        for id, theorem in theorems.items()
    }
    lines = b",\n".join(map(msgspec.json.encode, stored_theorems))
    conditions = {_compute_digest(msgspec.json.encode(stored.statement)): stored for stored in side_conditions}
    header = msgspec.json.encode(entries), msgspec.json.encode(conditions)
    return b'{"entries":%s,\n"side_conditions":%s,\n"theorems":[\n%s]}\n' % (*header, lines)


def _compute_digest(encoded_statement: bytes) -> str:
    return sha256(encoded_statement).hexdigest()


def _list_quantity_names(formula: Term) -> list[str]:
    return sorted(symbol.name for symbol in formula.symbols if not symbol.is_variable)


class LemmaLibrary:
    """Replays each theorem when it is first needed."""

    def __init__(self, content: bytes) -> None:
        self._file = msgspec.json.decode(content, type=_LibraryFile)
        self._theorems: dict[tuple[int, Claim | None], ProvedTheorem] = {}

    def __contains__(self, claim: Claim) -> bool:
        return claim.id in self._file.entries

    def has_replayed(self, theorem: ProvedTheorem) -> bool:
        return theorem in self._theorems.values()

    def select_lemmas_about(self, goal: Term, lemmas: Sequence[Claim]) -> list[Claim]:
        """Return the stored `lemmas` whose conclusions name exactly the quantities of `goal`, if it has any."""
        names = _list_quantity_names(goal)
        ids = {id for id, entry in self._file.entries.items() if names and entry.quantity_names == names}
        return [lemma for lemma in lemmas if lemma.id in ids]

    def find_side_condition(self, encoded_statement: bytes) -> StoredTheorem | None:
        content = self._file.side_conditions.get(_compute_digest(encoded_statement))
        return None if content is None else msgspec.json.decode(content, type=StoredTheorem)

    def find_theorem(self, lemma: Claim, known_lemmas: Sequence[Claim]) -> ProvedTheorem | None:
        """Return the theorem of `lemma`, unless no proof of its current statement is stored or z3 fails on a step.

        A theorem that it cites is shared with the claim of `known_lemmas` that states it.
        """
        if lemma in self:
            claims = {self._file.entries[claim.id].index: claim for claim in (*known_lemmas, lemma) if claim in self}
            with suppress(ReplayError):
                return self._replay_theorem(self._file.entries[lemma.id].index, claims)
        return None

    def _replay_theorem(self, index: int, claims: Mapping[int, Claim]) -> ProvedTheorem:
        if (index, claim := claims.get(index)) not in self._theorems:
            stored = msgspec.json.decode(self._file.theorems[index], type=StoredTheorem)
            if claim and not is_stored_statement(claim.statement, stored.statement):
                raise ReplayError(f"the stored statement of {claim.id} is outdated")
            statement = claim.statement if claim else decode_without_procedures(stored.statement)
            lemmas = {cited: self._replay_theorem(cited, claims) for cited in stored.list_cited_indices()}
            decoder = TableDecoder(stored, statement, lemmas, Kernel(statement, REPLAY_EFFORT))
            self._theorems[index, claim] = decoder.replay_theorem()
        return self._theorems[index, claim]


@cache
def load_library() -> LemmaLibrary:
    return LemmaLibrary(LIBRARY_PATH.read_bytes())
