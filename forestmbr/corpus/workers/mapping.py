"""Mapping a function over sentences: in order, in bounded memory, and where it pays in parallel."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from forestmbr.corpus.workers.cluster import Cluster
from forestmbr.corpus.workers.processes import Processes, available_cores, start_seconds

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCHES_PER_WORKER = 4
"""In flight at once. Results wait for their turn, so with fewer a slow batch would idle others."""
_MOST_SENTENCES, _MOST_BYTES = 512, 2**21  # in a batch


class Pool(Protocol):
    batch_seconds: float
    """The work that makes the cost of sending a batch negligible."""

    def workers(self) -> int: ...

    def submit(self, batch: list[Any]) -> tuple[Any, int]:
        """Return a future, and the bytes that were sent."""

    def collect(self, future: Any) -> tuple[list[Any], float]:
        """Return a batch's results, and the seconds that they took."""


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
        """``alone`` says whether the default should be one process.

        With ``warm_up``, the first item runs here, to load the kernels for the workers to inherit.
        """
        super().__init__()
        self._work, self._jobs, self._scheduler, self._alone = work, jobs, scheduler, alone
        self._cold, self._worked = warm_up, 0.0
        self._pool: Pool | None = None

    def __call__(self, items: Iterable[Item]) -> Iterator[Result]:
        """Yield the results in order. If ``items`` fails, those before the failure still come."""
        failures: list[Exception] = []
        remaining = _until_failure(items, failures)
        if self._pool is None and self._scheduler is not None:
            self._pool = self.enter_context(Cluster(self._work, self._scheduler))
        if self._pool is None:
            remaining = yield from self._begin_here(remaining)
        yield from (
            map(self._work, remaining) if self._pool is None else _spread(self._pool, remaining)
        )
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
            self._pool = self.enter_context(Processes(self._work, jobs))
        return chain(ahead, items)


def _until_failure(items: Iterable[Item], failures: list[Exception]) -> Iterator[Item]:
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def _spread(pool: Pool, items: Iterator[Any]) -> Iterator[Any]:
    """Send batches, which grow to the size that the last one's time and bytes suggest."""
    pending: deque[tuple[Any, int]] = deque()
    size = 1
    while True:
        room = BATCHES_PER_WORKER * pool.workers()
        while len(pending) < room and (batch := list(islice(items, size))):
            pending.append(pool.submit(batch))
        if not pending:
            return
        future, sent = pending.popleft()
        results, seconds = pool.collect(future)
        growth = min(4, pool.batch_seconds / max(seconds, 1e-6), _MOST_BYTES / sent)
        size = max(1, min(_MOST_SENTENCES, int(len(results) * growth)))
        yield from results
