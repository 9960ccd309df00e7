"""Symbolic MDP homomorphisms: a map of states, a map of each state's actions, and the conditions that relate models."""

from collections.abc import Callable
from functools import cached_property

from verify.core.syntax.binders import exists, forall
from verify.core.syntax.declare import StochasticKernel, declare_kernel, finite_set, table
from verify.core.syntax.definitions import define, predicate
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.syntax import Expr, Range, Symbolic, Value, ite, to_term
from verify.core.terms.terms import Role
from verify.errors import LanguageError
from verify.logic.printing.render import to_text
from verify.logic.vocabulary.mdps import Policy, StochasticPolicy, SymbolicMdp
from verify.logic.vocabulary.partition_declarations import partition
from verify.logic.vocabulary.partitions import SymbolicPartition


class _Mixture(Distribution):
    """A mixture of `component(x)` over x drawn from `weights`. Its averages nest, so a proof needs no Fubini step."""

    def __init__(self, outcomes: Range[Expr], weights: Distribution, component: Callable[[Expr], Distribution]) -> None:
        super().__init__(outcomes, lambda outcome: weights.avg(lambda x: component(x)(outcome)))
        self._weights, self._component = weights, component

    def avg(self, value: Callable[[Expr], Value]) -> Expr:
        return self._weights.avg(lambda x: self._component(x).avg(value))


class _LiftedPolicy(StochasticPolicy):
    """A stochastic policy whose distribution in each state is `get_distribution(state)`."""

    def __init__(self, name: str, actions: Range[Expr], get_distribution: Callable[[Expr], Distribution]) -> None:
        super().__init__(name, actions, lambda s, a: get_distribution(s)(a))
        self._get_distribution = get_distribution

    def __call__(self, state: Expr, *action: Expr) -> Distribution:
        return super().__call__(state, *action) if action else self._get_distribution(state)


