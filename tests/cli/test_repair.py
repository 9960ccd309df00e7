import json

from tests.cli.claim_files import SHORT_REPAIR_SEARCH, TRUE, write_claim_file

FALSE_BOUND = """
@claim("report")
def sum_is_small(x: Number, y: Number, eps: NonNegative):
    return given(x <= eps, y <= eps).then(x + y <= eps)
"""


def test_check_lists_repairs_and_its_output_directory_replays(cold_cli, tmp_path):
    file = write_claim_file(tmp_path, FALSE_BOUND, TRUE, SHORT_REPAIR_SEARCH)
    completed = cold_cli("check", file, "--repair", "--json", "--out", "out", "--workers", 1)
    refuted, proved = json.loads(completed.stdout)["claims"]
    [repair] = refuted["repairs"]
    assert (completed.returncode, refuted["verdict"], proved["repairs"]) == (1, "refuted", [])
    assert (repair["kind"], repair["verdict"]) == ("bound", "proved") and "x + y <= 2 * eps" in repair["source"]

    completed = cold_cli("replay", "out", "--json")
    replayed = json.loads(completed.stdout)
    assert completed.returncode == 0
    assert [each["id"] for each in replayed["witnesses"] + replayed["certificates"]] == ["report", "small-discount"]


def test_show_latex_prints_only_latex(cli, tmp_path):
    completed = cli("show", write_claim_file(tmp_path, TRUE), "--latex")
    assert completed.stdout.startswith("%") and completed.stdout.rstrip().endswith(r"\end{proof}")
    assert r"\begin{theorem}" in completed.stdout
