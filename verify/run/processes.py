"""Running jobs in a child process that is killed on timeout, which also stops a call into native code."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

CAN_FORK = hasattr(os, "fork")
_COLLECTION_THRESHOLD = 1_000_000  # net allocations of containers between garbage collections
_MMAP_THRESHOLD_BYTES = 30 << 20  # glibc adapts its threshold up to 32 MiB

# A job's argument sends a checkpoint to the parent process, which keeps the latest one.
type Job = Callable[[Callable[[Any], None]], Any]

_start_lock = threading.Lock()  # a concurrent fork must not inherit another child's end of its pipe


def _reset_start_lock() -> None:
    global _start_lock
    _start_lock = threading.Lock()


if CAN_FORK:
    os.register_at_fork(after_in_child=_reset_start_lock)


@dataclass(frozen=True)
class Aborted:
    """The outcome of a job that timed out or whose process died."""

    checkpoint: Any  # the latest, or None
    crash: str | None = None  # the cause of death, or None for a timeout


class ChildTracebackError(Exception):
    """The `__cause__` of an exception from a child process: its traceback, as text."""


class JobProcess:
    """Runs one job at a time. The child process and its caches are reused until a job is aborted."""

    def __init__(self) -> None:
        self.connection: Any = None
        self.future: Future[Any] | None = None  # of the running job
        self._process: Any = None
        self._checkpoint: Any = None
        self._deadline = 0.0

    @property
    def checkpoint(self) -> Any:
        """The latest checkpoint of the running job, or None."""
        return self._checkpoint if self.future else None

    def start_job(self, job: Job, timeout: float, future: Future[Any]) -> None:
        """A new child inherits `job` by fork. A reused child receives it pickled."""
        if self._process is not None:
            try:
                self.connection.send(job)
            except OSError:  # the child died while idle
                self.close()
        if self._process is None:
            self._start_process(job)
        self.future, self._checkpoint, self._deadline = future, None, time.monotonic() + timeout

    def poll_job(self) -> None:
        """Read pending messages, and complete the future if the job has returned, raised, crashed or timed out."""
        if (future := self.future) is None:
            return
        try:
            while not future.done() and self.connection.poll():
                match self.connection.recv():
                    case "checkpoint", checkpoint:
                        self._checkpoint = checkpoint
                    case "return", value:
                        future.set_result(value)
                    case "raise", error, formatted_traceback:
                        error.__cause__ = ChildTracebackError(formatted_traceback)
                        future.set_exception(error)
        except EOFError, OSError:
            process = self._process
            self.close()
            future.set_result(Aborted(self._checkpoint, f"exit code {process.exitcode}"))
        if not future.done() and time.monotonic() >= self._deadline:
            self.close()
            future.set_result(Aborted(self._checkpoint))
        if future.done():
            self.future = None

    def run_job(self, job: Job, timeout: float) -> Any:
        """Return the job's value or `Aborted`, or raise the job's exception."""
        future: Future[Any] = Future()
        self.start_job(job, timeout, future)
        while not future.done():
            wait([self.connection], max(0, self._deadline - time.monotonic()))
            self.poll_job()
        return future.result()

    def close(self) -> None:
        """Kill the child and its descendants."""
        process, self._process = self._process, None
        if process is not None:
            if CAN_FORK:
                with suppress(ProcessLookupError, PermissionError):  # the process group is empty
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
            self.connection.close()

    def _start_process(self, job: Job) -> None:
        context: Any = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
        parent = multiprocessing.current_process()
        with _start_lock, warnings.catch_warnings():
            # If the child inherits a lock that another thread holds, the deadlock ends as a timeout.
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            self.connection, child_connection = context.Pipe()
            process = context.Process(target=_serve_jobs, args=(child_connection, job), daemon=True)
            # A daemon, such as a Dask worker, may not have children lest they be orphaned. This child exits with it.
            was_daemon, parent.daemon = parent.daemon, False
            try:
                process.start()
                self._process = process
            finally:
                parent.daemon = was_daemon
                child_connection.close()


def run_in_child(job: Job, timeout: float) -> Any:
    """Like `JobProcess.run_job`, in a new child, so that where `CAN_FORK` holds `job` need not be picklable."""
    with closing(JobProcess()) as process:
        return process.run_job(job, timeout)


def _serve_jobs(connection: Connection, job: Job) -> None:
    if CAN_FORK:
        os.setpgrp()  # Ctrl-C is for the parent; z3 would catch it and answer "unknown"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a Python handler would wait for the solver to return
    multiprocessing.current_process().daemon = False  # a job may start processes
    _configure_memory()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        message: tuple[Any, ...]
        try:
            message = "return", job(lambda checkpoint: connection.send(("checkpoint", checkpoint)))
        except BaseException as error:
            message = "raise", _make_picklable(error), traceback.format_exc()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # it may be closed or None
                stream.flush()
        try:
            connection.send(message)
            gc.collect(0)  # so that the next job reuses this one's memory, of which z3's contexts hold the most
            gc.freeze()  # the survivors are caches, which Hypothesis's full collection need not scan
            job = connection.recv()
        except EOFError, OSError:
            return


def _configure_memory() -> None:
    """Trade some memory for time: collections and page faults would take a fifth of a short job."""
    gc.freeze()  # a collection would copy the pages that are shared with the parent
    gc.set_threshold(_COLLECTION_THRESHOLD)
    # Freeing a mapped block raises glibc's mmap and trim thresholds, so later arrays and z3 contexts reuse the heap.
    bytes(_MMAP_THRESHOLD_BYTES)


def _make_picklable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        if CAN_FORK:
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)
