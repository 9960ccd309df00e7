"""Float solvers for a policy's sparse matrix, I - discount * P."""

from collections.abc import Callable

import numpy as np
lazy from scipy.linalg import solve_banded
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.sparse.linalg import bicgstab

from verify.mdp.integer_arrays import Floats, Indices, Integers, Mask, get_max_magnitude, get_random_floats
from verify.mdp.linalg.dense_solver import FloatSolver
from verify.mdp.linalg.lu_solver import LuSolver, compute_factors
from verify.mdp.linalg.substitution import Factors, build_scatter_solver
from verify.mdp.matvec import SparseEntries, SparseRows
from verify.mdp.progress import report_progress

MAX_UNORDERED_COMPONENT_SIZE = 32  # states, up to which a fill-reducing order costs more than it saves
_MAX_BLOCK_SIZE = 600  # states of a component; with the fill-in of larger ones, `LuSolver` is faster
_MAX_BLOCK_CELLS = 2**27  # the sum of the components' squared sizes, which bounds the memory of their copied factors
_MAX_COMPONENT_FRACTION = 0.85  # of the states; above this, separating the others costs more than it saves
_MAX_BAND_WIDTH = 24  # diagonals beside the main one
_MAX_ITERATIONS = 300
_RESOLUTION = 2.0**-53  # accuracy of the iterative solver, relative to the largest value


def build_sparse_solver(matrix: SparseRows, *, avoid_fill_in: bool, component: Indices | None = None) -> FloatSolver:
    """Solve by substitution between the components, and within each by LU factors, or BiCGSTAB if `avoid_fill_in`.

    Every diagonal entry must be present, and none repeated. `component` is the result of `label_strong_components`, if
    the caller has it. Raises RuntimeError if the direct methods find `matrix` singular.
    """
    component = label_strong_components(matrix.offsets, matrix.columns) if component is None else component
    sizes = np.bincount(component)

    def build_core_solver(core: SparseRows) -> FloatSolver:
        return (_build_iterative_solver(core.to_array()) if avoid_fill_in else None) or LuSolver(core)

    if (max_size := get_max_magnitude(sizes)) > _MAX_COMPONENT_FRACTION * len(component):
        return build_core_solver(matrix)
    may_copy_factors = not avoid_fill_in and max_size <= _MAX_BLOCK_SIZE and sizes @ sizes <= _MAX_BLOCK_CELLS
    if max_size <= MAX_UNORDERED_COMPONENT_SIZE or may_copy_factors:
        return _build_block_solver(matrix.to_entries(), component)
    # The core spans the large components, and has one solver.
    first, last = (sizes > MAX_UNORDERED_COMPONENT_SIZE).nonzero()[0][[0, -1]]
    is_core = (first <= component) & (component <= last)
    if 2 * np.count_nonzero(is_core) > len(component):
        return build_core_solver(matrix)
    return _build_solver_around_core(matrix.to_entries(), component, is_core, build_core_solver)


def _build_solver_around_core(
    entries: SparseEntries, component: Indices, is_core: Mask, build_core_solver: Callable[[SparseRows], FloatSolver]
) -> FloatSolver:
    """Substitute outside the core, whose states are those of a range of `component` labels."""
    core = is_core.nonzero()[0]
    first, last = component[core].min(), component[core].max()
    is_internal = is_core.take(entries.rows) & is_core.take(entries.columns)
    solve_core = build_core_solver(_select_block(entries, is_internal, core))
    # With the identity in place of the core, a substitution gives the core's right-hand side.
    entries = entries._replace(weights=np.where(is_internal, 1.0, entries.weights))
    component = component + len(core) * (component > last)
    component[core] = first + np.arange(len(core))
    substitute = _build_block_solver(
        entries.select_entries(~is_internal | (entries.rows == entries.columns)), component
    )

    def solve_system(right_hand_side: Floats) -> Floats:
        core_inputs, corrected = substitute(right_hand_side).take(core), right_hand_side.copy()
        corrected[core] += solve_core(core_inputs) - core_inputs
        return substitute(corrected)

    return solve_system


def label_strong_components(offsets: Integers, columns: Integers) -> Indices:
    """Label the components of a square matrix's pattern. A label exceeds those of the component's successors."""
    # SciPy may sum repeated entries in place, so it gets a copy of the graph.
    dtype = np.int32 if len(columns) < 2**31 else np.int64
    graph = SparseRows(offsets.astype(dtype), columns.astype(dtype), np.ones(len(columns))).to_array()
    return connected_components(graph, connection="strong")[1].astype(np.int64)


def _build_block_solver(entries: SparseEntries, component: Indices) -> FloatSolver:
    """Factorise only the entries within the cyclic components, so that those between components cause no fill-in."""
    sizes = np.bincount(component)
    if not len(cyclic := (is_cyclic := (sizes > 1).take(component)).nonzero()[0]):
        return build_scatter_solver(None, entries, component)
    is_internal = np.where(is_cyclic, component, -1).take(entries.rows) == component.take(entries.columns)
    has_small_components = get_max_magnitude(sizes) <= MAX_UNORDERED_COMPONENT_SIZE
    superlu, order = compute_factors(_select_block(entries, is_internal, cyclic), keep_order=has_small_components)
    return build_scatter_solver(Factors(superlu, cyclic.take(order)), entries.select_entries(~is_internal), component)


def _select_block(entries: SparseEntries, is_selected: Mask, states: Indices) -> SparseRows:
    """Return the selected entries, which are all between the increasing `states`, with those renumbered from 0."""
    rows, columns, weights = entries.select_entries(is_selected)
    index = np.empty(states[-1] + 1, np.int32)
    index[states] = np.arange(len(states))
    return SparseEntries(index.take(rows), index.take(columns), weights).to_rows(len(states))


def solve_banded_system(source: Integers, target: Integers, weights: Floats, rewards: Floats) -> Floats | None:
    """Solve for the values of a chain with these distinct transitions, or return None if its band is too wide."""
    offset = source - target
    lower, upper = int(offset.max(initial=0)), -int(offset.min(initial=0))
    if lower + upper > _MAX_BAND_WIDTH:
        return None
    band = np.zeros((lower + upper + 1, len(rewards)), order="F")
    band[upper + offset, target] = -weights
    band[upper] += 1
    values: Floats = solve_banded((lower, upper), band, rewards, overwrite_ab=True, check_finite=False)
    return values


def _build_iterative_solver(matrix: csr_array) -> FloatSolver | None:
    """Build a BiCGSTAB solver, or return None if it converges slowly (long paths, for which LU factors are sparse)."""

    def solve_approximately(right_hand_side: Floats) -> tuple[Floats, bool]:
        report_progress("solving in floats")
        unit = abs(right_hand_side).max() or 1.0
        with np.errstate(all="ignore"):
            values, status = bicgstab(matrix, right_hand_side / unit, rtol=1e-9, maxiter=_MAX_ITERATIONS)
        return values * unit, not status

    noise = get_random_floats(matrix.shape[0])
    offset, converged = solve_approximately(noise)

    def solve(right_hand_side: Floats) -> Floats:
        # BiCGSTAB breaks down on a sparse or very regular right-hand side, so noise is added and subtracted.
        values = np.zeros(len(right_hand_side))
        for _ in range(2):
            unit = abs(residual := right_hand_side - matrix @ values).max()
            values += solve_approximately(residual + unit * noise)[0] - unit * offset
        return np.where(abs(values) > _RESOLUTION * abs(values).max(), values, 0)

    return solve if converged else None
