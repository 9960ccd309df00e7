"""Encode a theorem and the lemmas that it cites as tables of nodes, in which equal nodes are shared."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from verify.core.evaluation.encoding import encode_statement
from verify.core.proof.kernel import Fact, ProvedTheorem, collect_ancestors
from verify.core.proof.substitution import Substitution
from verify.core.syntax.claims import Claim
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    REAL,
    BaseSort,
    Binder,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
)
from verify.errors import InternalError
from verify.prove.outline import OutlineStep
from verify.prove.stored.nodes import Node, StoredOutlineStep, StoredTheorem

_SKOLEM_RULES = ("skolemize", "optimize")

type _Entry = Sort | Symbol | Term | Fact


def encode_theorems(theorems: Iterable[ProvedTheorem]) -> tuple[list[StoredTheorem], dict[ProvedTheorem, int]]:
    """Return `theorems` and their transitive lemmas in topological order, and the index of each."""
    theorem_indices: dict[ProvedTheorem, int] = {}
    stored_theorems: list[StoredTheorem] = []

    def append_theorem(theorem: ProvedTheorem) -> None:
        if theorem not in theorem_indices:
            for lemma in theorem.lemmas:
                append_theorem(lemma)
            encoder = TableEncoder(theorem.statement, theorem.facts, theorem_indices)
            stored_theorems.append(encoder.build_stored_theorem(theorem.label))
            theorem_indices[theorem] = len(theorem_indices)

    for theorem in theorems:
        append_theorem(theorem)
    return stored_theorems, theorem_indices


class TableEncoder:
    """Encodes `facts` about `statement`. They may cite the theorems of `theorem_indices`."""

    def __init__(
        self, statement: Statement, facts: Sequence[Fact], theorem_indices: Mapping[ProvedTheorem, int]
    ) -> None:
        self._statement, self._facts = statement, facts
        predefined: list[_Entry] = [REAL, BOOL, *statement.sorts, *statement.symbols]
        self.nodes: list[Node] = []
        self._theorem_indices, self._predefined_count = theorem_indices, len(predefined)
        self._indices = {entry: index for index, entry in enumerate(predefined)}
        self._shared_indices: dict[bytes, int] = {}
        self._bound_variables: dict[tuple[Sort, int], Var] = {}
        self._binder_heights: dict[Term, int] = {}
        ancestors = collect_ancestors(facts)
        self._skolem_facts = {fact.inference[2]: fact for fact in ancestors if fact.inference[0] in _SKOLEM_RULES}
        self.encode_entries(ancestors)  # in topological order, so that no recursion follows a chain of facts

    def build_stored_theorem(self, label: str) -> StoredTheorem:
        return StoredTheorem(label, encode_statement(self._statement), self.nodes, self.encode_entries(self._facts))

    def encode_entries(self, entries: Iterable[_Entry]) -> list[int]:
        return [self._encode_entry(entry) for entry in entries]

    def encode_outline_step(self, step: OutlineStep) -> StoredOutlineStep:
        names = [(self._encode_entry(variable), name) for variable, name in step.variable_names.items()]
        return StoredOutlineStep(step.depth, step.verb, self.encode_entries(step.terms), names, step.justification)

    def _encode_entry(self, entry: _Entry) -> int:
        """Return the table index of `entry`, appending it and its dependencies if they are new."""
        if entry in self._indices:
            return self._indices[entry]
        match entry:
            case BaseSort():
                index = self._append_node(["sort", entry.name, entry.kind])
            case FunctionSort():
                index = self._intern_node(["maps", *self.encode_entries([entry.source, entry.target])])
            case SimplexSort():
                index = self._intern_node(["distributions", *self.encode_entries(entry.sorts)])
            case Var():
                index = self._append_node(["var", self._encode_entry(entry.sort)])
            case Symbol():
                index = self._encode_symbol(entry)
            case Fact(inference=(rule, quantified, symbol)) if rule in _SKOLEM_RULES:
                index = self._append_node([rule, self._encode_entry(quantified), symbol.name])
            case Fact():
                index = self._intern_node(self._build_fact_node(entry))
            case _:
                index = self._intern_node(self._build_term_node(entry))
        self._indices[entry] = index
        return index

    def _encode_symbol(self, symbol: Symbol) -> int:
        if symbol in self._skolem_facts:
            return self._append_node(["skolem", self._encode_entry(self._skolem_facts[symbol])])
        node = ["symbol", symbol.name, *self.encode_entries([symbol.sort, *symbol.params])]
        index = self._indices[symbol] = self._append_node(node)
        if symbol.equation is not None:
            self._append_node(["define", index, *self.encode_entries([symbol.domain, symbol.equation])])
        return index

    def _build_term_node(self, term: Term) -> Node:
        match term:
            case Const(value=value):
                return value if term.sort is BOOL else str(value)
            case Call(symbol=symbol, args=args):
                symbol_index, arguments = self._encode_entry(symbol), self.encode_entries(args)
                if symbol in self._skolem_facts:  # on replay, its parameters are in table order
                    count = len(self._skolem_facts[symbol].inference[1].free_variables)
                    pairs = sorted(zip(self.encode_entries(symbol.params[:count]), arguments, strict=False))
                    arguments[:count] = [argument for _, argument in pairs]
                return [symbol_index, *arguments]
            case Op(name=Operator.STEP, args=(number,)):
                return [Operator.STEP, *self.encode_entries([term.sort, number])]
            case Op(name=name, args=args):
                return [name, *self.encode_entries(args)]
        assert isinstance(term, Binder)
        # One variable per sort and height maximizes sharing. It cannot be captured, as nested binders are lower.
        variable = self._bound_variables.setdefault((term.range, self._get_binder_height(term)), Var(term.range))
        return ["bind", term.kind, *self.encode_entries([variable, *term.instantiate_body(variable)])]

    def _get_binder_height(self, term: Term) -> int:
        if term not in self._binder_heights:
            nested_height = max(map(self._get_binder_height, term.children), default=0)
            self._binder_heights[term] = nested_height + isinstance(term, Binder)
        return self._binder_heights[term]

    def _build_fact_node(self, fact: Fact) -> Node:
        parents = self.encode_entries(fact.parents)
        match fact.inference:
            case ["assume"]:
                return ["assume", self._encode_entry(fact.formula)]
            case ["discharge" | "generalize" | "instantiate" as rule, *terms]:
                return [rule, *parents, *self.encode_entries(terms)]
            case ["feasible", program, weights]:
                return ["feasible", self._encode_entry(program), self.encode_entries([*weights.params, weights.body])]
            case ["unfold", symbol, args]:
                return ["unfold", self._encode_entry(Call(symbol, args, symbol.sort)), *parents]
            case ["cite", substitution] if isinstance(fact.source, Claim | ProvedTheorem):
                return self._build_citation_node(fact.source, substitution)
            case ["smt", options]:
                return ["smt", self._intern_node(options), self._encode_entry(fact.formula), *parents]
        raise InternalError(f"certificates cannot store the rule {fact.inference[0]!r}")

    def _build_citation_node(self, source: Claim | ProvedTheorem, substitution: Substitution) -> Node:
        sorts = {sort.name: self._encode_entry(substitution.map_sort(sort)) for sort in source.statement.sorts}
        rules = {
            symbol.name: self.encode_entries([*rule.params, rule.body])
            for symbol in source.statement.symbols
            if (rule := substitution.rules.get(symbol))
        }
        return ["cite", source.id if isinstance(source, Claim) else self._theorem_indices[source], sorts, rules]

    def _append_node(self, node: Node) -> int:
        self.nodes.append(node)
        return self._predefined_count + len(self.nodes) - 1

    def _intern_node(self, node: Any) -> int:
        if (key := msgspec.json.encode(node)) not in self._shared_indices:
            self._shared_indices[key] = self._append_node(node)
        return self._shared_indices[key]
