"""Symbolic state abstraction: partitions, weights, the abstract MDP and the definitions of the abstraction types."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from verify.core.syntax.binders import count, exists, forall, total
from verify.core.syntax.declare import (
    SymbolFunction,
    check_flag,
    declare_kernel,
)
from verify.core.syntax.definitions import define, has_condition, predicate
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.map_ranges import maps
from verify.core.syntax.syntax import (
    DependentRangePair,
    Expr,
    Range,
    Symbolic,
    Value,
    apply_user_function,
    ceil,
    iff,
    to_term,
)
from verify.core.terms import constructors
from verify.core.terms.terms import (
    TRUE,
    Const,
    Role,
    Symbol,
    Term,
    Var,
)
from verify.errors import LanguageError
from verify.logic.printing.render import to_text
from verify.logic.vocabulary.mdps import StochasticPolicy, SymbolicMdp


class SymbolicPartition(Symbolic):
    """A symbolic partition: states with the same label share a block. Calling it with a state returns the label."""

    comparison_advice = "Write phi.same_as(psi)."

    def __init__(self, mdp: SymbolicMdp, name: str, blocks: Range[Expr], label: Callable[[Expr], Expr]) -> None:
        self.mdp, self.name, self._labels, self._label = mdp, name, blocks, label

    def __call__(self, state: Expr) -> Expr:
        return self._label(state)

    def get_label_map(self) -> Expr:
        return self._label if isinstance(self._label, Expr) else self.mdp.policy_from(self._label)

    @property
    def blocks(self) -> Range[Expr]:
        """The range of labels in use. A partition variable uses all of its labels."""
        if isinstance(self._label, SymbolFunction):
            return self._labels
        used_labels = self._labels.where(lambda block: exists(self.mdp.states, lambda state: self(state) == block))
        return replace(used_labels, is_nonempty=True)

    def of(self, mdp: SymbolicMdp) -> SymbolicPartition:
        """Return the same partition for `mdp`, which must have the same states, such as a variant or a task."""
        if not isinstance(mdp, SymbolicMdp) or mdp.states.sort is not self.mdp.states.sort:
            raise LanguageError(f"{self.name}.of(...) takes an MDP on the same states, such as a variant or a task")
        return SymbolicPartition(mdp, self.name, self._labels, self._label)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The symbols to pass as `uses` to a `computed` quantity that reads this partition."""
        return tuple(self(Expr(Var(self.mdp.states.sort))).term.symbols)

    def members(self, block: Expr) -> Range[Expr]:
        """Return the range of states in `block`."""
        members = self.mdp.states.where(lambda state: self(state) == block)
        return replace(members, is_nonempty=isinstance(self._label, SymbolFunction))

    def block_of(self, state: Expr) -> Range[Expr]:
        """Return the range of states in the same block as `state`."""
        return replace(self.members(self(state)), is_nonempty=True)

    @property
    def pairs(self) -> DependentRangePair:
        """The range of ordered pairs of states in the same block."""
        return DependentRangePair(self.mdp.states, self.block_of)

    @property
    def size(self) -> Expr:
        """The number of blocks."""
        return count(self.blocks)

    def lift[AnyPolicy: (Expr, StochasticPolicy)](self, policy: AnyPolicy) -> AnyPolicy:
        """Return the ground policy `s -> policy(phi(s))` for a deterministic or stochastic `policy` on blocks."""
        if isinstance(policy, StochasticPolicy):
            return policy.lift_through_labels(self.name, self._label)
        return self.mdp.policy_from(lambda state: policy(self(state)))

    def mass(self, state: Expr, action: Expr, block: Expr) -> Expr:
        """Return the probability of a transition from `state` into `block` under `action`."""

        def build_equation(m: SymbolicMdp, _: object, s: Expr, a: Expr, b: Expr) -> Expr:
            return m.next(s, a).chance(lambda t: self(t) == b)

        if not isinstance(self._label, SymbolFunction):
            return build_equation(self.mdp, None, state, action, block)
        meaning, ranges = "the chance of moving into a block", (self.mdp.pairs, self._labels)
        return self.mdp.get_or_declare_quantity(f"mass_{self.name}", meaning, ranges, build_equation, self._label)(
            state, action, block
        )

    # Comparing partitions

    def finer_than(self, other: SymbolicPartition) -> Expr:
        """Return the formula that each block of this partition is contained in a block of `other`."""
        return predicate(
            f"{self.name} is finer than {other.name}", forall(self.pairs, lambda s, t: other(s) == other(t))
        )

    def same_as(self, other: SymbolicPartition) -> Expr:
        """Return the formula that this partition and `other` have the same blocks, whatever their labels."""

        def build_block_inclusion(left: SymbolicPartition, right: SymbolicPartition) -> Expr:
            def are_blocks_equal(b: Expr, c: Expr) -> Expr:
                return forall(self.mdp.states, lambda s: iff(left(s) == b, right(s) == c))

            return forall(self.mdp.states, lambda s: exists(right._labels, lambda c: are_blocks_equal(left(s), c)))

        name = f"{self.name} and {other.name} have the same blocks"
        return predicate(name, build_block_inclusion(self, other), build_block_inclusion(other, self))

    @cached_property
    def is_identity(self) -> Expr:
        """The formula that every block has exactly one state."""
        return self._define_type_predicate("the identity", forall(self.pairs, lambda s, t: s == t))

    # Abstraction types

    def agrees(self, test: Callable[[Expr, Expr, Expr], Value]) -> Expr:
        """Return the formula that states in a block have the same enabled actions and satisfy `test`.

        Args:
            test: A function from two states of a block and an enabled action to a formula.

        Example:
            >>> same_rewards = m.phi.agrees(lambda s, t, a: m.R(s, a) == m.R(t, a))
        """
        return forall(self.pairs, lambda s, t: _build_agreement_formula(self.mdp, s, t, test))

    @cached_property
    def is_model(self) -> Expr:
        """Model irrelevance: states in a block have equal enabled actions, rewards and block probabilities."""

        def has_same_model(s: Expr, t: Expr, a: Expr) -> Expr:
            same_masses = forall(self._labels, lambda b: self.mass(s, a, b) == self.mass(t, a, b))
            return (self.mdp.R(s, a) == self.mdp.R(t, a)) & same_masses

        return self._define_type_predicate("model-irrelevant", self.agrees(has_same_model))

    @cached_property
    def is_q_pi(self) -> Expr:
        """Q^π irrelevance: states in a block have equal Q^π for each deterministic policy constant on blocks."""
        m = self.mdp
        block_policies = maps(self._labels, m.actions).where(
            lambda pi: forall(m.states, lambda s: m.offers(s, pi(self(s))))
        )
        return self._define_type_predicate(
            "Q^π-irrelevant",
            self._same_actions_formula,
            forall(block_policies, lambda pi: self._build_equal_q_formula(self.lift(pi))),
        )

    @cached_property
    def is_q_pi_for_any_policy(self) -> Expr:
        """Q^π irrelevance for every deterministic ground policy."""
        return self._define_type_predicate(
            "Q^π-irrelevant for every ground policy", forall(self.mdp.policies, self._build_equal_q_formula)
        )

    @cached_property
    def is_q_star(self) -> Expr:
        """Q* irrelevance: states in a block have equal enabled actions and equal Q*."""
        return self._define_type_predicate(
            "Q*-irrelevant", self.agrees(lambda s, t, a: self.mdp.Q(s, a) == self.mdp.Q(t, a))
        )

    @cached_property
    def is_a_star(self) -> Expr:
        """a* irrelevance: the states of a block share an optimal action and have equal V*."""
        same_values = forall(self.pairs, lambda s, t: self.mdp.V(s) == self.mdp.V(t))
        return self._define_type_predicate("a*-irrelevant", self._shared_optimal_action_formula, same_values)

    @cached_property
    def is_pi_star(self) -> Expr:
        """π* irrelevance: the states of a block share an optimal action."""
        return self._define_type_predicate("π*-irrelevant", self._shared_optimal_action_formula)

    def q_star_within(self, eps: Value) -> Expr:
        """Return the formula that states in a block have equal enabled actions, and Q* at most `eps` apart."""
        return self._define_type_predicate(
            f"Q*-irrelevant up to {_format_term(eps)}",
            self.agrees(lambda s, t, a: abs(self.mdp.Q(s, a) - self.mdp.Q(t, a)) <= eps),
        )

    def q_star_buckets(self, width: Value) -> Expr:
        """Return the formula that states in a block have equal enabled actions and equal `ceil(Q* / width)`."""
        return self._define_type_predicate(
            f"within Q*-buckets of width {_format_term(width)}", forall(self.pairs, same_buckets(self.mdp, width))
        )

    def model_within(self, reward_gap: Value, mass_gap: Value) -> Expr:
        """Return the formula that states in a block have equal enabled actions and approximately equal models.

        Args:
            reward_gap: The bound on the absolute difference of rewards.
            mass_gap: The bound on the L1 distance between the distributions over next blocks.
        """

        def is_similar(s: Expr, t: Expr, a: Expr) -> Value:
            mass_distance = total(self._labels, lambda b: abs(self.mass(s, a, b) - self.mass(t, a, b)))
            return (abs(self.mdp.R(s, a) - self.mdp.R(t, a)) <= reward_gap) & (mass_distance <= mass_gap)

        return self._define_type_predicate(
            f"model-similar within {_format_term(reward_gap)} and {_format_term(mass_gap)}", self.agrees(is_similar)
        )

    @property
    def _shared_optimal_action_formula(self) -> Expr:
        m = self.mdp
        return forall(
            self._labels, lambda b: exists(m.actions, lambda a: forall(self.members(b), lambda s: m.is_best(s, a)))
        )

    @property
    def _same_actions_formula(self) -> Expr:
        return forall(self.pairs, self.mdp.has_same_actions)

    def _build_equal_q_formula(self, policy: Expr) -> Expr:
        return self.agrees(lambda s, t, a: self.mdp.Q_pi(policy, s, a) == self.mdp.Q_pi(policy, t, a))

    def _define_type_predicate(self, type_name: str, *formulas: Expr) -> Expr:
        return predicate(
            f"{self.name} is {type_name}" + (f" in M{self.mdp.suffix}" if self.mdp.suffix else ""), *formulas
        )

    # The abstract MDP

    def weights(self, name: str = "w", *, per_action: bool = False) -> Weights:
        """Declare an arbitrary distribution over the states of each block.

        Args:
            name: The name in printed statements and witnesses.
            per_action: Whether each pair of a block and an action has its own distribution.
        """
        check_flag("per_action", per_action)
        conditioning = (self._labels, self.mdp.actions) if per_action else (self._labels,)
        function = declare_kernel(
            name,
            (*conditioning, self.mdp.states),
            f"weights within the blocks of {self.name}",
            lambda b, *rest: self(rest[-1]) == b,
            Role.WEIGHTS,
            has_outcome=True,
        )
        function.symbol.dependencies = self.symbols
        return Weights(self, function, per_action)

    def quotient(self, weights: Weights) -> SymbolicMdp:
        """Return the abstract MDP, whose states are the blocks.

        An action is enabled in a block if it is enabled in all of the block's states. Instances in which a block has
        no enabled action are excluded.

        Args:
            weights: Weights of this partition, used to average rewards and transition probabilities.

        Example:
            >>> abstract = m.phi.quotient(m.phi.weights())
            >>> value_error = norm(m.states, lambda s: m.V(s) - abstract.V(m.phi(s)))
        """
        if not isinstance(weights, Weights) or weights._partition._label is not self._label:
            raise LanguageError(
                f"the quotient by {self.name} takes weights of {self.name}, made by its weights() method"
            )

        def create_abstract_mdp() -> SymbolicMdp:
            m, suffix = self.mdp, f"{self.mdp.suffix}_{self.name}"
            is_enabled = define(
                f"offers{suffix}",
                self._labels,
                m.actions,
                lambda b, a: forall(self.members(b), lambda s: m.offers(s, a)),
                meaning="whether a block offers an action",
            )
            is_enabled.symbol.condition = forall(
                self._labels, lambda b: exists(m.actions, lambda a: is_enabled(b, a))
            ).term
            return m.define_mdp(
                suffix,
                self._labels,
                is_enabled,
                lambda task, b, a: weights(b, a).avg(lambda s: task.R(s, a)),
                lambda task, b, a, c: weights(b, a).avg(lambda s: self.of(task).mass(s, a, c)),
            )

        return self.mdp.get_related_mdp(weights, create_abstract_mdp)


