"""Replay a table of nodes. Terms come from the checked constructors and facts from the kernel, so it is untrusted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from verify.core.numbers.rationals import to_rational
from verify.core.proof.kernel import Fact, Kernel, ProvedTheorem
from verify.core.proof.laws import LAWS
from verify.core.syntax.claims import Claim
from verify.core.terms import constructors
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    FALSE,
    REAL,
    TRUE,
    BaseSort,
    Binder,
    BinderKind,
    Call,
    FunctionSort,
    Lambda,
    Operator,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
)
from verify.errors import InputError, ReplayError
from verify.prove.outline import INTRODUCTION_VERB, OutlineStep
from verify.prove.stored.nodes import Node, StoredOutlineStep, StoredTheorem

# z3's work on a query depends on the earlier queries and on its version, so replay allows more than the prover had.
REPLAY_EFFORT = 10
_MAX_MESSAGE_LENGTH, _MAX_ROTATION_COUNT = 60, 4
# By value, as a failed lookup in an enum is slow.
_OPERATORS = frozendict({operator.value: operator for operator in Operator})
_BINDER_KINDS = frozendict({kind.value: kind for kind in BinderKind})


class TableDecoder:
    """Replays `stored` in `kernel`, with the symbols of `statement`. A citation by index refers to `lemmas`."""

    def __init__(
        self, stored: StoredTheorem, statement: Statement, lemmas: Mapping[int, ProvedTheorem], kernel: Kernel
    ) -> None:
        self._stored, self._kernel, self._lemmas = stored, kernel, lemmas
        sorts = {sort.name: sort for sort in statement.sorts}
        symbols = {symbol.name: symbol for symbol in statement.symbols}
        self._entries: list[object] = [
            REAL,
            BOOL,
            *(sorts.get(name) for name in stored.statement.sorts),
            *(symbols.get(symbol.name) for symbol in stored.statement.symbols),
        ]
        self._definable_symbols: set[Symbol] = set()
        self._skolem_symbols: dict[Fact, Symbol] = {}

    def replay_facts(self) -> tuple[Fact, ...]:
        """Return the facts that `stored` names, or raise ReplayError with the index of the first invalid node."""
        with self._report_rejection(lambda: f"node {len(self._entries)}"):
            for node in self._stored.nodes:
                self._entries.append(self._decode_node(node))
        with self._report_rejection():
            return self._get_entries(self._stored.facts, Fact)

    def replay_theorem(self) -> ProvedTheorem:
        """Return the kernel's theorem, or raise ReplayError."""
        facts = self.replay_facts()
        with self._report_rejection():
            return self._conclude_theorem(facts)

    @contextmanager
    def _report_rejection(self, get_location: Callable[[], str] = lambda: "the last step") -> Iterator[None]:
        try:
            yield
        except (InputError, RecursionError) as error:
            raise ReplayError(f"{get_location()} of {self._stored.label!r} is rejected: {error}") from None

    def decode_outline_step(self, step: StoredOutlineStep) -> OutlineStep:
        terms = self._get_entries(step.terms, Term)
        names = {self._get_entry(index, Var): name for index, name in step.variable_names}
        is_malformed = step.verb == INTRODUCTION_VERB and not (len(terms) == 2 and terms[0] in names)
        if is_malformed or any(not term.free_variables <= names.keys() for term in terms):
            raise InputError("a step of the outline has a variable without a name")
        return OutlineStep(step.depth, step.verb, terms, names, step.justification)

    def _conclude_theorem(self, facts: Sequence[Fact]) -> ProvedTheorem:
        if not facts:
            raise InputError("it names no fact")
        # The order of the obligations depends on that of the declarations, which is not part of the statement.
        unused, definedness = list(facts[:-1]), []
        for _, goal in self._kernel.obligations:
            if fact := next((fact for fact in unused if fact.formula is goal), None):
                unused.remove(fact)
                definedness.append(fact)
        return self._kernel.conclude_theorem(self._stored.label, definedness, facts[-1])

    def _decode_node(self, node: Node) -> object:
        match node:
            case bool():
                return TRUE if node else FALSE
            case str():
                return constructors.make_number(to_rational(node, "a number"))
            case dict() if all(isinstance(value, bool) for value in node.values()):
                return node
            case [int(symbol), *args]:
                return constructors.make_call(self._get_entry(symbol, Symbol), *self._get_entries(args, Term))
            case [Operator.STEP, sort, number]:
                return constructors.make_step(self._get_sort(sort), self._get_entry(number, Term))
            case [str(name), *args] if name in _OPERATORS:
                return constructors.make_op(_OPERATORS[name], *self._get_entries(args, Term))
            case ["bind", str(kind), variable, guard, body] if kind in _BINDER_KINDS:
                parts = self._get_entries([guard, body], Term)
                return constructors.make_binder(_BINDER_KINDS[kind], self._get_entry(variable, Var), *parts)
        return self._decode_declaration(node) or self._replay_inference(node)

    def _decode_declaration(self, node: Node) -> object:
        """Return the declared entry, or None if `node` is not a declaration."""
        match node:
            case ["sort", str(name), str(kind)]:
                return BaseSort(name, kind)
            case ["maps", source, target]:
                if not all(map(constructors.is_finite, sorts := self._get_entries([source, target], BaseSort))):
                    raise InputError("the source and target of a map must be finite sets")
                return FunctionSort(*sorts)
            case ["distributions", _, *_]:
                if not all(map(constructors.is_finite, sorts := self._get_entries(node[1:], BaseSort))):
                    raise InputError("a distribution must be on finite sets")
                return SimplexSort(sorts)
            case ["var", sort]:
                return Var(self._get_sort(sort))
            case ["symbol", str(name), sort, *params]:
                symbol = Symbol(name, self._get_entries(params, Var), self._get_sort(sort))
                self._definable_symbols.add(symbol)
                return symbol
            case ["define", index, domain, equation]:
                if (symbol := self._get_entry(index, Symbol)) not in self._definable_symbols:
                    raise InputError(f"{symbol.name!r} cannot be defined here")
                self._definable_symbols.remove(symbol)
                constructors.expect_sorts(
                    "define", (BOOL, symbol.sort), terms := self._get_entries([domain, equation], Term)
                )
                symbol.domain, symbol.equation = terms
                return symbol
            case ["skolem", index] if (fact := self._get_entry(index, Fact)) in self._skolem_symbols:
                return self._skolem_symbols[fact]
        return None

    def _replay_inference(self, node: Node) -> Fact:
        kernel, get_entry = self._kernel, self._get_entry
        match node:
            case ["assume", formula]:
                return kernel.assume_formula(get_entry(formula, Term))
            case ["discharge", parent, assumption]:
                return kernel.discharge_assumption(get_entry(parent, Fact), get_entry(assumption, Term))
            case ["generalize", parent, variable]:
                return kernel.introduce_forall(get_entry(parent, Fact), get_entry(variable, Var))
            case ["instantiate", quantified, element]:
                return kernel.instantiate_quantifier(get_entry(quantified, Binder), get_entry(element, Term))
            case ["skolemize", quantified, str(name)]:
                element, fact = kernel.skolemize_formula(get_entry(quantified, Binder), name)
                self._skolem_symbols[fact] = cast(Call, element).symbol
                return fact
            case ["feasible", program, weights]:
                return kernel.instantiate_program(get_entry(program, Binder), self._decode_lambda(weights))
            case ["optimize", program, str(name)]:
                weights, fact = kernel.skolemize_program(get_entry(program, Binder), name)
                self._skolem_symbols[fact] = cast(Call, weights.body).symbol
                return fact
            case ["unfold", index, *contraction] if len(contraction) < 2:
                call = get_entry(index, Call)
                return kernel.instantiate_definition(call.symbol, call.args, *self._get_entries(contraction, Fact))
            case ["cite", source, dict(sorts), dict(rules)]:
                return self._replay_citation(self._find_source(source), sorts, rules)
            case ["smt", options, goal, *parents]:
                return self._replay_solver_step(get_entry(options, dict), get_entry(goal, Term), parents)
        raise InputError(f"{str(node)[:_MAX_MESSAGE_LENGTH]} is not a node")

    def _replay_solver_step(self, options: dict[str, bool], goal: Term, parents: Sequence[Node]) -> Fact:
        facts = self._get_entries(parents, Fact)
        # z3's incomplete non-linear search depends on the order of the terms, so a failed step is tried in others.
        orders = dict.fromkeys([facts, facts[::-1], *(facts[i:] + facts[:i] for i in range(1, _MAX_ROTATION_COUNT))])
        try:
            fact = next(filter(None, (self._kernel.derive_by_smt(goal, order, **options) for order in orders)), None)
        except TypeError:
            raise InputError(f"the solver has no options {str(list(options))[:_MAX_MESSAGE_LENGTH]}") from None
        if fact is None:
            raise InputError("z3 does not confirm that its goal follows from its facts")
        return fact

    def _find_source(self, source: Node) -> Claim | ProvedTheorem:
        if type(source) is int and source in self._lemmas:
            return self._lemmas[source]
        if law := next((law for law in LAWS if law.id == source), None):
            return law
        raise InputError(f"{str(source)[:_MAX_MESSAGE_LENGTH]!r} is neither a law nor an earlier theorem")

    def _replay_citation(
        self, source: Claim | ProvedTheorem, sorts: Mapping[str, Node], rules: Mapping[str, Node]
    ) -> Fact:
        statement = source.statement
        if sorts.keys() != {sort.name for sort in statement.sorts}:
            raise InputError("it must substitute each sort of the cited statement, and no other")
        return self._kernel.instantiate_theorem(
            source,
            {sort: self._get_sort(sorts[sort.name]) for sort in statement.sorts},
            {statement.get_symbol(name): self._decode_lambda(rule) for name, rule in rules.items()},
        )

    def _decode_lambda(self, node: Node) -> Lambda:
        match node:
            case [*params, body]:
                return Lambda(self._get_entries(params, Var), self._get_entry(body, Term))
        raise InputError("a substitution must be a list of parameters and a body")

    def _get_sort(self, index: Node) -> Sort:
        return cast(Sort, self._get_entry(index, cast(Any, BaseSort | FunctionSort | SimplexSort)))

    def _get_entries[Entry](self, indices: Sequence[Node], entry_type: type[Entry]) -> tuple[Entry, ...]:
        return tuple([self._get_entry(index, entry_type) for index in indices])

    def _get_entry[Entry](self, index: Node, entry_type: type[Entry]) -> Entry:
        entry = self._entries[index] if type(index) is int and 0 <= index < len(self._entries) else None
        if not isinstance(entry, entry_type):
            expected = getattr(entry_type, "__name__", "Sort")
            raise InputError(f"{str(index)[:_MAX_MESSAGE_LENGTH]} is not the index of an earlier {expected}")
        return entry
