import json

from tests.cli.claim_files import SHORT_SEARCH, TRUE, write_claim_file

FALSE_STEP = """
@small_discount.proof
def _(p, m):
    p.have(m.discount > 0)
"""


def test_prove_writes_no_file(cold_cli, tmp_path):
    completed = cold_cli("prove", write_claim_file(tmp_path, TRUE), "--json")
    assert completed.returncode == 0 and json.loads(completed.stdout)["claims"][0]["verdict"] == "proved"
    assert not (tmp_path / "reports").exists()


def test_prove_prints_false_step_and_check_saves_witness(cli, tmp_path):
    name = write_claim_file(tmp_path, TRUE, FALSE_STEP, SHORT_SEARCH)
    for command in ("prove", "check"):
        completed = cli(command, name)
        assert completed.returncode == 3 and "Step 1 (line 11) is false, on this MDP" in completed.stdout
    assert cli("replay", "reports/latest/witnesses/small-discount.step-1.json").returncode == 0
