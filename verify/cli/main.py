"""The `mdp-verify` command."""

import atexit
import gc
import os
import sys
lazy import traceback

import click

from verify.cli.command_group import CommandGroup
from verify.cli.console import ExitStatus, configure_streams, print_error
from verify.errors import InputError, InternalError

_COMMANDS = {
    "check": "verify.cli.claims:check_claims",
    "prove": "verify.cli.prove:prove_claims",
    "search": "verify.cli.claims:search_counterexamples",
    "show": "verify.cli.show:show_claim",
    "replay": "verify.cli.replay:replay_witnesses",
    "export": "verify.cli.export:export_witness",
    "solve": "verify.cli.models:solve_model",
    "abstract": "verify.cli.abstract:abstract_model",
    "audit": "verify.cli.models:audit_model",
    "generate": "verify.cli.generate:generate_witness",
}


@click.group(
    cls=CommandGroup, lazy_commands=_COMMANDS, context_settings={"show_default": True, "max_content_width": 120}
)
@click.version_option(package_name="mdp-verify", message="%(package)s %(version)s")
def run_command() -> None:
    """Decide claims about state abstraction in Markov decision processes, in exact rationals."""


def _reduce_startup_time() -> None:
    # Searching freshly imported libraries for garbage, on the way and at exit, takes a fifth of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Each of OpenBLAS's threads spins for about 0.1 s once the library is loaded, and the solvers use one core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # gmpy2 looks up its version on import, which would load `zipfile` for the standard library's absent archive.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(".zip") or os.path.exists(entry)]


def main() -> None:
    _reduce_startup_time()
    configure_streams()
    try:
        try:
            run_command(standalone_mode=False)
        finally:
            sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(ExitStatus.BAD_INPUT)
    except click.Abort, KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
    except InputError as error:
        print_error(f"error: {error}")
        sys.exit(ExitStatus.BAD_INPUT)
    except Exception as error:  # Python's own status, 1, would pass for a verdict
        cause = error if isinstance(error, InternalError) else traceback.format_exc()
        print_error(f"INTERNAL ERROR, no verdict of this run can be trusted: {cause}")
        sys.exit(ExitStatus.INTERNAL_ERROR)
