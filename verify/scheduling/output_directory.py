"""An output directory in which only files that mdp-verify wrote are ever replaced."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from itertools import filterfalse
from pathlib import Path
from tempfile import gettempdir
lazy from fcntl import LOCK_EX, flock

lazy from filelock import FileLock

from verify.errors import InputError
from verify.files import write_files_atomically

MANIFEST = ".mdp-verify"  # a line for each file written: its SHA-256 and its name
_CAN_OPEN_DIRECTORY = sys.platform != "win32"


class OutputDirectory:
    def __init__(self, path: Path, replaceable_suffixes: tuple[str, ...] = ()) -> None:
        """A file that mdp-verify wrote and whose suffix is in `replaceable_suffixes` is replaced even if modified."""
        self.path, self._replaceable_suffixes = path, replaceable_suffixes

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise `InputError` now, not after a long run, if the files `names` could not be written."""
        with self._acquire_lock():
            self._reject_untracked_files(names)
            write_files_atomically({self.path / MANIFEST: _encode_manifest(self._read_manifest())})

    def write_files(self, files: Mapping[str, bytes]) -> None:
        with self._acquire_lock():
            self._write_files_unlocked(files)

    def update_file(self, name: str, change: Callable[[bytes | None], bytes]) -> None:
        """Replace the file `name` with `change(content)` under the lock, so that no concurrent update is lost."""
        with self._acquire_lock():
            self._write_files_unlocked({name: change(self.read_file(name))})

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        """Serialize concurrent runs, where the file system supports locks. Writing reports other errors.

        A lock file outlives its lock, so none is created in the output directory.
        """
        with ExitStack() as stack:
            with suppress(OSError):
                self.path.mkdir(parents=True, exist_ok=True)
                if _CAN_OPEN_DIRECTORY:
                    stack.callback(os.close, descriptor := os.open(self.path, os.O_RDONLY))
                    flock(descriptor, LOCK_EX)  # not filelock, whose audit hook would slow every call of z3
                else:
                    digest = sha256(os.fsencode(self.path.resolve())).hexdigest()
                    stack.enter_context(FileLock(Path(gettempdir(), f"mdp-verify-{digest}.lock")))
            yield

    def _write_files_unlocked(self, files: Mapping[str, bytes]) -> None:
        self._reject_untracked_files(files)
        old, new = self._read_manifest(), {_make_manifest_entry(name, content) for name, content in files.items()}
        manifest = self.path / MANIFEST
        # The manifest is written first and lists both versions, so an interrupted run still owns its files.
        write_files_atomically(
            {manifest: _encode_manifest(old | new), **{self.path / name: content for name, content in files.items()}}
        )
        write_files_atomically({manifest: _encode_manifest({entry for entry in old if entry[1] not in files} | new)})

    def read_file(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot use {self.path / name}: {error.strerror}") from None

    def _reject_untracked_files(self, names: Iterable[str]) -> None:
        recorded_entries = self._read_manifest()
        replaceable_names = {name for _, name in recorded_entries if name.endswith(self._replaceable_suffixes)}
        for name in filterfalse(replaceable_names.__contains__, names):
            if (content := self.read_file(name)) is not None and _make_manifest_entry(
                name, content
            ) not in recorded_entries:
                raise InputError(
                    f"{self.path / name} was not written by mdp-verify, or has been edited since, so it is left alone. "
                    "Move it, or choose another directory with --out."
                )

    def _read_manifest(self) -> set[tuple[str, str]]:
        lines = (self.read_file(MANIFEST) or b"").decode(errors="replace").splitlines()
        return {(digest, name) for digest, _, name in (line.partition("  ") for line in lines)}


def _make_manifest_entry(name: str, content: bytes) -> tuple[str, str]:
    return sha256(content).hexdigest(), name


def _encode_manifest(entries: set[tuple[str, str]]) -> bytes:
    return "".join(f"{digest}  {name}\n" for digest, name in sorted(entries, key=lambda entry: entry[::-1])).encode()
