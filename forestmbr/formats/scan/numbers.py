"""Numbers in text files, one at a time or a column at a time."""

import contextlib
from collections.abc import Sequence

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.errors import InputError
from forestmbr.core.scores import Locate
from forestmbr.formats.scan.source import quoted

MAX_DIGITS = 18
LOG_ROUNDING = 1e-3  # a log probability can come out slightly above 0


def parse_number(text: str, place: str) -> float:
    """A decimal number, an infinity or NaN. Whether it is a legal score is checked later."""
    if _is_plain(text):
        with contextlib.suppress(ValueError):
            return float(text)
    raise InputError(f"{place}: {quoted(text)} is not a number")


def parse_numbers(texts: Sequence[str], locate: Locate) -> Floats:
    if _is_plain("".join(texts)):
        with contextlib.suppress(ValueError):
            return np.fromiter(map(float, texts), np.float64, len(texts))
    return np.array([parse_number(text, locate(item)) for item, text in enumerate(texts)])


def parse_index(text: str, place: str) -> int:
    """A whole number from 0 that fits 64 bits. Never size an array by it."""
    if text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS:
        return int(text)
    raise InputError(f"{place}: {quoted(text)} is not a whole number of up to {MAX_DIGITS} digits")


def parse_indices(texts: Sequence[str], locate: Locate) -> Longs:
    digits = "".join(texts)
    if digits.isascii() and digits.isdigit() and max(map(len, texts)) <= MAX_DIGITS and all(texts):
        return np.fromiter(map(int, texts), np.int64, len(texts))
    return np.array([parse_index(text, locate(item)) for item, text in enumerate(texts)], np.int64)


def _is_plain(text: str) -> bool:
    # Python would also take 1_000 and the digits of other scripts.
    return text.isascii() and "_" not in text
