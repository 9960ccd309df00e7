"""Solvers for discount * P - I of a policy, within one stage. Nothing here is trusted."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg.lapack import dgbtrf, dgbtrs, dgtsv

from verify.mdp.bounds.float_model import TransitionMatrix
from verify.mdp.integer_arrays import Floats, Indices, get_segment_lengths
from verify.mdp.linalg.lu_solver import factorize_transpose
from verify.mdp.matvec import SparseRows, subtract_identity

MAX_BAND_RADIUS = 8  # states
MIN_SPARSE_STAGE_SIZE, MAX_SPARSE_STAGE_SIZE = 200, 1200  # states, between which LU factors can be faster than sweeps
_MIN_EXIT_PROBABILITY, _MAX_EXIT_PROBABILITY = 0.002, 0.08  # likewise; means over choices and per-state minima
_MAX_REWARD_CHANGE = 0.1  # between stages, as a fraction of the rewards' mean deviation
_MAX_BAND_CELLS = 2**25
USUAL_SOLVES = 3  # per stage; more mean that the next stage differs too, or that the residual is rounding noise
_MAX_SETTLED_CHANGES = 0.02  # of a policy's choices; after more, its factors would be outdated at once
_SWEEP_COUNT = 16  # in place of a factorisation, which takes as long as about 100


class BandSolver(NamedTuple):
    """Per choice, its row in LAPACK's band storage. If `radius` is 1, `cells` has the three diagonals instead."""

    cells: Floats
    lower: int  # the number of diagonals below the main one
    upper: int
    radius: int  # the larger of those

    def solve_policy(self, policy: Indices, right_hand_side: Floats) -> Floats:
        """May overwrite `right_hand_side`."""
        solution: Floats
        if self.radius == 1:
            cells = self.cells.take(policy, 1)
            below, main, above = cells[0, 1:], cells[1], cells[2, :-1]
            if len(policy) == 1:  # which SciPy's wrapper rejects
                solution = right_hand_side / main
            else:  # the flags let it overwrite all four arrays, and are parsed faster without keywords
                solution = dgtsv(below, main, above, right_hand_side, 1, 1, 1, 1)[3]  # type: ignore[call-arg]
        else:  # LAPACK reads the rows as columns, so it factorises the transpose
            factors, pivots, _ = dgbtrf(self.cells.take(policy, 0).T, self.upper, self.lower, overwrite_ab=True)
            solution = dgbtrs(factors, self.upper, self.lower, right_hand_side, pivots, trans=1)[0]
        return solution


def build_band_solver(
    rows: SparseRows, first_choice: Indices, boundaries: Indices, direction: int
) -> BandSolver | None:
    """Return the solver of the stages between `boundaries`, whose choices are `rows`, or None if its band is wide."""
    first_entry, dtype = rows.offsets.take(first_choice), rows.columns.dtype
    limits = (boundaries[:-1] if direction > 0 else boundaries[1:]).astype(dtype)
    limits = limits.repeat(get_segment_lengths(first_entry[boundaries - boundaries[0]]))
    is_inside = rows.columns >= limits if direction > 0 else rows.columns < limits
    sources = np.arange(boundaries[0], boundaries[-1], dtype=dtype).repeat(get_segment_lengths(first_entry))
    steps = (rows.columns - sources) * is_inside
    lower, upper = max(1, -int(steps.min())), max(1, int(steps.max()))
    radius, diagonal = max(lower, upper), upper + lower
    if radius > MAX_BAND_RADIUS or (diagonal + upper + 1) * len(rows.offsets) > _MAX_BAND_CELLS:
        return None
    # The first `upper` cells of a row are LAPACK's workspace, so they can take the entries that leave the stage.
    cells = rows._replace(columns=(steps + diagonal) * is_inside).to_dense(diagonal + upper + 1)
    cells[:, diagonal] -= 1
    return BandSolver(cells[:, 1:].T.copy() if radius == 1 else cells, lower, upper, radius)


class LuSolver:
    """Solves with sparse LU factors, which consecutive stages often share, or by sweeps while the policy changes."""

    def __init__(self) -> None:
        self._key, self._size, self._start, self._solve_count = b"", 0, -1, 0
        self._policy = np.empty(0, dtype=np.int64)

    def solve_policy(self, rows: SparseRows, policy: Indices, right_hand_side: Floats, start: int) -> Floats:
        """`policy` indexes `rows`, and `start` is the stage's first state. A stage's first solve is approximate."""
        size, is_first = len(policy), start != self._start
        is_settled = not is_first and np.count_nonzero(policy != self._policy) <= _MAX_SETTLED_CHANGES * size
        reuses_factors = is_first and size == self._size and self._solve_count <= USUAL_SOLVES
        self._start, self._policy, self._solve_count = start, policy, 1 if is_first else self._solve_count + 1
        if not reuses_factors:
            _, columns, weights = rows = rows.select_rows(policy)
            columns -= start
            weights *= (columns >= 0) & (columns < size)
            rows = rows.remove_zeros()
            if not is_settled:
                solution: Floats = right_hand_side
                for _ in range(_SWEEP_COUNT):
                    solution = rows.add_product(solution, right_hand_side.copy())
                return -solution
            if (key := b"".join(array.tobytes() for array in rows)) != self._key:
                self._factors = factorize_transpose(subtract_identity(rows), "MMD_AT_PLUS_A")
                self._key, self._size = key, size
        return np.asarray(self._factors.solve(right_hand_side, "T"))


def build_lu_solver(model: TransitionMatrix, rewards: Floats, boundaries: Indices) -> LuSolver | None:
    """Return None if sweeps are likely to be faster, judging by two stages in the middle.

    Factors gain where sweeps converge slowly, because exits are unlikely, and similar stages need few factorisations.
    If exits are rarer still, sweeps in the order of the distance to them converge quickly.
    """
    sizes = get_segment_lengths(boundaries)
    if len(sizes) < 3 or sizes.mean() < MIN_SPARSE_STAGE_SIZE or sizes.max() > MAX_SPARSE_STAGE_SIZE:
        return None
    previous, start, stop = boundaries[len(sizes) // 2 - 1 :][:3].tolist()
    choices = model.get_choices(start, stop)
    rows, stage_rewards = model.rows.slice_rows(choices.start, choices.stop), rewards[choices]
    exits = rows.sum_marked_weights((rows.columns < start) | (rows.columns >= stop))  # per choice, its probability
    least_exits = np.minimum.reduceat(exits, model.first_choice[start:stop] - choices.start)
    exits_slowly = exits.mean() >= _MIN_EXIT_PROBABILITY and least_exits.mean() <= _MAX_EXIT_PROBABILITY
    change = abs(stage_rewards - np.resize(rewards[model.get_choices(previous, start)], len(stage_rewards))).mean()
    is_similar = change <= _MAX_REWARD_CHANGE * abs(stage_rewards - stage_rewards.mean()).mean()
    return LuSolver() if is_similar and exits_slowly else None
