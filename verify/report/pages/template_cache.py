"""A cache of compiled templates, since compiling takes longer than rendering the report of one claim."""

from contextlib import suppress
from pickle import UnpicklingError

from jinja2 import FileSystemBytecodeCache
from jinja2.bccache import Bucket


class _BestEffortCache(FileSystemBytecodeCache):
    """An entry that cannot be read or written is compiled again."""

    def __init__(self, version: str) -> None:
        super().__init__(pattern="mdp-verify-%s.cache")
        self._version = version

    def get_source_checksum(self, source: str) -> str:
        return super().get_source_checksum(self._version + source)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def open_template_cache(version: str) -> FileSystemBytecodeCache | None:
    """Return a cache in Jinja's private temporary directory, or None if that is unavailable.

    `version` must change with everything that compiled code depends on, apart from the template's source.
    """
    try:
        return _BestEffortCache(version)
    except OSError, RuntimeError:
        return None