class SymbolicHomomorphism(Symbolic):
    """Maps from the states and actions of an MDP to those of its image. `h(s)` is the image of state `s`.

    The maps are arbitrary until a premise, such as `is_exact` or `is_within(...)`, constrains them.

    Attributes:
        mdp: The ground MDP.
        image: The MDP that it is mapped to.
    """

    def __init__(self, mdp: SymbolicMdp, name: str, image: SymbolicMdp | None) -> None:
        self.mdp, self.name = mdp, name
        actions = finite_set(f"{mdp.actions.sort.name}/{name}", "action") if image is None else image.actions
        self._state_map: Callable[[Expr], Expr]
        if image is None:
            self._state_map = blocks = partition(mdp, f"f_{name}")
        else:
            self._state_map = table(f"f_{name}", mdp.states, values=image.states)
        self._action_map = table(f"g_{name}", mdp.pairs, values=actions)
        self.image = self._build_induced_image(blocks, actions) if image is None else image

    def __call__(self, state: Expr) -> Expr:
        return self._state_map(state)

    def action(self, state: Expr, action: Expr) -> Expr:
        """Return the image of `action` in `state`. It is undefined unless the action is enabled."""
        return self._action_map(state, action)

    def preimage(self, state: Expr, image_action: Expr) -> Range[Expr]:
        """Return the range of actions enabled in `state` that map to `image_action`."""
        return self.mdp.actions_of(state).where(lambda a: self.action(state, a) == image_action)

    def next(self, state: Expr, action: Expr) -> Distribution:
        """Return the distribution of the image of the next state after `action` in `state`."""
        return Distribution(self.image.states, lambda x: self.mdp.next(state, action).chance(lambda t: self(t) == x))

    def reward_error(self, state: Expr, action: Expr) -> Expr:
        """Return the absolute difference between the reward of `action` in `state` and that of their image."""
        return abs(self.mdp.R(state, action) - self.image.R(self(state), self.action(state, action)))

    def mass_error(self, state: Expr, action: Expr) -> Expr:
        """Return the L1 distance between `next(state, action)` and the image's own distribution of next states."""
        return self.next(state, action).distance(self.image.next(self(state), self.action(state, action)))

    # Conditions

    @cached_property
    def is_compatible(self) -> Expr:
        """The formula that the discounts are equal, and that enabled actions map to enabled actions."""
        m, image = self.mdp, self.image
        enabled = forall(m.pairs, lambda s, a: image.offers(self(s), self.action(s, a)))
        return predicate(f"{self.name} is compatible", image.discount == m.discount, enabled)

    @cached_property
    def is_onto(self) -> Expr:
        """The formula that the state map is surjective, and so is the action map of each state."""
        m = self.mdp
        return predicate(
            f"{self.name} is onto",
            forall(self.image.states, lambda x: exists(m.states, lambda s: self(s) == x)),
            forall(m.states, self._get_image_actions, self._has_preimage),
        )

    @cached_property
    def is_exact(self) -> Expr:
        """The formula that the maps are compatible and onto, and preserve rewards and transition probabilities."""

        def commutes_at(s: Expr, a: Expr) -> Expr:
            x, b = self(s), self.action(s, a)
            return (self.image.R(x, b) == self.mdp.R(s, a)) & (self.image.next(x, b) == self.next(s, a))

        commutes = forall(self.mdp.pairs, commutes_at)
        return predicate(f"{self.name} is a homomorphism", self.is_compatible, self.is_onto, commutes)

    def is_within(self, reward_gap: Value, mass_gap: Value) -> Expr:
        """Return the formula that the maps are compatible and onto, and approximately preserve the model.

        Args:
            reward_gap: The bound on `reward_error`.
            mass_gap: The bound on `mass_error`.
        """
        return predicate(
            f"{self.name} is a homomorphism within {to_text(to_term(reward_gap))} and {to_text(to_term(mass_gap))}",
            self.is_compatible,
            self.is_onto,
            forall(self.mdp.pairs, lambda s, a: self.reward_error(s, a) <= reward_gap),
            forall(self.mdp.pairs, lambda s, a: self.mass_error(s, a) <= mass_gap),
        )

    # Policies

    def lift(self, policy: Policy, name: str = "u") -> StochasticPolicy:
        """Return an arbitrary lifting of the deterministic or stochastic `policy` of the image.

        It draws an image action from `policy`, and then an action of its preimage from a new variable called `name`.
        It is undefined unless every enabled image action has a preimage, as under `is_onto`.
        """
        m, name = self.mdp, self.mdp.reserve_name(name)
        split = self._declare_preimage_kernel(name, self._get_image_actions, has_outcome=False)

        def get_distribution(s: Expr) -> Distribution:
            if isinstance(policy, StochasticPolicy):
                return _Mixture(m.actions, policy(self(s)), lambda b: split(s, b))
            return Distribution(m.actions, split(s, policy(self(s))))

        return _LiftedPolicy(f"lift_{name}", m.actions, get_distribution)

    def is_lifting(self, ground_policy: Policy, image_policy: Policy) -> Expr:
        """Return the formula that the action of `ground_policy` maps to that of `image_policy`, in distribution."""
        m = self.mdp
        if isinstance(ground_policy, Expr) and isinstance(image_policy, Expr):
            return forall(m.states, lambda s: self.action(s, ground_policy(s)) == image_policy(self(s)))

        def has_same_probability(s: Expr, b: Expr) -> Expr:
            mapped = _get_probability(ground_policy, s, lambda a: self.action(s, a) == b)
            return mapped == _get_probability(image_policy, self(s), lambda other: other == b)

        return forall(m.states, self.image.actions, has_same_probability)

    def _get_image_actions(self, state: Expr) -> Range[Expr]:
        return self.image.actions_of(self(state))

    def _has_preimage(self, state: Expr, image_action: Expr) -> Expr:
        return exists(self.mdp.actions_of(state), lambda a: self.action(state, a) == image_action)

    def _declare_preimage_kernel(
        self, name: str, get_image_actions: Callable[[Expr], Range[Expr]], *, has_outcome: bool
    ) -> StochasticKernel:
        m = self.mdp
        return declare_kernel(
            name,
            (m.states, get_image_actions, m.actions),
            f"a distribution over each preimage of g_{self.name}",
            lambda s, b, a: m.offers(s, a) & (self.action(s, a) == b),
            Role.DISTRIBUTION,
            has_outcome=has_outcome,
        )

    def _build_induced_image(self, blocks: SymbolicPartition, actions: Range[Expr]) -> SymbolicMdp:
        """Average the model over the preimage of each action, and then over the states of each block."""
        m, states, suffix = self.mdp, blocks.blocks, f"{self.mdp.suffix}_{self.name}"

        def is_source(x: Expr, b: Expr, s: Expr) -> Expr:
            return (self(s) == x) & self._has_preimage(s, b)

        is_enabled = define(
            f"offers{suffix}",
            states,
            actions,
            lambda x, b: exists(m.states, lambda s: is_source(x, b, s)),
            meaning="whether an action has a preimage in a block",
        )
        # This holds on every instance, since a block has a state and that state has an enabled action.
        is_enabled.symbol.condition = forall(states, lambda x: exists(actions, lambda b: is_enabled(x, b))).term
        pairs = states, lambda x: actions.where(lambda b: is_enabled(x, b))
        meaning = f"weights within the blocks of {blocks.name}"
        weights = declare_kernel(
            f"w_{self.name}", (pairs, m.states), meaning, is_source, Role.DISTRIBUTION, has_outcome=True
        )
        split = self._declare_preimage_kernel(
            f"v_{self.name}", lambda s: actions.where(lambda b: self._has_preimage(s, b)), has_outcome=True
        )

        def average_preimage(x: Expr, b: Expr, value: Callable[[Expr, Expr], Expr]) -> Value:
            return weights(x, b).avg(lambda s: split(s, b).avg(lambda a: value(s, a)))

        def get_probability(x: Expr, b: Expr, y: Expr) -> Value:
            return average_preimage(x, b, lambda s, a: m.next(s, a).chance(lambda t: self(t) == y))

        reward = define(f"R{suffix}", pairs, lambda x, b: average_preimage(x, b, m.R), meaning="the reward")
        transition = define(f"P{suffix}", pairs, states, get_probability, meaning="the transitions")
        image = SymbolicMdp(states, actions, m.discount, is_enabled, reward, transition, suffix)
        image.inherit_discount(m)
        return image


def _get_probability(policy: Policy, state: Expr, event: Callable[[Expr], Expr]) -> Expr:
    return policy(state).chance(event) if isinstance(policy, StochasticPolicy) else ite(event(policy(state)), 1, 0)


def homomorphism(mdp: SymbolicMdp, image: SymbolicMdp | None = None, name: str = "h") -> SymbolicHomomorphism:
    """Declare an arbitrary map of the states of `mdp`, and an arbitrary map of each state's enabled actions.

    Args:
        mdp: The ground MDP.
        image: The MDP that the maps lead into. By default it is induced: its states are the blocks of an arbitrary
            partition, and its model is an arbitrary weighted average of the ground model over each preimage.
        name: The name in printed statements and witnesses.

    Example:
        >>> h = homomorphism(m)
        >>> statement = given(h.is_exact).then(forall(m.states, lambda s: m.V(s) == h.image.V(h(s))))
    """
    if not isinstance(mdp, SymbolicMdp) or not isinstance(image, SymbolicMdp | None):
        raise LanguageError('a homomorphism takes MDPs, as in homomorphism(m, image) or homomorphism(m, name="h")')
    return SymbolicHomomorphism(mdp, mdp.reserve_name(name), image)
