"""The figures, formulas and tables of earlier reports, so that a repeated `check` renders only what has changed.

The cache holds no evidence, and `report.json` does not depend on it. It is stored beside the compiled templates, in a
directory that only its owner can write.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

lazy from jinja2 import FileSystemBytecodeCache

from verify.core.syntax.claims import Claim
from verify.errors import InputError
from verify.files import write_file_atomically

_FILE_NAME = "mdp-verify-renderings.cache"
_MAX_BYTES = 8 << 20  # of the stored results; the least recently used are dropped
_LIBRARIES = "jinja2", "latex2mathml", "matplotlib", "pygraphviz"


class _Cache(NamedTuple):
    entries: dict[bytes, bytes]  # pickled results by the digest of their key, least recently used first
    has_user_claims: bool


_active_cache: ContextVar[_Cache | None] = ContextVar("active_cache", default=None)


def render_cached[Output](render: Callable[[], Output], *key: object, claim: Claim | None = None) -> Output:
    """Return `render()`, which must depend only on `claim` and `repr(key)`.

    Within `use_render_cache`, a result other than None is stored.
    """
    cache = _active_cache.get()
    if cache is None or (claim and cache.has_user_claims):  # an id determines only a claim of this package
        return render()
    digest = sha256(repr((claim and claim.id, key)).encode()).digest()
    if digest in cache.entries:
        cache.entries[digest] = cache.entries.pop(digest)
        stored: Output = pickle.loads(cache.entries[digest])
        return stored
    if (output := render()) is not None:
        cache.entries[digest] = pickle.dumps(output)
    return output


@contextmanager
def use_render_cache(*, has_user_claims: bool, reuse: bool = True) -> Iterator[None]:
    """Load the cache if `reuse` is set, and save it on exit. A file that is outdated or corrupt is ignored."""
    path, code_digest, entries = None, _compute_code_digest(), dict[bytes, bytes]()
    with suppress(OSError, RuntimeError):
        path = Path(FileSystemBytecodeCache().directory, _FILE_NAME)
        checksum, _, content = path.read_bytes().partition(b"\n")
        if reuse and checksum == _compute_checksum(code_digest, content):
            entries = pickle.loads(content)
    loaded_digests = set(entries)
    with _active_cache.set(_Cache(entries, has_user_claims)):
        yield
    if path and entries.keys() != loaded_digests:
        _drop_oldest_entries(entries)
        content = pickle.dumps(entries)
        with suppress(InputError):
            write_file_atomically(path, _compute_checksum(code_digest, content) + b"\n" + content)


def _drop_oldest_entries(entries: dict[bytes, bytes]) -> None:
    excess_bytes = sum(map(len, entries.values())) - _MAX_BYTES
    while excess_bytes > 0:
        excess_bytes -= len(entries.pop(next(iter(entries))))


def _compute_checksum(code_digest: bytes, content: bytes) -> bytes:
    return sha256(code_digest + content).hexdigest().encode()


def _compute_code_digest() -> bytes:
    """Return a digest of this package's sources and templates, and of the versions of the rendering libraries."""
    package = Path(__file__).parents[1]
    sources = map(Path.read_bytes, sorted([*package.rglob("*.py"), *package.glob("report/templates/*")]))
    return sha256(b"\0".join([*sources, *(version(name).encode() for name in _LIBRARIES)])).digest()
