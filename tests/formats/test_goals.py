import json
import random
from fractions import Fraction
from itertools import product
from math import inf
from pathlib import Path

import pytest
import sympy

from tests.formats.models import load_json, load_text, make_choice, make_document
from verify import InputError, load, solve
from verify.cli.models import solve_model

WALK = """mdp
const int N = 4; const double limit = 0.3;
formula scaled = 0.1*x;
module walk
  x : [0..N] init 0;
  [step] x<N -> 0.5:(x'=x+1) + 0.5:true;
  [wait] true -> true;
endmodule
label "edge" = scaled >= limit & scaled <= limit;
rewards [step] true : 1; endrewards
"""


def generate_table(seed):
    generator = random.Random(seed)
    size = generator.randint(2, 5)
    return {
        state: {
            action: [(Fraction(1, len(targets)), target, reward) for target in targets]
            for action in range(2)
            for targets in [generator.choices(range(size), k=generator.randint(1, 2))]
            for reward in [generator.choice([0, 0, 1, 3])]
        }
        for state in range(size)
    }


def evaluate_policy(table, policy):
    """Return the probability of reaching state 0, and the expected total until then, per state."""
    size, reaching = len(table), {0}
    for _ in table:
        reaching |= {s for s in table if any(target in reaching for _, target, _ in table[s][policy[s]])}
    matrix, right_sides = sympy.eye(size), sympy.zeros(size, 2)
    right_sides[0, 0] = 1
    for state in reaching - {0}:
        for probability, target, reward in table[state][policy[state]]:
            matrix[state, target] -= probability
            right_sides[state, 1] = reward
    rows = matrix.LUsolve(right_sides).tolist()
    return {"probability": [p for p, _ in rows], "reward": [total if p == 1 else inf for p, total in rows]}


@pytest.mark.parametrize("seed", range(60))
def test_values_equal_brute_force_over_policies(seed):
    table = generate_table(seed)
    results = [evaluate_policy(table, (0, *policy)) for policy in product(range(2), repeat=len(table) - 1)]
    for objective, costs in product(("probability", "reward"), (False, True)):
        expected = [(min if costs else max)(result[objective][state] for result in results) for state in table]
        solved = solve(load(table, target="0", objective=objective, costs=costs))
        assert [solved.values.get(str(state), inf) for state in table] == expected
        policy = [int(solved.policy.get(str(state), 0)) for state in table]
        attained = evaluate_policy(table, policy)[objective]
        assert all(attained[state] == expected[state] for state in table if expected[state] != inf)


def test_terminated_transition_reaches_the_state_that_it_names(tmp_path):
    text = "s,a,next,p,r,done\nx,go,won,1/4,0,true\nx,go,lost,3/4,0,true\n"
    table = {0: {0: [(0.25, 1, 0, True), (0.75, 2, 0, True)]}, 1: {}, 2: {}}
    for mdp in (
        load_text(tmp_path, text, discount=1, target="won", objective="probability", start="x"),
        load(table, target="1", objective="probability", start=0),
    ):
        assert solve(mdp).start_value == Fraction(1, 4)
    with pytest.raises(InputError, match="next state outside the model"):
        load(lambda state, action: [(1, (1,), 0, True)], start=[(0,)], actions=["go"], target="x0=1")


def load_chain(**options):
    states = ["a", "b", "c", "d"]
    choices = [make_choice(s, "go", -1, **{t: 1}) for s, t in zip(states, "bcdd", strict=True)]
    variables = {"x": [0, 1, 2, 3], "sky": ["sun", "rain", "sun", None], "on": [True, False, False, True]}
    return load_json(make_document(states=states, actions=["go"], choices=choices, variables=variables), **options)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("c", "c"),
        ("0.1*x == 0.3", "d"),
        ("!x=1 & x<3 | false", "ac"),
        ("x-1-1 = 0", "c"),
        ("not on and mod(-x, 2) = 1", "b"),
        ('sky != "sun"', "b"),
        ("on => x>0", "bcd"),
        ("(on ? x : 2*x) >= max(3, 1)", "cd"),
        ("on <=> x>1", "bd"),
    ],
)
def test_condition_selects_states(target, expected):
    values = solve(load_chain(target=target, objective="probability", discount=0)).values
    assert "".join(state for state, value in values.items() if value == 1) == expected


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("y=1", "unknown label or variable 'y'"),
        ("x+1", "neither true nor false"),
        ("1/x>0", "neither true nor false in state 'a'"),
        ("0<x<2", "chained"),
        ("(x=1", "expected '\\)', not the end"),
        ("", "expected a name"),
        ("sky=snow", "unknown label or variable 'snow'"),
        ("(" * 400, "limit"),
    ],
)
def test_invalid_condition_is_rejected(target, message):
    with pytest.raises(InputError, match=message):
        load_chain(target=target)


