"""Helpers that run a statement of the vocabulary through the sampler, the batched search, SMT and the printers."""

from itertools import islice

import numpy as np

from verify.core.syntax.claims import Claim
from verify.logic.instances.statistics import SearchStatistics
from verify.logic.printing.listing import render_definition_lines
from verify.logic.printing.render import to_latex
from verify.run.replay import replay
from verify.run.witness import to_witness
from verify.sample.batch.direct_repair import DecodingModes
from verify.sample.batch.encoding import encode_instance
from verify.sample.generation.choice_source import ChoiceSource
from verify.sample.sampling_loop import iter_valid_instances
from verify.smt import engine as smt


def draw_instances(statement, count):
    draws = iter_valid_instances(SearchStatistics(statement), ChoiceSource.from_seed(0), 20 * count, range(2, 4), 3)
    instances = list(islice(draws, count))
    assert len(instances) == count
    return instances


def read_tables(statement, instance, *names):
    return [instance[statement.get_symbol(name)] for name in names]


def evaluate_in_floats(statement, instance, term):
    decoder, genome = encode_instance(statement, instance)
    with np.errstate(all="ignore"):
        batch, _ = decoder.decode_genomes(genome, DecodingModes(*np.zeros((3, 1), bool)))
        return batch.evaluate_term(term, batch.root).item()


def assert_smt_witness_replays(statement):
    statistics = SearchStatistics(statement)
    smt.search(statistics, 0, 1)
    assert statistics.witness is not None
    witness = to_witness("false", statement, statistics.witness)
    assert replay(witness, {"false": Claim("false", lambda: statement)}).verdict == "refuted"
    assert replay(witness, {}).verdict == "refuted"


def render_statement(statement):
    return "\n".join([*render_definition_lines(statement), to_latex(statement.conclusion)])
