"""The front end builds what was written, or refuses it with the fix."""

from fractions import Fraction

import pytest

from tests.logic.models import build_model, evaluate_on_model
from verify.core.evaluation.evaluate import Outcome, evaluate_statement
from verify.errors import InputError, LanguageError
from verify.language import (
    AnyMdp,
    Distribution,
    Example,
    NonNegative,
    Number,
    Positive,
    Setting,
    Undiscounted,
    claim,
    computed,
    count,
    distribution,
    exists,
    forall,
    given,
    ite,
    kernel,
    labellings,
    maps,
    maximum,
    minimum,
    parameter,
    partition,
    quantity,
    same_buckets,
    table,
    total,
)
from verify.logic.printing.listing import render_definition_lines, render_statement_lines
from verify.prove.engine import prove_claim

# Three absorbing states with rewards 0, 1 and 2, so V* is 0, 2 and 4.
LADDER = build_model("1/2", {0: (0, 0)}, {0: (1, 1)}, {0: (2, 2)})
# At discount 1, waiting is greedy but never collects the reward.
WAIT_OR_EXIT = build_model(1, {0: (0, 0), 1: (1, 1)}, {0: (0, 1)})


def get_outcomes(statement, *models, **values):
    return [evaluate_statement(statement, instance) for instance in Example(models, values).iter_instances(statement)]


def get_states_above(m, bound):
    return m.states.where(lambda s: m.V(s) > bound)


def count_with_loop_variable(m):
    ranges = [m.states.where(lambda s: m.V(s) > k) for k in (0, 2)]  # noqa: B023
    return 10 * count(ranges[0]) + count(ranges[1])


def count_pairs_with_loop_variable(m):
    ranges = [m.pairs.where(lambda s, a: m.R(s, a) > k) for k in (0, 1)]  # noqa: B023
    return 10 * count(ranges[0]) + count(ranges[1])


def average_with_loop_variable(m):
    weights = [Distribution(m.states, lambda s: k) for k in (1, 2)]  # noqa: B023
    return weights[0].avg(m.V)


def compute_with_loop_variable(m):
    results = [computed("c", by=lambda _: k, uses=(), meaning="k")() for k in (1, 2)]  # noqa: B023
    return 10 * results[0] + results[1]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (count_with_loop_variable, 21),
        (count_pairs_with_loop_variable, 21),
        (average_with_loop_variable, 6),
        (compute_with_loop_variable, 12),
        (lambda m: Distribution(get_states_above(m, 2), lambda s: 1).avg(m.V), 4),
        (lambda m: total(m.states, Distribution(get_states_above(m, 0), lambda s: 1)), 2),
        (lambda m: count(maps(m.states, get_states_above(m, 0))), 8),
        (lambda m: count(maps(get_states_above(m, 0), m.states)), 9),
        (lambda m: count(labellings(m)), 5),
        (lambda m: count(labellings(m, get_states_above(m, 0))), 4),
        (lambda m: total(labellings(m), lambda phi: count(phi.blocks)), 10),
        (lambda m: Distribution(labellings(m), lambda phi: Fraction(1, 5)).avg(lambda phi: phi.size), 2),
        (lambda m: minimum(labellings(m), lambda phi: phi.blocks, lambda phi, b: count(phi.members(b))), 1),
        (lambda m: minimum(m.pairs.where(lambda s, a: m.R(s, a) > 0), m.R), 1),
        (lambda m: maximum(m.states, lambda s: get_states_above(m, m.V(s)), lambda s, t: m.V(s)), 2),
        (lambda m: maximum(m.states, m.variant("myopic", discount=0).V), 2),
        (lambda m: maximum(m.states, m.variant("far", discount=Fraction(3, 4)).V), 8),
        (lambda m: maximum(m.states, m.derived("zero", reward=0).V), 0),
        (lambda m: maximum(m.states, m.derived("flat", reward=m.discount).V), 1),
    ],
)
def test_term_evaluates_to_expected_value(build, expected):
    assert evaluate_on_model(LADDER, build) == expected


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda m: given().then(m.phi.is_model) and m.phi.is_q_star, "on a statement"),
        (lambda m: given().then(m.phi.is_model) == given().then(m.phi.is_q_star), "cannot be compared"),
        (lambda m: not m.states, "no truth value"),
        (lambda m: m.pairs or m.states, "no truth value"),
        (lambda m: len(m.pairs), "no fixed size"),
        (lambda m: bool(distribution("p", m.states)), "no truth value"),
        (lambda m: bool(m.phi), "no truth value"),
        (lambda m: m.phi == partition(m), "same_as"),
        (lambda m: table("f", m.states) != table("g", m.states), "element by element"),
        (lambda m: m.states == get_states_above(m, 0), "membership"),
        (lambda m: partition(m, "ψ").quotient(m.weights), "weights of ψ"),
        (lambda m: m.phi.of(AnyMdp()), "same states"),
        (lambda m: m.variant("2", rewards=0), "derived"),
        (lambda m: m.variant("2", discount=2), r"in \[0, 1\]"),
        (lambda m: m.phi.weights(per_action=m.actions), "True or False"),
        (lambda m: table("f", m.states, values=int), "values must be"),
        (lambda m: parameter("c", lambda c: c > 1), "such_that="),
        (lambda m: forall(m.states, lambda s: distribution("μ", m.actions_of(s)).avg(lambda a: 1) == 1), "kernel"),
        (lambda m: forall(m.states, lambda s: parameter("c", such_that=lambda c: c > m.V(s)) > 0), "whole claim"),
    ],
)
def test_front_end_rejects_invalid_construct(build, advice):
    with pytest.raises(LanguageError, match=advice):
        build(Setting())


