"""The registry of claims for one run: the catalogue's, and those in users' files."""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, partial
from hashlib import sha256
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from inspect import isfunction, ismodule
from itertools import product, takewhile
from pathlib import Path
from types import ModuleType

import msgspec

from verify.core.evaluation.encoding import encode_statement
from verify.core.proof.laws import LAWS
from verify.core.syntax.claims import Claim, list_module_claims
from verify.errors import InputError, InternalError, VerifyError
from verify.formats.sources import add_source_to_errors
from verify.prove.lemmas import LEMMAS
from verify.run.options import DEFAULT_TIMEOUT
from verify.run.processes import Aborted, run_in_child

_STACK_SAMPLE_SECONDS = 0.05
_DETERMINISM_HINT = (
    "A claim file, and all that it imports, must state the same on every run and machine: "
    "no unseeded random numbers, no order taken from a set, no edit meanwhile"
)


@dataclass(frozen=True)
class ClaimFile:
    """A user's file with its source, so that a remote worker runs exactly what was read."""

    path: Path
    source: bytes

    @staticmethod
    def from_path(path: Path) -> ClaimFile:
        with add_source_to_errors(path):
            return ClaimFile(path.resolve(), path.read_bytes())

    @contextmanager
    def add_source_location(self) -> Iterator[None]:
        """Convert an exception raised in this file or a sibling module to an `InputError` with its file and line."""
        try:
            yield
        except SyntaxError as error:
            cause = error.msg if error.lineno else "this is not Python in UTF-8"
            raise InputError(f"{error.filename or self.path}, line {error.lineno or 1}: {cause}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            user_entries = [frame for frame in frames if Path(frame.filename).parent == self.path.parent]
            if not user_entries or isinstance(error, InternalError):
                raise
            cause = str(error) if isinstance(error, VerifyError) else f"{type(error).__name__}: {error}"
            raise InputError(
                f"{user_entries[-1].filename}, line {user_entries[-1].lineno}: {cause}\n    {user_entries[-1].line}"
            ) from None


@cache
def _load_claims(file: ClaimFile) -> list[Claim]:
    if str(file.path.parent) not in sys.path:
        sys.path.append(str(file.path.parent))  # so that it can import lemmas from sibling modules
    with file.add_source_location(), redirect_stdout(sys.stderr):
        claims = list_module_claims(_load_module(file))
        for claim in claims:
            _build_statement(claim)
    if not claims:
        raise InputError(f'{file.path} states no claim. Mark each with @claim("an-id") from verify.language.')
    return claims


def _load_with_timeout(file: ClaimFile, timeout: float) -> None:
    """Load `file` in a child process first: claims cannot be sent between processes, and this one cannot be killed."""
    trial = run_in_child(partial(_load_silently, file), timeout)
    if isinstance(trial, Aborted):
        location = trial.checkpoint or file.path
        if trial.crash:
            raise InputError(f"{location}: loading the claim file crashed Python ({trial.crash})")
        raise InputError(
            f"{location}: loading the claim file exceeded the timeout of {timeout:g} seconds. "
            "Check for an infinite loop, or raise --timeout"
        )
    if list(map(compute_fingerprint, _load_claims(file))) != trial:
        raise InputError(f"{file.path} gave different statements when loaded twice. {_DETERMINISM_HINT}")


def _load_silently(file: ClaimFile, save_location: Callable[[str], None]) -> list[str] | None:
    """Return the claims' fingerprints. Discard output and exceptions, which the parent's own load reproduces."""
    fingerprints = None
    loading_thread, loaded = threading.get_ident(), threading.Event()

    def sample_locations() -> None:
        while not loaded.wait(_STACK_SAMPLE_SECONDS):
            for frame, line_number in traceback.walk_stack(sys._current_frames()[loading_thread]):
                if Path(frame.f_code.co_filename).parent == file.path.parent:
                    save_location(f"{frame.f_code.co_filename}, line {line_number}")
                    break

    sampler = threading.Thread(target=sample_locations)
    sampler.start()
    with open(os.devnull, "w", encoding="utf-8") as null, redirect_stderr(null), suppress(BaseException):
        fingerprints = list(map(compute_fingerprint, _load_claims(file)))
    loaded.set()
    sampler.join()
    return fingerprints


def _load_module(file: ClaimFile) -> ModuleType:
    name = f"claims_{sha256(bytes(file.path) + file.source).hexdigest()[:16]}"
    spec = ModuleSpec(name, SourceFileLoader(name, str(file.path)))
    module = sys.modules[name] = module_from_spec(spec)
    module.__file__ = str(file.path)
    exec(compile(file.source, file.path, "exec"), vars(module))
    return module


def _build_statement(claim: Claim) -> None:
    try:
        claim.statement  # noqa: B018 - building it is what finds the mistakes
    except (InputError, NameError) as error:
        code = claim.function.__code__
        if any(frame.f_code is code for frame, _ in traceback.walk_tb(error.__traceback__)):
            raise
        raise InputError(f"{code.co_filename}, line {code.co_firstlineno}: {error}") from None


@dataclass(frozen=True)
class ClaimRegistry:
    """A picklable description of the claims, from which a worker rebuilds them."""

    catalogue: Callable[[], Sequence[Claim]]
    files: tuple[ClaimFile, ...] = ()

    @staticmethod
    def from_selectors(
        catalogue: Callable[[], Sequence[Claim]], selectors: Sequence[str | Path], timeout: float = DEFAULT_TIMEOUT
    ) -> ClaimRegistry:
        return ClaimRegistry.from_paths(catalogue, map(Path, filter(_is_file_selector, selectors)), timeout)

    @staticmethod
    def from_paths(
        catalogue: Callable[[], Sequence[Claim]], paths: Iterable[Path], timeout: float = DEFAULT_TIMEOUT
    ) -> ClaimRegistry:
        """`timeout` limits the loading of each file, in seconds."""
        registry = ClaimRegistry(catalogue, tuple(dict.fromkeys(map(ClaimFile.from_path, paths))))
        catalogue()  # imported before any fork, so that it is imported once
        for file in registry.files:
            _load_with_timeout(file, timeout)
        registry.get_claims()
        for module, file in product(registry.get_sibling_modules(), registry.files):
            if (conflicting_path := file.path.with_name(module.name)) != module and conflicting_path.exists():
                raise InputError(
                    f"Python would take {module} for {conflicting_path}; check the two directories in separate runs"
                )
        return registry

    def get_claims(self) -> dict[str, Claim]:
        """Return all claims by id. Lemmas that written proofs import from other modules come last."""
        claims = self._get_selectable_claims()
        for lemma in [lemma for claim in claims.values() for lemma in _find_cited_lemmas(claim)]:
            claims.setdefault(lemma.id, lemma)
        return claims

    def _get_selectable_claims(self) -> dict[str, Claim]:
        """Return the citable claims by id, including those in `needs`. Each follows all that it may cite."""
        claims: dict[str, Claim] = {}
        used_ids: set[str] = set()  # ids name files, and a file system may ignore case
        candidates = [*LEMMAS, *self.catalogue(), *(claim for file in self.files for claim in _load_claims(file))]
        for claim in dict.fromkeys(
            _include_required_lemmas(candidates, {(claim.id, _get_source_path(claim)): claim for claim in candidates})
        ):
            if claim.id.casefold() in used_ids:
                raise InputError(
                    f"two claims have the id {claim.id}; give the one in {_get_source_path(claim)} another"
                )
            claims[claim.id] = claim
            used_ids.add(claim.id.casefold())
        return claims

    def get_preceding_claims(self, claim: Claim) -> list[Claim]:
        """Return the claims that an automatic proof of `claim` may cite."""
        citable = self._get_selectable_claims()
        last = (
            claim
            if claim.id in citable
            else next((lemma for lemma in citable.values() if claim in _find_cited_lemmas(lemma)), claim)
        )
        return list(takewhile(lambda other: other is not last, citable.values()))

    def get_sibling_modules(self) -> list[Path]:
        """Return the paths of the imported modules in the directories of the users' files."""
        sibling_paths = {path for file in self.files for path in file.path.parent.glob("*.py")}
        return sorted(
            path for path in sibling_paths if getattr(sys.modules.get(path.stem), "__file__", None) == str(path)
        )

    def select_claims(self, selectors: Sequence[str]) -> list[Claim]:
        """Files select all their claims, unless ids or globs pick among those. With no selector, the catalogue."""
        claims_by_id = self.get_claims()
        patterns = [selector for selector in selectors if not _is_file_selector(selector)]
        user_entries = [claim for file in self.files for claim in _load_claims(file)]
        if not patterns:
            return user_entries or list(self.catalogue())
        candidates, selected = [*self.catalogue(), *user_entries], set()
        for pattern in patterns:
            matches = (
                [claims_by_id[pattern]]
                if pattern in claims_by_id
                else [c for c in candidates if fnmatchcase(c.id, pattern.lower()) or fnmatchcase(c.id, pattern)]
            )
            if not matches:
                suggestions = get_close_matches(pattern[:100], claims_by_id, n=3)
                hint = f"did you mean {' or '.join(suggestions)}?" if suggestions else "`mdp-verify show` lists them"
                if os.path.isdir(pattern):
                    hint = f"it is a directory, so name its files, as in {Path(pattern, '*.py')}"
                raise InputError(f"no claim matches {pattern!r}; {hint}")
            selected.update(matches)
        if selected.isdisjoint(user_entries):
            selected.update(user_entries)
        return [claim for claim in claims_by_id.values() if claim in selected]

    @contextmanager
    def add_source_location(self) -> Iterator[None]:
        with ExitStack() as files:
            for file in self.files:
                files.enter_context(file.add_source_location())
            yield

    def rebuild_claim(self, id: str, expected_fingerprint: str) -> Claim:
        """Return the claim `id` on a worker, after checking its statement against `expected_fingerprint`."""
        claim = self.get_claims().get(id)
        if claim is None or compute_fingerprint(claim) != expected_fingerprint:
            raise InputError(f"a worker got another statement for {id}. {_DETERMINISM_HINT}")
        return claim


def compute_fingerprint(claim: Claim) -> str:
    return sha256(msgspec.json.encode(encode_statement(claim.statement))).hexdigest()[:16]


def _include_required_lemmas(claims: Sequence[Claim], candidates: Mapping[tuple[str, str], Claim]) -> Iterator[Claim]:
    """Yield each claim after its `needs`. For a file both checked and imported, use its claims in `candidates`."""
    for claim in claims:
        yield from _include_required_lemmas(
            [candidates.get((need.id, _get_source_path(need)), need) for need in claim.needs], candidates
        )
        yield claim


@cache
def _find_cited_lemmas(claim: Claim) -> list[Claim]:
    """Return the lemmas that the written proof of `claim` references, transitively."""
    cited_claims = [claim]
    for lemma in cited_claims:
        if isfunction(lemma.script):
            script = lemma.script  # `inspect.getclosurevars` is slow, and its order depends on the hash seed
            global_values = map(script.__globals__.get, script.__code__.co_names)
            for value in (*(cell.cell_contents for cell in script.__closure__ or ()), *global_values):
                members = (
                    list_module_claims(value)
                    if ismodule(value)
                    else value
                    if isinstance(value, tuple | list)
                    else [value]
                )
                cited_claims += [m for m in members if isinstance(m, Claim) and m not in cited_claims and m not in LAWS]
    return cited_claims[1:]


def _is_file_selector(selector: str | Path) -> bool:
    return str(selector).lower().endswith(".py")


def _get_source_path(claim: Claim) -> str:
    return claim.function.__code__.co_filename
