from itertools import pairwise

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import verify
from verify import language
from verify.core.numbers.rationals import mpq
from verify.formats.document import to_document
from verify.mdp.solve import solve_mdp
from verify.papers import load_catalogue
from verify.papers.abel.theorem_3_2 import claim_loss_bound
from verify.run.replay import replay
from verify.strategies import instances, mdps

ABSTRACTION_TYPES = ["model", "q_pi", "q_star", "a_star", "pi_star"]


def compute_q_rows(mdp):
    solution = solve_mdp(mdp)
    q_values = (solution.q[choice] for choice in range(len(mdp.sparse.action)))
    return [{action: next(q_values) for action in state_choices} for state_choices in mdp.choices]


@pytest.mark.parametrize("abstraction_type", ABSTRACTION_TYPES)
@settings(max_examples=40)
@given(data=st.data(), every_action=st.booleans())
def test_mdps_blocks_have_requested_type(abstraction_type, data, every_action):
    mdp = data.draw(mdps(abstraction_type, every_action=every_action))
    assert verify.audit(mdp).types[abstraction_type]
    assert len(set(mdp.blocks)) < len(mdp.states) and min(mdp.weights) > 0


@pytest.mark.parametrize(("finer_type", "abstraction_type"), list(pairwise(ABSTRACTION_TYPES)))
def test_mdps_generates_type_without_finer_type(finer_type, abstraction_type):
    strategy = mdps(abstraction_type, min_states=3, min_actions=2)
    example = find(
        strategy, lambda mdp: not verify.audit(mdp).types[finer_type], settings=settings(phases=["generate"])
    )
    assert verify.audit(example).types[abstraction_type]


@settings(max_examples=40)
@given(mdps("q_star_eps", eps="1/3", every_action=False), mdps("q_star_buckets", eps="1/3"))
def test_mdps_approximate_blocks_respect_eps(eps_mdp, bucket_mdp):
    for mdp, is_equivalent in (
        (eps_mdp, lambda x, y: abs(x - y) <= mpq(1, 3)),
        (bucket_mdp, lambda x, y: -3 * x // 1 == -3 * y // 1),
    ):
        rows = list(zip(mdp.blocks, compute_q_rows(mdp), strict=True))
        for left, right in ((left, right) for b, left in rows for c, right in rows if b == c):
            assert left.keys() == right.keys() and all(is_equivalent(left[a], right[a]) for a in left)


@given(mdps(min_states=2, max_states=3, max_actions=2, discount=0.9, every_action=False))
def test_mdps_generates_valid_model_of_requested_size(mdp):
    assert verify.load(to_document(mdp)).choices == mdp.choices
    assert mdp.discount == mpq(9, 10) and mdp.blocks is None
    assert len(mdp.states) in (2, 3) and len(mdp.actions) <= 2


@settings(max_examples=3)
@given(mdps("model", min_states=40, max_states=40, min_actions=5, max_actions=5))
def test_mdps_supports_maximum_size(mdp):
    assert len(mdp.choices) == 40


def test_mdps_failure_shrinks_and_prints_model_file():
    @given(mdps())
    def assert_nonnegative_rewards(mdp):
        assert all(reward >= 0 for state_choices in mdp.choices for reward, _ in state_choices.values())

    with pytest.raises(AssertionError) as failure:
        assert_nonnegative_rewards()
    [model_note] = [note for note in failure.value.__notes__ if '"choices"' in note]
    assert len(verify.load(model_note.encode()).states) <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"abstraction": "Q*"}, "abstraction must be one of"),
        ({"min_states": 7}, "above max_states"),
        ({"max_actions": 0}, "max_actions must be a whole number"),
        ({"max_states": 1000}, "at most 200"),
        ({"discount": 1}, "below 1"),
        ({"eps": 0}, "eps must be"),
    ],
)
def test_mdps_error_names_invalid_argument(arguments, message):
    with pytest.raises(verify.InputError, match=message):
        mdps(**arguments)


@settings(max_examples=40)
@given(instances(claim_loss_bound, max_states=4, max_actions=2))
def test_instances_satisfy_premises(instance):
    mdp, eps = instance.mdp, instance.get_value("eps")
    rows = list(zip(mdp.blocks, compute_q_rows(mdp), strict=True))
    assert all(abs(left[a] - right[a]) <= eps for b, left in rows for c, right in rows if b == c for a in left)
    assert instance.holds and len(mdp.states) <= 4 and len(mdp.actions) <= 2
    assert instance.get_value("V*", 0) == max(rows[0][1].values())


def test_instances_satisfy_premises_that_sampling_misses():
    @language.claim("test.system")
    def claim_linear_system(x: language.Number, y: language.Number):
        return language.given(17 * x + 3 * y == 1001, 5 * x - 19 * y == 77).then(x > y)

    instance = find(instances(claim_linear_system), lambda _: True)
    assert 17 * instance.get_value("x") + 3 * instance.get_value("y") == 1001 and instance.mdp is None
    with pytest.raises(verify.InputError, match="x takes 0 arguments, not 1"):
        instance.get_value("x", 0)


def test_instances_failure_prints_replayable_witness():
    [false_claim] = [entry for entry in load_catalogue() if entry.id == "li.2.strict-astar"]

    @settings(max_examples=300, phases=["generate"])
    @given(instances(false_claim))
    def assert_no_witness(instance):
        assert instance.holds != false_claim.statement.existential

    with pytest.raises(AssertionError) as failure:
        assert_no_witness()
    [witness_note] = [note for note in failure.value.__notes__ if '"evidence"' in note]
    assert replay(witness_note.encode(), {false_claim.id: false_claim}).known


def test_instances_error_names_unsatisfiable_premises():
    @language.claim("test.empty")
    def claim_empty_premises(x: language.Number):
        return language.given(x * x < 0).then(x > 0)

    with pytest.raises(verify.InputError, match=r"satisfies the premises of test\.empty"):
        instances(claim_empty_premises)
