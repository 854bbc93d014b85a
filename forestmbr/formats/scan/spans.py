"""Tokens as spans of a byte string, so that no Python object is made for each.

Spans are an array with a row ``(start, end)`` for each token.
"""

import secrets

import numpy as np

from forestmbr.core.arrays import Bools, Bytes, Floats, Integers, Ints, Longs
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.core.scores import Locate
from forestmbr.formats.scan.numbers import MAX_DIGITS, parse_numbers
from forestmbr.formats.scan.source import MAX_WHOLE_BYTES

_SPACE, _TAB, _CR, _LF = b" \t\r\n"
_EACH_BYTE = np.uint64(0x0101010101010101)
_MINUS, _POINT, _ZERO = b"-.0"
_EXACT_DIGITS = 15
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])


def token_spans(data: bytes) -> tuple[Ints, Longs]:
    """The runs between blanks, and each line's offset among them. LF must enclose the data."""
    return tokens_within(data, line_spans(data))


def line_spans(data: bytes) -> Ints:
    """What lies between each LF and the next."""
    if len(data) > MAX_WHOLE_BYTES:
        raise InputError(f"a sentence may take at most {MAX_WHOLE_BYTES:,} bytes")
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return spans_of(breaks[:-1] + 1, breaks[1:])


def tokens_within(data: bytes, fields: Ints) -> tuple[Ints, Longs]:
    """The runs between blanks inside these spans, and each span's offset among them."""
    offsets, capacity = np.zeros(len(fields) + 1, np.int64), len(data) // 4 + 1
    while True:
        spans = np.empty((capacity, 2), np.int32)
        if _find_tokens(np.frombuffer(data, np.uint8), fields, spans, offsets):
            return spans[: offsets[-1]], offsets
        capacity *= 2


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


def last_equals_signs(data: bytes, spans: Ints) -> Ints:
    """The position of each token's last "=", or the one before the token if it has none."""
    signs = np.empty(len(spans), np.int32)
    _find_last(np.frombuffer(data, np.uint8), spans, ord("="), signs)
    return signs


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
def is_blank(data: Bytes, position: int) -> bool:
    byte = data[np.uint32(position)]
    return bool(byte == _SPACE or byte == _TAB or byte == _CR or byte == _LF)  # noqa: SIM109


@subkernel
def _eight_bytes(data: Bytes, start: int) -> np.uint64:
    """The compiler makes one load of this."""
    word = np.uint64(0)
    for offset in range(8):
        word |= np.uint64(data[np.uint64(start) + np.uint64(offset)]) << np.uint64(8 * offset)
    return word


@subkernel
def next_blank(data: Bytes, position: int, limit: int) -> int:
    while position + 8 <= limit:
        word = _eight_bytes(data, position)
        # Not 0 if any of the bytes is a space or less.
        if (word - _EACH_BYTE * np.uint64(_SPACE + 1)) & ~word & _EACH_BYTE * np.uint64(128):
            break
        position += 8
    while position < limit and not is_blank(data, position):
        position += 1
    return position


@inplace_kernel
def _find_tokens(data: Bytes, fields: Ints, spans: Ints, offsets: Longs) -> bool:
    """Returns whether they fit in ``spans``."""
    count = 0
    for field in range(len(fields)):
        position, limit = wide(fields[field, 0]), wide(fields[field, 1])
        while position < limit:
            if not is_blank(data, position):
                if count == len(spans):
                    return False
                spans[count, 0] = position
                spans[count, 1] = position = next_blank(data, position, limit)
                count += 1
            position += 1
        offsets[field + 1] = count
    return True


@inplace_kernel
def _find_last(data: Bytes, spans: Ints, byte: int, found: Ints) -> None:
    for row in range(len(spans)):
        position = spans[row, 1] - 1
        while position >= spans[row, 0] and data[np.uint32(position)] != byte:
            position -= 1
        found[row] = position


@subkernel
def short_index(data: Bytes, start: int, end: int) -> int:
    """The value of a run of digits too short to overflow, or -1 for anything else."""
    value = 0 if 0 < end - start <= MAX_DIGITS else -1
    while start < end and value >= 0:
        digit = wide(data[start]) - _ZERO
        value = 10 * value + digit if 0 <= digit <= 9 else -1
        start += 1
    return value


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

    ``table`` holds ids plus one, and ``firsts`` the first row of each id. Names of features come
    round in one order, so the id after the last one is tried first.
    """
    count, last, mask = 0, -1, len(table) - 1
    for row in range(len(spans)):
        start, end = wide(spans[row, 0]), wide(spans[row, 1])
        last = last + 1 if last + 1 < count else 0
        if not (count and _equal(data, start, end, spans, wide(firsts[last]))):
            code = np.int64(end - start)
            for position in range(start, end):
                code = (code + data[np.uint32(position)]) * multiplier
            slot = (code >> 32) & mask
            while table[slot] and not _equal(
                data, start, end, spans, wide(firsts[table[slot] - 1])
            ):
                slot = (slot + 1) & mask
            if not table[slot]:
                firsts[count] = row
                count += 1
                table[slot] = count
            last = table[slot] - 1
        ids[row] = last
    return count


@subkernel
def _equal(data: Bytes, start: int, end: int, spans: Ints, other: int) -> bool:
    if end - start != spans[other, 1] - spans[other, 0]:
        return False
    gap = spans[other, 0] - start
    if end - start >= 8:
        while start + 8 < end and _eight_bytes(data, start) == _eight_bytes(data, start + gap):
            start += 8
        start = min(start, end - 8)
        return bool(_eight_bytes(data, start) == _eight_bytes(data, start + gap))
    while start < end and data[np.uint32(start)] == data[np.uint32(start + gap)]:
        start += 1
    return start == end
