"""The steps shared by `check` and `search`: select claims, show progress, write reports, print and exit."""

import os
import shlex
import signal
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from verify.cli.console import ExitStatus, print_error, print_json
from verify.cli.run_progress import RunProgress
from verify.errors import InternalError
from verify.papers import load_catalogue
from verify.report.pages.gallery import render_gallery_files
from verify.report.render_cache import render_cached, use_render_cache
from verify.report.text.terminal import print_changes, print_line, print_report
from verify.report.writer import render_report_files
from verify.run.certificates.schema import CERTIFICATE_SUFFIX
from verify.run.figure_data import Figures
from verify.run.options import Options
from verify.run.results import ExpectationStatus, Report, Result, get_worst_status
from verify.run.witness import encode_witness
from verify.scheduling.baseline import Change, compare_with_baseline, read_baseline
from verify.scheduling.claim_registry import ClaimRegistry
from verify.scheduling.output_directory import OutputDirectory
from verify.scheduling.scheduler import CheckRun, get_package_versions
from verify.scheduling.workers import WorkerPool, connect_cluster_workers, get_cpu_count, start_local_workers
lazy from verify.papers.figures import build_figures
lazy from verify.papers.table2 import ROW_BUILDERS

_REPORT_FILE_NAMES = ["report.json", "report.md", "report.html", "junit.xml"]
_NEW_REPORT_FILE_NAME = "report.new.json"
EXIT_STATUSES = {
    ExpectationStatus.OK: ExitStatus.OK,
    ExpectationStatus.EVIDENCE_MISSING: ExitStatus.EVIDENCE_MISSING,
    ExpectationStatus.AGAINST_EXPECTATION: ExitStatus.FAILED,
}


