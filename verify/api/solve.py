"""`solve` and `coarsest`: a model's optimal values and its smallest abstractions, by name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import neg
from typing import Any, SupportsFloat, cast, overload

from verify.abstraction.bisimulation import solve_with_merging
from verify.abstraction.coarsest import CoarsestPartition, CoarsestPartitionFinder
from verify.abstraction.partition import StatePartition
from verify.abstraction.quotient import Abstraction, build_bisimulation_quotient
from verify.abstraction.type_checks import ABSTRACTION_TYPES
from verify.api.bounded_values import BoundedValues
from verify.api.validation import parse_optional_nonnegative, validate_count, validate_model
from verify.core.numbers.rationals import ZERO, Rational, to_sympy
from verify.display import HtmlReprMixin
from verify.errors import InputError
from verify.formats.json_text import check_keys
from verify.mdp.model import Mdp
from verify.mdp.policies import name_policy
from verify.mdp.progress import report_progress
from verify.mdp.solution import PrecisionError, Solution
lazy from verify.mdp.bounds.rational_bounds import compute_rational_bounds

ALL_TYPES = ("model", "q_pi", "q_pi_any_policy", "q_star", "q_star_eps", "buckets", "a_star", "pi_star")
_TYPE_ORDER = (*ALL_TYPES, "homomorphism")  # a homomorphism renames actions, so an audit does not apply to it
MAX_ANY_POLICY_TRANSITIONS = 100_000  # q_pi_any_policy cannot use the quotient; opt-in above this size


@dataclass(frozen=True)
class SolvedModel(HtmlReprMixin):
    """Where the model has costs, the values are the least expected costs."""

    mdp: Mdp
    solution: Solution = field(repr=False)

    @cached_property
    def values(self) -> dict[str, Any]:
        """V* by state, in the model's order."""
        return self.convert_values(to_sympy)

    @cached_property
    def q_values(self) -> dict[str, dict[str, Any]]:
        """Q* by state and action."""
        mdp, q, table = self.mdp, self.solution.q, dict[str, dict[str, Any]]()
        values = self._convert_numbers([q.distinct[rank] for rank in q.rank.tolist()], to_sympy)
        for state, action, value in zip(mdp.sparse.state.tolist(), mdp.sparse.action.tolist(), values, strict=True):
            table.setdefault(mdp.states[state], {})[mdp.actions[action]] = value
        return table

    @cached_property
    def optimal_actions(self) -> dict[str, list[str]]:
        """Every action whose Q* is V*."""
        names, optimal = self.mdp.actions, self.solution.optimal_actions
        return {state: [names[a] for a in actions] for state, actions in zip(self.mdp.states, optimal, strict=True)}

    @cached_property
    def policy(self) -> dict[str, str]:
        """One optimal policy. At discount 1 it is proper, which not every choice of optimal actions is."""
        return name_policy(self.mdp, self.solution.policy)

    @property
    def start_value(self) -> Any:
        """V* averaged over the start distribution, if the model has one."""
        return self.convert_start_value(to_sympy)

    def convert_values[Converted](self, convert: Callable[[Rational], Converted]) -> dict[str, Converted]:
        return dict(zip(self.mdp.states, self._convert_numbers(self.solution.values, convert), strict=True))

    def convert_start_value[Converted](self, convert: Callable[[Rational], Converted]) -> Converted | None:
        if self.mdp.start is None:
            return None
        return convert(
            self._apply_cost_sign(
                sum((probability * self.solution.values[state] for state, probability in self.mdp.start), ZERO)
            )
        )

    def _apply_cost_sign(self, value: Rational) -> Rational:
        return -value if self.mdp.costs else value

    def _convert_numbers[Converted](
        self, values: list[Rational], convert: Callable[[Rational], Converted]
    ) -> list[Converted]:
        """Apply `convert` once per distinct object in `values`; equal numbers usually share one object."""
        keys = list(map(id, values))
        objects = dict(zip(keys, values, strict=True))
        numbers = map(neg, objects.values()) if self.mdp.costs else objects.values()
        converted = dict(zip(objects, map(convert, numbers), strict=True))
        return list(map(converted.__getitem__, keys))


@dataclass(frozen=True)
class SmallestAbstraction(HtmlReprMixin):
    mdp: Mdp = field(repr=False)
    type: str
    partition: StatePartition = field(repr=False)
    size: int
    at_least: int  # no abstraction of this type has fewer blocks

    @property
    def minimal(self) -> bool:
        """Whether `size` is proved minimal. False if an NP-hard search exceeded the `effort` limit."""
        return self.at_least == self.size

    @cached_property
    def blocks(self) -> list[list[str]]:
        return self.partition.group_by_block(self.mdp.states)

    @cached_property
    def abstract(self) -> Mdp:
        """The abstract MDP under uniform weights. Each block is named after its first member."""
        if self.type == "homomorphism":  # members may name their actions differently
            return build_bisimulation_quotient(self.mdp, self.partition)
        return Abstraction(self.mdp, self.partition).reduce_by_bisimulation().abstract


