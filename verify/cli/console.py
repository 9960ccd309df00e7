"""What every command shares: exit statuses and the two output streams."""

import errno
import io
import os
import sys
from contextlib import redirect_stdout
from enum import IntEnum
from typing import Any, TextIO

import click
lazy import msgspec

from verify.errors import InputError
lazy from verify.report.text.formatting import escape_control_characters

_json_stream: TextIO | None = None


def reserve_stdout_for_json(context: click.Context, _: click.Parameter, as_json: bool) -> bool:
    """If `as_json` is set, redirect all other output, including that of user code, to stderr."""
    global _json_stream
    if as_json:
        _json_stream = sys.stdout
        context.with_resource(redirect_stdout(sys.stderr))
        context.call_on_close(_release_stdout)
    return as_json


def _release_stdout() -> None:
    global _json_stream
    _json_stream = None


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    EVIDENCE_MISSING = 3
    INTERNAL_ERROR = 70
    INTERRUPTED = 130


class BrokenPipeSafeWriter(io.RawIOBase):
    """Discards writes after a broken pipe, as with `| head`, so that the command keeps its exit status."""

    def __init__(self, stream: TextIO) -> None:
        self._raw, self._is_pipe_broken = os.fdopen(os.dup(stream.fileno()), "wb", buffering=0, closefd=False), False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def isatty(self) -> bool:
        return self._raw.isatty()

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._is_pipe_broken else self._raw.write(data)
        except OSError as error:
            self._is_pipe_broken = True
            if error.errno in (errno.EPIPE, errno.EIO):  # the latter from a terminal that was closed
                return len(data)
            raise InputError(f"cannot write the output: {error.strerror}") from None


def configure_streams() -> None:
    """Use UTF-8 for both streams, and redirect the stdout of subprocesses and C libraries to stderr."""

    def wrap_stream(stream: TextIO, line_buffering: bool) -> TextIO:
        buffer = io.BufferedWriter(BrokenPipeSafeWriter(stream))
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=line_buffering)

    stdout, stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    sys.stdout, sys.stderr = wrap_stream(stdout, stdout.isatty()), wrap_stream(stderr, True)
    os.dup2(stderr.fileno(), stdout.fileno())


def print_json(document: object) -> None:
    (_json_stream or sys.stdout).buffer.write(msgspec.json.encode(document) + b"\n")


def print_error(message: str) -> None:
    sys.stdout.flush()  # so that a log of both streams is in order
    print("\n".join(map(escape_control_characters, message.split("\n"))), file=sys.stderr)
