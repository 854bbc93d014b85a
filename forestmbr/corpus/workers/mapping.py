"""Mapping a function over sentences: in order, in bounded memory, and where it pays in parallel."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from forestmbr.core.errors import InputError, check_count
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
        """A future, and the bytes that were sent."""

    def collect(self, future: Any) -> tuple[list[Any], float]:
        """A batch's results, and the seconds that they took."""


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    scheduler: str | Client | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            check_count("jobs", self.jobs)
            if self.scheduler is not None:
                raise InputError(
                    "--jobs is for this machine; with --scheduler, Dask has the workers"
                )

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], *, alone: Callable[[], bool]
    ) -> Generator[Result]:
        """``alone`` says, after the first item, whether the default should be one process.

        If ``items`` fails, every item before the failure still gives its result first.
        """
        failures: list[Exception] = []
        remaining = _until_failure(items, failures)
        if self.scheduler is not None:
            yield from _spread(Cluster(work, self.scheduler), remaining)
        else:
            yield from self._on_this_machine(work, remaining, alone)
        if failures:
            raise failures[0]

    def _on_this_machine(
        self, work: Callable[[Item], Result], items: Iterator[Item], alone: Callable[[], bool]
    ) -> Iterator[Result]:
        # The first sentence loads or compiles the kernels, once, for the workers to inherit.
        yield from map(work, islice(items, 1))
        if self.jobs is None and not alone():
            # Workers start once this process has worked for as long as starting them takes.
            patience = start_seconds()
            for item in items:
                start = time.perf_counter()
                result = work(item)
                patience -= time.perf_counter() - start
                yield result
                if patience <= 0:
                    break
        ahead = list(islice(items, 2))
        jobs = 1 if len(ahead) < 2 else self.jobs or (1 if alone() else available_cores())
        if jobs == 1:
            yield from map(work, chain(ahead, items))
        else:
            yield from _spread(Processes(work, jobs), chain(ahead, items))


def _until_failure(items: Iterable[Item], failures: list[Exception]) -> Iterator[Item]:
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def _spread(opening: AbstractContextManager[Pool], items: Iterator[Any]) -> Iterator[Any]:
    """Batches grow from one sentence to the size that the last one's time and bytes suggest."""
    with opening as pool:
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
