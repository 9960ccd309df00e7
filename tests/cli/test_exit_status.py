"""Undecided claims fail by default, and `--version`."""

from importlib.metadata import version

from tests.cli.claim_files import SHORT_SEARCH, build_side_effect_claim, write_claim_file

# Bounded search decides small sizes, and no law says that a set has fewer than 1,000 elements.
UNDECIDED = """
@claim("few-states")
def claim_few_states(m: AnyMdp):
    return count(m.states) < 1000
"""


def test_bounded_verdict_exits_with_3_and_shows_sizes_and_hint(cli, tmp_path):
    completed = cli("check", write_claim_file(tmp_path, UNDECIDED, SHORT_SEARCH))
    [summary] = [line for line in completed.stdout.splitlines() if "SMT-generated;" in line]
    assert completed.returncode == 3
    assert all(text in summary for text in ("bounded", "(states × actions)", "--require tested", 'expect="tested"'))


def test_require_tested_accepts_tested_verdict(cli, tmp_path):
    file = write_claim_file(tmp_path, build_side_effect_claim("opaque", "True"), SHORT_SEARCH)
    assert cli("check", file, "--require", "tested").returncode == 0


def test_version_option_prints_installed_version(cli):
    assert cli("--version").stdout == f"mdp-verify {version('mdp-verify')}\n"