def get_closeness_partition(m, bound, **options):
    return partition(m, "ψ", by=lambda s, t: abs(m.V(s) - m.V(t)) <= bound, **options)


@pytest.mark.parametrize(
    ("build", "satisfied", "violated", "values"),
    [
        (lambda m, c: get_closeness_partition(m, c).size, 1, 2, {}),
        (lambda m, c: m.V(table("x", values=get_states_above(m, c))()), 3, 4, {"x": 2}),
        (lambda m, c: distribution("p", get_states_above(m, c)).avg(m.V), 3, 4, {"p": [0, 0, 1]}),
        (lambda m, c: maximum(m.states, m.derived("d", discount=c).V), 0, Fraction(-1, 2), {}),
        (lambda m, c: count(m.derived("d", offers=lambda s, a: m.R(s, a) >= c).pairs), 0, 1, {}),
        (
            lambda m, c: total(
                m.pairs,
                m.states,
                m.derived("d", next=lambda s, a: Distribution(m.states, lambda t: ite(s == t, c, 0))).P,
            ),
            1,
            2,
            {},
        ),
        (
            lambda m, c: total(
                m.states, quantity("x", m.states, lambda x, s: 0 + c * make_self_loop_distribution(m, s).avg(x))
            ),
            0,
            1,
            {},
        ),
    ],
)
def test_construct_precondition_creates_obligation(build, satisfied, violated, values):
    m, c = AnyMdp(), Number("c")
    statement = given(m.rewards_within(0, 2), maximum(m.states, m.V) >= 0).then(build(m, c) >= 0)
    assert get_outcomes(statement, LADDER, c=satisfied, **values) == [Outcome.HOLDS]
    assert get_outcomes(statement, LADDER, c=violated, **values) == [Outcome.UNDEFINED]


def make_self_loop_distribution(m, state):
    return Distribution(m.states, lambda t: ite(t == state, 1, 0))


def test_partition_assumes_equivalence_only_if_requested():
    m = AnyMdp()
    statement = given().then(get_closeness_partition(m, 2, assume_equivalence=True).size >= 1)
    assert get_outcomes(statement, LADDER) == [Outcome.EXCLUDED]


def test_requirement_creates_proof_obligation():
    @claim("non-empty")
    def claim_nonempty_range(m: AnyMdp):
        return m.V(table("x", values=get_states_above(m, 0))()) > 0

    @claim("guarded")
    def claim_guarded_range(m: AnyMdp):
        x = table("x", values=get_states_above(m, 0))()
        return given(exists(m.states, lambda s: m.V(s) > 0)).then(m.V(x) > 0)

    @claim("buckets")
    def claim_bucket_actions(m: AnyMdp, d: NonNegative):
        return forall(partition(m, by=same_buckets(m, d)).pairs, m.has_same_actions)

    @claim("positive-buckets")
    def claim_positive_bucket_width(m: AnyMdp, d: NonNegative):
        return given(d > 0).then(forall(partition(m, by=same_buckets(m, d)).pairs, m.has_same_actions))

    proved = [
        prove_claim(each, ()).theorem is not None
        for each in (claim_nonempty_range, claim_guarded_range, claim_bucket_actions, claim_positive_bucket_width)
    ]
    assert proved == [False, True, False, True]


