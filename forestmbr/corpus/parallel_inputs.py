"""Inputs that run in parallel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from forestmbr.core.errors import InputError
from forestmbr.formats.pieces import count_lines
from forestmbr.formats.scan.source import file_name


def aligned(
    inputs: Iterable[Any], parallel: Mapping[str, Iterable[Any]]
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each sentence with its items in the parallel files, which are named by their flags."""
    others = {flag: iter(items) for flag, items in parallel.items()}
    count = 0
    for count, item in enumerate(inputs, 1):
        beside = {flag: next(items, None) for flag, items in others.items()}
        for flag in beside:
            if beside[flag] is None:
                raise InputError(f"--{flag} has {count - 1} sentences, but the input has more")
        yield item, beside
    for flag, items in others.items():
        if extra := sum(1 for _ in items):
            raise InputError(f"--{flag} has {count + extra} sentences, but the input has {count}")


def common_length(paths: Sequence[str]) -> int | None:
    """The lines that each file has, counted before any work is spent. Pipes are left alone."""
    counts = {path: count for path in paths if (count := count_lines(path)) is not None}
    if len(set(counts.values())) > 1:
        raise InputError(unequal_lines(counts))
    return next(iter(counts.values()), None)


def unequal_lines(counts: Mapping[str, int]) -> str:
    (first, expected), *others = counts.items()
    path, count = next(other for other in others if other[1] != expected)
    return f"{file_name(path)} has {count} lines, but {file_name(first)} has {expected}"
