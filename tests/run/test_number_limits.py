from functools import reduce

import pytest

from verify.core.terms.constructors import MAX_DEPTH, make_number, make_op
from verify.core.terms.terms import Operator
from verify.errors import ReplayError
from verify.language import AnyMdp, Number, claim, define, exp, forall, given, total
from verify.logic.instances.instance import Instance
from verify.logic.instances.statistics import SearchStatistics
from verify.prove.engine import prove_claim
from verify.run.decide import decide_claim
from verify.run.replay import replay
from verify.sample.engine import sample_instances
from verify.smt.engine import bounded


def create_witness(term, symbols=(), values=None):
    statement = {"sorts": {}, "symbols": symbols, "premises": [], "conclusion": ["lt", term, "0"], "existential": False}
    return {"claim": "large", "evidence": {"elements": {}, "values": values or {}, "statement": statement}}


def create_squaring_witness():
    equations = ["7", *(["mul", ["call", f"y{index}"], ["call", f"y{index}"]] for index in range(50))]
    symbols = [{"name": f"y{i}", "takes": [], "gives": "ℝ", "equation": term} for i, term in enumerate(equations)]
    return create_witness(["call", "y50"], symbols, {symbol["name"]: "7" for symbol in symbols})


def add_terms(terms):
    return reduce(lambda left, right: ["add", left, right], terms)


@pytest.mark.parametrize(
    ("witness", "message"),
    [
        (create_witness(["pow", "7", "1e15"]), "1,048,576 bits"),
        (create_witness(["pow", ["pow", "7", "100000"], "100000"]), "1,048,576 bits"),
        (create_witness(add_terms(["pow", f"1/{n}", "50000"] for n in range(3, 60))), "1,048,576 bits"),
        (create_witness(add_terms([["pow", "2", "450000"]] * 70)), "cost limit"),
        (create_witness(["pow", ["exp", "900000"], "200000"]), "exceeds the limit"),
        (create_witness(["pow", ["exp", "1"], "1e900"]), "an exponent exceeds"),
        (create_witness(["ceil", ["pow", ["exp", "1000"], "20000"]]), "1,048,576 bits"),
        (create_squaring_witness(), "1,048,576 bits"),
    ],
)
def test_replay_rejects_oversized_numbers(witness, message):
    with pytest.raises(ReplayError, match=message):
        replay(witness, {})


@pytest.mark.parametrize(("base", "expected"), [(-1, -1), (0, 0), (1, 1)])
def test_power_accepts_any_exponent_for_trivial_base(base, expected):
    assert Instance().evaluate_term(make_op(Operator.POW, make_number(base), make_number(10**30 + 1))) == expected


@pytest.mark.parametrize("name", ["neg", "abs", "ceil"])
def test_size_checks_compile_at_maximum_depth(name):
    term = reduce(
        lambda inner, _: make_op(name, make_op(Operator.NEG, inner)), range((MAX_DEPTH - 1) // 2), make_number(1)
    )
    assert abs(Instance().evaluate_term(term)) == 1


def square_by_definitions(x):
    return reduce(lambda y, index: define(f"y{index}", lambda: y * y)(), range(40), x)


def nest_powers(x):
    return reduce(lambda y, _: y**8, range(20), x)


@pytest.mark.parametrize("grow", [square_by_definitions, nest_powers])
@pytest.mark.parametrize("factor", [0, 1])
def test_solver_translations_do_not_expand_oversized_terms(grow, factor):
    @claim("large")
    def claim_oversized_number(x: Number):
        return grow(factor * x + 3) <= 5

    assert not bounded(SearchStatistics(claim_oversized_number.statement), 1)
    assert prove_claim(claim_oversized_number).theorem is None


def test_absolute_difference_of_equal_exponentials_is_zero():
    @claim("positive-difference")
    def claim_positive_difference(m: AnyMdp):
        return given(m.rewards_within(1, 3)).then(
            forall(m.pairs, lambda s, a: abs(exp(m.R(s, a)) - exp(m.R(s, a))) > 0)
        )

    assert decide_claim(claim_positive_difference).verdict == "refuted"


def test_softmax_probabilities_are_compared_on_every_instance():
    @claim("equal-softmax")
    def claim_equal_softmax(m: AnyMdp):
        def get_probability(s, a, shift):
            return exp(m.R(s, a) + shift) / total(m.actions_of(s), lambda b: exp(m.R(s, b) + shift))

        return given(m.rewards_within(0, 1)).then(
            forall(m.pairs, lambda s, a: get_probability(s, a, 0) == get_probability(s, a, 1))
        )

    sample_instances(tally := SearchStatistics(claim_equal_softmax.statement), 0, 30)
    assert tally.valid_count and tally.undefined_instance is None and tally.witness is None