@overload
def solve(mdp: Mdp, *, precision: None = None) -> SolvedModel: ...
@overload
def solve(mdp: Mdp, *, precision: str | SupportsFloat) -> BoundedValues: ...
def solve(mdp: Mdp, *, precision: object = None) -> SolvedModel | BoundedValues:
    """The exact optimal values of a model and all its optimal actions or, with `precision`, proved bounds on them.

    Args:
        mdp: A model from `load`.
        precision: The maximum distance between a value's lower and upper bound.

    Returns:
        A `SolvedModel` with `values`, `q_values`, `optimal_actions`, `policy` and `start_value`. With `precision`, a
        `BoundedValues` with `bounds`, `policy` and `start_bounds`.

    Example:
        >>> verify.solve(verify.load(([[[1]]], [[1]]), "1/2")).values
        {'0': 2}
        >>> low, high = verify.solve(verify.load(([[[1]]], [[1]]), "1/2"), precision="1e-6").bounds["0"]
        >>> low <= 2 <= high
        True
    """
    validate_model(mdp)
    if (width := parse_optional_nonnegative(precision, "precision", may_be_zero=False)) is None:
        return SolvedModel(mdp, solve_with_merging(mdp))
    return BoundedValues(mdp, width, compute_rational_bounds(mdp, width))


def coarsest(mdp: Mdp, type: str, *, eps: object = None, width: object = None, effort: int = 1) -> SmallestAbstraction:
    """A smallest abstraction of one type. "q_star_eps" takes `eps`, and "buckets" their `width`.

    Args:
        mdp: A model from `load`.
        type: "model", "q_pi", "q_pi_any_policy", "q_star", "q_star_eps", "buckets", "a_star", "pi_star" or
            "homomorphism".
        eps: The tolerance of the type Q*-eps.
        width: The width of the Q*-buckets.
        effort: The multiplier of the search limits.

    Returns:
        A `SmallestAbstraction` with `blocks`, `size`, `minimal` and `abstract`.

    Example:
        >>> mdp = verify.load(([[[1, 0], [0, 1]]], [[1], [1]]), "1/2")
        >>> verify.coarsest(mdp, "q_star").size
        1
    """
    abstractions = find_coarsest_abstractions(mdp, [type], eps=eps, width=width, effort=effort)
    if len(abstractions) > 1:
        raise InputError("eps belongs to the type 'q_star_eps', and width to 'buckets'")
    return abstractions[0]


def get_default_types(mdp: Mdp) -> list[str]:
    return (
        [*ABSTRACTION_TYPES, "q_pi_any_policy"]
        if len(mdp.sparse.target) <= MAX_ANY_POLICY_TRANSITIONS
        else list(ABSTRACTION_TYPES)
    )


def find_coarsest_abstractions(
    mdp: Mdp, types: Iterable[str], *, eps: object = None, width: object = None, effort: int = 1
) -> list[SmallestAbstraction]:
    """Several types for one solution of the model, the finest first. `eps` and `width` each add their type."""
    search = CoarsestPartitionFinder(validate_model(mdp), validate_count(effort, "effort"), exact=False)
    eps, width = parse_optional_nonnegative(eps, "eps"), parse_optional_nonnegative(width, "width", may_be_zero=False)
    check_keys(requested_types := set(types), _TYPE_ORDER, "type")
    for kind, parameter, size in ("q_star_eps", "eps", eps), ("buckets", "width", width):
        if size is not None:
            requested_types.add(kind)
        elif kind in requested_types:
            raise InputError(f"the type {kind!r} needs its {parameter}")
    finders: dict[str, Callable[[CoarsestPartitionFinder], CoarsestPartition]] = {
        "model": CoarsestPartitionFinder.find_model_partition,
        "homomorphism": CoarsestPartitionFinder.find_homomorphism_partition,
        "q_pi": CoarsestPartitionFinder.find_q_pi_partition,
        "q_pi_any_policy": CoarsestPartitionFinder.find_q_pi_any_policy_partition,
        "q_star": CoarsestPartitionFinder.find_q_star_partition,
        "q_star_eps": lambda finder: finder.find_q_star_eps_partition(cast("Rational", eps)),
        "buckets": lambda finder: finder.find_bucket_partition(cast("Rational", width)),
        "a_star": CoarsestPartitionFinder.find_a_star_partition,
        "pi_star": CoarsestPartitionFinder.find_pi_star_partition,
    }
    abstractions = []
    for kind in sorted(requested_types, key=_TYPE_ORDER.index):
        report_progress(f"finding the coarsest {kind} abstraction")
        try:
            smallest = finders[kind](search)
        except PrecisionError:
            search = replace(search, exact=True)
            smallest = finders[kind](search)
        abstractions.append(
            SmallestAbstraction(mdp, kind, smallest.partition, smallest.partition.size, smallest.lower_bound)
        )
    return abstractions
