import click
import pytest
from click.testing import CliRunner

from verify.cli.command_group import CommandGroup
from verify.cli.main import run_command
from verify.errors import InternalError

COMMANDS = ["check", "prove", "search", "show", "replay", "export", "solve", "abstract", "audit", "generate"]


def test_help_lists_every_command_in_order_with_its_whole_description():
    result = CliRunner().invoke(run_command, ["--help"])
    lines = result.stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in lines if line[2] != " "] == COMMANDS
    assert "Write no file." in " ".join(result.stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    result = CliRunner().invoke(run_command, [command, "--help"])
    assert result.exit_code == 0 and f" {command} [OPTIONS]" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Commands:"),
        ("solv", "Did you mean 'solve'?"),
        ("solve", "Missing argument 'MODEL'"),
        ("check --sed 1", "--seed"),
        ("check --workers 0", "Invalid value for '--workers'"),
        ("export w.json", "Missing option '--to'"),
    ],
)
def test_usage_error_names_its_cause(cli, arguments, message):
    completed = cli(*arguments.split())
    assert (completed.returncode, completed.stdout) == (2, "")
    assert message in completed.stderr


@pytest.mark.parametrize("error", [EOFError(), BrokenPipeError(32, "Broken pipe")])
def test_broken_connection_is_an_internal_error(error):
    @click.command()
    def fail():
        raise error

    with pytest.raises(InternalError):
        CommandGroup(commands=[fail])(["fail"])
