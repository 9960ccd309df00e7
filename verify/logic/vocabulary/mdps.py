"""Symbolic MDPs: their components, policies, and value functions defined by Bellman equations."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from verify.core.syntax.binders import exists, forall, mapping, maximum
from verify.core.syntax.declare import SymbolFunction, declare_kernel
from verify.core.syntax.definitions import declare_quantity, define, is_proper_discount, predicate
from verify.core.syntax.distribution import Distribution, make_point_distribution
from verify.core.syntax.map_ranges import declare_choice, maps
from verify.core.syntax.syntax import (
    DependentRangePair,
    Expr,
    Range,
    Symbolic,
    Value,
    apply_user_function,
    ite,
    make_formula,
    to_term,
)
from verify.core.terms import constructors
from verify.core.terms.requirements import add_requirement, make_requirement
from verify.core.terms.terms import REAL, TRUE, Const, FunctionSort, Role, Symbol, Term, Var
from verify.errors import LanguageError


class StochasticPolicy(Symbolic):
    """A distribution over the enabled actions of each state. `pi(s)(a)` is the probability of `a` in `s`."""

    def __init__(self, name: str, actions: Range[Expr], probability: Callable[[Expr, Expr], Expr]) -> None:
        self.name, self._actions, self._probability = name, actions, probability
        self._lifted: dict[object, StochasticPolicy] = {}

    def __call__(self, state: Expr, *action: Expr) -> Distribution:
        if action:
            raise LanguageError("a stochastic policy returns a distribution. Write pi(s)(a) for a probability.")
        return Distribution(self._actions, lambda action: self._probability(state, action))

    def lift_through_labels(self, name: str, label: Callable[[Expr], Expr]) -> StochasticPolicy:
        """Return the policy `s -> self(label(s))`. It is cached per `label`, so its value symbols are shared."""
        lifted = StochasticPolicy(f"{self.name}∘{name}", self._actions, lambda s, a: self._probability(label(s), a))
        return self._lifted.setdefault(to_term(label) if isinstance(label, Expr) else label, lifted)


Policy = Expr | StochasticPolicy


def _evaluate_part(component: Any, state: Expr, action: Expr) -> Any:
    """Evaluate `component` of a derived MDP at `state` and `action`. A term, number or distribution is constant."""
    is_constant = isinstance(component, Distribution) or (
        isinstance(component, Expr) and not isinstance(component.term.sort, FunctionSort)
    )
    return apply_user_function(component, state, action) if callable(component) and not is_constant else component


class SymbolicMdp(Symbolic):
    """A symbolic MDP whose components are variables or are defined from those of another MDP.

    A family of tasks is one object whose components take a task as their first argument; `_task` selects the task.

    Attributes:
        states: The range of states.
        actions: The range of all actions.
        discount: The discount factor.
        offers: `offers(s, a)` is the formula that action `a` is enabled in state `s`.
    """

    def __init__(
        self,
        states: Range[Expr],
        actions: Range[Expr],
        discount: Expr,
        offers: SymbolFunction,
        reward: SymbolFunction,
        transition: SymbolFunction,
        suffix: str = "",
        tasks: tuple[Range[Expr], ...] = (),
    ) -> None:
        self.states, self.actions, self.discount, self.offers = states, actions, discount, offers
        self._reward, self._transition, self.suffix, self._tasks = reward, transition, suffix, tasks
        self._task: tuple[Expr, ...] = ()
        self._quantities: dict[object, SymbolFunction] = {}  # shared by all members of a family
        self._related: dict[object, SymbolicMdp] = {}
        self.undiscounted = False
        self._discount_requirement: Term = TRUE
        self._reserved_names: set[str] = set()

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The symbols to pass as `uses` to a `computed` quantity that reads this MDP."""
        return (self._transition.symbol, self._reward.symbol)

    if not TYPE_CHECKING:  # otherwise type checkers would accept any attribute name

        def __getattr__(self, name):
            raise AttributeError(
                f"this MDP has no {name!r}. An MDP has states, actions, pairs, discount, R, P, next, V, Q, V_pi and "
                "Q_pi; for phi, weights, abstract and loss, annotate it with Setting. See docs/language.md for more."
            )

    def reserve_name(self, name: str) -> str:
        """Return `name` with enough primes to be unique in this MDP, so that derived quantity names match it."""
        while isinstance(name, str) and name in self._reserved_names:
            name += "′"
        if isinstance(name, str):
            self._reserved_names.add(name)
        return name

    def set_discount(self, discount: Value) -> None:
        """Replace the discount before any value is used. The values then require it to be in [0, 1]."""
        value = to_term(discount)
        if value.sort is not REAL or (isinstance(value, Const) and not 0 <= value.value <= 1):
            raise LanguageError("discount must be a number in [0, 1], as in discount=Fraction(1, 2)")
        self.discount, self.undiscounted = Expr(value), not is_proper_discount(value)
        self._discount_requirement = TRUE
        if self.undiscounted and not isinstance(value, Const):
            in_range = (self.discount >= 0) & (self.discount <= 1)
            self._discount_requirement = make_requirement(f"the discount of M{self.suffix} is in [0, 1]", in_range.term)

    def inherit_discount(self, source: SymbolicMdp) -> None:
        self.discount, self.undiscounted = source.discount, source.undiscounted
        self._discount_requirement = source._discount_requirement

    # Components

    def actions_of(self, state: Expr) -> Range[Expr]:
        """Return the range of actions enabled in `state`."""
        return replace(self.actions.where(lambda action: self.offers(state, action)), is_nonempty=True)

    @property
    def pairs(self) -> DependentRangePair:
        """The range of pairs of a state and an action enabled in it."""
        return DependentRangePair(self.states, self.actions_of)

    def R(self, state: Expr, action: Expr) -> Expr:
        """Return the reward for `action` in `state`. It is undefined unless the action is enabled."""
        return self._reward(*self._task, state, action)

    def P(self, state: Expr, action: Expr, successor: Expr) -> Expr:
        """Return the probability of a transition from `state` to `successor` under `action`."""
        return self._transition(*self._task, state, action, successor)

    def next(self, state: Expr, action: Expr) -> Distribution:
        """Return the distribution of the next state after `action` in `state`."""
        return Distribution(self.states, lambda successor: self.P(state, action, successor))

    def backup(self, state: Expr, action: Expr, value: Callable[[Expr], Value]) -> Expr:
        """Return the Bellman backup `R(state, action) + discount * next(state, action).avg(value)`."""
        return self.R(state, action) + self.discount * self.next(state, action).avg(value)

    # Optimal values

    def V(self, state: Expr) -> Expr:
        """Return the optimal value V* of `state`."""

        def build_equation(m: SymbolicMdp, V: Callable[..., Expr], s: Expr) -> Expr:
            return maximum(m.actions_of(s), lambda a: m.backup(s, a, V))

        return self.get_or_declare_quantity("V*", "the optimal value", (self.states,), build_equation)(state)

    def Q(self, state: Expr, action: Expr) -> Expr:
        """Return the optimal action value Q* of `action` in `state`."""
        optimal_q = self.get_or_declare_quantity(
            "Q*", "the optimal Q-value", (self.pairs,), lambda m, _, s, a: m.backup(s, a, m.V)
        )
        return optimal_q(state, action)

    def is_best(self, state: Expr, action: Expr) -> Expr:
        """Return the formula that `action` is enabled and optimal in `state`."""
        return self.offers(state, action) & (self.Q(state, action) == self.V(state))

    # Policies

    @property
    def policies(self) -> Range[Expr]:
        """The range of all deterministic policies."""
        valid_policies = maps(self.states, self.actions).where(
            lambda pi: forall(self.states, lambda s: self.offers(s, pi(s)))
        )
        return replace(valid_policies, is_nonempty=True)

    def policy(self, name: str = "π") -> Expr:
        """Declare an arbitrary deterministic policy called `name`. `pi(s)` is an action.

        Example:
            >>> pi = m.policy()
            >>> formula = forall(m.states, lambda s: m.V_pi(pi, s) <= m.V(s))
        """
        return declare_choice(name, self.states, self.actions, self.offers, f"a policy on {self.states.sort.name}")

    def optimal_policy(self, name: str = "π*") -> Expr:
        """Declare an arbitrary optimal deterministic policy called `name`. The claim covers all such policies."""
        policy = declare_choice(
            name, self.states, self.actions, self.is_best, f"an optimal policy on {self.states.sort.name}"
        )
        if self.undiscounted:  # at discount 1 a greedy policy may be improper and not attain V*
            [symbol] = policy.term.symbols
            symbol.condition = constructors.make_conjunction([symbol.condition, self.is_optimal(policy).term])
        return policy

    def stochastic_policy(self, name: str = "σ") -> StochasticPolicy:
        """Declare an arbitrary stochastic policy called `name`. `pi(s)` is a distribution over the enabled actions."""
        name, ranges = self.reserve_name(name), (self.states, self.actions)
        probabilities = declare_kernel(
            name, ranges, "a stochastic policy", self.offers, Role.DISTRIBUTION, has_outcome=True
        )
        return StochasticPolicy(name, self.actions, probabilities)

    def policy_from(self, action: Callable[[Expr], Value]) -> Expr:
        """Return the deterministic policy that selects `action(s)` in each state `s`."""
        return mapping(self.states, action)

    def V_pi(self, policy: Policy, state: Expr) -> Expr:
        """Return the value of `state` under the deterministic or stochastic `policy`."""
        return self._define_policy_recursion(
            policy, "V", "the value of a policy", (), lambda m, V, s, a: m.backup(s, a, V)
        )(state)

    def Q_pi(self, policy: Policy, state: Expr, action: Expr) -> Expr:
        """Return the value of taking `action` in `state` and then following `policy`."""

        def build_equation(m: SymbolicMdp, _: object, pi: Policy, s: Expr, a: Expr) -> Expr:
            return m.backup(s, a, lambda t: m.V_pi(pi, t))

        return self._get_policy_quantity(policy, "Q", "the Q-value of a policy", (self.pairs,), build_equation)(
            state, action
        )

    def is_optimal(self, policy: Policy) -> Expr:
        """Return the formula that `policy` attains the optimal value in every state."""
        return forall(self.states, lambda s: self.V_pi(policy, s) == self.V(s))

    def is_greedy(self, policy: Policy, Q: Callable[[Expr, Expr], Value] | None = None) -> Expr:
        """Return the formula that `policy` maximises `Q(s, a)` in every state. `Q` defaults to Q*."""
        q_value = partial(apply_user_function, self.Q if Q is None else Q)
        if isinstance(policy, StochasticPolicy):
            return forall(self.pairs, lambda s, a: q_value(s, a) <= policy(s).avg(partial(q_value, s)))
        return forall(self.pairs, lambda s, a: q_value(s, a) <= q_value(s, policy(s)))

    def occupancy(self, policy: Policy, start: Distribution | Expr) -> Distribution:
        """Return the normalised discounted state occupancy of `policy`. It is undefined at discount 1.

        Args:
            policy: A deterministic or stochastic policy.
            start: The initial state, or a distribution over states.
        """

        def build_step(m: SymbolicMdp, occupancy: Callable[[Expr], Expr], target: Expr, s: Expr, a: Expr) -> Expr:
            return (1 - m.discount) * ite(s == target, 1, 0) + m.discount * m.next(s, a).avg(occupancy)

        meaning = "the discounted share of time in the first state, starting from the second"
        # At discount 1 the equation is not a contraction, so the occupancy is undefined.
        targets = self.states.where(lambda _: self.discount < 1) if self.undiscounted else self.states
        occupancy = self._define_policy_recursion(policy, "share", meaning, (targets,), build_step)
        if isinstance(start, Expr):
            return Distribution(self.states, lambda target: occupancy(target, start))
        return Distribution(self.states, lambda target: start.avg(lambda s: occupancy(target, s)))

    # Premises

    @cached_property
    def offers_everything(self) -> Expr:
        """The formula that every action is enabled in every state."""
        return predicate(
            f"every state{self.suffix} offers every action", forall(self.states, self.actions, self.offers)
        )

    def has_same_actions(self, state: Expr, other: Expr) -> Expr:
        """Return the formula that `state` and `other` have the same enabled actions."""
        return forall(self.actions, lambda a: self.offers(state, a) == self.offers(other, a))

    def rewards_within(self, low: Value, high: Value) -> Expr:
        """Return the formula that every reward is in the closed interval from `low` to `high`."""
        return forall(self.pairs, lambda s, a: (self.R(s, a) >= low) & (self.R(s, a) <= high))

    # Related MDPs

    def derived(
        self,
        name: str,
        *,
        reward: Callable[[Expr, Expr], Value] | Value = None,
        next: Callable[[Expr, Expr], Distribution | Expr] | Distribution | Expr | None = None,
        offers: Callable[[Expr, Expr], Value] | Expr | None = None,
        discount: Value = None,
    ) -> SymbolicMdp:
        """Return an MDP on the same states whose components are given by terms.

        Each of `reward`, `next` and `offers` is a function of a state and an action, or a constant. An omitted
        component is that of this MDP.

        Args:
            name: The suffix for the names of its symbols.
            reward: The reward.
            next: The next state, or its distribution.
            offers: The formula that the action is enabled.
            discount: A number or term in [0, 1].

        Example:
            >>> scaled = m.derived("scaled", reward=lambda s, a: 2 * m.R(s, a))
            >>> formula = forall(m.states, lambda s: scaled.V(s) == 2 * m.V(s))
        """
        if self._tasks:
            raise LanguageError("derived(...) takes one MDP, not a member of a family of tasks")
        if not isinstance(name, str):
            raise LanguageError('the name comes first, as in m.derived("shaped", reward=...)')
        is_enabled = self.offers if offers is None else self._define_enabled_predicate(name, offers)
        successors: list[Distribution | Expr] = []

        def get_reward(m: SymbolicMdp, s: Expr, a: Expr) -> Value:
            value = to_term(_evaluate_part(m.R if reward is None else reward, s, a))
            constructors.expect_sorts("reward", (REAL,), (value,))
            return Expr(value)

        def get_probability(m: SymbolicMdp, s: Expr, a: Expr, t: Expr) -> Value:
            successors.append(_evaluate_part(m.next if next is None else next, s, a))
            return apply_user_function(self._to_distribution(successors[-1]), t)

        derived_mdp = self.define_mdp(f"_{name}", self.states, is_enabled, get_reward, get_probability)
        if next is not None and not isinstance(successors[0], Expr):
            t = Var(self.states.sort)
            distribution_constraint = forall(
                derived_mdp.pairs,
                lambda s, a: Expr(constructors.make_distribution_constraint(t, derived_mdp.P(s, a, Expr(t)).term)),
            )
            requirement = make_requirement(f"each row of P_{name} is a distribution", distribution_constraint.term)
            add_requirement(derived_mdp._transition.symbol, requirement)
        if offers is None:  # reuse the symbols of unchanged components, which saves a proof step
            derived_mdp._reward = self._reward if reward is None else derived_mdp._reward
            derived_mdp._transition = self._transition if next is None else derived_mdp._transition
        if discount is not None:
            derived_mdp.set_discount(discount)
        return derived_mdp

    def _define_enabled_predicate(self, name: str, offers: Callable[[Expr, Expr], Value] | Expr) -> SymbolFunction:
        def get_formula(s: Expr, a: Expr) -> Expr:
            return Expr(make_formula("offers", partial(_evaluate_part, offers), s, a))

        function = define(f"offers_{name}", self.states, self.actions, get_formula)
        nonempty = forall(self.states, lambda s: exists(self.actions, lambda a: function(s, a)))
        add_requirement(function.symbol, make_requirement(f"every state of M_{name} offers an action", nonempty.term))
        return function

    def _to_distribution(self, successor: Distribution | Expr) -> Distribution:
        return make_point_distribution(self.states, successor) if isinstance(successor, Expr) else successor

    def define_mdp(
        self,
        suffix: str,
        states: Range[Expr],
        is_enabled: SymbolFunction,
        reward: Callable[..., Value],
        probability: Callable[..., Value],
    ) -> SymbolicMdp:
        """Define an MDP with the same actions and discount. `reward` and `probability` take `self`, then elements."""
        pairs = states, lambda s: self.actions.where(lambda a: is_enabled(s, a))
        rewards = define(f"R{suffix}", *self._tasks, pairs, self._bind_task_arguments(reward), meaning="the reward")
        transitions = define(
            f"P{suffix}", *self._tasks, pairs, states, self._bind_task_arguments(probability), meaning="the transitions"
        )
        defined_mdp = SymbolicMdp(
            states, self.actions, self.discount, is_enabled, rewards, transitions, suffix, self._tasks
        )
        defined_mdp.inherit_discount(self)
        return defined_mdp.select_task(*self._task)

    def get_related_mdp(self, key: object, create_mdp: Callable[[], SymbolicMdp]) -> SymbolicMdp:
        """Return the related MDP for `key`. `create_mdp` is called once per key for the whole family of tasks."""
        if key not in self._related:
            self._related[key] = create_mdp()
        return self._related[key].select_task(*self._task)

    def select_task(self, *task: Expr) -> Self:
        task_mdp = copy(self)
        task_mdp._task = task
        return task_mdp

    def get_or_declare_quantity(
        self, name: str, meaning: str, ranges: tuple[Any, ...], equation: Callable[..., Expr], key: object = None
    ) -> Callable[..., Expr]:
        """Return the quantity `name`, declared on first use. `equation` takes an MDP, the quantity and the elements."""

        def build_task_equation(recursive_function: SymbolFunction, *elements: Expr) -> Expr:
            return self._bind_task_arguments(
                lambda m, *remaining_elements: equation(m, partial(recursive_function, *m._task), *remaining_elements)
            )(*elements)

        if (name, key) not in self._quantities:
            function = declare_quantity(name + self.suffix, *self._tasks, *ranges, build_task_equation, meaning=meaning)
            add_requirement(function.symbol, self._discount_requirement)
            self._quantities[name, key] = function
        return partial(self._quantities[name, key], *self._task)

    def _bind_task_arguments(self, body: Callable[..., Value]) -> Callable[..., Expr]:
        task_parameter_count = len(self._tasks)
        return lambda *elements: body(
            self.select_task(*elements[:task_parameter_count]), *elements[task_parameter_count:]
        )

    def _get_policy_quantity(
        self, policy: Policy, name: str, meaning: str, ranges: tuple[Any, ...], equation: Callable[..., Expr]
    ) -> Callable[..., Expr]:
        """Return a quantity of `policy`. Deterministic policies share a symbol; a stochastic one has its own."""
        if isinstance(policy, StochasticPolicy):
            return self.get_or_declare_quantity(
                f"{name}^{policy.name}", meaning, ranges, lambda m, X, *xs: equation(m, X, policy, *xs), policy
            )
        if not isinstance(policy, Expr):
            raise LanguageError("expected a policy first, such as m.policy() or m.policy_from(lambda s: ...)")
        shared_quantity = self.get_or_declare_quantity(
            name, meaning, (self.policies, *ranges), lambda m, X, pi, *xs: equation(m, partial(X, pi), pi, *xs)
        )
        return partial(shared_quantity, policy)

    def _define_policy_recursion(
        self, policy: Policy, name: str, meaning: str, leading_ranges: tuple[Any, ...], build_step: Callable[..., Expr]
    ) -> Callable[..., Expr]:
        """Return the quantity that equals `build_step` at the action of `policy`, or its average over the actions."""

        def build_equation(
            m: SymbolicMdp, recursive_function: Callable[..., Expr], pi: Policy, *elements: Expr
        ) -> Expr:
            evaluate_action = partial(build_step, m, partial(recursive_function, *elements[:-1]), *elements)
            return (
                pi(elements[-1]).avg(evaluate_action)
                if isinstance(pi, StochasticPolicy)
                else evaluate_action(pi(elements[-1]))
            )

        return self._get_policy_quantity(policy, name, meaning, (*leading_ranges, self.states), build_equation)
