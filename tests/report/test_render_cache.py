import tempfile

import pytest

from tests.report.samples import CLAIMS, build_markup_result, build_report
from verify.core.syntax.claims import Claim
from verify.papers.figures import build_figures
from verify.report import render_cache
from verify.report.render_cache import render_cached, use_render_cache
from verify.report.writer import render_report_files


@pytest.fixture(autouse=True)
def use_empty_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def render_text(text, key="key", claim=None, has_user_claims=False, reuse=True):
    with use_render_cache(has_user_claims=has_user_claims, reuse=reuse):
        return render_cached(lambda: text, key, claim=claim)


def test_result_is_reused_only_for_the_same_key_and_code(monkeypatch):
    assert [render_text(None), render_text("a"), render_text("b"), render_text("c", "other")] == [None, "a", "a", "c"]
    assert render_cached(lambda: "outside", "key") == "outside"
    assert [render_text("d", reuse=False), render_text("e")] == ["d", "d"]
    monkeypatch.setattr(render_cache, "_compute_code_digest", lambda: b"edited")
    assert render_text("f") == "f"


def test_claim_is_identified_by_its_id_only_without_user_claims():
    claim, other = Claim("one", lambda: None), Claim("two", lambda: None)
    assert [render_text("a", claim=claim), render_text("b", claim=claim), render_text("c", claim=other)] == [*"aac"]
    assert render_text("d", claim=claim, has_user_claims=True) == "d"
    assert render_text("e", claim=claim) == "a"


@pytest.mark.parametrize("corrupt", [lambda content: content[:-5], lambda content: content.replace(b"old", b"odd")])
def test_corrupt_file_is_ignored(tmp_path, corrupt):
    render_text("old")
    [path] = tmp_path.rglob(render_cache._FILE_NAME)
    path.write_bytes(corrupt(path.read_bytes()))
    assert render_text("new") == "new"


def test_least_recently_used_entry_is_dropped(monkeypatch):
    monkeypatch.setattr(render_cache, "_MAX_BYTES", 250)
    for key in "abc":
        render_text(key * 100, key)
    assert [render_text("new", key) for key in "cba"] == ["c" * 100, "b" * 100, "new"]


def test_unusable_temporary_directory_disables_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert [render_text("a"), render_text("b")] == ["a", "b"]


def test_cached_report_equals_uncached_report():
    def render_files():
        return render_report_files(build_report(build_markup_result()), CLAIMS, build_figures(["abel.3.2.loss"]))

    expected = render_files()
    for _ in range(2):
        with use_render_cache(has_user_claims=False):
            assert render_files() == expected
