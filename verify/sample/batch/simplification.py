"""An evolutionary search for a witness of the same size with shorter numbers."""

import numpy as np

from verify.core.evaluation.evaluate import evaluate_statement, get_witness_outcome
from verify.core.terms.statement import Statement
from verify.core.terms.terms import REAL, Role
from verify.logic.instances.conversion import compute_complexity
from verify.logic.instances.instance import Instance
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.direct_repair import DecodingModes
from verify.sample.batch.encoding import encode_instance
from verify.sample.batch.evaluator import Batch, BatchTooLargeError
from verify.sample.batch.margin import MarginEvaluator
from verify.sample.batch.mutation import Mutator, round_genomes
from verify.sample.batch.operations import OPERATION_COST
from verify.sample.batch.priors import sample_genomes
from verify.sample.batch.rounding import iter_roundings
from verify.sample.batch.schedule import is_searchable
from verify.sample.batch.search import WORK_UNIT
from verify.sample.batch.solvers import Array

_WIDTH = 256
_BUDGET = 600 * WORK_UNIT
_STALL_GENERATIONS = 15
_DENOMINATORS = (1000, 100, 20, 10, 8, 5, 4, 3, 2, 1)
_GRIDS = (1, 1, 1, 2, 2, 3, 4, 5, 10, 10, 20, 100, 1000)
_LONG_NUMBER_COST = 14.0  # for a number with none of `_DENOMINATORS`
_DISABLED_ACTION_COST = 5.0
_MARGIN_WEIGHT = 0.5  # of the logarithm of the margin, as a wider margin admits coarser rounding


@np.errstate(all="ignore")
def simplify_witness(statement: Statement, witness: Instance) -> Instance:
    """Return an exactly checked witness whose complexity is at most that of `witness`."""
    if not is_searchable(statement):
        return witness
    decoder, genome = encode_instance(statement, witness)
    try:
        improvements = _evolve_numbers(decoder, genome)
    except BatchTooLargeError:
        return witness
    for batch in reversed(improvements[-8:]):
        for candidate in iter_roundings(decoder, batch, 0, max_denominators=(1000, 10**7)):
            is_simpler = compute_complexity(statement, candidate) < compute_complexity(statement, witness)
            if is_simpler and evaluate_statement(statement, candidate) is get_witness_outcome(statement):
                return candidate
    return witness


def _evolve_numbers(decoder: Decoder, genome: Array) -> list[Batch]:
    """Return the successive best candidates, each as a batch of one column."""
    rng, plan, mutator, pool = decoder.rng, decoder.plan, Mutator(decoder), sample_genomes(decoder, _WIDTH)
    modes = DecodingModes(*np.zeros((3, _WIDTH), bool))
    low, high = np.repeat(list(decoder.boxes.values()), [r.stop - r.start for r in decoder.rows.values()], axis=0).T
    genomes, fitness = genome.repeat(_WIDTH, axis=1), np.full(_WIDTH, -np.inf)
    improvements, best_cost, stalled_count = [], np.inf, 0
    while decoder.work.total < _BUDGET and stalled_count < _STALL_GENERATIONS:
        children = np.where(rng.random(_WIDTH) < 0.6, mutator.mutate_genomes(genomes, fitness, pool), genomes)
        partners = genomes[:, rng.permutation(_WIDTH)]
        children = np.where(mutator.sample_masks(_WIDTH) & (rng.random(_WIDTH) < 0.3), partners, children)
        is_rounded = (mutator.sample_masks(_WIDTH) | (children != genomes)) & (rng.random(_WIDTH) < 0.8)
        rounded = round_genomes(
            decoder, children, rng.choice(_GRIDS, _WIDTH), rng.choice([0, 0, -0.499, 0.499], _WIDTH)
        )
        children = np.where(is_rounded & mutator.is_real, rounded, children)
        children = np.ascontiguousarray(children.clip(low[:, None], high[:, None]))
        batch, penalties = decoder.decode_genomes(children, modes)
        margins = MarginEvaluator(batch).compute_margin(plan.goal, plan.goal_value, batch.root)
        costs = np.where((penalties == 0) & (margins > 0), _compute_costs(decoder, batch), np.inf)
        stalled_count += 1
        if costs.min() < best_cost - 1e-9:
            best_cost, stalled_count = costs.min(), 0
            improvements.append(batch.select_columns(costs.argmin(keepdims=True)))
        child_fitness = np.where(np.isfinite(costs), _MARGIN_WEIGHT * np.log(margins) - costs, -np.inf)
        genomes, fitness = np.where(child_fitness > fitness, children, genomes), np.maximum(child_fitness, fitness)
        winners = np.argsort(-fitness, kind="stable")[rng.integers(_WIDTH // 8, size=_WIDTH)]
        sources = np.where(rng.random(_WIDTH) < 0.4, winners, np.arange(_WIDTH))
        genomes, fitness = genomes[:, sources], fitness[sources]
    return improvements


def _compute_costs(decoder: Decoder, batch: Batch) -> Array:
    """Return about the number of bits in the numbers of each instance."""
    tables = {variable: table.reshape(-1, batch.width) for variable, table in batch.tables.items()}
    numbers = np.concatenate([np.zeros((1, batch.width)), *(t for v, t in tables.items() if v.sort is REAL)])
    denominators = np.zeros(numbers.shape)
    for denominator in _DENOMINATORS:
        scaled = numbers * denominator
        denominators[np.abs(scaled - np.round(scaled)) < 1e-9] = denominator
    bits = np.log2(1 + 2 * np.abs(numbers) * denominators + 3 * np.abs(denominators - 1) + (numbers < 0))
    decoder.work.total += 60 * (OPERATION_COST + numbers.size)
    disabled_count = sum((~table).sum(axis=0) for variable, table in tables.items() if variable.role is Role.OFFERS)
    costs = np.where(denominators > 0, bits, _LONG_NUMBER_COST).sum(axis=0)
    return np.asarray(costs + _DISABLED_ACTION_COST * disabled_count)
