import numpy as np
import pytest

from tests.sample.conjectures import BOUNDS
from verify.core.evaluation.evaluate import Outcome, evaluate_statement
from verify.language import AnyMdp, Fraction, Undiscounted, forall, given, table, total
from verify.logic.instances.statistics import SearchStatistics
from verify.papers import load_catalogue
from verify.sample.batch import evaluator
from verify.sample.batch.direct_repair import DecodingModes
from verify.sample.batch.encoding import encode_instance
from verify.sample.batch.margin import MarginEvaluator
from verify.sample.batch.schedule import is_searchable
from verify.sample.generation.choice_source import ChoiceSource
from verify.sample.sampling_loop import iter_valid_instances


def build_undiscounted_statement():
    m = Undiscounted()
    return given(m.discount == 1).then(forall(m.states, lambda s: m.V(s) <= Fraction(1, 3)))


STATEMENTS = {
    **{build.__name__: build(Fraction(1, 4)) for build in BOUNDS},
    **{claim.id: claim.statement for claim in load_catalogue() if claim.id.startswith("li.2")},
    "undiscounted": build_undiscounted_statement(),
}


def list_valid_instances(statement):
    instances = []
    for seed in range(6):  # sampling stops at a witness, so use several seeds
        instances += iter_valid_instances(SearchStatistics(statement), ChoiceSource.from_seed(seed), 12, range(2, 5), 3)
    return instances


@pytest.mark.parametrize("name", [name for name, statement in STATEMENTS.items() if is_searchable(statement)])
def test_float_evaluation_agrees_with_exact_evaluation(name):
    statement, agreements = STATEMENTS[name], []
    for instance in list_valid_instances(statement):
        decoder, genome = encode_instance(statement, instance)
        with np.errstate(all="ignore"):
            batch, _ = decoder.decode_genomes(genome, DecodingModes(*np.zeros((3, 1), bool)))
            holds = batch.evaluate_term(statement.conclusion, batch.root).item()
            margin = MarginEvaluator(batch).compute_margin(statement.conclusion, holds, batch.root).item()
        agreements.append(holds == (evaluate_statement(statement, instance) is Outcome.HOLDS) and margin > 0)
    assert agreements and all(agreements)


def test_array_limit_ignores_variables_that_a_binder_does_not_use(monkeypatch):
    states = AnyMdp().states
    f = table("f", states, states)
    independent = total(states, lambda s: total(states, lambda t: f(s, t) * total(states, lambda u: f(t, u))))
    dependent = total(states, lambda s: total(states, lambda t: total(states, lambda u: f(s, t) * f(t, u))))
    statement = given().then(independent == dependent)
    instance = next(iter_valid_instances(SearchStatistics(statement), ChoiceSource.from_seed(0), 12, range(3, 4), 1))
    decoder, genome = encode_instance(statement, instance)
    batch, _ = decoder.decode_genomes(genome, DecodingModes(*np.zeros((3, 1), bool)))
    monkeypatch.setattr(evaluator, "MAX_ARRAY_SIZE", 3**2)
    expected = float(instance.evaluate_term(independent.term))
    assert batch.evaluate_term(independent.term, batch.root).item() == pytest.approx(expected)
    with pytest.raises(evaluator.BatchTooLargeError):
        batch.evaluate_term(dependent.term, batch.root)
