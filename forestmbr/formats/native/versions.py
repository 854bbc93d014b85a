"""The versions of both native formats. The second adds word times."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest

VERSIONS = 1, 2


def versioned(
    items: Iterable[Forest | Candidates],
) -> Iterator[tuple[int, Iterable[Forest | Candidates]]]:
    """Yield runs of items, each with the oldest version that holds them, for older readers' sake.

    Files can be concatenated, so each run is written as a file of its own.
    """
    version = None
    for version, run in groupby(items, lambda item: 1 + (getattr(item, "times", None) is not None)):
        yield version, run
    if version is None:
        yield 1, ()