def test_optimal_policy_is_optimal_at_derived_discount_one():
    m = AnyMdp()
    derived = m.derived("one", discount=1)
    statement = given().then(derived.is_optimal(derived.optimal_policy()))
    discounted = build_model(0, {0: (0, 0), 1: (1, 1)}, {0: (0, 1)})
    assert get_outcomes(statement, discounted) == [Outcome.EXCLUDED, Outcome.HOLDS]


def test_occupancy_is_undefined_at_discount_one():
    m = Undiscounted()
    pi = m.policy()
    statement = given().then(forall(m.states, lambda s: total(m.states, m.occupancy(pi, s)) == 1))
    assert set(get_outcomes(statement, WAIT_OR_EXIT)) == {Outcome.UNDEFINED}
    assert get_outcomes(statement, LADDER) == [Outcome.HOLDS]


def test_number_type_restricts_table_values():
    m = AnyMdp()
    statement = given().then(total(m.states, table("f", m.states, values=NonNegative)) >= 0)
    assert get_outcomes(statement, f=[1, -2, 0]) == [Outcome.EXCLUDED]


def test_kernel_returns_distribution_over_last_range():
    @claim("mixture")
    def mixture(m: AnyMdp):
        mu = kernel("mu", m.pairs)
        return forall(m.states, lambda s: mu(s).avg(lambda a: m.R(s, a)) <= 1)

    mdp = build_model(0, {0: (0, 0), 1: (1, 1)}, {0: (0, 1)})
    assert get_outcomes(mixture.statement, mdp, mu=[[0, 1], [1, 0]]) == [Outcome.HOLDS]
    assert get_outcomes(mixture.statement, mdp, mu=[[0, 1], [0, 1]]) == [Outcome.EXCLUDED]


def test_default_value_fixes_parameter():
    @claim("default")
    def claim_default_value(k: Number = 2, offset=1):
        return k + offset == 3

    @claim("invalid-default")
    def claim_invalid_default(k: Positive = 0):
        return k > 0

    assert get_outcomes(claim_default_value.statement) == [Outcome.HOLDS]
    with pytest.raises(LanguageError, match="not a constant Positive"):
        claim_invalid_default.statement  # noqa: B018


def load_claims(source):
    namespace = {"__name__": "user_claims"}
    exec("from verify.language import *\n" + source, namespace)
    return namespace["__claims__"]


LOOP = """
config = {{}}
for k in (1, 2):
    config["k"] = k
    @claim(f"c{{k}}")
    def stated():
        return {formula}
{helper}
"""


@pytest.mark.parametrize(
    ("formula", "helper"),
    [("is_one(k)", "def is_one(x): return ceil(x) == 1"), ("is_one()", "def is_one(): return ceil(k) == 1")],
)
def test_deferred_claim_captures_loop_variable_at_decoration(formula, helper):
    claims = load_claims(LOOP.format(formula=formula, helper=helper))
    assert [get_outcomes(each.statement) for each in claims] == [[Outcome.HOLDS], [Outcome.FAILS]]


@pytest.mark.parametrize(
    ("formula", "helper"),
    [("is_one()", "def is_one(): return ceil(config['k']) == 1"), ("ceil(bound) == 1", "    bound = k")],
)
def test_deferred_claim_rejects_unrestorable_bindings(formula, helper):
    with pytest.raises(LanguageError, match="above the claim"):
        load_claims(LOOP.format(formula=formula, helper=helper))[0].statement  # noqa: B018


@claim("two-mdps")
def claim_two_mdps(m: AnyMdp, n: AnyMdp):
    return given(n.is_optimal(n.policy("rho"))).then(maximum(m.states, m.V) > maximum(n.states, n.V))


def test_example_has_one_model_per_mdp():
    small = build_model(0, {0: (1, 0)})
    assert get_outcomes(claim_two_mdps.statement, LADDER, small) == [Outcome.HOLDS]
    assert get_outcomes(claim_two_mdps.statement, small, LADDER) == [Outcome.FAILS]
    with pytest.raises(InputError, match="no value for offers′"):
        get_outcomes(claim_two_mdps.statement, LADDER)


def test_quantity_names_inherit_mdp_prime_suffix():
    text = "\n".join(
        [*render_statement_lines(claim_two_mdps.statement), *render_definition_lines(claim_two_mdps.statement)]
    )
    assert "a policy on S′" in text
    assert "max[s ∈ S′](V*′(s)) < max[s ∈ S](V*(s))" in text


def test_example_takes_a_policy_as_a_list():
    m = AnyMdp()
    pi = m.policy("pi")
    statement = given().then(forall(m.states, lambda s: m.V_pi(pi, s) <= 3))
    assert get_outcomes(statement, LADDER, pi=[0, 0, 0]) == [Outcome.FAILS]
