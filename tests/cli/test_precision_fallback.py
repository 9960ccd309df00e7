"""`solve --precision` says so if it starts a long exact run."""

import json

import pytest
from click.testing import CliRunner

from verify.cli.models import solve_model
from verify.mdp.bounds import rational_bounds
from verify.mdp.progress import report_forecast


@pytest.mark.parametrize("is_inconclusive", [False, True])
def test_long_exact_run_is_announced_without_advice_to_use_precision(is_inconclusive, monkeypatch):
    solve_mdp = rational_bounds.solve_mdp
    monkeypatch.setattr(
        rational_bounds, "solve_mdp", lambda mdp: report_forecast(lambda: "--precision") or solve_mdp(mdp)
    )
    if is_inconclusive:
        monkeypatch.setattr(rational_bounds, "certify_values", lambda *_: None)
    result = CliRunner().invoke(solve_model, ["domain:bitflip", "-o", "bits=3", "--precision", "1e-6", "--json"])
    assert len(json.loads(result.stdout)["bounds"]) == 8
    assert ("need exact values" in result.stderr) == is_inconclusive
    assert "--precision" not in result.stderr
