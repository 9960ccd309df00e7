"""Every engine gives linear programs, sequences, sqrt and logsumexp the same value."""

from itertools import islice

import numpy as np
import pytest
import z3
from hypothesis import given as for_examples
from hypothesis import strategies as st
from scipy.optimize import linprog

from tests.logic.extended_terms import TERM_BUILDERS, define_finite_horizon_value, define_metric, define_soft_value
from tests.logic.models import build_instance, build_model
from verify.core.evaluation.encoding import decode_statement, encode_statement
from verify.core.evaluation.programs import Matrix, ProgramCertificate, compute_dot_product, is_valid_certificate
from verify.core.numbers.enclosure import IntervalPrecisionError, RealInterval, enclose_number, get_bounds
from verify.core.numbers.enclosure import sqrt as compute_root
from verify.core.numbers.rationals import mpq
from verify.errors import InputError, LanguageError, ReplayError
from verify.language import (
    AnyMdp,
    Example,
    Fraction,
    Natural,
    Setting,
    distributions,
    exists,
    given,
    logsumexp,
    maximum,
    minimum,
    parameter,
    sequence,
    table,
    total,
    up_to,
)
from verify.logic.instances.simplex import solve_program
from verify.logic.instances.statistics import SearchStatistics
from verify.logic.printing.listing import render_definition_lines
from verify.logic.printing.render import to_latex
from verify.run.cross_check.derivation import Derivation, to_field_element
from verify.run.replay import replay
from verify.run.witness import to_witness
from verify.sample.batch.direct_repair import DecodingModes
from verify.sample.batch.encoding import encode_instance
from verify.sample.generation.choice_source import ChoiceSource
from verify.sample.sampling_loop import iter_valid_instances
from verify.smt.smtlib_builder import SmtlibBuilder
from verify.smt.unroll import Unroller

SMALL_INTEGERS = st.integers(-2, 2).map(mpq)
TWO_STATES = build_model("1/2", {0: (1, {0: "1/2", 1: "1/2"}), 1: (0, 0)}, {0: (0, {0: "1/4", 1: "3/4"}), 1: (0, 1)})


@pytest.mark.parametrize("build_term", TERM_BUILDERS, ids=lambda function: function.__name__)
def test_engines_agree(build_term):
    m = Setting()
    term = (value := build_term(m)).term
    statement = given(m.rewards_within(-9, 9)).then(value > -(10**9))
    draws = iter_valid_instances(SearchStatistics(statement), ChoiceSource.from_seed(1), 400, range(2, 4), 3)
    instances = list(islice(draws, 12))
    comparisons = []
    for instance in instances:
        exact = instance.evaluate_term(term)
        decoder, genome = encode_instance(statement, instance)
        with np.errstate(all="ignore"):
            batch, _ = decoder.decode_genomes(genome, DecodingModes(*np.zeros((3, 1), bool)))
            approximate = batch.evaluate_term(term, batch.root).item()
        if not np.isnan(approximate):  # Newton's method in floats may not converge
            comparisons.append(approximate == pytest.approx(float(get_bounds(exact)[0]), 1e-6, 1e-6))
        if not isinstance(exact, RealInterval) and "soft" not in build_term.__name__:
            assert Derivation(instance).evaluate_term(term, {}) == to_field_element(exact)
    assert len(comparisons) >= 5 and all(comparisons)
    decoded = decode_statement(encode_statement(statement))
    assert encode_statement(decoded) == encode_statement(statement)
    assert render_definition_lines(decoded) and to_latex(decoded.conclusion)


@pytest.mark.parametrize("build_term", TERM_BUILDERS, ids=lambda function: function.__name__)
def test_smt_encoding_admits_the_true_value(build_term):
    m = Setting()
    statement = given(m.rewards_within(-9, 9), m.discount >= 0).then((value := build_term(m)) > -(10**9))
    for instance in iter_valid_instances(SearchStatistics(statement), ChoiceSource.from_seed(2), 4, range(2, 3), 2):
        low, high = get_bounds(instance.evaluate_term(value.term))
        unassigned = instance.copy_with_values({})
        del unassigned[next(iter(m.discount.term.symbols))]  # so that no quantity is evaluated instead of encoded
        unroller = Unroller(builder := SmtlibBuilder(), unassigned, 10**6, guarded=False)
        is_same = m.discount == instance.evaluate_term(m.discount.term)
        unroller.assert_formula((is_same & (value >= low) & (value <= high)).term)
        solver = z3.Solver()
        solver.set(rlimit=200_000)
        solver.from_string(builder.text)
        assert not builder.is_contradictory and solver.check() != z3.unsat


@st.composite
def draw_matrix(draw):
    width = draw(st.integers(1, 5))
    rows = st.tuples(*[SMALL_INTEGERS] * width)
    return Matrix(draw(rows), *(tuple(draw(st.lists(rows, max_size=3))) for _ in range(2)), width)


@for_examples(draw_matrix())
def test_simplex_agrees_with_highs(matrix):
    certificate = solve_program(matrix)
    equalities = np.array([[1] * matrix.width, *matrix.equalities], float)
    inequalities = np.array([[0] * matrix.width, *matrix.inequalities], float)
    bounds = np.zeros(len(inequalities)), equalities, np.eye(len(equalities))[0]
    reference = linprog(np.array(matrix.costs, float), inequalities, *bounds)
    assert is_valid_certificate(matrix, certificate)
    assert bool(certificate.point) == reference.success
    if reference.success:
        assert float(compute_dot_product(certificate.point, matrix.costs)) == pytest.approx(reference.fun)


