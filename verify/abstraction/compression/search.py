"""Search over partitions: start from the classes of an acceptable policy, refine where needed, then merge."""

from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from verify.abstraction.compression.estimates import LossEstimator
from verify.abstraction.compression.weights import WeightFit, WeightFitter
from verify.abstraction.partition import StatePartition
from verify.abstraction.quotient import Abstraction
from verify.mdp.integer_arrays import Floats, Indices, Mask
from verify.mdp.progress import report_progress

_MERGE_WORK_LIMIT = 200_000_000  # array entries per unit of effort
_MAX_SIZE_RATIO = 1.5  # to the best size; merging can take a larger partition below that
_REFINEMENT_GROWTH = 0.3  # the fraction of the blocks that one round splits


class _Candidate(NamedTuple):
    abstraction: Abstraction
    fit: WeightFit
    choices: Mask  # the ground choices of the estimated optimal abstract policies
    is_accepted: bool


@dataclass
class PartitionSearch:
    estimator: LossEstimator
    submit: Callable[
        [StatePartition, Indices | None, Mask], bool
    ]  # given weights and ground choices; true if certified
    lower_bound: int  # on the number of blocks
    effort: int
    _best_size: int = field(init=False)
    _work: int = 0

    def run_search(self) -> None:
        self._best_size = len(self.estimator.values) + 1
        queue: list[tuple[int, int, Mask, StatePartition, Floats]] = []
        order, log_weights = count(), np.zeros(len(self.estimator.values))
        for acceptable in self.estimator.generate_acceptable_sets():
            if refinement := self._try_partition(acceptable, self._partition_by_action(acceptable), log_weights):
                heappush(queue, (refinement[0].size, next(order), acceptable, *refinement))
            if self._best_size <= self.lower_bound:
                return
        # Refining the smallest partition first stops a hard set of choices from delaying an easy one.
        while queue and self._best_size > self.lower_bound:
            _, _, acceptable, partition, log_weights = heappop(queue)
            if refinement := self._try_partition(acceptable, partition, log_weights):
                heappush(queue, (refinement[0].size, next(order), acceptable, *refinement))

    def coarsen_partition(self, partition: StatePartition) -> None:
        """Merge the blocks of a `partition` that is already certified."""
        self._best_size, acceptable = partition.size, self.estimator.optimal
        abstraction = Abstraction(self.estimator.mdp, partition)
        if abstraction.find_block_without_pairs(abstraction.find_unanimous_pairs(acceptable)) is None:
            fit = WeightFitter(
                self.estimator.model, abstraction, acceptable, np.zeros(len(partition.block))
            ).fit_weights()
            self._merge_blocks(_Candidate(abstraction, fit, acceptable, is_accepted=True), acceptable)

    def _evaluate_partition(self, partition: StatePartition, acceptable: Mask, log_weights: Floats) -> _Candidate:
        best = f"; best so far {self._best_size:,}" * (self._best_size <= len(partition.block))
        report_progress(f"fitting the weights of {partition.size:,} blocks{best}")
        abstraction = Abstraction(self.estimator.mdp, partition)
        fit = WeightFitter(self.estimator.model, abstraction, acceptable, log_weights).fit_weights()
        choices = abstraction.lift_mask(fit.greedy)
        self._work += fit.work
        if is_accepted := self.submit(partition, fit.weights, choices):
            self._best_size = min(self._best_size, partition.size)
        return _Candidate(abstraction, fit, choices, is_accepted)

    def _try_partition(
        self, acceptable: Mask, partition: StatePartition, log_weights: Floats
    ) -> tuple[StatePartition, Floats] | None:
        """Merge the blocks of `partition` if it is accepted; otherwise return a refinement and its initial weights."""
        if partition.size >= _MAX_SIZE_RATIO * self._best_size:
            return None
        candidate = self._evaluate_partition(partition, acceptable, log_weights)
        if candidate.is_accepted:
            self._merge_blocks(candidate, acceptable)
            return None
        refined = self._split_blocks(partition, candidate.fit.sensitivity)
        return (refined, candidate.fit.log_weights) if refined.size > partition.size else None

    def _partition_by_action(self, acceptable: Mask) -> StatePartition:
        """Group the states by an acceptable action, chosen by greedy set cover."""
        model = self.estimator.mdp.sparse
        label, choices = np.full(model.size, -1), np.flatnonzero(acceptable)
        while len(choices):
            action = np.bincount(model.action[choices]).argmax()
            label[model.state[choices[model.action[choices] == action]]] = action
            choices = choices[label[model.state[choices]] < 0]
        partition = StatePartition.from_labels(label)
        if self.estimator.mdp.discount < 1:
            return partition
        # At discount 1, the abstract MDP has no values unless it can terminate.
        is_terminal = np.zeros(model.size, dtype=np.int64)
        is_terminal[list(model.graph.get_zero_reward_choices())] = 1
        return partition.split_by_codes(is_terminal * (abs(self.estimator.values) <= self.estimator.tolerance))

    def _split_blocks(self, partition: StatePartition, sensitivity: Floats) -> StatePartition:
        """Split, at their mean V*, the blocks whose spread of V* most affects the violated margins."""
        block, values = partition.block, self.estimator.values
        mass = sensitivity + (0.01 * sensitivity.mean() or 1)
        deviation = values - (np.bincount(block, mass * values) / np.bincount(block, mass))[block]
        is_above = deviation > self.estimator.tolerance
        is_below = deviation < -self.estimator.tolerance
        is_upper = np.where((np.bincount(block, is_above) > 0)[block], is_above, ~is_below)
        upper_sizes = np.bincount(block, is_upper)
        is_splittable = (upper_sizes > 0) & (upper_sizes < partition.block_sizes)
        scores = np.where(is_splittable, np.bincount(block, mass * abs(deviation)), -1)
        is_selected = np.zeros(partition.size, dtype=np.bool_)
        is_selected[np.argsort(-scores, kind="stable")[: 1 + int(_REFINEMENT_GROWTH * partition.size)]] = True
        return partition.split_by_codes((is_upper & is_selected[block]).astype(np.int64))

    def _merge_blocks(self, current: _Candidate, acceptable: Mask) -> None:
        """Merge batches of block pairs. A failure halves the batch, and a single pair that fails is not retried."""
        work_limit = self._work + _MERGE_WORK_LIMIT * self.effort
        rejected: set[tuple[int, int]] = set()
        batch_size = current.abstraction.partition.size // 4
        while self._work < work_limit and self._best_size > self.lower_bound:
            if (current.choices & ~acceptable).any():
                acceptable = current.choices
            partition = current.abstraction.partition
            if not (pairs := _select_block_pairs(current, acceptable, rejected, max(1, batch_size))):
                return
            label = np.arange(partition.size)
            for first, second in pairs:
                label[partition.block[second]] = partition.block[first]
            merged = partition.merge_blocks(StatePartition.from_labels(label))
            candidate = self._evaluate_partition(merged, acceptable, current.fit.log_weights)
            if candidate.is_accepted:
                current, batch_size = candidate, min(batch_size + 1, merged.size // 4)
            elif len(pairs) == 1:
                rejected.update(pairs)
            else:
                batch_size = len(pairs) // 2


def _select_block_pairs(
    candidate: _Candidate, acceptable: Mask, rejected: set[tuple[int, int]], pair_count: int
) -> list[tuple[int, int]]:
    """Select disjoint pairs of blocks, by representative, with a common acceptable action and the closest values."""
    abstraction, values = candidate.abstraction, candidate.fit.values
    is_unanimous = abstraction.find_unanimous_pairs(acceptable)
    block, action = abstraction.pair_block[is_unanimous], abstraction.pair_action[is_unanimous]
    order = np.lexsort((values[block], action))
    block, action = block[order], action[order]
    neighbours = np.flatnonzero(action[1:] == action[:-1])
    neighbours = neighbours[np.argsort(np.diff(values[block])[neighbours], kind="stable")]
    representatives: list[int] = abstraction.partition.representatives[block].tolist()
    pairs, used = list[tuple[int, int]](), set[int]()
    for index in neighbours.tolist():
        first, second = sorted(representatives[index : index + 2])
        if len(pairs) < pair_count and (first, second) not in rejected and used.isdisjoint((first, second)):
            pairs.append((first, second))
            used.update((first, second))
    return pairs
