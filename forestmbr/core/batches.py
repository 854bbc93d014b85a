"""Cutting a stream of sentences into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

MOST_SENTENCES, MOST_CHARACTERS = 256, 2**17


def batches(items: Iterable[Item], size: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Yield lists, each as soon as it is full. If ``items`` fails, those before it still come."""
    batch: list[Item] = []
    total = 0.0
    try:
        for item in items:
            batch.append(item)
            total += size(item)
            if len(batch) == MOST_SENTENCES or total >= MOST_CHARACTERS:
                yield batch
                batch, total = [], 0.0
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
