import gzip

import pytest

from tests.formats.models import make_document
from verify import InputError, load
from verify.core.numbers.rationals import mpq
from verify.formats.blocks import apply_blocks_file
from verify.formats.named import apply_partition, apply_start_distribution

MDP = load(make_document(states=["s", "t", "2"], blocks=[["s", "t", "2"]], weights={"s": 1, "t": 0, "2": 0}))
WEIGHTS = [mpq(1, 4), 1, mpq(3, 4)]


def load_blocks(directory, name, text):
    (directory / name).write_text(text)
    return apply_blocks_file(MDP, directory / name)


@pytest.mark.parametrize(
    ("name", "text", "weights"),
    [
        ("b.json", '[["s", 2], ["t"]]', None),
        ("b.json", '{"blocks": {"s": "x", "t": "y", "2": "x"}}', None),
        ("b.json", '{"blocks": [["s", "2"], ["t"]], "weights": {"s": 0.25, "2": "3/4"}}', WEIGHTS),
        ("b.json", '{"abstractions": {"q_star": {"size": 2, "blocks": [["s", "2"], ["t"]]}}, "states": 3}', None),
        ("b.csv", "state,block\ns,0\nt,1\n2,0.0\n", None),
        ("b.csv", "s,x\nt,y\n2,x\n", None),
        ("b.csv", "s;x;0,25\nt;y;1\n2;x;0,75\n", WEIGHTS),
        ("b.csv", "Block,Weight,State,Remark\nx,0.25,s,\ny,,t,alone\nx,0.75,2,\n", WEIGHTS),
    ],
)
def test_blocks_file_replaces_blocks_and_weights(tmp_path, name, text, weights):
    mdp = load_blocks(tmp_path, name, text)
    assert (mdp.blocks, mdp.weights) == ([0, 1, 0], weights)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.json", '{"block": []}', "did you mean 'blocks'"),
        ("b.csv", "state,block,wieght\ns,0,1\nt,0,0\n2,0,0", "did you mean 'weight'"),
        ("b.csv", "state,block\ns,0\nt,0\n2,0\ns,1", "'s' is in two blocks"),
        ("b.csv", "state,block\ns,x\nt,X\n2,y", "differ only in case"),
    ],
)
def test_blocks_file_rejects_invalid_content(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_blocks(tmp_path, name, text)


@pytest.mark.parametrize(
    ("blocks", "weights", "message"),
    [
        ([["s", "t"], ["t", "2"]], None, "'t' is in two blocks"),
        ([["s", "s", "t", "2"]], None, "listed twice"),
        ([["s", "t"]], None, "'2' is in no block"),
        ([["s", "t", "2", "u"]], None, "unknown state 'u'"),
        ([["s", "t", "2"], []], None, "block 2 must list"),
        (["st", "2"], None, "block 1 must list"),
        ({"s": [0], "t": [0], "2": [1]}, None, "not hashable"),
        ([["s", "t"], ["2"]], {"s": "1/3", "t": "1/3"}, "block of state 's' sum to 2/3"),
        ([["s", "t"], ["2"]], {"s": 2, "t": -1}, "'t': -1 is negative"),
        ([["s", "t"], ["2"]], {"s": 1}, "'t' has none"),
        ([["s", "t"], ["2"]], {"2": 1, 2: 1}, "listed twice"),
    ],
)
def test_partition_rejects_invalid_blocks(blocks, weights, message):
    with pytest.raises(InputError, match=message):
        apply_partition(MDP, blocks, weights)


def test_partition_normalizes_and_notes_rounded_weights():
    mdp = apply_partition(MDP, [MDP.states], dict.fromkeys(MDP.states, "0.3333"))
    assert mdp.weights == [mpq(1, 3)] * 3
    assert "divided by their sum" in mdp.notes[0]


def test_start_distribution_is_parsed_and_validated():
    assert apply_start_distribution(MDP, 2).start == apply_start_distribution(MDP, {"s": 0, "2": 1}).start == [(2, 1)]
    assert apply_start_distribution(MDP, ["t", "s"]).start == [(0, mpq(1, 2)), (1, mpq(1, 2))]
    for bad, message in ("u", "unknown state"), ([], "sum to 0"), (["s", "s"], "twice"), ({"s": 0.5}, "sum to 1/2"):
        with pytest.raises(InputError, match=message):
            apply_start_distribution(MDP, bad)


@pytest.mark.parametrize(
    ("name", "content"), [("b.json.gz", b'[["s", "2"], ["t"]]'), ("b.csv.gz", b"state,block\ns,x\nt,y\n2,x\n")]
)
def test_blocks_file_may_be_gzipped(tmp_path, name, content):
    (tmp_path / name).write_bytes(gzip.compress(content))
    assert list(apply_blocks_file(MDP, tmp_path / name).blocks) == [0, 1, 0]
