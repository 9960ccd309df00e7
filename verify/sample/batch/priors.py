"""Random genomes in which zeros, ties, self-loops, chains and small probabilities are frequent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from verify.core.terms.constructors import is_finite
from verify.core.terms.terms import BOOL, KERNEL_ROLES, REAL, FunctionSort, Role, Sort, Symbol
from verify.sample.batch.decoder import Decoder, list_index_sorts
from verify.sample.batch.operations import OPERATION_COST, get_indices
from verify.sample.batch.solvers import Array

_HOMOGENEOUS_FRACTION, _ALIGNED_FRACTION = 0.2, 0.4  # of the genomes
_EPISODIC_FRACTION, _UNDISCOUNTED_EPISODIC_FRACTION = 0.25, 0.7  # at discount 1, most other MDPs have no value


def sample_log_uniform(rng: np.random.Generator, shape: Any) -> Array:
    """Return numbers from 0.001 to 1."""
    return np.asarray(np.exp(-6.9 * rng.random(shape)))


def find_peers(decoder: Decoder) -> dict[Symbol, Symbol]:
    """Map each variable to the previous one of its role and shape, cyclically: R of one MDP to R of another."""
    groups: dict[object, list[Symbol]] = {}
    for variable, shape in decoder.shapes.items():
        groups.setdefault((variable.role, variable.sort, shape), []).append(variable)
    return {variable: group[i - 1] for group in groups.values() for i, variable in enumerate(group)}


def sample_genomes(decoder: Decoder, count: int) -> Array:
    rng, genomes = decoder.rng, np.empty((decoder.gene_count, count))
    decoder.work.total += 30 * (genomes.size + len(decoder.rows) * OPERATION_COST)
    for variable in decoder.shapes:
        decoder.get_genes(genomes, variable)[:] = _sample_table(decoder, variable, count)
    columns = np.flatnonzero(rng.random(count) < _HOMOGENEOUS_FRACTION)
    for variable in decoder.shapes:
        genes = decoder.get_genes(genomes, variable)
        genes[..., columns] = _make_homogeneous(decoder, variable, genes[..., columns])
    may_diverge = any(decoder.boxes[model.discount][1] == 1 for model in decoder.statement.models)
    is_episodic = rng.random(count) < (_UNDISCOUNTED_EPISODIC_FRACTION if may_diverge else _EPISODIC_FRACTION)
    for model in decoder.statement.models:  # the last state is absorbing, with reward 0
        transitions = decoder.get_genes(genomes, model.transition)
        transitions[..., -1, :, :, :] *= ~is_episodic
        transitions[..., -1, :, -1, :] += is_episodic
        rewards = decoder.get_genes(genomes, model.reward)
        rewards[..., -1, :, :] *= ~is_episodic
        if may_diverge and rewards.ndim < transitions.ndim:  # so has every other self-loop
            rewards *= ~is_episodic | (np.einsum("...sasw->...saw", transitions) < 1)
    for variable, peer in find_peers(decoder).items():
        if variable.sort is REAL and variable.params and decoder.rows[peer].start < decoder.rows[variable].start:
            _move_towards_peer(rng, decoder.get_genes(genomes, variable), decoder.get_genes(genomes, peer), 0.75)
    _align_maps(decoder, genomes)
    return genomes


def _move_towards_peer(rng: np.random.Generator, genes: Array, peer_genes: Array, probability: Array | float) -> None:
    """With `probability`, make a column of `genes` equal or close to that of `peer_genes`."""
    count = genes.shape[-1]
    distances = sample_log_uniform(rng, count) * (rng.random(count) < 0.6)
    np.copyto(genes, peer_genes + distances * (genes - peer_genes), where=rng.random(count) < probability)


def _align_maps(decoder: Decoder, genomes: Array) -> None:
    """In some genomes, let each map between two sets of one kind preserve the index, as far as the sizes allow.

    In most of those, the tables of an MDP are also pulled back through such maps from the first MDP in decoding order.
    """
    maps = [v for v in decoder.shapes if is_finite(v.sort) and _get_kind(v.sort) in _list_index_kinds(v)]
    if not (
        maps := [
            variable
            for variable in maps
            if variable.role is Role.TABLE and variable.sort not in list_index_sorts(variable)
        ]
    ):
        return
    is_aligned = decoder.rng.random(genomes.shape[1]) < _ALIGNED_FRACTION
    for variable in maps:
        shape, axis = decoder.shapes[variable], _list_index_kinds(variable).index(_get_kind(variable.sort))
        indices = get_indices(shape[axis], len(shape) - axis).clip(*decoder.boxes[variable])
        np.copyto(decoder.get_genes(genomes, variable), indices, where=is_aligned)
    for role in (Role.TRANSITION, Role.REWARD):
        tables = [decoder.get_genes(genomes, variable) for variable in decoder.shapes if variable.role is role]
        for table in tables[1:]:
            if table.ndim == tables[0].ndim:
                axes = [np.arange(n).clip(0, limit - 1) for n, limit in zip(table.shape, tables[0].shape, strict=True)]
                _move_towards_peer(decoder.rng, table, tables[0][np.ix_(*axes[:-1])], 0.9 * is_aligned)


def _get_kind(sort: Sort) -> str | None:
    return None if isinstance(sort, FunctionSort) else sort.kind


def _list_index_kinds(variable: Symbol) -> list[str | None]:
    return [_get_kind(param.sort) for param in variable.params]


def _choose_per_column(rng: np.random.Generator, shape: tuple[int, ...], options: Sequence[Any]) -> Array:
    result, choices = np.empty(shape), rng.integers(len(options), size=shape[-1])
    for index, option in enumerate(options):
        np.copyto(result, option, where=choices == index)
    return result


def _sample_table(decoder: Decoder, variable: Symbol, count: int) -> Array:
    rng, (low, high), shape = decoder.rng, decoder.boxes[variable], (*decoder.shapes[variable], count)
    uniform = rng.random(shape)
    options: list[Any]
    if variable.role in KERNEL_ROLES:
        return _sample_kernel(rng, variable, uniform)
    if variable.sort is BOOL:
        options = [1, 1, 1, uniform < 0.7] if variable.role is Role.OFFERS else [uniform < rng.random(count)]
    elif variable.sort is not REAL:
        label_count = rng.integers(1, int(high) + 2, size=count) if variable.role is Role.PARTITION else high + 1
        options = [np.floor(uniform * label_count), np.floor(uniform * (high + 1))]
        if (
            variable.role is Role.TABLE and len(shape) > 1
        ):  # a permutation, or a map that is as near to one as it can be
            options.append(uniform.argsort(axis=-2) % (high + 1))
    elif variable.role is Role.DISCOUNT:
        near_high = high - (high - low) * sample_log_uniform(rng, shape)
        options = [low + (high - low) * uniform, np.round(4 * uniform) / 4, near_high, near_high]
    else:
        start, stop = (low, high) if high - low < 100 else (max(low, min(-1, high - 1)), min(high, max(1, low + 1)))
        levels = [uniform, np.round(uniform), np.round(2 * uniform) / 2, sample_log_uniform(rng, shape)]
        if variable.params:
            is_largest = uniform == uniform.max(axis=tuple(range(len(shape) - 1))[-2:], keepdims=True)
            levels += [uniform, uniform < 0.2, is_largest, rng.integers(2, size=count)]
        if variable.params and variable.role is Role.TABLE and high - low < 100:  # such as a probability near 1
            levels += [1 - levels[3], 1 - sample_log_uniform(rng, count)]
        options = [start + (stop - start) * level for level in levels]
        if variable.params:
            options += [np.round(8 * uniform - 4), np.round(uniform) * (uniform > 0.75)] if high - low >= 100 else []
        else:  # decoding clips a scalar to its feasible interval, so an extreme gene gives a tight value
            options += [low, low, max(low, 0), max(low, 0), high, np.round(12 * uniform - 4), 1 / levels[3]]
    return _choose_per_column(rng, shape, options)


def _sample_kernel(rng: np.random.Generator, kernel: Symbol, uniform: Array) -> Array:
    shape = uniform.shape
    size, row_shape = shape[-2], (*shape[:-2], 1, shape[-1])
    outcomes = get_indices(size, 1)
    first, second = (outcomes == rng.integers(size, size=row_shape) for _ in range(2))
    leak = sample_log_uniform(rng, row_shape) * (rng.random(row_shape) < 0.5) * second
    options = [first, first + leak, first + second * 1.0, np.square(np.square(uniform)), uniform]
    if kernel.role is Role.TRANSITION and len(shape) >= 4:
        states = get_indices(shape[-4], 3)
        loop = np.where(rng.random(row_shape) < 0.6, outcomes == states, first)
        chain = np.where(rng.random(row_shape) < 0.8, outcomes == np.minimum(states + 1, size - 1), loop)
        options += [loop, loop + leak, loop + leak, chain, chain + leak]
    else:
        options.append(1)
    masses = _choose_per_column(rng, shape, options)
    return np.asarray(masses / masses.sum(axis=-2, keepdims=True))


def _make_homogeneous(decoder: Decoder, variable: Symbol, genes: Array) -> Array:
    """Return the genes of `variable` in an MDP whose states are alike: a chain from state 0, or equal rows.

    A reward of 1 marks a goal near the end of the chain, which differs by task, or the action with the state's index.
    """
    rng, shape = decoder.rng, genes.shape
    kinds = _list_index_kinds(variable)
    if variable.role is Role.OFFERS:
        return np.ones(shape)
    if variable.role is Role.TRANSITION and len(shape) >= 4:
        row = rng.random(shape[-3:]) ** rng.choice([0, 1], shape[-1])
        return np.where(rng.random(shape[-1]) < 0.8, _sample_chain(rng, shape), row / row.sum(axis=-2, keepdims=True))
    if variable.role is Role.DISTRIBUTION and kinds[:1] == ["state"]:
        return get_indices(shape[0], 1) == 0 if len(kinds) == 1 else genes[:1]
    if variable.role is Role.REWARD and len(shape) >= 3:
        states, actions = get_indices(shape[-3], 2), get_indices(shape[-2], 1)
        goals = shape[-3] - rng.integers(1, 3, shape[-1]) - (get_indices(shape[0], 3) if len(shape) > 3 else 0)
        patterns = [states == goals, states == goals, states == actions, states != actions]
        return _choose_per_column(rng, shape, [genes, genes, *(x.clip(*decoder.boxes[variable]) for x in patterns)])
    return genes


def _sample_chain(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return transitions in which an action has the same probabilities of each move in every state.

    The moves are: stay, advance, go back, go to the first state, go to the last, and advance in a cycle.
    """
    state_count, action_count, _, count = shape[-4:]
    states, last = np.arange(state_count), state_count - 1
    forward, backward, cyclic = np.minimum(states + 1, last), np.maximum(states - 1, 0), np.roll(states, -1)
    moves = np.array([states, forward, backward, 0 * states, 0 * states + last, cyclic])
    masses = np.zeros(shape[-4:])
    for index, choices in enumerate([[0, 0, 1, 1, 1, 2, 5], range(len(moves)), range(len(moves))]):
        targets = moves[rng.choice(choices, (action_count, count))].transpose(2, 0, 1)
        is_used = rng.random(count) < 0.5**index
        weights = (
            np.where(rng.random(count) < 0.3, 1, sample_log_uniform(rng, (action_count, 1, count))) if index else 1
        )
        masses += is_used * weights * (targets[:, :, None] == get_indices(state_count, 1))
    return np.asarray(masses / masses.sum(axis=-2, keepdims=True))