class CommandSession:
    def __init__(
        self,
        selectors: Sequence[str],
        options: Options,
        out: Path,
        witnesses: Path | None = None,
        baseline: Path | None = None,
        command: Sequence[str] = ("check",),
    ) -> None:
        self._baseline = read_baseline(baseline) if baseline else None
        self._replaces_baseline = bool(baseline and baseline.resolve() == (out / _REPORT_FILE_NAMES[0]).resolve())
        registry = ClaimRegistry.from_selectors(load_catalogue, selectors, options.timeout)
        self.run, self._command = CheckRun(registry, registry.select_claims(selectors), options), command
        self._with_table, self._with_gallery = not selectors, witnesses is not None
        self._interrupted = False
        self.output_directory, self.evidence_path = OutputDirectory(out), witnesses or out / "witnesses"
        self._witnesses = OutputDirectory(self.evidence_path, (CERTIFICATE_SUFFIX,))
        self._certificates: dict[str, bytes] = {}
        self.output_directory.check_writable([*_REPORT_FILE_NAMES, *[_NEW_REPORT_FILE_NAME] * self._replaces_baseline])
        self._witnesses.check_writable(
            [
                *(claim.id + suffix for claim in self.run.claims for suffix in (".json", CERTIFICATE_SUFFIX)),
                *["README.md"] * bool(witnesses),
            ]
        )

    @contextmanager
    def start_workers(
        self, count: int | None, scheduler: str | None = None, seconds: float | None = None
    ) -> Iterator[tuple[WorkerPool, Callable[[Result], None]]]:
        """Yield the workers and a progress callback.

        SIGINT or SIGTERM stops the work. Both are then ignored, so that the results are written.
        """
        run = self.run
        count = count or (get_cpu_count() if seconds else min(get_cpu_count(), len(run.claims)))
        if not scheduler and 1 < count < len(run.claims):
            import_module("verify.run.cross_check.comparison")  # or each worker would import sympy
        pool = (
            connect_cluster_workers(scheduler, run.registry.get_sibling_modules(), run.options.timeout)
            if scheduler
            else start_local_workers(count, run.options.timeout)
        )

        def poll_and_refresh(pending: Collection[Future[Any]]) -> set[Future[Any]]:
            progress.show_stages(workers.get_checkpoints())
            return workers.poll(pending)

        with RunProgress(run, seconds) as progress, pool as workers:
            try:
                signal.signal(signal.SIGINT, self._request_stop)
                signal.signal(signal.SIGTERM, self._request_stop)
                yield replace(workers, poll=poll_and_refresh), progress.show_result
                _ignore_stop_signals()
            except KeyboardInterrupt:
                self._interrupted = True

    def _request_stop(self, *_: object) -> None:
        _ignore_stop_signals()
        self.run.stop_requested = True

    def finish_run(self, verbose: bool, as_json: bool, *, reuse_renderings: bool = True) -> None:
        run = self.run
        if not run.results:
            print_error("interrupted before any claim was decided; nothing was written")
            sys.exit(ExitStatus.INTERRUPTED)
        report = self._build_report()
        baseline_changes = self._compute_baseline_changes()
        is_worse = any(change.worse for change in baseline_changes or ())
        # If a worse or partial report replaced the baseline, the same command would pass on its next run.
        keeps_baseline = self._replaces_baseline and (is_worse or self._interrupted)
        try:
            with use_render_cache(has_user_claims=bool(run.registry.files), reuse=reuse_renderings):
                self._write_outputs(report, _NEW_REPORT_FILE_NAME if keeps_baseline else _REPORT_FILE_NAMES[0])
        finally:
            self._print_report(report, baseline_changes, verbose, as_json)
        print_line(Console(), f"Report: {self.output_directory.path / 'report.html'}")
        if keeps_baseline:
            print_line(
                Console(),
                f"The baseline is kept; this run's JSON is in {self.output_directory.path / _NEW_REPORT_FILE_NAME}",
            )
        if run.errors:
            raise max(run.errors, key=lambda error: isinstance(error, InternalError))
        if self._interrupted:
            print_error(f"interrupted; the results of {len(report.claims)} of {len(run.claims)} claims were kept")
            sys.exit(ExitStatus.INTERRUPTED)
        sys.exit(ExitStatus.FAILED if is_worse else EXIT_STATUSES[get_worst_status(report.claims)])

    def _compute_baseline_changes(self) -> list[Change] | None:
        if self._baseline is None:
            return None
        undecided = {claim.id for claim in self.run.claims} - self.run.finished.keys()
        return [
            change for change in compare_with_baseline(self._baseline, self.run.results) if change.id not in undecided
        ]

    def _print_report(
        self, report: Report, baseline_changes: list[Change] | None, verbose: bool, as_json: bool
    ) -> None:
        if as_json:
            print_json(
                report if baseline_changes is None else {**msgspec.structs.asdict(report), "changes": baseline_changes}
            )
            return
        print_report(Console(), report, self.run.registry.get_claims(), verbose)
        if baseline_changes is not None:
            print_changes(Console(), baseline_changes)

    def _build_report(self) -> Report:
        run, options = self.run, self.run.options
        for result in run.results:
            if result.witness:
                result.witness_file = self._get_relative_path(f"{result.id}.json")
            certificates, result.certificates = result.certificates or {}, msgspec.UNSET
            self._certificates |= {id + CERTIFICATE_SUFFIX: content for id, content in certificates.items()}
            if result.proof and result.id in certificates:
                result.certificate_file = self._get_relative_path(result.id + CERTIFICATE_SUFFIX)
        files = [os.path.relpath(file.path) for file in run.registry.files]
        report = Report(
            claims=run.results,
            seed=options.seed,
            budgets=options.budgets,
            versions=get_package_versions(options),
            command=shlex.join(["mdp-verify", *self._command, *options.arguments, *files]),
            interrupted=self._interrupted,
        )
        if self._with_table and not self._interrupted:
            report.table_2 = [row() for row in ROW_BUILDERS]
        return report

    def _get_relative_path(self, evidence_name: str) -> str:
        return Path(os.path.relpath(self.evidence_path / evidence_name, self.output_directory.path)).as_posix()

    def _write_outputs(self, report: Report, json_name: str) -> None:
        claims = self.run.registry.get_claims()
        witness_documents = [
            witness
            for result in report.claims
            for witness in (
                result.witness,
                *(check.witness for check in result.premises),
                *(step.witness for step in result.failed_steps),
            )
        ]
        witnesses = {f"{witness['claim']}.json": encode_witness(witness) for witness in witness_documents if witness}
        if self._with_gallery:
            witnesses |= render_gallery_files(report, claims)
        self._witnesses.write_files(witnesses | self._certificates)
        catalogue_ids = [claim.id for claim in load_catalogue() if claim.id in self.run.finished]
        figures = render_cached(
            lambda: build_figures(catalogue_ids) if catalogue_ids else Figures(), "figures", catalogue_ids
        )
        self.output_directory.write_files(
            {
                json_name: msgspec.json.format(msgspec.json.encode(report), indent=1) + b"\n",
                **render_report_files(report, claims, figures),
            }
        )


def _ignore_stop_signals() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # children inherit this, as Graphviz must
    signal.signal(signal.SIGTERM, lambda *_: None)  # but not this, so they can be terminated
