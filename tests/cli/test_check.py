import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest

from tests.cli.claim_files import (
    FALSE,
    SHORT_SEARCH,
    TRUE,
    build_side_effect_claim,
    start_command,
    wait_until,
    write_claim_file,
)


def read_verdicts(text):
    return {claim["id"]: claim["verdict"] for claim in json.loads(text)["claims"]}


def test_refutation_is_printed_saved_and_replayed(cli, cold_cli, tmp_path):
    completed = cold_cli("check", write_claim_file(tmp_path, FALSE, TRUE, SHORT_SEARCH))
    assert completed.returncode == 1
    assert (
        "[red]free[/red]" in completed.stdout and "= 0 is false: " in completed.stdout and "R(s, a)" in completed.stdout
    )
    out = tmp_path / "reports" / "latest"
    assert read_verdicts((out / "report.json").read_text()) == {"no-loss": "refuted", "small-discount": "proved"}
    assert len(ElementTree.parse(out / "junit.xml").findall(".//failure")) == 1
    assert "no-loss" in (out / "report.md").read_text()

    witness = out / "witnesses" / "no-loss.json"
    assert "not a known claim" in cli("replay", witness).stdout
    [replayed] = json.loads(cold_cli("replay", witness.parent, "--claims", "mine.py", "--json").stdout)["witnesses"]
    assert replayed["ok"] and replayed["known_claim"]
    assert cold_cli("audit", witness).returncode == 1

    (tmp_path / "renamed.json").write_text(witness.read_text().replace('"no-loss"', '"abel.3.2.loss"'))
    assert cli("replay", "renamed.json", witness).returncode == 1
    assert cli("replay", "mine.py").returncode == 2


def test_results_are_independent_of_worker_count_and_hash_seed(cold_cli, tmp_path, monkeypatch):
    def run(workers):
        monkeypatch.setenv("PYTHONHASHSEED", str(workers))
        completed = cold_cli(
            "check",
            write_claim_file(tmp_path, TRUE, SHORT_SEARCH),
            "li.2.strict-qpi",
            "li.3.zero-weight",
            "li.3.qstar",
            "--json",
            "--seed",
            7,
            "--workers",
            workers,
            "--no-cache",
        )
        assert completed.returncode == 0
        return [claim | {"seconds": 0} for claim in json.loads(completed.stdout)["claims"]]

    assert run(1) == run(2)


def test_worker_hang_or_crash_affects_only_its_claim(cli, tmp_path):
    claims = (
        build_side_effect_claim("hangs", "time.sleep(1000)"),
        build_side_effect_claim("dies", "os.abort()"),
        build_side_effect_claim("fails", "False"),
    )
    completed = cli("check", write_claim_file(tmp_path, *claims), "--json", "--timeout", 5, "--workers", 2)
    assert read_verdicts(completed.stdout) == {"hangs": "unknown", "dies": "unknown", "fails": "refuted"}


def test_missing_evidence_exits_with_3(cli, tmp_path):
    completed = cli(
        "check",
        write_claim_file(tmp_path, build_side_effect_claim("python", "True"), SHORT_SEARCH),
        "--require",
        "proved",
    )
    assert completed.returncode == 3 and "It is required to be proved" in completed.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_terminating_command_terminates_workers(tmp_path, stop):
    hangs = build_side_effect_claim(
        "hangs", "(time.sleep(1), Path('pid').write_text(str(os.getpid())), time.sleep(1000))"
    )
    process = start_command(
        tmp_path, "check", write_claim_file(tmp_path, FALSE, hangs, SHORT_SEARCH), "--workers", "1", "--json"
    )
    worker = psutil.Process(int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())))
    # An impatient user presses Ctrl-C again and again.
    wait_until(
        lambda: os.killpg(process.pid, stop) or (tmp_path / "reports/latest/report.json").exists() or process.poll()
    )
    stdout, stderr = process.communicate(timeout=100)
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    if stop is signal.SIGINT:
        assert process.returncode == 130 and "Traceback" not in stderr
        saved = (tmp_path / "reports/latest/report.json").read_text()
        assert read_verdicts(stdout) == read_verdicts(saved) == {"no-loss": "refuted"}


