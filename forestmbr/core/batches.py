"""Cutting a stream of sentences into batches of bounded size."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

MOST_SENTENCES, MOST_CHARACTERS = 256, 2**17
_PATIENCE = 0.25  # seconds


def batches(
    items: Iterable[Item], size: Callable[[Item], float], *, prompt: bool = False
) -> Iterator[list[Item]]:
    """Yield lists, each as soon as it is full. If ``items`` fails, those before it still come.

    With ``prompt``, no item waits long: batches start small, and end early if ``items`` is slow.
    """
    batch: list[Item] = []
    total, most, begun = 0.0, 1 if prompt else MOST_SENTENCES, time.monotonic()
    try:
        for count, item in enumerate(items, 1):
            batch.append(item)
            total += size(item)
            late = prompt and time.monotonic() - begun > _PATIENCE
            if len(batch) == most or total >= MOST_CHARACTERS or late:
                yield batch
                batch, total, begun = [], 0.0, time.monotonic()
                most = min(max(most, count), MOST_SENTENCES)
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
