"""`abstract --max-loss` as users run it, and the files that it writes."""

import csv
import json
import re

import pytest

import verify
from tests.api.test_compress import load_machine
from tests.cli.test_models import FIGURE


def test_manual_examples_match_output(cold_cli):
    manual = (FIGURE.parents[1] / "docs" / "compress.md").read_text()
    sessions = re.findall(r"```console\n\$ mdp-verify (.*?)\n(.*?)```", manual, re.DOTALL)
    assert len(sessions) == 2
    for command, printed in sessions:
        assert cold_cli(*command.split()).stdout.startswith(printed)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})


def test_audit_reads_json_output(cli, tmp_path):
    completed = cli("abstract", "domain:taxi", "--max-loss", "1%", "--json")
    result = json.loads(completed.stdout)["abstractions"]["max_loss"]
    assert (result["size"], result["minimal"], len(result["weights"])) == (6, True, 501)
    (tmp_path / "result.json").write_text(completed.stdout)
    audit = cli("audit", "domain:taxi", "--blocks", "result.json", "--tolerance", "1%", "--json")
    assert (audit.returncode, json.loads(audit.stdout)["size"]) == (0, 6)


def test_audit_rejects_output_with_several_types(cli, tmp_path):
    (tmp_path / "types.json").write_text(cli("abstract", FIGURE, "--json").stdout)
    completed = cli("audit", FIGURE, "--blocks", "types.json")
    assert completed.returncode == 2
    assert "one --type" in completed.stderr


def test_features_writes_policy_model_and_page(cli, tmp_path):
    verify.save(mdp := load_machine(), tmp_path / "<machine>.json")
    outputs = "--policy", "policy.csv", "--write", "small.json", "--html", "page.html"
    completed = cli("abstract", "<machine>.json", "--max-loss", "0", "--features", *outputs)
    assert completed.returncode == 0
    assert "noise, parity" in completed.stdout
    with (tmp_path / "policy.csv").open(newline="") as stream:
        header, *rows = csv.reader(stream)
    assert (header, dict(rows)) == (["wear", "action"], {"0": "run", "1": "run", "2": "repair", "3": "repair"})

    abstract = verify.load(tmp_path / "small.json")
    assert list(verify.solve(abstract).policy.values()) == [
        dict(rows)[str(wear)] for wear in abstract.variables["wear"]
    ]
    members = json.loads((tmp_path / "small.json").read_text())["members"]
    assert list(members) == list(abstract.states)
    assert sorted(state for block in members.values() for state in block) == sorted(mdp.states)

    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page
    assert "Blocks against loss" in page
    assert "<machine>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--features"], "--features needs --max-loss"),
        (["--max-loss", "1", "--type", "model"], "not both"),
        (["--max-loss", "much"], "max_loss: 'much' is not a finite number"),
        (["--max-loss", "1", "--policy", FIGURE], "would replace another file"),
    ],
)
def test_abstract_rejects_invalid_options(cli, arguments, message):
    completed = cli("abstract", FIGURE, *arguments)
    assert completed.returncode == 2
    assert message in completed.stderr