def test_missing_claim_fails_and_preserves_baseline(cli, tmp_path):
    baseline = tmp_path / "reports/latest/report.json"
    cli("check", "abel.3.5.gap")
    before = baseline.read_text()
    completed = cli("check", "abel.3.5.rmax", "--baseline", baseline)
    assert completed.returncode == 1 and "abel.3.5.gap: refuted → lost" in completed.stdout
    assert baseline.read_text() == before
    assert read_verdicts(baseline.with_name("report.new.json").read_text()) == {"abel.3.5.rmax": "witnessed"}
    assert cli("check", "abel.3.5.gap", "abel.3.5.rmax", "--baseline", baseline).returncode == 0
    assert len(read_verdicts(baseline.read_text())) == 2


def test_check_preserves_foreign_report_file(cli, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    assert cli("check", "li.1.maps", "--out", ".").returncode == 2
    assert (tmp_path / "report.md").read_text() == "mine"


def test_error_in_worker_reports_line_number(cli, tmp_path):
    write_claim_file(
        tmp_path, build_side_effect_claim("typo", "nothing").replace('@claim("typo")', ""), name="maker.py"
    )
    completed = cli("check", write_claim_file(tmp_path, "from maker import typo\nclaim('typo')(typo)"))
    assert completed.returncode == 2 and "maker.py, line 7: NameError" in completed.stderr


def test_check_rejects_nondeterministic_claim_file(cold_cli, tmp_path):
    in_worker = "int(__import__('multiprocessing').parent_process() is not None)"
    completed = cold_cli("check", write_claim_file(tmp_path, TRUE.replace("< 1", f"< {in_worker}")), "--json")
    assert (completed.returncode, completed.stdout) == (2, "") and "different statements" in completed.stderr


def test_claim_file_output_is_excluded_from_json(cli, tmp_path):
    noisy = build_side_effect_claim("noisy", "print('computing') or False")
    file = write_claim_file(tmp_path, "os.system('echo importing')", noisy)
    assert read_verdicts(cli("check", file, "--json").stdout) == {"noisy": "refuted"}
    assert json.loads(cli("replay", "reports/latest/witnesses", "--claims", file, "--json").stdout)["witnesses"]


def test_broken_pipe_preserves_exit_status_and_reports(tmp_path):
    process = start_command(tmp_path, "check", "abel.3.5.gap")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert read_verdicts((tmp_path / "reports/latest/report.json").read_text()) == {"abel.3.5.gap": "refuted"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "li.9.*"],
        ["check", "--require", "sure"],
        ["check", "--timeout", "nan"],
        ["search", "li.1.*", "--time", "x"],
    ],
)
def test_invalid_usage_exits_with_2(cli, arguments):
    completed = cli(*arguments, "--json")
    assert (completed.returncode, completed.stdout) == (2, "")


def test_show_prints_statement_and_exports_proof(cold_cli, tmp_path):
    completed = cold_cli("show", "abel.3.2.loss", "--smtlib", "steps")
    assert all(part in completed.stdout for part in ("Theorem 3.2", "2·eps / (1 − γ)^2", "Proof (", "Laws used"))
    steps = list((tmp_path / "steps").glob("*.smt2"))
    assert steps and all("(check-sat)" in step.read_text() for step in steps)


def test_help_and_replay_load_no_solver():
    code = "import sys, verify.cli.main, verify.run.replay; print({'sympy', 'z3', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_proved_claim_imports_no_unused_slow_library(cold_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    completed = cold_cli("check", write_claim_file(tmp_path, TRUE))
    module_names = {line.rpartition("|")[2].strip() for line in completed.stderr.splitlines()}
    assert completed.returncode == 0 and "z3" in module_names
    assert module_names.isdisjoint({"hypothesis", "matplotlib", "scipy", "sympy", "verify.papers.figures"})
