import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

import verify
from verify.cli.generate import generate_witness
from verify.families.figure_1a import Figure1a
from verify.families.figure_1b import build_figure_1b
from verify.papers import load_catalogue
from verify.run.replay import replay

CLAIMS = {claim.id: claim for claim in load_catalogue()}
FAMILIES = {
    "figure-1a": "li.figure-1a",
    "figure-1b": "li.figure-1b",
    "r-max-chain": "abel.3.5.rmax",
    "tight-loss": "abel.3.2.loss-tight",
    "tight-size": "abel.3.3.size-tight",
    "union-bound": "abel.3.3.1.no-eps",
    "all-pairs": "abel.3.4.all-pairs",
}


def run_generate_command(*arguments):
    """In this process, which is quicker than the `cli` fixture. Bad input is raised, not printed."""
    return CliRunner().invoke(generate_witness, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("family", "claim"), FAMILIES.items())
def test_generate_defaults_yield_witness(family, claim, tmp_path):
    as_json, as_text = (
        run_generate_command(family, "--json", "--out", tmp_path / "w.json"),
        run_generate_command(family),
    )
    assert (as_json.exit_code, as_text.exit_code) == (0, 0)
    assert json.loads(as_json.stdout) == json.loads((tmp_path / "w.json").read_bytes())
    assert replay((tmp_path / "w.json").read_bytes(), CLAIMS).claim_id == claim
    assert claim in as_text.stdout


def test_generate_figure_1b_runs_in_subprocess(cli):
    assert cli("generate", "figure-1b", "--discount", 0.8, "--high", 3, "--out", "w.json").returncode == 0
    assert json.loads(cli("audit", "w.json", "--json").stdout)["loss"]["at_least"] == "11/10"
    harmless = cli("generate", "figure-1b", "--discount", "1/2", "--json")
    assert (harmless.returncode, json.loads(harmless.stdout)["witness"]) == (1, None)
    assert "no failure: the family needs 0 < bait < discount" in harmless.stderr
    bad = cli("generate", "figure-1b", "--discount", "1", "--json")
    assert (bad.returncode, bad.stdout) == (2, "")


@pytest.mark.parametrize(
    "arguments",
    [
        "figure-1a --exploration 1",
        "figure-1a --first 3",
        "figure-1b --bait 0",
        "r-max-chain --rmax 1",
        "union-bound --tasks 6",
        "all-pairs --states 14",
        "all-pairs --samples 3",
    ],
)
def test_generate_writes_nothing_without_witness(arguments, tmp_path):
    result = run_generate_command(*arguments.split(), "--out", tmp_path / "w.json")
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert "no failure" in result.stderr
    assert not any(len(word) > 60 for word in result.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("figure-1a --exploration 0", "exploration"),
        ("figure-1a --plot run.gif", "must end in"),
        ("figure-1a --step-size 2", "--step-size"),
        ("figure-1a --plot run.svg --out run.svg", "would replace"),
        ("figure-1a --best 1e999 --plot run.svg", "too large"),
        ("figure-1b --bait much", "--bait"),
        ("figure-1b --discount -1", "--discount"),
        ("r-max-chain --kappa 1", "RMAX"),
        ("r-max-chain --known-after 0", "known_after"),
        ("tight-loss --eps 0", "--eps"),
        ("tight-size --actions 99", "actions"),
        ("union-bound --tasks 1000000", "tasks"),
        ("all-pairs --samples 9", "samples"),
        ("all-pairs --unpaid 2", "unpaid = 2"),
        ("gadget domain:coffee", "no blocks"),
    ],
)
def test_generate_errors_name_invalid_parameters(arguments, message):
    with pytest.raises(verify.InputError, match=message):
        run_generate_command(*arguments.split())


def test_generate_plots_figure_1c(tmp_path):
    assert run_generate_command("figure-1a", "--plot", tmp_path / "run.SVG").exit_code == 0
    assert "exact fixed point of a2" in (tmp_path / "run.SVG").read_text()


def test_gadget_extends_user_model(tmp_path):
    [mdp] = build_figure_1b(bait=0 * Figure1a().best).models
    verify.save(replace(mdp, blocks=None), model := tmp_path / "model.json")
    (blocks := tmp_path / "blocks.json").write_text('[["start"], ["low", "high"], ["end"]]')
    result = run_generate_command("gadget", model, "--blocks", blocks, "--share", "1/3", "--json")
    assert replay(result.stdout.encode(), {}).verdict == "witnessed"
    assert str(verify.audit(verify.load(result.stdout.encode())).loss.at_least) == "9/10"
    with pytest.raises(verify.InputError, match="would replace"):
        run_generate_command("gadget", model, "--blocks", blocks, "--out", model)


def test_gadget_finds_no_failure_for_a_star(tmp_path):
    verify.save(Figure1a().mdp, tmp_path / "model.json")
    result = run_generate_command("gadget", tmp_path / "model.json")
    assert result.exit_code == 1
    assert "a* abstraction" in result.stderr


def test_gadget_writes_large_model_that_fails_audit(tmp_path):
    mdp = verify.load("domain:bitflip", "9/10")
    (tmp_path / "blocks.json").write_text(json.dumps([list(mdp.states)]))
    result = run_generate_command(
        "gadget", "domain:bitflip", "--discount", 0.9, "--blocks", tmp_path / "blocks.json", "--json"
    )
    assert "too large for a witness" in json.loads(result.stdout)["note"]
    extended = verify.load(result.stdout.encode())
    assert (extended.states[-1], verify.audit(extended).safe) == ("gadget", False)
