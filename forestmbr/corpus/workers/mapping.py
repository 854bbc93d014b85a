"""Mapping a function over sentences: in order, in bounded memory, and where it pays in parallel."""

from __future__ import annotations

import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from forestmbr.corpus.workers.cluster import Cluster
from forestmbr.corpus.workers.processes import PROTOCOL, Processes, available_cores, start_seconds

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCHES_PER_WORKER = 4
"""In flight at once. Results wait for their turn, so with fewer a slow batch would idle others."""
_MOST_SENTENCES, _MOST_BYTES = 512, 2**21  # in a batch


class Mapper(ExitStack, Generic[Item, Result]):
    """Applies ``work`` to items, here or on workers. These start once, and end with its block."""

    def __init__(
        self,
        work: Callable[[Item], Result],
        jobs: int | None,
        scheduler: str | Client | None,
        alone: Callable[[], bool],
        *,
        warm_up: bool = True,
    ) -> None:
        """Set up the work and who may do it.

        ``alone`` says whether the default should be one process. With ``warm_up``, the first item
        runs here, to load the kernels for the workers to inherit.
        """
        super().__init__()
        self._work, self._jobs, self._scheduler, self._alone = work, jobs, scheduler, alone
        self._cold, self._worked = warm_up, 0.0
        self._pool: Processes | Cluster | None = None

    def __call__(self, items: Iterable[Item]) -> Iterator[Result]:
        """Yield the results in order. If ``items`` fails, those before the failure still come."""
        failures: list[Exception] = []
        remaining = _until_failure(items, failures)
        if self._pool is None and self._scheduler is not None:
            self._pool = self.enter_context(closing(Cluster(self._work, self._scheduler)))
        if self._pool is None:
            remaining = yield from self._begin_here(remaining)
        try:
            yield from _spread(self._pool, remaining) if self._pool else map(self._work, remaining)
        except BrokenExecutor as error:
            cause = "a worker process died; if memory ran out, give fewer --jobs"
            raise ChildProcessError(cause) from error
        if failures:
            raise failures[0]

    def _begin_here(self, items: Iterator[Item]) -> Generator[Result, None, Iterator[Item]]:
        """Work until starting workers would pay, then start them. Returns the other items."""
        yield from map(self._work, islice(items, self._cold))
        self._cold = False
        if self._jobs is None and not self._alone():
            patience = start_seconds()
            while self._worked < patience and (item := list(islice(items, 1))):
                start = time.perf_counter()
                result = self._work(item[0])
                self._worked += time.perf_counter() - start
                yield result
        ahead = list(islice(items, 2))
        jobs = 1 if len(ahead) < 2 else self._jobs or (1 if self._alone() else available_cores())
        if jobs > 1:
            self._pool = self.enter_context(closing(Processes(self._work, jobs)))
        return chain(ahead, items)


def _until_failure(items: Iterable[Item], failures: list[Exception]) -> Iterator[Item]:
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def _spread(pool: Processes | Cluster, items: Iterator[Any]) -> Iterator[Any]:
    """Send batches, which grow to the size that the last one's time and bytes suggest."""
    pending: deque[tuple[Any, int]] = deque()
    size = 1
    while True:
        room = BATCHES_PER_WORKER * pool.workers()
        while len(pending) < room and (batch := list(islice(items, size))):
            payload = pickle.dumps(batch, PROTOCOL)
            pending.append((pool.submit(payload), len(payload)))
        if not pending:
            return
        future, sent = pending.popleft()
        results, seconds = pool.collect(future)
        growth = min(4, pool.batch_seconds / max(seconds, 1e-6), _MOST_BYTES / sent)
        size = max(1, min(_MOST_SENTENCES, int(len(results) * growth)))
        yield from results
