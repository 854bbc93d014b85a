"""Workers of a Dask cluster. Dask runs a batch again if its worker is lost."""

from __future__ import annotations

import concurrent.futures
import functools
import logging
import pickle
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from forestmbr.core.errors import InputError, require, warn
from forestmbr.corpus.workers.processes import PROTOCOL, Results, run_batch

if TYPE_CHECKING:
    from distributed import Client

_CENSUS_SECONDS = 2.0
_TURN = threading.Lock()  # Python records warnings for a whole process, not for a thread


class Cluster:
    """Sends batches to Dask. Each carries all that it needs, so a lost worker loses nothing."""

    batch_seconds = 0.5

    def __init__(self, work: Callable[[Any], Any], scheduler: str | Client) -> None:
        self._dask = require("distributed", extra="dask")
        self._work = require("cloudpickle", extra="dask").dumps(work, PROTOCOL)
        self._owned = isinstance(scheduler, str)
        try:
            client: Any = (
                self._dask.Client(scheduler, set_as_default=False) if self._owned else scheduler
            )
        except (OSError, ValueError) as error:
            raise InputError(f"there is no Dask scheduler at {scheduler}: {error}") from None
        self._client, self._workers, self._counted = client, 1, -_CENSUS_SECONDS
        threads = client.nthreads().values()
        if not threads:
            logging.getLogger("forestmbr").info("waiting for a Dask worker")
        elif max(threads) > 1:
            warn("a Dask worker decides one sentence at a time; start more, with --nthreads 1")

    def close(self) -> None:
        if self._owned:
            self._client.close()

    def workers(self) -> int:
        """Count the workers now and then, as they may come and go."""
        if time.monotonic() - self._counted >= _CENSUS_SECONDS:
            self._workers, self._counted = len(self._client.nthreads()), time.monotonic()
        return max(1, self._workers)

    def submit(self, batch: bytes) -> Any:
        return self._client.submit(decide_batch, _release(), self._work, batch, pure=False)

    def collect(self, future: Any) -> Results:
        try:
            results: Results = pickle.loads(future.result())
        except self._dask.KilledWorker:
            raise ChildProcessError(
                "one batch ended several Dask workers in turn; they may need more memory"
            ) from None
        except concurrent.futures.CancelledError:
            raise ConnectionError("the Dask scheduler is gone, or cancelled the work") from None
        future.release()
        return results


def decide_batch(wanted: str, work: bytes, batch: bytes) -> bytes:
    if wanted != _release():
        raise InputError(f"a Dask worker has forestmbr {_release()}, but this is {wanted}")
    with _TURN:
        return pickle.dumps(run_batch(_loaded(work), batch), PROTOCOL)


@functools.lru_cache(maxsize=1)
def _loaded(work: bytes) -> Any:
    return pickle.loads(work)


@functools.cache
def _release() -> str:
    return version("forestmbr")