def test_negative_rewards_count_only_policies_that_reach_the_target():
    assert solve(load_chain(target="c")).values == {"a": -2, "b": -1, "c": 0}
    with pytest.raises(InputError, match="from state 'd' is infinite"):
        load_chain(target="c", start="d")


@pytest.mark.parametrize("target", ["edge", '"edge"', "scaled = limit", "x = N-1", "x=3"])
def test_prism_target_is_exact(tmp_path, capsys, target):
    (path := tmp_path / "walk.prism").write_text(WALK)
    solve_model([str(path), "--costs", "--target", target, "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["values"] == {"x=0": "6", "x=1": "4", "x=2": "2", "x=3": "0"}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"op": "Emin", "exp": 3, "accumulate": ["steps"], "reach": "done"}, 12),
        ({"op": "Pmax", "exp": {"op": "F", "exp": "done"}}, 1),
        ({"op": "Pmin", "exp": {"op": "U", "left": {"op": "=", "left": "x", "right": 0}, "right": "done"}}, 0),
        ({"op": "Pmax", "exp": {"op": "F", "exp": "done", "step-bounds": {"upper": 1}}}, None),
    ],
)
def test_only_jani_property_is_the_default_goal(tmp_path, query, expected):
    pytest.importorskip("stormpy")
    stay = {"location": "l", "probability": {"exp": 0.5}}
    move = stay | {"assignments": [{"ref": "x", "value": {"op": "+", "left": "x", "right": 1}}]}
    edge = {"location": "l", "guard": {"exp": {"op": "<", "left": "x", "right": 2}}, "destinations": [stay, move]}
    location = {"name": "l", "transient-values": [{"ref": "done", "value": {"op": "=", "left": "x", "right": 2}}]}
    expression = {"op": "filter", "fun": "values", "states": {"op": "initial"}, "values": query}
    model = {
        "jani-version": 1,
        "name": "walk",
        "type": "mdp",
        "variables": [
            {"name": "x", "type": "int", "initial-value": 0},
            {"name": "done", "type": "bool", "transient": True, "initial-value": False},
        ],
        "properties": [{"name": "query", "expression": expression}],
        "automata": [{"name": "A", "locations": [location], "initial-locations": ["l"], "edges": [edge]}],
        "system": {"elements": [{"automaton": "A"}]},
    }
    if expected is None:
        with pytest.raises(InputError, match="'query' is not supported"):
            load_text(tmp_path, json.dumps(model), "walk.jani", None)
    else:
        assert solve(load_text(tmp_path, json.dumps(model), "walk.jani", None)).start_value == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"target": "finished & all_coins_equal_1", "objective": "probability", "costs": True}, "49/128"),
        ({"target": "finished & !agree", "objective": "probability"}, "13/120"),
        ({"target": "finished"}, "75"),
        ({"target": "finished", "costs": True}, "48"),
    ],
)
def test_consensus_matches_the_quantitative_verification_benchmark_set(options, expected):
    stormpy = pytest.importorskip("stormpy")
    path = Path(stormpy.__file__).parent / "examples/files/mdp/coin2.nm"
    assert str(solve(load(path, K=2, **options)).start_value) == expected


@pytest.mark.parametrize(
    "target", ['"wear (%)" > 50', '"is worn"', "is worn", '"2nd colour" = "dark red"', '!("wear (%)" = 0)']
)
def test_target_quotes_variables_that_are_not_identifiers(target):
    variables = {"wear (%)": [0, 80], "is worn": [False, True], "2nd colour": ["blue", "dark red"]}
    choices = [{"state": "s", "action": "a", "reward": 3, "next": {"t": 1}}]
    document = {"states": ["s", "t"], "actions": ["a"], "choices": choices, "variables": variables}
    assert solve(load(document, target=target)).values == {"s": 3, "t": 0}
