"""The progress bar."""

from collections.abc import Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")


def progress_bar(items: Iterable[Any] | None = None, **looks: Any) -> Any:
    """Return a bar for standard error. It shows on a terminal, if the work takes a while."""
    from tqdm import tqdm

    # Without its monitoring thread, which would rule out forking.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    return bar(items, **{"delay": 1.0, "disable": None, "leave": False, "miniters": 1} | looks)


def progress(items: Iterable[Item], *, total: int | None = None, done: int = 0) -> Iterable[Item]:
    """Count sentences as they pass."""
    shown: Iterable[Item] = progress_bar(items, total=total, initial=done, unit=" sentences")
    return shown
