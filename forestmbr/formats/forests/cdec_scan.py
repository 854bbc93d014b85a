"""One compiled pass over a cdec JSON forest, which checks its grammar and collects its values.

The keys ``edges`` and ``node`` repeat, and a large forest has millions of small objects, so a
general JSON parser is both unsuitable and slow.
"""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bytes, Floats, Ints, Longs
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel, subkernel
from forestmbr.formats.scan.spans import short_decimal

TAIL, FEATS, RULE, IN_EDGES, RULES, FEATURES, EDGES, NODE, _OTHER = range(9)
_NAMES = (b"tail", b"feats", b"rule", b"in_edges", b"rules", b"features", b"edges", b"node")
_PACKED_NAMES = np.array([int.from_bytes(name) for name in _NAMES], np.int64)

_MAX_DEPTH = 8
_VALUE, _VALUE_OR_END, _KEY, _KEY_OR_END, _COLON, _COMMA_OR_END, _NOTHING = range(7)
_QUOTE, _BACKSLASH, _COMMA, _COLON_SIGN, _SPACE = b'"\\,: '
_BRACE, _END_BRACE, _BRACKET, _END_BRACKET = b"{}[]"
_NULL = int.from_bytes(b"null")


class Scan(NamedTuple):
    """The scalars under the keys that matter, in file order."""

    keys: Bytes
    values: Floats
    """NaN stands for a string, or for a number that is not plain, and has a row in ``spans``."""
    spans: Ints
    objects: Ints
    """For each edge or node, the values so far of the four inner keys; then EDGES or NODE."""


def scan(data: bytes) -> Scan:
    # Only the part that is written takes up memory.
    most = len(data) // 2 + 1
    found = Scan(
        np.empty(most, np.uint8),
        np.empty(most),
        np.empty((most, 2), np.int32),
        np.empty((data.count(b"{") + 1, 5), np.int32),
    )
    counts = np.zeros(_OTHER, np.int64)
    expected, position, values, spans, objects = _scan(
        np.frombuffer(data, np.uint8), *found, counts
    )
    if position < len(data):
        line = data.count(b"\n", 0, position) + 1
        text = data[position : position + 20].decode(errors="replace")
        raise InputError(f"line {line}, byte {position}: {text!r} is out of place in a JSON forest")
    if expected != _NOTHING:
        raise InputError(f"byte {len(data)}: the file ends inside the forest; it is truncated")
    return Scan(
        found.keys[:values], found.values[:values], found.spans[:spans], found.objects[:objects]
    )


@inplace_kernel
def _scan(
    data: Bytes, keys: Bytes, values: Floats, spans: Ints, objects: Ints, counts: Longs
) -> tuple[int, int, int, int, int]:
    """Returns what was expected where the scan stopped, that position, and the rows filled."""
    position = num_values = num_spans = num_objects = depth = 0
    in_object = 0  # a stack of bits, innermost lowest
    expected, section, key = _VALUE, _OTHER, _OTHER
    while position < len(data):
        byte, end = data[np.uint32(position)], position + 1
        if byte == _COMMA and expected == _COMMA_OR_END:
            expected = _KEY if in_object & 1 else _VALUE
        elif byte <= _SPACE:
            pass
        elif expected == _COLON and byte == _COLON_SIGN:
            expected = _VALUE
        elif byte in (_END_BRACE, _END_BRACKET):
            empty = _KEY_OR_END if byte == _END_BRACE else _VALUE_OR_END
            if (byte == _END_BRACE) != in_object & 1 or expected not in (_COMMA_OR_END, empty):
                break
            in_object >>= 1
            depth -= 1
            expected = _COMMA_OR_END if depth else _NOTHING
            if byte == _END_BRACE and depth and EDGES <= section <= NODE:
                for column in range(4):
                    objects[num_objects, column] = counts[column]
                objects[num_objects, 4] = key = section
                num_objects += 1
        elif _KEY <= expected <= _KEY_OR_END and byte == _QUOTE:
            end = _string_end(data, position)
            key = _key_of(data, position + 1, end - 1, depth, section)
            section = key if depth == 1 else section
            expected = _COLON
        elif expected > _VALUE_OR_END or depth == _MAX_DEPTH:
            break
        elif byte == _BRACE:
            if in_object & (in_object - 1):  # an object within an edge or node
                break
            in_object, depth, expected = in_object * 2 + 1, depth + 1, _KEY_OR_END
        elif not depth:
            break
        elif byte == _BRACKET:
            in_object, depth, expected = in_object * 2, depth + 1, _VALUE_OR_END
        else:
            if byte == _QUOTE:
                end, value = _string_end(data, position), np.nan
            else:
                end, value = _number(data, position)
            expected = _COMMA_OR_END
            if key == _OTHER or (value != value and _packed(data, position, end) == _NULL):
                pass
            elif end == position or key >= EDGES:
                break
            else:
                keys[num_values], values[num_values] = key, value
                num_values += 1
                counts[key] += 1
                if value != value:
                    spans[num_spans, 0], spans[num_spans, 1] = position, end
                    num_spans += 1
        position = end
    return expected, position, num_values, num_spans, num_objects


@subkernel
def _string_end(data: Bytes, start: int) -> int:
    position = start + 1
    while position < len(data) and data[np.uint32(position)] != _QUOTE:
        position += 2 if data[np.uint32(position)] == _BACKSLASH else 1
    return position + 1 if position < len(data) else len(data)


@subkernel
def _packed(data: Bytes, start: int, end: int) -> int:
    """Up to eight bytes as one integer."""
    packed = 0
    if end - start <= 8:
        for position in range(start, end):
            packed = packed << 8 | data[np.uint32(position)]
    return packed


@subkernel
def _key_of(data: Bytes, start: int, end: int, depth: int, section: int) -> int:
    """The key's number, if it means something in the object where it stands."""
    packed = _packed(data, start, end)
    for key in range(_OTHER):
        if packed == _PACKED_NAMES[key]:
            if key >= RULES:
                return key if depth == 1 else _OTHER
            return key if depth > 1 and section == (NODE if key == IN_EDGES else EDGES) else _OTHER
    return _OTHER


@subkernel
def _number(data: Bytes, start: int) -> tuple[int, float]:
    """Where a bare token ends, and its value if it is a short decimal, or else NaN."""
    position, value = short_decimal(data, start, len(data))
    while position < len(data):
        byte = data[np.uint32(position)]
        if byte <= _SPACE or byte in (_COMMA, _END_BRACE, _END_BRACKET):
            break
        position, value = position + 1, np.nan
    return position, value
