"""Conversion of an exact instance to floats."""

import numpy as np

from verify.core.evaluation.values import iter_entries
from verify.core.terms.statement import Statement
from verify.core.terms.terms import REAL, Role, Sort
from verify.logic.instances.instance import Instance
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.operations import WorkCounter, to_float
from verify.sample.batch.plan import build_search_plan
from verify.sample.batch.solvers import Array


def encode_instance(statement: Statement, instance: Instance, seed: int = 0) -> tuple[Decoder, Array]:
    """Return a decoder at the sizes of `instance`, and its genome. An entry outside its domain is 0."""
    sizes: dict[Sort, int] = {sort: instance[sort] for sort in statement.sorts}
    for variable in statement.variables:
        if variable.role is Role.PARTITION and variable.support:  # a mutation can split the classes of its relation
            sizes[variable.sort] = sizes[variable.params[0].sort]
    decoder = Decoder(statement, build_search_plan(statement), sizes, np.random.default_rng(seed), WorkCounter())
    genome = np.zeros((decoder.gene_count, 1))
    for variable in statement.variables:
        genes = decoder.get_genes(genome, variable)[..., 0]
        for position, value in iter_entries(instance[variable], len(variable.params)):
            genes[position] = to_float(value) if variable.sort is REAL else value
    return decoder, genome
