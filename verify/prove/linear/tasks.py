"""The units of work of the linear tactic: its budget, a closed goal with its facts, and a position in that goal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from verify.core.proof.kernel import Fact
from verify.core.terms.constructors import list_conjuncts, make_conjunction, make_implication
from verify.core.terms.terms import Symbol, Term, Var
from verify.prove.context import WorkListener

MAX_CASE_SPLITS = 3


@dataclass
class Budget:
    """The remaining work of one proof: a unit is about one row, one solver query or one small linear program."""

    remaining: int
    on_work: WorkListener

    def spend_work(self, work: int) -> None:
        self.remaining -= work
        self.on_work(work, 0)

    @contextmanager
    def reserve_half(self) -> Iterator[None]:
        """Withhold half of the remaining work from the enclosed block."""
        reserved = max(self.remaining // 2, 0)
        self.remaining -= reserved
        try:
            yield
        finally:
            self.remaining += reserved


@dataclass(frozen=True)
class Task:
    """Derive the closed formula `goal` from `facts`."""

    goal: Term
    facts: tuple[Fact, ...]
    use_library: bool = True
    split_count: int = 0  # of the enclosing case splits
    is_speculative: bool = False  # another method remains if it fails, so it gets only the first rounds
    is_refutation: bool = False  # `goal` is an inequality t ≤ 0 or t < 0, and the facts include its negation
    worst_cases: tuple[Symbol, ...] = ()  # defined numbers that are not unfolded

    def add_facts(self, *facts: Fact) -> Task:
        return replace(self, facts=(*self.facts, *facts))


type TaskProver = Callable[[Task], Fact]


@dataclass(frozen=True)
class Position:
    """The variables and guards of the quantifiers around a subgoal."""

    variables: tuple[Var, ...] = ()
    guards: tuple[Term, ...] = ()

    def add_guard(self, guard: Term) -> Position:
        return replace(self, guards=(*self.guards, *list_conjuncts(guard)))

    def state_goal(self, goal: Term) -> Term:
        return make_implication(make_conjunction(self.guards), goal)
