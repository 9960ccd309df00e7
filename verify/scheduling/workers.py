"""Where jobs run: child processes of this process, or of the workers of a Dask cluster."""

import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent import futures
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from multiprocessing import connection
from pathlib import Path
from typing import Any, cast

from verify.errors import InputError, make_missing_extra_error
from verify.run.checkpoints import Checkpoint
from verify.run.processes import Job, JobProcess

_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.1
_RESPONSE_MARGIN_SECONDS = 30  # for a cluster's worker to import the engines and to report a timeout

# On a Dask worker: the child process of the latest run, by run id.
_run_processes: dict[str, JobProcess] = {}
_run_processes_lock = threading.Lock()


@dataclass(frozen=True)
class WorkerPool:
    submit: Callable[[Job], Future[Any]]  # the future holds the job's value, its exception, or `Aborted`
    poll: Callable[[Collection[Future[Any]]], set[Future[Any]]]  # waits briefly, and returns the completed futures
    count: Callable[[], int]
    response_timeout: float | None = None  # seconds with no completed job after which a cluster is unresponsive
    get_checkpoints: Callable[[], list[Checkpoint]] = list  # the latest of each running job; a cluster reports none


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


@contextmanager
def start_local_workers(count: int, timeout: float) -> Iterator[WorkerPool]:
    """A job that times out or crashes fails alone. Jobs start in `poll`, so that no thread runs during a fork."""
    _import_engines()
    processes = [JobProcess() for _ in range(count)]
    queue: deque[tuple[Job, Future[Any]]] = deque()

    def submit(job: Job) -> Future[Any]:
        queue.append((job, Future()))
        return queue[-1][1]

    def poll(pending: Collection[Future[Any]]) -> set[Future[Any]]:
        for index, process in enumerate(processes):
            if queue and process.future is None:
                # Adjacent claims cite the same lemmas, which a process replays once, so start from both ends.
                job, future = queue.pop() if index % 2 else queue.popleft()
                process.start_job(job, timeout, future)
        connection.wait([process.connection for process in processes if process.future], _POLL_SECONDS)
        for process in processes:
            process.poll_job()
        return {future for future in pending if future.done()}

    def get_checkpoints() -> list[Checkpoint]:
        return [process.checkpoint for process in processes if process.checkpoint]

    try:
        yield WorkerPool(submit, poll, lambda: count, get_checkpoints=get_checkpoints)
    finally:
        for process in processes:
            process.close()


@contextmanager
def connect_cluster_workers(address: str, modules: Sequence[Path], timeout: float) -> Iterator[WorkerPool]:
    """Dask runs the job of a worker that dies again elsewhere. `modules` are sent to every worker."""
    try:
        from distributed import Client
    except ImportError:
        raise make_missing_extra_error("--scheduler needs Dask", "cluster") from None
    try:
        client = cast(Any, Client)(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        for module in modules:
            client.upload_file(str(module), load=False)
        executor, run_id = client.get_executor(pure=False), uuid.uuid4().hex

        def submit(job: Job) -> Future[Any]:
            future: Future[Any] = Future()
            if client.status == "running":
                future = executor.submit(_run_on_cluster_worker, run_id, job, timeout)
            else:
                future.set_exception(CancelledError())
            return future

        def poll(pending: Collection[Future[Any]]) -> set[Future[Any]]:
            return futures.wait(pending, _POLL_SECONDS, futures.FIRST_COMPLETED).done

        def count() -> int:
            with suppress(OSError):
                return max(1, len(client.nthreads())) if client.status == "running" else 1
            return 1

        yield WorkerPool(submit, poll, count, timeout + _RESPONSE_MARGIN_SECONDS)


def _run_on_cluster_worker(run_id: str, job: Job, timeout: float) -> Any:
    """Claim files load only in the run's child process, so no run sees the modules of an earlier one."""
    with _run_processes_lock:
        if run_id not in _run_processes:
            while _run_processes:
                _run_processes.popitem()[1].close()
            _import_engines()
            invalidate_caches()  # so that uploaded modules are found
            _run_processes[run_id] = JobProcess()
        return _run_processes[run_id].run_job(job, timeout)


def _import_engines() -> None:
    """Import once before forking, instead of once per child and within a job's timeout."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    import_module("verify.run.decide")