@for_examples(draw_matrix(), st.data())
def test_only_correct_certificates_are_accepted(matrix, data):
    row_count, optimum = len(matrix.equalities) + len(matrix.inequalities), solve_program(matrix).point
    for column in range(-1, matrix.width):
        point = tuple(mpq(i == column) for i in range(matrix.width)) if column >= 0 else ()
        if is_valid_certificate(matrix, ProgramCertificate(point, data.draw(st.tuples(*[SMALL_INTEGERS] * row_count)))):
            assert bool(point) == bool(optimum)
            assert compute_dot_product(point, matrix.costs) == compute_dot_product(optimum, matrix.costs)


def test_witness_stores_certificates_and_replay_checks_them():
    m = AnyMdp()
    distance = maximum(m.states, m.states, define_metric(m))
    statement = given().then(distance < 1)
    instance = build_instance(m, TWO_STATES, distance)[1]
    assert instance.evaluate_term(distance.term) == mpq(8, 7)  # d = 1 + d / 8, since a quarter of the mass moves
    witness = to_witness("metric", statement, instance)
    assert replay(witness, {}).verdict == "refuted"
    for point, _ in witness["evidence"]["certificates"].values():
        point.reverse()
    with pytest.raises(ReplayError, match="certificate"):
        replay(witness, {})


def test_sequence_is_value_iteration_and_is_undefined_beyond_its_horizon():
    m, horizon = AnyMdp(), Natural("H")
    V = define_finite_horizon_value(m, horizon)
    values = [maximum(m.states, lambda s, k=k: V(k, s)) for k in (0, 1, horizon, horizon + 1, Fraction(1, 2))]
    instance = build_instance(m, TWO_STATES, *values, H=2)[1]
    assert [instance.evaluate_term(value.term) for value in values[:3]] == [0, 1, mpq(5, 4)]
    for value in values[3:]:
        with pytest.raises(ArithmeticError, match="whole number from 0 to 2"):
            instance.evaluate_term(value.term)


def test_example_with_a_horizon_that_no_witness_can_store_is_refused():
    statement = given().then(total(up_to(Natural("n")), lambda k: k) < 0)
    with pytest.raises(InputError, match="n is 1000; the limit is 999"):
        next(Example([], {"n": 1000}).iter_instances(statement))


def test_soft_value_is_enclosed_tightly_and_replays():
    m = AnyMdp()
    value = total(m.states, define_soft_value(m, 1))
    instance = build_instance(m, build_model("1/2", {0: (0, 0), 1: (0, 0)}), value)[1]
    low, high = get_bounds(instance.evaluate_term(value.term), 256)
    reference_low, reference_high = get_bounds(2 * RealInterval("ln", 2), 1024)
    assert low <= reference_low and reference_high <= high and high - low < mpq(1, 10**40)
    assert replay(to_witness("soft", given().then(value < 1), instance), {}).verdict == "refuted"


def test_numbers_with_equal_enclosures_are_not_equal():
    first, second = (enclose_number(mpq(1), mpq(1, 10**50)) for _ in range(2))
    assert first - first == 0
    with pytest.raises(IntervalPrecisionError):
        bool(first == second)


def test_square_roots_cancel():
    root_2, root_3, nested = compute_root(mpq(2)), compute_root(mpq(3)), compute_root(1 + compute_root(mpq(5)))
    assert compute_root(mpq(9, 4)) == mpq(3, 2) and root_2 * root_3 == compute_root(mpq(6)) != root_2 + root_3
    assert compute_root(mpq(1, 8)) * 4 == root_2 and nested * nested - 1 == compute_root(mpq(5))
    with pytest.raises(ArithmeticError):
        compute_root(mpq(-1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m, P: minimum(P, lambda p: total(m.states, lambda s: p(s) * p(s))), "linear"),
        (lambda m, P: minimum(P, lambda p: maximum(m.states, p)), "linear"),
        (lambda m, P: minimum(P, lambda p: maximum(P, lambda q: p.avg(q))), "enclosing"),
        (lambda m, P: exists(P, lambda p: p.distance(lambda s: 0) >= 1), "linear"),
        (lambda m, P: exists(P, lambda p: p.avg(m.V) < 1), "strict"),
        (lambda m, P: exists(P, lambda p: exists(m.states, lambda s: p(s) == 0)), "comparison"),
        (lambda m, P: total(P, lambda p: 1), "only by minimum"),
        (lambda m, P: up_to(parameter("x")), "Natural"),
        (lambda m, P: sequence("V", m.states, start=0, step=lambda V, k: V), "up_to"),
        (lambda m, P: sequence("V", up_to(1), m.states, start=0, step=lambda V, k, s: V(k - 1, s)), "no step number"),
        (lambda m, P: sequence("V", up_to(1), m.states, start=0, step=lambda V, k, s: V + 1), "not a vector"),
        (lambda m, P: sequence("V", up_to(1), m.states, start=0, step=lambda V, s: V(s)), "takes a table, a number"),
        (
            lambda m, P: sequence("V", up_to(1), start=m.discount > 0, step=lambda V, k: V),
            "start of V must be",
        ),
        (lambda m, P: sequence("V", up_to(1), m.policies, start=0, step=lambda V, k, pi: V(pi)), "m.policy"),
        (lambda m, P: logsumexp(m.pairs, m.Q), "one range"),
        (lambda m, P: table("f", P), "indexed by distributions"),
        (lambda m, P: exists(distributions(m.states, m.states), m.states, lambda c, s: c(s) == 0), "two elements"),
    ],
)
def test_unsupported_term_is_refused(build, message):
    m = AnyMdp()
    with pytest.raises(LanguageError, match=message):
        build(m, distributions(m.states))
