"""State shared by the tactics during one proof: the kernel, the remaining budget and rule helpers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from verify.core.proof.kernel import Fact, Kernel, ProvedTheorem
from verify.core.proof.substitution import get_signature
from verify.core.syntax.claims import Claim
from verify.core.terms.constructors import is_finite
from verify.core.terms.contraction import is_sequence
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BaseSort,
    Binder,
    Call,
    Lambda,
    Op,
    Operator,
    Sort,
    Symbol,
    Term,
    Var,
    list_base_sorts,
)
from verify.logic.printing.render import choose_variable_name
from verify.prove.program_state import ProgramState

# Receives the work since its last call, and the least that the next stage will take, in units of about a millisecond.
# An exception from it ends the proof.
type WorkListener = Callable[[float, float], None]

_INSTANTIATION_UNIT_WORK = 0.3


type WrittenProof = Any  # `Proof`, for the lemmas of the modules that it imports


class TacticFailedError(Exception):
    """A tactic could not show a goal."""

    def __init__(self, goal: Term, supposed: Sequence[Term] = ()) -> None:
        self.goal, self.assumptions = goal, list(supposed)


class ProofContext:
    """Work is counted, never timed, so a proof does not depend on the machine."""

    def __init__(self, statement: Statement) -> None:
        self.kernel = Kernel(statement)
        self.remaining_budget = self.initial_budget = 0
        self.find_theorem: Callable[[Claim], ProvedTheorem | None] = lambda _: None  # proves a lemma, if it can
        self.on_work: WorkListener = lambda *_: None
        self.contractions: dict[Symbol, Fact | None] = {}
        self.skolem_symbols: dict[Fact, Symbol] = {}  # by the fact that introduces each
        self.programs = ProgramState()
        self._witnesses: dict[Binder, tuple[Term, Fact]] = {}

    @contextmanager
    def limit_resources(self, work: int) -> Iterator[None]:
        """Run the enclosed block with a separate resource budget."""
        before = self.remaining_budget, self.initial_budget
        self.remaining_budget = self.initial_budget = work
        try:
            yield
        finally:
            used = work - self.remaining_budget
            self.remaining_budget, self.initial_budget = before
            self.on_work(used * _INSTANTIATION_UNIT_WORK, 0)

    def get_skolem_witness(self, quantified: Binder, taken: Sequence[Term] = ()) -> tuple[Term, Fact]:
        """Return the cached Skolem term of `quantified`, named differently from the elements in `taken`."""
        if quantified not in self._witnesses:
            names = {symbol.name for term in (quantified, *taken) for symbol in term.symbols}
            element, fact = self.kernel.skolemize_formula(quantified, choose_variable_name(quantified.range, names))
            assert isinstance(element, Call)
            self._witnesses[quantified], self.skolem_symbols[fact] = (element, fact), element.symbol
        return self._witnesses[quantified]

    def get_definition(self, term: Call, *, unfolds_sequence: bool = False) -> Fact | None:
        """None for a variable, an equation that is not known to contract, and a sequence, which unfolds forever."""
        if is_sequence(term.symbol) and not unfolds_sequence:
            return None
        contraction = self.contractions.get(term.symbol)
        if term.symbol.equation is None or (term.symbol.is_recursive and not contraction):
            return None
        return self.kernel.instantiate_definition(term.symbol, term.args, contraction)

    def instantiate_law(self, law: Claim | ProvedTheorem, *variables: Var, **values: Term | Lambda) -> Fact:
        """A term stands for a table as a function of the variables, or for a number as it is."""
        rules = {}
        for name, value in values.items():
            symbol = law.statement.get_symbol(name)
            rules[symbol] = value if isinstance(value, Lambda) else Lambda(variables if symbol.params else (), value)
        sorts: dict[BaseSort, Sort] = {}
        for symbol, rule in rules.items():
            match_signature(symbol, rule, sorts)
        return self.kernel.instantiate_theorem(law, sorts, rules)


def match_signature(symbol: Symbol, rule: Lambda, sorts: dict[BaseSort, Sort]) -> bool:
    return all(match_sort(*pair, sorts) for pair in zip(get_signature(symbol), get_signature(rule), strict=True))


def match_sort(pattern: Sort, sort: Sort, sorts: dict[BaseSort, Sort]) -> bool:
    """Extend `sorts` so that it takes the pattern to the sort, if it can."""
    if not isinstance(pattern, BaseSort):
        patterns, parts = list_base_sorts(pattern), list_base_sorts(sort)
        is_similar = type(pattern) is type(sort) and len(patterns) == len(parts)
        return is_similar and all(match_sort(*pair, sorts) for pair in zip(patterns, parts, strict=True))
    return sorts.setdefault(pattern, sort) is sort if is_finite(pattern) and is_finite(sort) else pattern is sort


def split_implication(fact: Fact) -> tuple[Term, Term]:
    """Return the antecedent and consequent of the implication `fact`."""
    assert isinstance(fact.formula, Op) and fact.formula.name == Operator.IMPLIES
    return fact.formula.args[0], fact.formula.args[1]
