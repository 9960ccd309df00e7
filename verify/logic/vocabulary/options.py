"""Symbolic Markov options: their multi-time models, and the values of policies over them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import overload

from verify.core.syntax.binders import exists, forall, maximum
from verify.core.syntax.declare import Probability, declare_kernel, finite_set, table
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.map_ranges import declare_choice, maps
from verify.core.syntax.syntax import DependentRangePair, Expr, Range, Symbolic, Value, ite, to_term
from verify.core.terms.terms import Role
from verify.errors import LanguageError
from verify.logic.vocabulary.mdps import StochasticPolicy, SymbolicMdp
from verify.logic.vocabulary.partitions import SymbolicPartition

type StateFunction = Callable[[Expr], Value]


class SymbolicOptions(Symbolic):
    """A finite set of Markov options, at least one of which can start in each state.

    An option takes at least one action, and may terminate in each state that it then enters.

    Attributes:
        mdp: The MDP in which the options run.
        options: The range of all options.
    """

    def __init__(self, mdp: SymbolicMdp, name: str) -> None:
        self.mdp, self.name, self.options = mdp, name, finite_set(name)
        self._action_kernel = declare_kernel(
            f"π_{name}",
            (self.options, mdp.states, mdp.actions),
            "the policy of each option",
            lambda _, s, a: mdp.offers(s, a),
            Role.DISTRIBUTION,
            has_outcome=True,
        )
        self._declare_initiation_and_termination()

    def _declare_initiation_and_termination(self) -> None:
        states = self.mdp.states
        self._initiation = table(f"I_{self.name}", states, self.options, values=bool)
        self._initiation.symbol.condition = forall(states, lambda s: exists(self.options, partial(self.offers, s))).term
        self._termination = table(f"β_{self.name}", states, self.options, values=Probability)

    # Components

    def offers(self, state: Expr, option: Expr) -> Expr:
        """Return the formula that `state` is in the initiation set of `option`."""
        return self._initiation(state, option)

    def termination(self, state: Expr, option: Expr) -> Expr:
        """Return the probability that `option` terminates on entering `state`."""
        return self._termination(state, option)

    def action(self, state: Expr, option: Expr) -> Distribution:
        """Return the distribution of the action that `option` takes in `state`."""
        return Distribution(self.mdp.actions, lambda a: self._action_kernel(option, state, a))

    def on_arrival(self, state: Expr, option: Expr, if_continuing: Value, if_terminating: Value) -> Expr:
        """Return the average of two numbers, by whether `option` continues or terminates on entering `state`."""
        termination = self.termination(state, option)
        return Expr(to_term((1 - termination) * if_continuing + termination * if_terminating))

    def options_of(self, state: Expr) -> Range[Expr]:
        """Return the range of options that can start in `state`."""
        return replace(self.options.where(partial(self.offers, state)), is_nonempty=True)

    @property
    def pairs(self) -> DependentRangePair:
        """The range of pairs of a state and an option that can start in it."""
        return DependentRangePair(self.mdp.states, self.options_of)

    # Multi-time models

    def R(self, state: Expr, option: Expr) -> Expr:
        """Return the expected discounted reward of `option` from `state` until it terminates."""

        def build_equation(m: SymbolicMdp, R: Callable[..., Expr], o: Expr, s: Expr) -> Expr:
            return self._build_step(m, s, o, partial(R, o), lambda _: 0)

        return self._get_quantity("R", "the reward of an option", (self.options,), build_equation)(option, state)

    def P(self, state: Expr, option: Expr, target: Expr) -> Expr:
        """Return the sum over k of discount ** k times the probability of terminating in `target` after k steps."""

        def build_equation(m: SymbolicMdp, P: Callable[..., Expr], o: Expr, x: Expr, s: Expr) -> Expr:
            def get_arrival_value(t: Expr) -> Expr:
                return self.on_arrival(t, o, P(o, x, t), ite(t == x, 1, 0))

            return self.action(s, o).avg(lambda a: m.discount * m.next(s, a).avg(get_arrival_value))

        meaning = "the discounted probability that an option terminates in the first state, starting from the second"
        return self._get_quantity("P", meaning, (self.options, self.mdp.states), build_equation)(option, target, state)

    def backup(self, state: Expr, option: Expr, value: StateFunction) -> Expr:
        """Return `R(state, option)` plus the sum of `P(state, option, t) * value(t)` over the states t."""
        return self.R(state, option) + Distribution(self.mdp.states, partial(self.P, state, option)).avg(value)

    # Values

    def V(self, state: Expr) -> Expr:
        """Return the largest value of `state` under a policy over these options."""
        return maximum(self.options_of(state), partial(self.Q, state))

    def Q(self, state: Expr, option: Expr) -> Expr:
        """Return the value of running `option` from `state`, and then an optimal policy over these options."""

        def build_equation(m: SymbolicMdp, Q: Callable[..., Expr], o: Expr, s: Expr) -> Expr:
            return self._build_step(m, s, o, partial(Q, o), lambda t: maximum(self.options_of(t), lambda n: Q(n, t)))

        return self._get_quantity("Q*", "the optimal value of an option", (self.options,), build_equation)(
            option, state
        )

    @property
    def policies(self) -> Range[Expr]:
        """The range of all deterministic policies over these options."""
        states = self.mdp.states
        valid_policies = maps(states, self.options).where(lambda mu: forall(states, lambda s: self.offers(s, mu(s))))
        return replace(valid_policies, is_nonempty=True)

    def policy(self, name: str = "μ") -> Expr:
        """Declare an arbitrary deterministic policy over these options. `mu(s)` is an option that can start in `s`."""
        return declare_choice(name, self.mdp.states, self.options, self.offers, f"a policy over {self.name}")

    def V_pi(self, policy: Expr, state: Expr) -> Expr:
        """Return the value of `state` if `policy` selects a new option whenever one terminates."""
        _check_policy(policy)
        return self.Q_pi(policy, state, policy(state))

    def Q_pi(self, policy: Expr, state: Expr, option: Expr) -> Expr:
        """Return the value of running `option` from `state`, and then `policy`."""

        def build_equation(m: SymbolicMdp, Q: Callable[..., Expr], mu: Expr, o: Expr, s: Expr) -> Expr:
            return self._build_step(m, s, o, partial(Q, mu, o), lambda t: Q(mu, mu(t), t))

        _check_policy(policy)
        meaning = "the value of an option under a policy"
        return self._get_quantity("Q", meaning, (self.policies, self.options), build_equation)(policy, option, state)

    def _build_step(
        self, m: SymbolicMdp, state: Expr, option: Expr, continuing: StateFunction, terminating: StateFunction
    ) -> Expr:
        def get_arrival_value(t: Expr) -> Expr:
            return self.on_arrival(t, option, continuing(t), terminating(t))

        return self.action(state, option).avg(lambda a: m.backup(state, a, get_arrival_value))

    def _get_quantity(
        self, name: str, meaning: str, leading_ranges: tuple[Range[Expr], ...], equation: Callable[..., Expr]
    ) -> Callable[..., Expr]:
        ranges = (*leading_ranges, self.mdp.states)
        return self.mdp.get_or_declare_quantity(f"{name}_{self.name}", meaning, ranges, equation, self.options)


def _check_policy(policy: object) -> None:
    if not isinstance(policy, Expr):
        raise LanguageError("expected a deterministic policy over the options first, as made by their policy() method")


class RelativeOptions(SymbolicOptions):
    """Options that each belong to a block: they can start in any of its states, and terminate on leaving it."""

    def __init__(self, partition: SymbolicPartition, name: str) -> None:
        self.partition = partition
        super().__init__(partition.mdp, name)

    def _declare_initiation_and_termination(self) -> None:
        blocks = self.partition.blocks
        self._block = table(f"block_{self.name}", self.options, values=blocks)
        self._block.symbol.condition = forall(blocks, lambda b: exists(self.options, lambda o: self.block(o) == b)).term

    def block(self, option: Expr) -> Expr:
        """Return the block that `option` belongs to."""
        return self._block(option)

    def offers(self, state: Expr, option: Expr) -> Expr:
        return self.block(option) == self.partition(state)

    def termination(self, state: Expr, option: Expr) -> Expr:
        return ite(self.offers(state, option), 0, 1)

    def on_arrival(self, state: Expr, option: Expr, if_continuing: Value, if_terminating: Value) -> Expr:
        return ite(self.offers(state, option), if_continuing, if_terminating)

    def block_policy(self, name: str = "μ") -> Expr:
        """Declare an arbitrary choice of one option for each block. `phi.lift` makes it a policy over the options."""
        meaning = f"an option of {self.name} for each block"
        return declare_choice(name, self.partition.blocks, self.options, lambda b, o: self.block(o) == b, meaning)

    def flatten(self, block_policy: Expr) -> StochasticPolicy:
        """Return the ground policy that acts in each state as the option that `block_policy` selects for its block."""
        _check_policy(block_policy)
        name = self.mdp.reserve_name(f"flat_{self.name}")
        return StochasticPolicy(name, self.mdp.actions, lambda s, a: self.action(s, block_policy(self.partition(s)))(a))


@overload
def options(source: SymbolicPartition, name: str = ...) -> RelativeOptions: ...
@overload
def options(source: SymbolicMdp, name: str = ...) -> SymbolicOptions: ...
def options(source: SymbolicMdp | SymbolicPartition, name: str = "O") -> SymbolicOptions:
    """Declare an arbitrary finite set of Markov options, with stochastic policies.

    Args:
        source: An MDP, for arbitrary initiation sets and termination probabilities. Or a partition, for options that
            start anywhere in one block and terminate on leaving it; each block has at least one.
        name: The name in printed statements and witnesses.

    Example:
        >>> skills = options(m)
        >>> formula = forall(m.states, lambda s: skills.V(s) <= m.V(s))
    """
    if not isinstance(source, SymbolicMdp | SymbolicPartition) or not isinstance(name, str):
        raise LanguageError('options takes an MDP or a partition, and then a name, as in options(m.phi, "O")')
    if isinstance(source, SymbolicPartition):
        return RelativeOptions(source, source.mdp.reserve_name(name))
    return SymbolicOptions(source, source.reserve_name(name))