class Weights(Symbolic):
    """The weights of the states within each block. `w(block)` or `w(block, action)` returns a Distribution."""

    def __init__(self, partition: SymbolicPartition, function: SymbolFunction, per_action: bool) -> None:
        self._partition, self._function, self._per_action = partition, function, per_action
        self.symbols = (function.symbol,)

    def __call__(self, block: Expr, *action: Expr) -> Distribution:
        if action:  # action-independent weights also accept an action
            constructors.expect_sorts("w(block, ...)", (self._partition.mdp.actions.sort,), tuple(map(to_term, action)))
        conditioning = (block, *action) if self._per_action else (block,)
        return Distribution(self._partition.mdp.states, lambda state: self._function(*conditioning, state))

    @cached_property
    def positive(self) -> Expr:
        """The formula that every state has a positive weight in its block."""
        phi = self._partition
        ranges = (phi.mdp.states, phi.mdp.actions) if self._per_action else (phi.mdp.states,)
        all_positive = forall(*ranges, lambda s, *action: self(phi(s), *action)(s) > 0)
        return predicate(f"every weight of {self._function.symbol.name} is positive", all_positive)


@dataclass(frozen=True, eq=False)
class BucketRelation(Symbolic):
    """The relation of `same_buckets`. It is an equivalence wherever `width` is not 0."""

    mdp: SymbolicMdp
    width: Expr

    def __call__(self, s: Expr, t: Expr) -> Expr:
        def is_same_bucket(s: Expr, t: Expr, a: Expr) -> Expr:
            return ceil(self.mdp.Q(s, a) / self.width) == ceil(self.mdp.Q(t, a) / self.width)

        return _build_agreement_formula(self.mdp, s, t, is_same_bucket)

    def get_requirement(self) -> Term:
        width = self.width.term
        is_nonzero = (isinstance(width, Const) and width.value) or has_condition(width, self.width > 0)
        return TRUE if is_nonzero else (self.width != 0).term


def same_buckets(mdp: SymbolicMdp, width: Value) -> Callable[[Expr, Expr], Expr]:
    """Return the relation between states with equal enabled actions and equal `ceil(Q* / width)` for each.

    Args:
        mdp: The MDP that defines Q*.
        width: The bucket width. The relation is undefined if it is 0.

    Example:
        >>> psi = partition(m, "ψ", by=same_buckets(m, Fraction(1, 2)))
    """
    return BucketRelation(mdp, Expr(to_term(width)))


def _format_term(value: Value) -> str:
    return to_text(to_term(value))


def _build_agreement_formula(mdp: SymbolicMdp, s: Expr, t: Expr, test: Callable[[Expr, Expr, Expr], Value]) -> Expr:
    return mdp.has_same_actions(s, t) & forall(mdp.actions_of(s), lambda a: apply_user_function(test, s, t, a))
