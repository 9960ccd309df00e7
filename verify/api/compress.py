"""`compress`: a small abstraction whose optimal policies are certified to stay within a loss budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from verify.abstraction.bisimulation import compute_coarsest_bisimulation
from verify.abstraction.compression.certificate import Certificate, LossCertifier
from verify.abstraction.compression.estimates import LossEstimator
from verify.abstraction.compression.features import FeatureSearch
from verify.abstraction.compression.lower_bound import compute_size_lower_bound
from verify.abstraction.compression.search import PartitionSearch
from verify.abstraction.partition import StatePartition
from verify.abstraction.quotient import attach_block_variables
from verify.api.audit import Loss
from verify.api.loss_budget import parse_loss_budget
from verify.api.partition_input import create_variable_partitioner
from verify.api.validation import convert_to_sympy, validate_count, validate_model
from verify.core.numbers.rationals import ONE, Rational, mpq, to_sympy
from verify.display import HtmlReprMixin
from verify.errors import InputError, InternalError
from verify.mdp.integer_arrays import Indices, Mask
from verify.mdp.model import Mdp

_TRADEOFF_FACTORS = mpq(1, 16), mpq(1, 4), mpq(4), mpq(16), mpq(64)  # multiples of the budget
_MIN_FLOAT_BUDGET = mpq(1, 10**8)  # as a fraction of the largest |V*|; the estimates cannot resolve a smaller one


class PolicyTable(NamedTuple):
    columns: list[str]  # the kept variables, or "state"; then "action", or "action_" if that is a variable
    rows: list[tuple[object, ...]]


class TradeoffPoint(NamedTuple):
    size: int
    loss: Rational  # a certified upper bound


@dataclass(frozen=True)
class Compression(HtmlReprMixin):
    """A partition and weights under which every optimal abstract policy loses at most `loss.at_most`."""

    mdp: Mdp = field(repr=False)  # with the blocks and weights that were found
    partition: StatePartition = field(repr=False)
    size: int
    at_least: int  # no abstraction within the budget has fewer blocks
    max_loss: Rational  # in units of reward, also if it was given as a percentage
    start_only: bool
    loss: Loss  # from the start if `start_only`, else at the worst state
    dropped: tuple[str, ...] | None  # None unless the search was over variables
    interrupted: bool
    abstract: Mdp = field(repr=False)
    abstract_policy: Sequence[str] = field(repr=False)  # per block, its action

    @property
    def minimal(self) -> bool:
        """Whether `size` is proved minimal."""
        return self.size == self.at_least

    @property
    def kept(self) -> tuple[str, ...]:
        return tuple(name for name in self.mdp.variables if name not in (self.dropped or ()))

    @cached_property
    def blocks(self) -> list[list[str]]:
        return self.partition.group_by_block(self.mdp.states)

    @cached_property
    def weights(self) -> dict[str, Any]:
        """Per state, its weight within its block."""
        return self.convert_weights(to_sympy)

    @cached_property
    def policy(self) -> dict[str, str]:
        actions = map(self.abstract_policy.__getitem__, self.partition.block.tolist())
        return dict(zip(self.mdp.states, actions, strict=True))

    @cached_property
    def policy_table(self) -> PolicyTable:
        """The policy sorted by the kept variables, or over the state names if the variables do not determine it."""
        actions = list(self.policy.values())
        columns = [self.mdp.variables[name] for name in self.kept]
        rows = list(dict.fromkeys(zip(*columns, actions, strict=True)))
        if self.mdp.variables and len({row[:-1] for row in rows}) == len(rows):
            heading = "action"
            while heading in self.kept:
                heading += "_"
            return PolicyTable([*self.kept, heading], sorted(rows, key=lambda row: list(map(_make_sort_key, row))))
        return PolicyTable(["state", "action"], list(self.policy.items()))

    def convert_weights[Converted](self, convert: Callable[[Rational], Converted]) -> dict[str, Converted]:
        sizes = self.partition.block_sizes[self.partition.block].tolist()
        weights = self.mdp.weights or [ONE / size for size in sizes]
        converted = {weight: convert(weight) for weight in set(weights)}
        return dict(zip(self.mdp.states, map(converted.__getitem__, weights), strict=True))


def _make_sort_key(value: object) -> tuple[int, Any]:
    """Order numbers by value, before text and other values, and null last."""
    return (2, 0) if value is None else (0, value) if isinstance(value, Real) else (1, str(value))


def compress(
    mdp: Mdp, *, max_loss: object, start_only: bool = False, features: bool = False, effort: int = 1
) -> Compression:
    """Find blocks and weights, as few blocks as possible, such that no optimal abstract policy loses over `max_loss`.

    The search is heuristic, and the bound on the loss is certified. After a `KeyboardInterrupt` it returns its best
    result so far, if it has one, with `interrupted` set.

    Args:
        mdp: A model from `load`.
        max_loss: The maximum acceptable loss: a number, or a percentage of the largest |V*| such as "2%".
        start_only: Limit only the loss from the start, not the loss at every state.
        features: Search only the partitions that drop state variables.
        effort: The multiplier of the search limits.

    Returns:
        A `Compression` with `size`, `blocks`, `weights`, `loss`, `minimal`, `dropped`, `policy` and `abstract`.

    Example:
        >>> from verify.families.chain import chain
        >>> result = verify.compress(chain(), max_loss="1%")
        >>> result.size, result.minimal
        (2, True)
        >>> verify.audit(result.mdp, tolerance="1%").ok
        True
    """
    result: Compression = convert_to_sympy(
        Compressor(mdp, max_loss=max_loss, start_only=start_only, features=features, effort=effort).compress_model()
    )
    return result


class Compressor:
    """Runs the searches on one model, and keeps the smallest certified candidate of each."""

    def __init__(self, mdp: Mdp, *, max_loss: object, start_only: bool, features: bool, effort: int) -> None:
        self._mdp, self._effort = validate_model(mdp), validate_count(effort, "effort")
        if (budget := parse_loss_budget(max_loss, "max_loss", mdp, start_only=start_only)) is None:
            raise InputError("max_loss must be a number or a percentage, not None")
        if features and not mdp.variables:
            raise InputError("features needs state variables, and the model has none")
        self._start_only, self._features = start_only, features
        self._certifier = LossCertifier(mdp, start_only, effort)
        self._magnitude = self._certifier.compute_magnitude_bounds()
        self._max_loss, self._max_loss_upper_bound = map(budget.to_absolute, self._magnitude)
        self._estimator = LossEstimator.from_mdp(mdp, start_only, self._certifier.value_estimates)
        self._points: set[TradeoffPoint] = set()

    def compress_model(self) -> Compression:
        estimator = self._estimator.with_budget(self._max_loss)
        at_least = compute_size_lower_bound(estimator, self._certifier, self._max_loss_upper_bound, self._effort)
        results, interrupted = list[tuple[Certificate, tuple[str, ...] | None]](), False
        try:
            self._run_search(self._max_loss, at_least, results)
        except KeyboardInterrupt:
            if not results:
                raise
            interrupted = True
        if not results:
            raise InputError("no set of variables is within max_loss, since some states agree in every variable")
        certificate, dropped = results[-1]
        partition, weights = certificate.abstraction.partition, certificate.abstraction.weights
        if partition.size < at_least:
            raise InternalError(f"an abstraction of {partition.size} blocks is below the lower bound {at_least}")
        return Compression(
            replace(self._mdp, blocks=partition.block.tolist(), weights=weights),
            partition,
            partition.size,
            at_least,
            self._max_loss,
            self._start_only,
            Loss(certificate.lower_bound, certificate.upper_bound),
            dropped,
            interrupted,
            attach_block_variables(certificate.abstraction.abstract, self._mdp, partition),
            [self._mdp.actions[action] for action in certificate.actions.tolist()],
        )

    def search_other_budgets(self) -> None:
        """Search again with smaller and larger budgets, to add points to the trade-off."""
        for factor in _TRADEOFF_FACTORS:
            self._run_search(factor * (self._max_loss or self._magnitude[0] / 100), 1, [])

    def get_tradeoff(self) -> list[TradeoffPoint]:
        """Return the Pareto front of all certified candidates, in increasing size."""
        front: list[TradeoffPoint] = []
        for point in sorted(self._points):
            if not front or point.loss < front[-1].loss:
                front.append(point)
        return front

    def _run_search(
        self, max_loss: Rational, at_least: int, results: list[tuple[Certificate, tuple[str, ...] | None]]
    ) -> None:
        """Append each certified candidate that is no larger than the last to `results`."""
        mdp, estimator = self._mdp, self._estimator.with_budget(max_loss)
        estimators = [estimator]

        def submit(
            partition: StatePartition,
            weights: Indices | None,
            choices: Mask | None,
            dropped: tuple[str, ...] | None = None,
        ) -> bool:
            if choices is not None and not any(other.is_within_budget(choices) for other in estimators):
                return False
            if (certificate := self._certifier.certify_abstraction(partition, weights, max_loss)) is None:
                return False
            self._points.add(TradeoffPoint(partition.size, certificate.upper_bound))
            if not results or partition.size <= results[-1][0].abstraction.partition.size:
                results.append((certificate, dropped))
                del results[:-1]
            return True

        if self._features:
            build_partition = create_variable_partitioner(mdp)
            FeatureSearch(estimator, list(mdp.variables), build_partition, submit, self._effort).run_search()
            if not results:
                submit(build_partition(()), None, None, ())
            return
        if max_loss > _MIN_FLOAT_BUDGET * self._magnitude[0]:
            PartitionSearch(estimator, submit, at_least, self._effort).run_search()
        if not results:
            # The estimates treat near-ties as ties and lower a discount near 1, so their best choices may lose.
            estimators.append(estimator.restrict_to_choices(self._certifier.find_possibly_optimal_choices(max_loss)))
            PartitionSearch(estimators[-1], submit, at_least, self._effort).run_search()
        if not results:
            if not submit(bisimulation := StatePartition.from_labels(compute_coarsest_bisimulation(mdp)), None, None):
                raise InternalError("the coarsest bisimulation was not certified to be safe")
            PartitionSearch(estimators[-1], submit, at_least, self._effort).coarsen_partition(bisimulation)
