"""Variation operators on a population of genomes, which is divided into islands of consecutive columns."""

from math import prod

import numpy as np

from verify.core.terms.terms import KERNEL_ROLES, REAL
from verify.sample.batch.decoder import Decoder, list_index_sorts
from verify.sample.batch.operations import OPERATION_COST
from verify.sample.batch.priors import find_peers, sample_log_uniform
from verify.sample.batch.solvers import Array

ISLAND_SIZE = 16
_ELITE_COUNT = 5
# The operators: cross-entropy sample, differential evolution, and a move towards a rounded, random or permuted genome.
_OPERATOR_PROBABILITIES = [0.25, 0.35, 0.08, 0.22, 0.1]
# A move changes the genes with the same entry, row, variable, first two indices or first index as a pivot, or all.
_GROUP_PROBABILITIES = [0.25, 0.3, 0.15, 0.12, 0.12, 0.06]


class Mutator:
    def __init__(self, decoder: Decoder) -> None:
        self._rng, self._work = decoder.rng, decoder.work
        genes = [(variable, index) for variable, shape in decoder.shapes.items() for index in np.ndindex(shape)]
        self.is_real = np.array([[variable.sort is REAL] for variable, _ in genes])
        keys = []
        for variable, index in genes:
            typed = tuple(zip(list_index_sorts(variable), index, strict=True))
            row = index[:-1] if variable.role in KERNEL_ROLES else index
            keys.append([(variable, index), (variable, row), variable, typed[:2] or variable, typed[:1] or variable, 0])
        identifiers: dict[object, int] = {}
        groups = np.array([[identifiers.setdefault(key, len(identifiers)) for key in row] for row in keys], np.int32)
        self._groups = groups
        # Large tables get more pivots than small ones, but fewer per entry.
        counts = np.array([prod(shape) for shape in decoder.shapes.values()])
        weights = (counts**-0.5 * [1e-9 + (low < high) for low, high in decoder.boxes.values()]).repeat(counts)
        self._pivots = self._rng.choice(len(genes), 4096, p=weights / weights.sum())
        self._levels = self._rng.choice(len(_GROUP_PROBABILITIES), 4096, p=_GROUP_PROBABILITIES)
        self._permutations = _build_permutations(decoder)
        self._work.total += 10 * OPERATION_COST * (20 + len(genes))

    def sample_masks(self, count: int) -> Array:
        """Return `count` columns, each of which selects one group of genes."""
        levels = self._levels[self._rng.integers(len(self._levels), size=count)]
        pivots = self._pivots[self._rng.integers(len(self._pivots), size=count)]
        return np.asarray(self._groups[:, levels] == self._groups[pivots, levels])

    def permute_genes(self, genomes: Array) -> Array:
        choices = self._rng.integers(self._permutations.shape[1], size=genomes.shape[1])
        return np.take_along_axis(genomes, self._permutations[:, choices], axis=0)

    def mutate_genomes(self, genomes: Array, fitness: Array, prior_pool: Array) -> Array:
        rng, width = self._rng, genomes.shape[1]
        self._work.total += 25 * genomes.size + 100 * OPERATION_COST
        ranking = (
            np.argsort(fitness.reshape(-1, ISLAND_SIZE), kind="stable") + np.arange(0, width, ISLAND_SIZE)[:, None]
        )
        boundaries = (np.cumsum(_OPERATOR_PROBABILITIES[:-1]) * width).astype(int)
        order = rng.permutation(width)
        sampled, evolved, rounded, redrawn, permuted = np.split(order, boundaries)
        grid = rng.choice([1, 1, 2, 10], len(rounded))
        donors = [
            np.round(genomes[:, rounded] * grid) / grid,
            prior_pool[:, rng.integers(prior_pool.shape[1], size=len(redrawn))],
            self.permute_genes(genomes[:, permuted]),
        ]
        children = [
            self._sample_elite_distribution(genomes, ranking, sampled // ISLAND_SIZE),
            self._apply_differences(genomes, ranking, evolved),
            self._move_towards(genomes[:, order[boundaries[1] :]], np.concatenate(donors, axis=1)),
        ]
        return np.concatenate(children, axis=1).take(np.argsort(order), axis=1)

    def _sample_elite_distribution(self, genomes: Array, ranking: Array, islands: Array) -> Array:
        """The cross-entropy method: sample each gene with the mean and an inflated variance of its island's elite."""
        elite_columns = ranking[:, -_ELITE_COUNT:].T
        elite = genomes[:, elite_columns]
        mean, deviation = elite.mean(axis=1)[:, islands], elite.std(axis=1)[:, islands]
        discrete = genomes[:, elite_columns[self._rng.integers(_ELITE_COUNT, size=len(islands)), islands]]
        return np.where(self.is_real, mean + 5.2 * deviation * (self._rng.random(mean.shape) - 0.5), discrete)

    def _apply_differences(self, genomes: Array, ranking: Array, columns: Array) -> Array:
        """Differential evolution: add a difference of two island members to the parent or to the island's best."""
        rng, islands, count = self._rng, columns // ISLAND_SIZE, len(columns)
        first, second = islands * ISLAND_SIZE + rng.integers(ISLAND_SIZE, size=(2, count))
        bases = np.where(rng.random(count) < 0.3, columns, ranking[islands, -1])
        donors = genomes[:, bases] + self.is_real * rng.uniform(0.2, 1, count) * (
            genomes[:, first] - genomes[:, second]
        )
        return np.where(self.sample_masks(count) | (rng.random(count) < 0.8), donors, genomes[:, columns])

    def _move_towards(self, parents: Array, donors: Array) -> Array:
        rng, count = self._rng, parents.shape[1]
        masks, small = self.sample_masks(count), sample_log_uniform(rng, count) ** 0.7
        steps = np.choose(rng.integers(6, size=count), [1, 1, small, small, -small, 1 - small])
        changes = masks * np.where(self.is_real, steps, steps == 1) * (donors - parents)
        coupled = slice(None, None, 4)  # repeating a change elsewhere preserves the difference of two entries
        changes[:, coupled] += self.is_real * ~masks[:, coupled] * self.permute_genes(changes[:, coupled])
        return np.asarray(parents + changes)


def round_genomes(decoder: Decoder, genomes: Array, grids: Array, bias: Array | float = 0) -> Array:
    """Round each column to multiples of 1 / grid, after adding `bias` steps. A row keeps its sum."""
    rounded = np.ascontiguousarray(np.round(genomes * grids + bias) / grids)
    for variable, rows in decoder.rows.items():
        if variable.role in KERNEL_ROLES:  # the largest entry takes the remainder
            genes = decoder.get_genes(rounded, variable)
            largest = genomes[rows].reshape(genes.shape).argmax(axis=-2, keepdims=True)
            remainder = 1 - genes.sum(axis=-2, keepdims=True) + np.take_along_axis(genes, largest, axis=-2)
            np.put_along_axis(genes, largest, remainder, axis=-2)
    decoder.work.total += 10 * (genomes.size + len(decoder.rows) * OPERATION_COST)
    return rounded


def _build_permutations(decoder: Decoder) -> Array:
    """Return gene permutations as columns: to the peer variable, or a cyclic shift of the first or second index."""
    positions = {v: np.arange(rows.start, rows.stop).reshape(decoder.shapes[v]) for v, rows in decoder.rows.items()}
    peers = find_peers(decoder)
    peer_permutation = [positions[peers[variable]] for variable in positions]
    permutations = [peer_permutation] * (3 if any(v is not peer and v.params for v, peer in peers.items()) else 0)
    for axis, shift in [(1, 1), *((0, shift) for shift in range(1, max(decoder.sizes.values(), default=1)))]:
        permutations.append(
            [np.roll(table, shift, axis) if table.ndim > axis else table for table in positions.values()]
        )
    return np.array([np.concatenate([table.ravel() for table in tables]) for tables in permutations]).T
