"""`verify.solve` and `verify.coarsest`, with the cases that other tools have got wrong."""

import pytest
import sympy
from sympy import Rational

import verify
from verify.errors import InputError, NoValuesError


def make_model(discount, *choices, **more):
    """Each choice is (state, action, reward, next state or distribution)."""
    document = {
        "discount": discount,
        "states": list(dict.fromkeys(choice[0] for choice in choices)),
        "actions": list(dict.fromkeys(choice[1] for choice in choices)),
        "choices": [
            {"state": s, "action": a, "reward": str(r), "next": t if isinstance(t, dict) else {t: "1"}}
            for s, a, r, t in choices
        ],
    }
    return verify.load(document | more)


def test_solve_discounts_negative_self_loop():
    solved = verify.solve(make_model("9/10", ("s", "a", -10, "s")))
    assert solved.values == {"s": -100}
    assert isinstance(solved.values["s"], sympy.Rational)


def test_solve_detects_only_exact_action_ties():
    close = f"{10**40 - 1}/{10**40}"
    solved = verify.solve(make_model("1/2", ("s", "a", 1, "s"), ("s", "b", 1, "s"), ("s", "c", close, "s")))
    assert solved.optimal_actions == {"s": ["a", "b"]}
    assert solved.q_values == {"s": {"a": 2, "b": 2, "c": 2 - Rational(1, 10**40)}}


@pytest.mark.parametrize("reward", [-1, 1])
@pytest.mark.parametrize("job", [verify.solve, verify.audit, lambda mdp: verify.coarsest(mdp, "q_star")])
def test_solve_rejects_unbounded_reward_at_discount_one(reward, job):
    with pytest.raises(NoValuesError, match="'loop'"):
        job(make_model("1", ("loop", "a", reward, "loop"), blocks=[["loop"]]))


def test_load_rejects_invalid_sum_and_reads_decimals_exactly():
    with pytest.raises(InputError, match="2/3"):
        make_model("1/2", ("s", "a", 0, {"s": "1/3", "t": "1/3"}), ("t", "a", 0, "t"))
    mdp = make_model("1", ("s", "a", -1, {"s": 0.06, "t": 0.94}), ("t", "a", 0, "t"))
    assert verify.solve(mdp).values["s"] == Rational(-50, 47)


def test_solve_returns_proper_policy_at_discount_one():
    solved = verify.solve(make_model("1", ("s", "stay", 0, "s"), ("s", "leave", 1, "end"), ("end", "stay", 0, "end")))
    assert solved.optimal_actions["s"] == ["stay", "leave"]
    assert solved.policy["s"] == "leave"


def test_solve_minimises_and_reports_costs():
    mdp = verify.load(lambda s, a: [(1, s, a)], "1/2", start=0, actions=[3, 5], costs=True)
    solved = verify.solve(mdp)
    assert (solved.values, solved.optimal_actions, solved.start_value) == ({"0": 6}, {"0": ["3"]}, 6)


def test_solve_matches_gymnasium_reference_values():
    pytest.importorskip("gymnasium")
    assert verify.solve(verify.load("gym:FrozenLake-v1", 1)).values["0"] == Rational(14, 17)
    assert verify.solve(verify.load("gym:CliffWalking-v1", "9/10")).start_value == Rational("-7.458134171671")


@pytest.mark.parametrize(("rainy", "sizes"), [(False, [501, 501, 302, 71, 6]), (True, [501, 501, 501, 492, 6])])
def test_coarsest_matches_taxi_reference_sizes(rainy, sizes):
    pytest.importorskip("gymnasium")
    taxi = verify.load("gym:Taxi-v4", "19/20", is_rainy=rainy)
    actual = [verify.coarsest(taxi, kind) for kind in ("model", "q_pi", "q_star", "a_star", "pi_star")]
    assert [len(one.blocks) for one in actual] == sizes
    assert all(one.minimal and verify.audit(taxi, one).types[one.type] for one in actual)


def test_q_star_abstract_mdp_preserves_values():
    mdp = verify.load("domain:coffee")
    values = verify.solve(mdp).values
    assert verify.solve(verify.coarsest(mdp, "q_star").abstract).values.items() <= values.items()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("qstar", {}, "did you mean 'q_star'"),
        ("q_star_eps", {}, "needs its eps"),
        ("q_star_eps", {"eps": -1}, "0 or more"),
        ("buckets", {"width": 0}, "positive"),
        ("model", {"eps": 1}, "eps belongs to"),
        ("pi_star", {"effort": 0}, "effort"),
    ],
)
def test_coarsest_rejects_invalid_arguments(kind, options, message):
    with pytest.raises(InputError, match=message):
        verify.coarsest(make_model("0", ("s", "a", 0, "s")), kind, **options)


def test_api_rejects_path_as_model():
    with pytest.raises(InputError, match=r"verify\.load"):
        verify.solve("model.json")


@pytest.mark.parametrize("is_cyclic", [False, True])
@pytest.mark.parametrize("size", [30, 300])
def test_solve_returns_same_values_with_and_without_merging(size, is_cyclic):
    """Pairs of bisimilar states on a path; the size and the cycle decide whether `solve` merges them."""

    def build_row(state):
        target = state // 2 * 2 - 2 if state > 1 else (size - 2 if is_cyclic else 0)
        return [int(column == target) for column in range(size)]

    mdp = verify.load(([list(map(build_row, range(size)))], [[int(s < 2)] for s in range(size)]), "1/2")
    first_value = 1 / (1 - Rational(1, 2) ** (size // 2 if is_cyclic else 1))
    assert list(verify.solve(mdp).values.values()) == [first_value / 2 ** (s // 2) for s in range(size)]
