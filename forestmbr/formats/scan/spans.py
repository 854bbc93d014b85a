"""Tokens as spans of a byte string, so that no Python object is made for each.

Spans are an array with a row ``(start, end)`` for each token.
"""

import secrets
from collections.abc import Sequence

import numpy as np

from forestmbr.core.arrays import Bools, Bytes, Floats, Integers, Ints, Longs, Sequences
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel, subkernel
from forestmbr.core.scores import Locate
from forestmbr.formats.scan.numbers import parse_numbers

_IS_BLANK = bytes(byte in b" \t\r\n" for byte in range(256))
_MINUS, _POINT, _ZERO = b"-.0"
_EXACT_DIGITS = 15
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])


def token_spans(data: bytes) -> tuple[Longs, Longs]:
    """The runs between blanks, and each line's offset among them. LF must enclose the data."""
    blank = np.frombuffer(data.translate(_IS_BLANK), np.bool_)
    spans = (np.flatnonzero(blank[1:] != blank[:-1]) + 1).reshape(-1, 2)
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return spans, np.searchsorted(spans[:, 0], breaks)


def spans_of(starts: Integers, ends: Integers) -> Ints:
    spans = np.empty((len(starts), 2), np.int32)
    spans[:, 0], spans[:, 1] = starts, ends
    return spans


def start_with(data: bytes, starts: Integers, prefix: str) -> Bools:
    """Whether the ASCII prefix stands at each of these positions."""
    last = len(data) - len(prefix)
    if last < 0:
        return np.zeros(len(starts), bool)
    windows = np.ndarray(last + 1, f"S{len(prefix)}", data, strides=1)
    found: Bools = (starts <= last) & (windows[np.minimum(starts, last)] == prefix.encode())
    return found


def last_equals_signs(data: bytes, starts: Integers, ends: Integers) -> Longs:
    """The position of each token's last "=", or some earlier one if it has none."""
    signs = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("="))
    if len(signs) == len(starts) and ((starts <= signs) & (signs < ends)).all():
        return signs
    return np.append(0, signs)[np.searchsorted(signs, ends)]


def distinct_spans(data: bytes, spans: Ints) -> tuple[list[str], Ints]:
    """The distinct strings in order of appearance, and each span's position among them."""
    ids, firsts = np.empty((2, len(spans)), np.int32)
    if not len(spans):
        return [], ids
    table = np.zeros(2 << len(spans).bit_length(), np.int32)
    # A random multiplier keeps a crafted file from filling one chain. Results do not depend on it.
    multiplier = secrets.randbits(62) | 1
    count = _number_spans(np.frombuffer(data, np.uint8), spans, multiplier, table, ids, firsts)
    return _strings(data, spans[firsts[:count]]), ids


def numbered_tokens(lines: Sequence[str]) -> tuple[Sequences, list[str]]:
    """Each line's tokens, as positions among the distinct ones; and those."""
    data = "\n".join(["", *lines, ""]).encode()
    spans, offsets = token_spans(data)
    tokens, ids = distinct_spans(data, spans.astype(np.int32))
    return Sequences(offsets, ids), tokens


def span_numbers(data: bytes, spans: Ints, locate: Locate) -> Floats:
    values = np.empty(len(spans))
    _parse_decimals(np.frombuffer(data, np.uint8), spans, values)
    if len(rest := np.flatnonzero(np.isnan(values))):
        texts = _strings(data, spans[rest])
        values[rest] = parse_numbers(texts, lambda item: locate(int(rest[item])))
    return values


def _strings(data: bytes, spans: Ints) -> list[str]:
    try:
        return [data[start:end].decode() for start, end in zip(*spans.T.tolist(), strict=True)]
    except UnicodeDecodeError as error:
        raise InputError(f"the string {error.object[:40]!r} is not UTF-8") from None


@subkernel
def short_decimal(data: Bytes, start: int, limit: int) -> tuple[int, float]:
    """Where a sign, digits and a point end, and their value; NaN if it might be rounded wrongly.

    Up to 15 digits, both they and the power of ten are exact, so one division rounds correctly.
    """
    negative = start < limit and data[np.uint32(start)] == _MINUS
    position, mantissa, digits, point = start + negative, 0, 0, -1
    while position < limit:
        digit = data[np.uint32(position)] - _ZERO
        if 0 <= digit <= 9:
            mantissa, digits = mantissa * 10 + digit, digits + 1
        elif digit == _POINT - _ZERO and point < 0:
            point = digits
        else:
            break
        position += 1
    if not 0 < digits <= _EXACT_DIGITS:
        return position, np.nan
    value = mantissa / _POWERS_OF_TEN[digits - point] if point >= 0 else float(mantissa)
    return position, -value if negative else value


@inplace_kernel
def _parse_decimals(data: Bytes, spans: Ints, values: Floats) -> None:
    for row in range(len(spans)):
        end, value = short_decimal(data, spans[row, 0], spans[row, 1])
        values[row] = value if end == spans[row, 1] else np.nan


@inplace_kernel
def _number_spans(
    data: Bytes, spans: Ints, multiplier: int, table: Ints, ids: Ints, firsts: Ints
) -> int:
    """Number the distinct spans, by open addressing.

    ``table`` holds ids plus one, and ``firsts`` the first row of each id.
    """
    count, mask = 0, len(table) - 1
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        code = np.int64(end - start)
        for position in range(start, end):
            code = (code + data[np.uint32(position)]) * multiplier
        slot = (code >> 32) & mask
        while table[slot]:
            other = firsts[table[slot] - 1]
            if _equal(data, start, end, spans[other, 0], spans[other, 1]):
                break
            slot = (slot + 1) & mask
        if not table[slot]:
            firsts[count] = row
            count += 1
            table[slot] = count
        ids[row] = table[slot] - 1
    return count


@subkernel
def _equal(data: Bytes, start: int, end: int, other_start: int, other_end: int) -> bool:
    if end - start != other_end - other_start:
        return False
    for offset in range(end - start):
        if data[np.uint32(start + offset)] != data[np.uint32(other_start + offset)]:
            return False
    return True
