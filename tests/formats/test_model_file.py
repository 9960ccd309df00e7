import json
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType

import pytest

from tests.formats.models import index_choices_by_name, load_json, make_choice, make_document
from verify import InputError, load, save
from verify.core.numbers.rationals import mpq
from verify.formats.document import to_document

FORMAT_1 = Path(__file__).with_name("format_1.json")


def make_row_document(**next_):
    return make_document(choices=[make_choice("s", "a", 0, **next_)])


def test_load_reads_format_1():
    mdp = load(FORMAT_1)
    assert index_choices_by_name(mdp) == {
        ("new", "run"): ("2", {"new": "2/3", "worn": "1/3"}),
        ("worn", "run"): ("1/2", {"worn": "3/4", "scrapped": "1/4"}),
        ("worn", "repair"): ("-1", {"new": "1"}),
        ("scrapped", "run"): ("0", {"scrapped": "1"}),
        ("scrapped", "repair"): ("0", {"scrapped": "1"}),
    }
    assert (mdp.discount, mdp.start, mdp.notes) == (mpq(9, 10), [(0, 1)], ())
    assert (mdp.blocks, mdp.weights) == ([0, 0, 1], [mpq(1, 4), mpq(3, 4), 1])
    assert mdp.variables == {"wear": [0, 1, None], "works": [True, True, False]}


@pytest.mark.parametrize("costs", [False, True])
def test_save_round_trips(tmp_path, costs):
    mdp = load(FORMAT_1, costs=costs)
    save(mdp, tmp_path / "copy.json", note="a: b")
    copy = load(tmp_path / "copy.json")
    assert (copy.choices, copy.costs, to_document(copy)) == (mdp.choices, costs, to_document(mdp))
    assert copy.choices[0][0][0] == (-2 if costs else 2)


def test_load_accepts_witness_file():
    assert index_choices_by_name(load_json(make_document(claim="x", evidence={"a": [1.5]}))) == index_choices_by_name(
        load(make_document())
    )


def test_load_accepts_numeric_names_and_colons():
    choices = [{"state": 0, "action": 7, "reward": 1, "next": {"x:1": 1}}]
    assert index_choices_by_name(load_json(make_document(states=[0, "x:1"], actions=[7], choices=choices)))[
        "0", "7"
    ] == (
        "1",
        {"x:1": "1"},
    )


