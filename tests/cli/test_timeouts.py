import json

import pytest

from tests.cli.claim_files import FALSE, TRUE, build_side_effect_claim, write_claim_file

LOOP_IN_CLAIM = '@claim("spin")\ndef spin(m: AnyMdp):\n    while True: pass\n'
LOOP_IN_MODULE = "\n\nwhile True: time.sleep(1)\n"


@pytest.mark.parametrize(
    ("command", "source"),
    [
        (["check"], LOOP_IN_CLAIM),
        (["search"], LOOP_IN_MODULE),
        (["show"], LOOP_IN_MODULE),
        (["replay", "witness.json", "--claims"], LOOP_IN_CLAIM),
    ],
    ids=["check", "search", "show", "replay"],
)
def test_load_timeout_names_file_and_line(cli, tmp_path, command, source):
    completed = cli(*command, write_claim_file(tmp_path, source), "--timeout", 1)
    assert completed.returncode == 2
    assert "mine.py, line 6: loading the claim file exceeded the timeout" in completed.stderr


def test_load_timeout_stops_native_call(cli, tmp_path):
    completed = cli("check", write_claim_file(tmp_path, "sum(range(10**15))"), "--timeout", 1)
    assert completed.returncode == 2 and "exceeded the timeout" in completed.stderr


def test_show_times_out_in_written_proof(cli, tmp_path):
    file = write_claim_file(tmp_path, TRUE, "small_discount.proof(lambda *_: time.sleep(600))")
    assert "exceeded the timeout" in " ".join(cli("show", file, "--timeout", 2).stdout.split())


def test_report_shows_kept_proof_and_timeout_note(cli, tmp_path):
    block_mdp_search = """
from verify.smt import engine
engine.generate = lambda statistics, *_: statistics.statement.models and time.sleep(600)
"""
    square = '@claim("square-{}")\ndef square(x: Number):\n    return x * x >= 0\n'
    claims = [TRUE, *map(square.format, range(6))]  # too many to show all in full
    completed = cli("check", write_claim_file(tmp_path, block_mdp_search, *claims), "--timeout", 5, "--workers", 2)
    assert completed.returncode == 0 and "proved" in completed.stdout
    assert "expired during the search" in " ".join(completed.stdout.split())


def test_timed_out_job_frees_dask_worker(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:

        def search_claim(source, timeout):
            options = ["--time", 0, "--timeout", timeout, "--scheduler", cluster.scheduler_address, "--json"]
            return json.loads(cli("search", write_claim_file(tmp_path, source), *options).stdout)["claims"][0]

        assert "expired" in search_claim(build_side_effect_claim("blocking", "time.sleep(600)"), 2)["notes"][0]
        assert search_claim(FALSE, 60)["verdict"] == "refuted"
