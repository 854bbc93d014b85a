"""Worker processes on this machine."""

import _thread
import concurrent.futures
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

# Older protocols would make read-only arrays writable, for which every kernel compiles again.
PROTOCOL = 5
_GRACE_SECONDS = 1.0
Results = tuple[list[Any], float]
"""Those of a batch, and the seconds that they took."""


def can_fork() -> bool:
    """Return whether a fork is safe. It copies other threads' locks, and torch can hang in one."""
    return sys.platform == "linux" and "torch" not in sys.modules and threading.active_count() == 1


def start_seconds() -> float:
    """Return roughly how long workers take to be ready. New interpreters must import numba."""
    return 0.03 if can_fork() else 1.0


def available_cores() -> int:
    """Count the cores, within the limits of a container, ``taskset`` or SLURM."""
    import loky

    return int(loky.cpu_count())


def share_cores(jobs: int | None, parent: int) -> None:
    """In a worker, keep torch to its part of the machine."""
    if jobs and os.getpid() != parent:
        import torch

        torch.set_num_threads(min(max(1, available_cores() // jobs), torch.get_num_threads()))


def run_batch(work: Callable[[Any], Any], batch: bytes) -> Results:
    start = time.perf_counter()
    return list(map(work, pickle.loads(batch))), time.perf_counter() - start


class Processes:
    """Workers that end with the run, even if it is killed: each watches a pipe from it."""

    batch_seconds = 0.04
    """The work that makes the cost of sending a batch negligible."""

    def __init__(self, work: Callable[[Any], Any], jobs: int) -> None:
        self._jobs = jobs
        self._watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        if can_fork():
            self._executor = concurrent.futures.ProcessPoolExecutor(
                jobs,
                multiprocessing.get_context("fork"),
                initializer=_Worker.start,
                initargs=(work, self._watched, self._lifeline),
            )
        else:
            # Unlike multiprocessing's, these need no guard in the main script, and take lambdas.
            import loky

            self._executor = loky.ProcessPoolExecutor(
                jobs, initializer=_Worker.start, initargs=(work, self._watched, None)
            )

    def close(self) -> None:
        self._lifeline.close()
        self._executor.shutdown()
        self._watched.close()

    def workers(self) -> int:
        return self._jobs

    def submit(self, batch: bytes) -> concurrent.futures.Future[Results]:
        return self._executor.submit(_Worker.run, batch)

    def collect(self, future: concurrent.futures.Future[Results]) -> Results:
        return future.result()


class _Worker:
    """The state of a worker process. It is interrupted only while it works, never as it answers."""

    work: Callable[[Any], Any]
    busy = stopping = False

    @classmethod
    def start(cls, work: Callable[[Any], Any], watched: Any, inherited: Any) -> None:
        cls.work = work
        gc.freeze()  # collecting what a fork inherited would copy all its pages
        signal.signal(signal.SIGINT, cls._interrupt)
        if inherited is not None:
            inherited.close()
        threading.Thread(target=cls._watch, args=[watched], daemon=True).start()

    @classmethod
    def run(cls, batch: bytes) -> Results:
        try:
            cls.busy = True
            return ([], 0.0) if cls.stopping else run_batch(cls.work, batch)
        finally:
            cls.busy = False

    @classmethod
    def _interrupt(cls, *_: object) -> None:
        """Stop only if the run has ended. Ctrl-C reaches every process, but the run decides."""
        if cls.stopping and cls.busy:
            cls.busy = False
            raise KeyboardInterrupt

    @classmethod
    def _watch(cls, watched: Any) -> None:
        try:
            watched.poll(None)
        finally:
            cls.stopping = True
            _thread.interrupt_main()
            time.sleep(_GRACE_SECONDS)
            os._exit(1)
