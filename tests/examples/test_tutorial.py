"""Follow the tutorial: add each block of code to the file, run each command, and look for each line that it quotes."""

import re
import shlex
from pathlib import Path

from tests.cli.claim_files import SHORT_REPAIR_SEARCH

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def collapse_whitespace(text):
    return " ".join(text.split())


def test_tutorial_commands_produce_documented_output(cli, tmp_path):
    code, statuses = "", []
    for language, block in re.findall(r"```(python|console)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        if language == "python":
            code += block
            (tmp_path / "merging.py").write_text(code + SHORT_REPAIR_SEARCH, "utf-8")
            continue
        command, *quoted = block.splitlines()
        done = cli(*shlex.split(command.removeprefix("$ mdp-verify")))
        statuses.append(done.returncode)
        missing = [
            line
            for line in quoted
            if line.strip() != "..." and collapse_whitespace(line) not in collapse_whitespace(done.stdout)
        ]
        assert not missing, done.stdout + done.stderr
    assert statuses == [1, 1, 0, 0]
    assert (tmp_path / "reports/latest/witnesses/first-guess.json").exists()
    assert "Have" in cli("show", "merging.py", "repaired").stdout
