"""A long search over growing sizes, saved after every round so that it can be killed and resumed."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from math import isqrt
from pathlib import Path
from typing import Any

import msgspec

from verify.core.syntax.claims import Claim, Verdict
from verify.errors import InputError, ReplayError
from verify.run.checkpoints import Checkpoint, SaveCheckpoint
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.options import Options
from verify.run.replay import replay
from verify.run.results import Result, compare_with_expected
from verify.run.verdict import merge_search_result, summarize_search
from verify.scheduling.claim_registry import ClaimRegistry
from verify.scheduling.output_directory import OutputDirectory
from verify.scheduling.scheduler import CheckRun
from verify.scheduling.workers import WorkerPool

STATE_FILE = "campaign.json"
_MAX_STATE_COUNT = 12


class _Progress(msgspec.Struct):
    """The saved state of one statement's search under one seed and effort."""

    result: Result
    next_round: int = 0
    unfinished: list[int] = []  # indices of the rounds that were submitted and have not completed


class ResumableSearch:
    def __init__(self, run: CheckRun, output_directory: OutputDirectory) -> None:
        self._run, self._output_directory = run, output_directory
        output_directory.check_writable([STATE_FILE])
        self._keys = {claim: _compute_progress_key(claim, run) for claim in run.claims}
        saved = self._decode_progress(output_directory.read_file(STATE_FILE))
        self._progress = {claim: _validate_saved_progress(claim, saved.get(key)) for claim, key in self._keys.items()}

    def run_search(self, workers: WorkerPool, seconds: float, on_result: Callable[[Result], None]) -> None:
        """Decide each claim as `check` does, merge the saved evidence, and search for `seconds` in total."""
        deadline = time.monotonic() + seconds
        self._run.check_claims(workers, partial(self._resume_claim, on_result))
        pending: dict[Future[Any], tuple[Claim, int]] = {}
        while True:
            while (
                time.monotonic() < deadline
                and len(pending) <= workers.count()
                and (job := self._select_next_round(pending))
            ):
                pending[workers.submit(self._run.create_job(job[0], partial(_run_round, job[1])))] = job
            if not (completed := self._run.wait_for_jobs(workers, pending)):
                return
            for future in completed:
                on_result(self._record_round(future, *pending.pop(future)))

    def _resume_claim(self, on_result: Callable[[Result], None], result: Result) -> None:
        claim = next(claim for claim in self._run.claims if claim.id == result.id)
        on_result(self._merge_result(claim, self._progress[claim].result))

    def _select_next_round(self, pending: dict[Future[Any], tuple[Claim, int]]) -> tuple[Claim, int] | None:
        def is_open(claim: Claim) -> bool:
            result = self._run.finished[claim.id]
            return not result.witness and result.verdict is not Verdict.VACUOUS and not self._run.errors

        claim = min(filter(is_open, self._run.claims), key=lambda c: self._progress[c].next_round, default=None)
        if claim is None:
            return None
        progress = self._progress[claim]
        lost_rounds = [
            round_index for round_index in progress.unfinished if (claim, round_index) not in pending.values()
        ]
        if not lost_rounds:
            progress.unfinished.append(progress.next_round)
            progress.next_round += 1
        return claim, lost_rounds[0] if lost_rounds else progress.unfinished[-1]

    def _record_round(self, future: Future[Any], claim: Claim, round_index: int) -> Result:
        evidence, progress = self._run.get_job_result(claim, future), self._progress[claim]
        if not evidence.finished:
            if self._run.errors:  # the round runs again after the error is fixed
                return self._merge_result(claim, evidence)
            evidence.notes = [
                f"A round at {get_round_state_count(round_index)} states gave no result. {note}"
                for note in evidence.notes
            ]
        merge_search_result(claim, progress.result, evidence)
        progress.unfinished.remove(round_index)
        updated_entry = {self._keys[claim]: progress}
        self._output_directory.update_file(
            STATE_FILE, lambda saved: msgspec.json.encode(self._decode_progress(saved) | updated_entry)
        )
        return self._merge_result(claim, evidence)

    def _merge_result(self, claim: Claim, evidence: Result) -> Result:
        result = self._run.finished[claim.id]
        if result.verdict is not Verdict.VACUOUS:
            merge_search_result(claim, result, evidence)
        return compare_with_expected(claim, result, self._run.options.require)

    def _decode_progress(self, saved: bytes | None) -> dict[str, _Progress]:
        try:
            return msgspec.json.decode(saved or b"{}", type=dict[str, _Progress])
        except msgspec.DecodeError as error:
            raise InputError(f"{self._output_directory.path / STATE_FILE} cannot be resumed: {error}") from None


def _compute_progress_key(claim: Claim, run: CheckRun) -> str:
    """Return the key of the claim's saved state. An edited statement gets a new key; the old entry is kept."""
    key = f"{claim.id} seed={run.options.seed} effort={run.options.effort} statement={run.fingerprints[claim.id]}"
    if not claim.statement.has_procedures:
        return key
    # What a computed quantity means is in its code, which the statement does not hold.
    code = [*(file.source for file in run.registry.files), *map(Path.read_bytes, run.registry.get_sibling_modules())]
    return f"{key} code={sha256(b''.join(code)).hexdigest()[:16]}"


def _validate_saved_progress(claim: Claim, saved: _Progress | None) -> _Progress:
    """Return `saved`, or a new state if its witness no longer replays, as when a computed quantity's data changed."""
    if saved:
        with suppress(ReplayError):
            if saved.result.witness:
                replay(saved.result.witness, {claim.id: claim})
            return saved
    return _Progress(Result(id=claim.id, verdict=Verdict.UNKNOWN))


def get_round_state_count(round_index: int) -> int:
    """Return the state count of a round: 2; 2, 3; 2, 3, 4; and so on, so small sizes keep getting new seeds."""
    sweep = (isqrt(8 * round_index + 1) - 1) // 2
    return 2 + (round_index - sweep * (sweep + 1) // 2) % (_MAX_STATE_COUNT - 1)


def _run_round(round_index: int, claim: Claim, _: ClaimRegistry, options: Options, save: SaveCheckpoint) -> Result:
    seed = int.from_bytes(sha256(f"{options.seed} {round_index}".encode()).digest()[:3])
    search = CounterexampleSearch(claim.statement, replace(options, seed=seed))
    search.search_at_size(get_round_state_count(round_index))
    if search.found_by:
        save(Checkpoint(summarize_search(claim, search, shrink=False), "the shrinking of the witness"))
    return summarize_search(claim, search)
