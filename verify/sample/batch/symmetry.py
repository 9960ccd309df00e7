"""Cyclic symmetry: many extremal instances are invariant under a rotation of their states, which leaves few genes."""

import numpy as np

from verify.core.terms.terms import BOOL, KERNEL_ROLES, REAL, Symbol
from verify.sample.batch.decoder import Decoder, list_index_sorts
from verify.sample.batch.solvers import Array

MIN_PERIOD = 3


def list_symmetries(decoder: Decoder, state_count: int) -> Array:
    """Return a column per symmetry, which maps each gene to the first gene of its orbit.

    The rotation moves the states, or also the other sets of at least that size. It may leave the last state fixed,
    and it may bind the kernels alone.
    """
    variants = [(state_count, False, True), (state_count, False, False), *[(state_count, True, False)] * 2]
    if state_count > MIN_PERIOD:
        variants += [(state_count - 1, False, False), (state_count - 1, True, False)]
    columns = []
    for period, rotates_all_sorts, binds_only_kernels in variants:
        sources = np.arange(decoder.gene_count)
        for variable, rows in decoder.rows.items():
            if variable.role in KERNEL_ROLES if binds_only_kernels else variable.sort in (REAL, BOOL):
                sources[rows] = rows.start + _find_representatives(decoder, variable, period, rotates_all_sorts)
        columns.append(sources)
    return np.array(columns).T


def _find_representatives(decoder: Decoder, variable: Symbol, period: int, rotates_all_sorts: bool) -> Array:
    shape = decoder.shapes[variable]
    positions = representatives = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    rotations = []
    for sort, size in zip(list_index_sorts(variable), shape, strict=True):
        is_rotated = size >= period and (sort.kind == "state" or (rotates_all_sorts and sort.kind != "block"))
        rotations.append([*np.roll(range(period), 1), *range(period, size)] if is_rotated else range(size))
    for _ in range(period - 1 if shape else 0):
        positions = positions[np.ix_(*rotations)]
        representatives = np.minimum(representatives, positions)
    return representatives.ravel()