@pytest.mark.parametrize("digits", [25, 5000])
def test_load_keeps_all_digits_of_unquoted_numbers(digits):
    for number, value in ("1" * digits, mpq(10**digits // 9)), ("0." + "9" * digits, 1 - mpq(1, 10**digits)):
        text = json.dumps(make_document(choices=[make_choice("s", "a", "HERE", s=1)])).replace('"HERE"', number)
        assert load(text.encode()).choices[0][0][0] == value


@pytest.mark.parametrize(
    ("next_", "first", "note"),
    [
        ({"s": 0.06, "t": 0.94}, "3/50", None),
        ({"s": 0.33333333333333337, "t": "2/3"}, "1/3", "0.33333333333333337 is 1/3"),
        ({"s": "0.3333", "t": "0.6666"}, "1/3", "divided by their sum"),
        ({"s": 0.6667, "t": 0.3334}, "6667/10001", "divided by their sum"),
    ],
)
def test_load_normalizes_and_notes_rounded_rows(next_, first, note):
    mdp = load_json(make_row_document(**next_))
    assert index_choices_by_name(mdp)["s", "a"][1]["s"] == first
    assert note in mdp.notes[0] if note else not mdp.notes


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (make_row_document(s="1/3", t="1/3"), "state 's', action 'a': the probabilities sum to 2/3, not 1"),
        (make_row_document(s=0.333, t=0.666), "sum to 999/1000"),
        (make_row_document(s=0.3333, t=0.6665), "sum to 4999/5000"),
        (make_row_document(s="3333/10000", t="6666/10000"), "sum to 9999/10000"),
        (make_row_document(s=1, t="1e-40"), r"sum to about 1 \+ 1e-40"),
        (make_row_document(), "sum to 0"),
        (make_row_document(s="0.0000"), "sum to 0"),
        (make_row_document(s=1.5, t=-0.5), "next state 't': probability -0.5 is negative"),
        (make_row_document(s=float("nan")), "probability 'NaN' is not a finite number"),
        (make_row_document(s=True), "probability True"),
        (make_row_document(s=[1]), "probability"),
        (make_row_document(u=1), "state 's', action 'a': unknown next state 'u'"),
        (make_document(choices=[make_choice("u", "a", 0, s=1)]), "unknown state 'u'"),
        (make_document(choices=[make_choice("s", "b", 0, s=1)]), "unknown action 'b'"),
        (make_document(choices=[make_choice("s", "a", None, s=1)]), "state 's', action 'a': reward None"),
        (make_document(choices=[make_choice("s", "a", 0, s=1)] * 2), "state 's', action 'a' is listed twice"),
        (make_document(choices=[make_choice("s", "a", 0, s=1) | {"cost": 1}]), "every choice a cost"),
        (make_document(choices=[{"state": "s", "action": "a", "next": {"s": 1}}]), "every choice a reward"),
        (make_document(choices=[make_choice("s", "a", 0, s=1) | {"rewrd": 1}]), "choice 1: .*did you mean 'reward'"),
        (make_document(choices=[{"state": "s"}]), "choice 1: the key 'action' is missing"),
        (make_document(choices=[]), "empty"),
        (make_document(states=[], choices=[]), "empty"),
        (make_document(states=["s", "t", "s"]), "state 's' is listed twice"),
        (make_document(actions=["a", "a"]), "action 'a' is listed twice"),
        (make_document(states=["s", "t", ""]), "empty name"),
        (make_document(states=["s", "t", "\ud800"]), "not valid Unicode"),
        (make_document(states="st"), "states must be a list"),
        (make_document(discount="1.5"), "between 0 and 1"),
        (make_document(discount=None), "no discount"),
        (make_document(format=2), "format 2 is not known"),
        (make_document(weigths={}), "did you mean 'weights'"),
        (make_document(weights={"s": 1}), "without blocks"),
        (make_document(variables={"x": [1]}), "'x' has 1 values for 2 states"),
        (make_document(variables={"x": {"s": 1}}), "state 't' has no value"),
        (make_document(variables={"x": [[], []]}), "a value is text"),
        ([], "one object"),
    ],
)
def test_load_error_names_invalid_field(bad, message):
    with pytest.raises(InputError, match=message):
        load_json(bad)


@pytest.mark.parametrize("key", ['"discount": "1/2"', '"reward": "1"', '"t": "1"', '"s": "1/4"'])
def test_load_rejects_duplicate_keys_at_every_level(key):
    text = json.dumps(make_document(blocks=[["s", "t"]], weights={"s": "1/4", "t": "3/4"}))
    with pytest.raises(InputError, match="is repeated"):
        load(text.replace(key, f"{key}, {key}").encode())


@pytest.mark.parametrize(
    ("data", "message"),
    [(b'{\n"states": [,]}', "line 2, column 12"), (b'{"note":' + b"[" * 100_000, "nested"), (b'{"\xff":1}', "UTF-8")],
    ids=["syntax", "depth", "encoding"],
)
def test_load_rejects_invalid_bytes(data, message):
    with pytest.raises(InputError, match=message):
        load(data)


def test_load_avoids_heavy_imports_for_small_model():
    code = f"import sys, verify; verify.load({str(FORMAT_1)!r}); print({{'scipy', 'sympy', 'z3'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("mapping_type", [dict, MappingProxyType])
def test_unknown_key_of_choice_is_rejected_in_any_mapping(mapping_type):
    choice = mapping_type({"state": "a", "action": "x", "reward": 1, "next": {"a": 1}, "terminated": True})
    with pytest.raises(InputError, match="choice 1: unknown key 'terminated'"):
        load({"states": ["a"], "actions": ["x"], "choices": [choice]}, "1/2")
