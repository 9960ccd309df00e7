import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given as for_each
from hypothesis import settings
from hypothesis import strategies as st

from tests.logic.models import build_model
from verify.core.evaluation.evaluate import evaluate_statement, get_witness_outcome
from verify.errors import InputError, ReplayError
from verify.language import (
    Example,
    Number,
    Setting,
    Tasks,
    Undiscounted,
    claim,
    computed,
    define,
    exists,
    finite_set,
    forall,
    given,
    maximum,
    quantity,
    table,
)
from verify.logic.instances import instance as instance_module
from verify.papers.abel.theorem_3_2 import claim_loss_bound_tight
from verify.run.evidence import build_replayed_witness
from verify.run.replay import replay
from verify.run.witness import encode_witness


def build_witness(stated, example):
    instance = next(
        i
        for i in example.iter_instances(stated.statement)
        if evaluate_statement(stated.statement, i) is get_witness_outcome(stated.statement)
    )
    return json.loads(encode_witness(build_replayed_witness(stated, instance)[0]))


TIGHT = build_witness(claim_loss_bound_tight, claim_loss_bound_tight.examples()[0])


def replay_document(document, *known):
    return replay(json.dumps(document).encode(), {stated.id: stated for stated in known})


def list_leaf_paths(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from list_leaf_paths(inner, (*path, key))
    else:
        yield path, value


def replace_value(document, path, value):
    document = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


@pytest.mark.parametrize("known", [(), (claim_loss_bound_tight,)], ids=["from the file alone", "against the claim"])
def test_replay_calls_no_solver(known, monkeypatch):
    for solver in ("compute_optimal_values", "solve_fixed_point"):
        monkeypatch.delattr(instance_module, solver)
    replayed = replay_document(TIGHT, *known)
    assert (replayed.verdict, replayed.known, replayed.claim_id) == (
        "witnessed",
        bool(known),
        claim_loss_bound_tight.id,
    )


def test_replay_rejects_changed_or_missing_value():
    stored = list(list_leaf_paths(TIGHT["evidence"]["values"], ("evidence", "values")))
    assert len(stored) > 40
    for path, old in stored:
        other = not old if isinstance(old, bool) else "good,good" if "," in old else "77/10"
        for new in (other, ...):
            with pytest.raises(ReplayError):
                replay_document(replace_value(TIGHT, path, new), claim_loss_bound_tight)


def test_replay_rejects_changed_model_number():
    paths = [("discount",), *(("choices", i, "reward") for i in range(len(TIGHT["choices"])))]
    edits = [replace_value(TIGHT, path, "1/7") for path in paths]
    edits.append(replace_value(TIGHT, ("choices", 0, "next"), {"gloom": "1"}))
    edits.append(replace_value(TIGHT, ("weights",), ...))
    edits.append(
        replace_value(replace_value(TIGHT, ("weights",), ...), ("blocks",), [["gloom", "rest"], ["hype", "trap"]])
    )
    edits.append(replace_value(replace_value(TIGHT, ("weights",), ...), ("blocks",), ...))
    for edit in edits:
        with pytest.raises(ReplayError):
            replay_document(edit, claim_loss_bound_tight)


@pytest.mark.parametrize(
    ("eps", "message"),
    [
        ("1/2", r"a premise fails: at s = gloom, t = trap, a = good, .* is false: 1 > 1/2"),
        ("2", "conclusion fails"),
        ("0", "a condition fails"),
    ],
)
def test_replay_error_names_violated_formula(eps, message):
    with pytest.raises(ReplayError, match=message):
        replay_document(replace_value(TIGHT, ("evidence", "values", "eps"), eps), claim_loss_bound_tight)


def test_replay_rejects_mismatched_statement():
    weakened = replace_value(TIGHT, ("evidence", "statement", "conclusion"), True)
    assert not replay_document(weakened).known
    with pytest.raises(ReplayError, match="not that of the claim"):
        replay_document(weakened, claim_loss_bound_tight)


def test_replay_rejects_unknown_values():
    for path in [("extra",), ("V*", "nowhere"), ("V", "good,good,good,good")]:
        with pytest.raises(ReplayError):
            replay_document(replace_value(TIGHT, ("evidence", "values", *path), "5"), claim_loss_bound_tight)


def test_replay_rejects_spurious_solution_at_discount_one():
    @claim("never-gains")
    def claim_negative_values(m: Undiscounted):
        return forall(m.states, lambda s: m.V(s) < 0)

    document = build_witness(claim_negative_values, Example([build_model(1, {0: (0, 0), 1: (-1, 1)}, {0: (0, 1)})]))
    assert replay_document(document).verdict == "refuted"
    for spurious in ("5", "-1"):
        with pytest.raises(ReplayError, match="not the solution"):
            replay_document(replace_value(document, ("evidence", "values", "V*", "s0"), spurious))


def test_replay_rejects_equation_without_unique_solution():
    @claim("halves")
    def claim_scaled_fixed_point(m: Setting):
        return quantity("X", lambda X: X() * m.discount * 2)() > 0

    document = build_witness(claim_scaled_fixed_point, Example([build_model("1/4", {0: (0, 0)})]))
    with pytest.raises(ReplayError, match="undefined"):
        replay_document(replace_value(document, ("discount",), "1/2"))


def test_replay_recomputes_computed_quantity_from_claim():
    @claim("few-states")
    def claim_state_limit(m: Setting):
        size = computed("size", by=lambda instance: instance[m.states.sort], uses=m.symbols, meaning="the states")
        return size() < 1

    document = build_witness(claim_state_limit, Example([build_model(0, {0: (0, 0)})]))
    with pytest.raises(ReplayError, match="size is stored as 2"):
        replay_document(replace_value(document, ("evidence", "values", "size"), "2"), claim_state_limit)
    with pytest.raises(InputError, match="Python code"):
        replay_document(document)


def test_replay_requires_model_to_equal_first_task():
    @claim("all-poor")
    def claim_negative_mean_value(tasks: Tasks):
        return tasks.distribution.avg(lambda k: maximum(tasks.mdp.states, tasks(k).V)) < 0

    document = build_witness(
        claim_negative_mean_value, Example([build_model(0, {0: (reward, 0)}) for reward in (0, 1)], {"D": [0, 1]})
    )
    with pytest.raises(ReplayError, match="first of the stored tasks"):
        replay_document(replace_value(document, ("choices", 0, "reward"), "3"))
    moves = [symbol.get("role") for symbol in document["evidence"]["statement"]["symbols"]].index("transition")
    with pytest.raises(ReplayError, match="first of the stored tasks"):
        replay_document(replace_value(document, ("evidence", "statement", "symbols", moves, "domain"), False))


def test_witness_round_trips_arbitrary_action_names():
    @claim("some-gain")
    def claim_positive_value(m: Setting):
        pi = m.policy()
        return given().sometimes(exists(m.states, lambda s: m.V_pi(pi, s) > 0))

    plain = build_model(0, {0: (0, 0), 1: (1, 0)}, {0: (0, 0), 1: (0, 0)})
    odd = type(plain)(["<s>", "a|b"], ["left,up", '"\\'], plain.discount, plain.choices)
    assert replay_document(build_witness(claim_positive_value, Example([odd]))).verdict == "witnessed"


def test_replay_rejects_statement_over_work_limit():
    formula = True
    for _ in range(40):
        formula = ["bind", "forall", "S", True, formula]
    with pytest.raises(InputError, match="steps"):
        replay_document(replace_value(TIGHT, ("evidence", "statement", "conclusion"), formula))


INVALID_VALUES = st.sampled_from(
    [..., None, True, False, 0, 1, 7, "", "S", "A", "ℝ", "V*", "1/0", "max", "policy", [], {}, ["S", "A"]]
)


@settings(max_examples=150)
@for_each(data=st.data())
def test_corrupt_witness_replays_or_raises_verify_error(data):
    path, _ = data.draw(st.sampled_from(list(list_leaf_paths(TIGHT))))
    damaged = replace_value(
        TIGHT, path[: data.draw(st.integers(max(1, len(path) - 2), len(path)))], data.draw(INVALID_VALUES)
    )
    with suppress(ReplayError, InputError):
        assert replay_document(damaged).verdict == "witnessed"


@claim("sparse")
def claim_sparse(x: Number):
    things = finite_set("things")
    marked, picked = table("marked", things, values=bool), table("picked", values=things)
    doubled = define("doubled", things, lambda _: 2 * x)
    growth = quantity("growth", lambda growth: 1 / x + growth() / 2)
    return marked(picked()) & (doubled(picked()) > 0) & (growth() > 9)


def build_sparse_witness(x):
    return build_witness(claim_sparse, Example([], {"x": x, "marked": [True], "picked": 0}))


@pytest.mark.parametrize(
    ("path", "new", "error", "message"),
    [
        (("format",), 99, InputError, "format .*99"),
        (("evidence",), ..., InputError, "not a witness"),
        (("evidence", "elements", "things"), [], InputError, "things must have from 1"),
        (("evidence", "elements", "things"), [f"x{i}" for i in range(1001)], InputError, "1,000 elements"),
        (("evidence", "elements", "things"), ..., ReplayError, "elements lack things"),
        (("evidence", "values", "x"), ..., ReplayError, "values lack x"),
        (("evidence", "values", "x"), None, ReplayError, "no value for x$"),
        (("evidence", "values", "marked", "x0"), "false", InputError, r"marked\(x0\): .* is not a value"),
        (("evidence", "values", "marked", "x0"), "x0", InputError, "is not a value"),
        (("evidence", "values", "picked"), False, InputError, "is not a value"),
        (("evidence", "values", "picked"), "x1", InputError, "is not a value"),
        (("evidence", "values", "growth"), None, ReplayError, "undefined on it: it has no value for growth"),
        (("evidence", "values", "growth"), "3", ReplayError, "not the solution"),
        (("evidence", "values", "doubled"), "2", ReplayError, "doubled has no stored value"),
        (("evidence", "values", "doubled", "x0"), ..., ReplayError, r"doubled\(x0\) has no stored value"),
        (("evidence", "values", "doubled", "x1"), "2", ReplayError, r"doubled\(x1\) has no value"),
        (("evidence", "statement", "conclusion"), True, ReplayError, "conclusion holds on it"),
    ],
)
def test_replay_error_names_each_corruption(path, new, error, message):
    with pytest.raises(error, match=message):
        replay_document(replace_value(build_sparse_witness(1), path, new))


def test_replay_accepts_omitted_unsolvable_quantity():
    document = build_sparse_witness(0)
    assert document["evidence"]["values"]["growth"] is None
    assert replay(document, {}).verdict == "refuted"
    with pytest.raises(ReplayError, match="growth has no value"):
        replay_document(replace_value(document, ("evidence", "values", "growth"), "2"))


def test_replay_accepts_omitted_infinite_values():
    @claim("finite")
    def claim_finite_values(m: Undiscounted):
        steps = m.derived("steps", reward=1)
        return (m.discount < 1) & forall(m.states, lambda s: steps.V(s) > 0)

    document = build_witness(claim_finite_values, Example([build_model(1, {0: (0, 0)})]))
    assert document["evidence"]["values"]["V*_steps"] is None and replay_document(document).verdict == "refuted"


def test_replay_rejects_deeply_nested_definitions():
    symbols = [{"name": f"q{i}", "takes": [], "gives": "ℝ", "equation": ["call", f"q{i - 1}"]} for i in range(400)]
    symbols[0]["equation"] = "1"
    conclusion = ["lt", ["call", "q399"], "0"]
    statement = {"sorts": {}, "symbols": symbols, "premises": [], "conclusion": conclusion, "existential": False}
    evidence = {"elements": {}, "values": {symbol["name"]: "1" for symbol in symbols}, "statement": statement}
    with pytest.raises(InputError, match="too deeply"):
        replay_document({"claim": "deep", "evidence": evidence})


def test_replay_rejects_model_value_outside_domain():
    position = [symbol["name"] for symbol in TIGHT["evidence"]["statement"]["symbols"]].index("R")
    with pytest.raises(ReplayError, match="just its domain"):
        replay_document(replace_value(TIGHT, ("evidence", "statement", "symbols", position, "domain"), False))
