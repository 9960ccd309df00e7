import json
import os
import signal
import subprocess
import sys

import pytest

from tests.cli.claim_files import (
    SHORT_SEARCH,
    TRUE,
    build_side_effect_claim,
    start_command,
    wait_until,
    write_claim_file,
)

# True below nine states, which is past the sizes that `check` samples.
LATE = build_side_effect_claim("late", "instance[m.states.sort] < 9") + SHORT_SEARCH


def read_saved_progress(directory):
    file = directory / "reports/latest/campaign.json"
    return list(json.loads(file.read_text()).values()) if file.exists() else []


def count_saved_instances(directory):
    return sum(progress["result"]["instances"] for progress in read_saved_progress(directory))


def test_search_refutes_claim_beyond_check_sizes(cli, tmp_path):
    file = write_claim_file(tmp_path, LATE)
    completed = cli("check", file, "--json")
    [checked] = json.loads(completed.stdout)["claims"]
    assert (completed.returncode, checked["verdict"]) == (3, "tested")
    completed = cli("search", file, "--time", "10m", "--json")
    [claim] = json.loads(completed.stdout)["claims"]
    assert (completed.returncode, claim["verdict"], len(claim["witness"]["states"])) == (1, "refuted", 9)
    assert json.loads(cli("search", file, "--time", "0", "--json").stdout)["claims"][0]["witness"] == claim["witness"]

    write_claim_file(tmp_path, LATE.replace("< 9", "< 99"))  # the same statement, with other code behind it
    [edited] = json.loads(cli("search", file, "--time", "0", "--json").stdout)["claims"]
    assert (edited["verdict"], edited["instances"]) == ("tested", checked["instances"])


def test_search_rounds_do_not_pass_unfinished_check(tmp_path):
    once = build_side_effect_claim("once", "Path('died').exists() or (Path('died').touch(), os.abort())")
    process = start_command(
        tmp_path, "search", write_claim_file(tmp_path, once), "--time", "1h", "--workers", "1", "--json"
    )
    wait_until(lambda: count_saved_instances(tmp_path))
    process.terminate()
    [claim] = json.loads(process.communicate(timeout=100)[0])["claims"]
    assert (claim["verdict"], claim["ok"]) == ("unknown", False)


def test_concurrent_searches_share_output_directory(tmp_path):
    file = write_claim_file(tmp_path, build_side_effect_claim("true", "True"), SHORT_SEARCH)
    processes = [
        start_command(tmp_path, "search", file, "--time", "1h", "--workers", "1", "--seed", seed) for seed in "12"
    ]
    try:
        wait_until(lambda: len(read_saved_progress(tmp_path)) == 2)
    finally:
        for process in processes:
            process.terminate()
    assert [process.communicate(timeout=100) and process.returncode for process in processes] == [130, 130]


def test_killed_search_resumes_without_data_loss(cold_cli, tmp_path):
    file = write_claim_file(tmp_path, TRUE, SHORT_SEARCH)
    process = start_command(tmp_path, "search", file, "--time", "1h", "--workers", "1")
    wait_until(lambda: count_saved_instances(tmp_path))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    [before], instances = read_saved_progress(tmp_path), count_saved_instances(tmp_path)

    process = start_command(tmp_path, "search", file, "--time", "1h", "--workers", "1", "--json")
    wait_until(lambda: not set(read_saved_progress(tmp_path)[0]["unfinished"]) & set(before["unfinished"]))
    os.killpg(process.pid, signal.SIGINT)
    [claim] = json.loads(process.communicate(timeout=100)[0])["claims"]
    assert claim["verdict"] == "proved" and claim["instances"] > count_saved_instances(tmp_path) > instances

    write_claim_file(tmp_path, TRUE.replace("< 1", "< 2"), SHORT_SEARCH)
    assert (
        json.loads(cold_cli("search", file, "--time", "0", "--json").stdout)["claims"][0]["instances"]
        < claim["instances"]
    )


def test_dask_search_survives_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    home.mkdir(), elsewhere.mkdir()
    (home / "limits.py").write_text("LIMIT = 3")
    killed = tmp_path / "killed"  # only the worker that is left can find the witness
    source = "from limits import LIMIT\n", LATE.replace("< 9", f"< LIMIT or not Path({str(killed)!r}).exists()")
    file = write_claim_file(home, *source)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--local-directory", "."]
        workers = [subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL) for _ in range(2)]
        process = start_command(home, "search", file, "--time", "10m", "--scheduler", address, "--json")
        try:
            wait_until(lambda: len(cluster.scheduler.workers) == 2 and count_saved_instances(home))
            for module in home.glob("*.py"):  # the workers must not depend on these
                module.unlink()
            workers[0].kill()
            killed.touch()
            [claim] = json.loads(process.communicate(timeout=300)[0])["claims"]

            (home / "limits.py").write_text("LIMIT = 1  # the worker that is left has the old one loaded")
            write_claim_file(home, *source)
            process = start_command(home, "search", file, "--time", "0", "--scheduler", address, "--json")
            [edited] = json.loads(process.communicate(timeout=300)[0])["claims"]
        finally:
            for child in (*workers, process):
                child.kill()
                child.wait()
    assert (edited["verdict"], len(edited["witness"]["states"])) == ("refuted", 1)
    assert (claim["verdict"], len(claim["witness"]["states"])) == ("refuted", 3)


def test_sigint_during_save_keeps_round_in_report(cli, tmp_path):
    stop_while_saving = """
import signal
from verify.scheduling.output_directory import OutputDirectory
update = OutputDirectory.update_file
OutputDirectory.update_file = lambda *arguments: (update(*arguments), signal.raise_signal(signal.SIGINT))
"""
    file = write_claim_file(tmp_path, stop_while_saving, TRUE, SHORT_SEARCH)
    completed = cli("search", file, "--time", "1h", "--workers", "1", "--json")
    [checked] = json.loads(cli("check", write_claim_file(tmp_path, TRUE, SHORT_SEARCH), "--json", "--no-cache").stdout)[
        "claims"
    ]
    assert completed.returncode == 130
    assert json.loads(completed.stdout)["claims"][0]["instances"] == checked["instances"] + count_saved_instances(
        tmp_path
    )
