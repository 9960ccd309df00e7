import tempfile

import pytest
from jinja2 import DictLoader, Environment

from verify.report.pages.template_cache import open_template_cache


@pytest.fixture(autouse=True)
def use_empty_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def render_template(version, source="{{ text }}", **options):
    environment = Environment(loader=DictLoader({"t": source}), bytecode_cache=open_template_cache(version), **options)
    return environment.get_template("t").render(text="<")


def test_compiled_code_is_reused_only_for_the_same_version_and_source():
    assert render_template("1") == render_template("1", autoescape=True) == "<"
    assert render_template("2", autoescape=True) == "&lt;"
    assert render_template("2", "{{ text }}!") == "<!"


@pytest.mark.parametrize("kept_byte_count", [0, 20, 100])
def test_truncated_entry_is_compiled_again(tmp_path, kept_byte_count):
    render_template("1")
    [entry] = tmp_path.rglob("*.cache")
    entry.write_bytes(entry.read_bytes()[:kept_byte_count])
    assert render_template("1") == "<"


def test_unusable_temporary_directory_disables_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert render_template("1") == "<"
