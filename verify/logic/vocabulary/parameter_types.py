"""Parameter annotations that declare MDPs."""

from functools import cached_property

from verify.core.syntax.binders import exists, forall
from verify.core.syntax.claims import ModelParameter
from verify.core.syntax.declare import (
    SymbolFunction,
    check_flag,
    declare_symbol,
    distribution,
    finite_set,
    kernel,
    parameter,
)
from verify.core.syntax.definitions import define
from verify.core.syntax.syntax import Expr, Range, Symbolic, Value, to_term
from verify.core.terms.constructors import expect_sorts
from verify.core.terms.statement import collect_transitive_dependencies
from verify.core.terms.terms import BOOL, REAL, BaseSort, Role, Symbol
from verify.errors import LanguageError
from verify.logic.vocabulary.mdps import SymbolicMdp
from verify.logic.vocabulary.partition_declarations import partition
from verify.logic.vocabulary.partitions import SymbolicPartition, Weights


class AnyMdp(SymbolicMdp, ModelParameter):
    """Parameter annotation that declares an arbitrary finite MDP with a discount in [0, 1).

    Rewards have any sign, and each state has its own non-empty set of enabled actions.

    Example:
        >>> mdp = AnyMdp()
        >>> formula = forall(mdp.pairs, lambda s, a: mdp.Q(s, a) == mdp.backup(s, a, mdp.V))
    """

    _primes = ""

    def __init__(self, name: str = "m", *, tasks: tuple[Range[Expr], ...] = (), undiscounted: bool = False) -> None:
        states, actions = finite_set("S", "state"), finite_set("A", "action")
        is_enabled = declare_symbol("offers", [states, actions], BOOL, "whether a state offers an action", Role.OFFERS)
        is_enabled.symbol.condition = forall(states, lambda s: exists(actions, lambda a: is_enabled(s, a))).term
        self.states, self.actions, self.offers, self._tasks = states, actions, is_enabled, tasks
        discount, reward = _declare_discount("γ", undiscounted), self._declare_rewards("R")
        super().__init__(
            states, actions, discount, is_enabled, reward, self._declare_transitions("P", reward, discount), "", tasks
        )
        self.undiscounted = undiscounted
        if undiscounted:
            meaning = "V* is the best total reward, which must exist; at γ = 1 its equation has other solutions too"
            has_value = forall(states, lambda s: self.V(s) == self.V(s))
            finite_values = define("the optimal values are finite", lambda: has_value, meaning=meaning)()
            self._reward.symbol.condition = finite_values.term

    def add_primes(self, primes: str) -> None:
        """Append `primes` to the names of this MDP's sorts and symbols, including quantities declared later."""
        self.suffix = self._primes = primes
        for symbol in collect_transitive_dependencies(self.symbols):
            symbol.name += primes
        for sort in (self.states.sort, self.actions.sort, *(tasks.sort for tasks in self._tasks)):
            assert isinstance(sort, BaseSort)
            sort.name += primes

    def variant(
        self, name: str, *, rewards: bool = False, transitions: bool = False, discount: Value = False
    ) -> SymbolicMdp:
        """Return an MDP with the same states and enabled actions, and fresh variables for the selected components.

        Args:
            name: The suffix for the names of its symbols.
            rewards: Whether the rewards are a fresh variable.
            transitions: Whether the transition probabilities are a fresh variable.
            discount: True for a fresh variable, False for this MDP's discount, or a number or term.

        Example:
            >>> other = m.variant("2", rewards=True)
            >>> value_gap = norm(m.states, lambda s: m.V(s) - other.V(s))
        """
        if not isinstance(name, str):
            raise LanguageError('the name comes first, as in m.variant("2", rewards=True)')
        check_flag("rewards", rewards, "For given rewards, write m.derived(name, reward=...).")
        check_flag("transitions", transitions, "For given transitions, write m.derived(name, next=...).")
        new_discount = _declare_discount(f"γ_{name}", undiscounted=False) if discount is True else self.discount
        reward = self._declare_rewards(f"R_{name}") if rewards else self._reward
        transition_kernel = (
            self._declare_transitions(f"P_{name}", reward, new_discount) if transitions else self._transition
        )
        variant_mdp = SymbolicMdp(
            self.states, self.actions, new_discount, self.offers, reward, transition_kernel, f"_{name}", self._tasks
        )
        if discount is False or discount is None:
            variant_mdp.inherit_discount(self)
        elif discount is not True:
            variant_mdp.set_discount(discount)
        return variant_mdp.select_task(*self._task)

    def _declare_rewards(self, name: str) -> SymbolFunction:
        return declare_symbol(name, [*self._tasks, self.pairs], REAL, "the rewards", Role.REWARD)

    def _declare_transitions(self, name: str, reward: SymbolFunction, discount: Expr) -> SymbolFunction:
        transitions = kernel(
            name, *self._tasks, self.pairs, self.states, meaning="the transitions", role=Role.TRANSITION
        )
        transitions.symbol.dependencies = (self.offers.symbol, reward.symbol, *discount.term.symbols)
        return transitions


def _declare_discount(name: str, undiscounted: bool) -> Expr:
    if undiscounted:
        discount = parameter(name, "a discount in [0, 1]", lambda g: (g >= 0) & (g <= 1))
    else:
        discount = parameter(name, "a discount in [0, 1)", lambda g: (g >= 0) & (g < 1))
    [symbol] = discount.term.symbols
    symbol.role = Role.DISCOUNT
    return discount


class Setting(AnyMdp):
    """Parameter annotation that declares an MDP with a partition, weights and an optimal abstract policy.

    Each is arbitrary, and is a variable of the claim only if the claim uses it.

    Example:
        >>> m = Setting()
        >>> statement = given(m.phi.is_q_star).then(forall(m.states, lambda s: m.loss(s) == 0))
    """

    @cached_property
    def phi(self) -> SymbolicPartition:
        """An arbitrary partition of the states."""
        return partition(self, f"φ{self._primes}")

    @cached_property
    def weights(self) -> Weights:
        """An arbitrary distribution over each block of `phi`. Weights may be 0."""
        return self.phi.weights(f"w{self._primes}")

    @property
    def abstract(self) -> SymbolicMdp:
        """The abstract MDP of `phi` and `weights`."""
        return self.phi.quotient(self.weights)

    @cached_property
    def abstract_policy(self) -> Expr:
        """An arbitrary optimal deterministic policy of the abstract MDP."""
        return self.abstract.optimal_policy(f"π_φ{self._primes}")

    def V_lifted(self, state: Expr) -> Expr:
        """Return the value at `state` of `abstract_policy`, lifted to the ground MDP."""
        return self.V_pi(self.phi.lift(self.abstract_policy), state)

    def loss(self, state: Expr) -> Expr:
        """Return `V(state) - V_lifted(state)`."""
        return self.V(state) - self.V_lifted(state)


class Undiscounted(Setting):
    """Parameter annotation for a `Setting` whose discount may also be 1, if the optimal values are finite."""

    def __init__(self, name: str = "m") -> None:
        super().__init__(name, undiscounted=True)


class Tasks(Symbolic, ModelParameter):
    """Parameter annotation that declares a distribution over finitely many MDPs.

    The MDPs share their states, enabled actions and discount. Calling it with a task returns that task's MDP.

    Attributes:
        tasks: The range of tasks, for `forall`, `exists`, `total` and `count`. It includes those of probability 0,
            which `distribution.avg` skips. A task is an element, and `D(task)` is its MDP.
        mdp: The shared components. Pass it to `partition`.
        distribution: The distribution over `tasks`.

    Example:
        >>> D = Tasks()
        >>> mean_best_value = D.distribution.avg(lambda task: maximum(D.mdp.states, D(task).V))
        >>> bounded_rewards = forall(D.tasks, lambda task: D(task).rewards_within(0, 1))
        >>> has_two_tasks = count(D.tasks) == 2
    """

    def __init__(self, name: str = "tasks") -> None:
        self.tasks = finite_set("T", "task")
        self.mdp = AnyMdp(name, tasks=(self.tasks,))
        self.distribution = distribution("D", self.tasks)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self.mdp.symbols

    def add_primes(self, primes: str) -> None:
        self.mdp.add_primes(primes)

    def __call__(self, task: Expr) -> SymbolicMdp:
        expect_sorts("a family of tasks", (self.tasks.sort,), (to_term(task),))
        return self.mdp.select_task(task)
