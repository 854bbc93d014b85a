"""cdec's current forest format, a Boost binary archive from a 64-bit little-endian host."""

from collections.abc import Iterator

import numpy as np

from forestmbr.core.arrays import Bytes, Ints, Longs, Sequences
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest
from forestmbr.core.jit import inplace_kernel, subkernel
from forestmbr.formats.forests.cdec_rules import Rules, cdec_forest
from forestmbr.formats.options import Options
from forestmbr.formats.scan.source import Source
from forestmbr.formats.scan.spans import distinct_spans

_SIGNATURE = (22).to_bytes(8, "little") + b"serialization::archive"
_HOST = bytes([4, 8, 4, 8, 1, 0, 0, 0])
"""The sizes of int, long, float and double, and the integer 1."""
_HOST_AT = len(_SIGNATURE) + 2
_NOTE = 5
"""Boost puts a class note of this many bytes before the first object of each class."""
_COUNTS_AT = _HOST_AT + len(_HOST) + _NOTE
_LEAST_NODE_BYTES, _LEAST_EDGE_BYTES = 36, 28

# The kernel's registers: where it is, whether it ran off the end, and which notes it has passed.
_AT, _FAILED, _FEATURES_NOTED, _PAIR_NOTED = range(4)
_HEAD, _RULE, _TAILS_END, _FEATURES_END = range(4)
_CATEGORY, _TARGET_END = range(2)


def read(source: Source, options: Options) -> Iterator[Forest]:
    data = source.whole()
    num_nodes, num_edges = _counts(data)
    edges, rules = np.empty((num_edges, 4), np.int32), np.empty((num_edges, 2), np.int32)
    # Sized by the fewest bytes that one item takes. Only the part that is written takes up memory.
    tails, symbols = np.empty((2, len(data) // 4), np.int32)
    names, strings = np.empty((2, len(data) // 8, 2), np.int32)
    registers = np.array([_COUNTS_AT + 8, 0, 0, 0], np.int64)
    raw = np.frombuffer(data, np.uint8)
    done, num_rules, num_strings = _scan(
        raw, registers, num_nodes, edges, tails, names, rules, symbols, strings
    )
    if registers[_FAILED]:
        place = (
            "the nodes" if done < 0 else f"edge {done}" if done < num_edges else "its last bytes"
        )
        raise InputError(f"byte {registers[_AT]}: the file is truncated or damaged, in {place}")
    if registers[_AT] < len(data):
        raise InputError(f"byte {registers[_AT]}: there are stray bytes after the forest")

    tail_offsets, feature_offsets = (np.append(0, edges[:, c]) for c in (_TAILS_END, _FEATURES_END))
    yield cdec_forest(
        source,
        options,
        num_nodes=num_nodes,
        heads=edges[:, _HEAD].copy(),
        tails=Sequences(tail_offsets, tails[: tail_offsets[-1]]),
        rules=_rules(data, rules[:num_rules], symbols, strings[:num_strings]),
        rule_ids=edges[:, _RULE],
        features=_features(data, feature_offsets, names[: feature_offsets[-1]]),
    )


def _counts(data: bytes) -> tuple[int, int]:
    if not data.startswith(_SIGNATURE) or len(data) < _COUNTS_AT + 8:
        raise InputError("this is not a whole Boost binary archive from a 64-bit host")
    if not data.startswith(_HOST, _HOST_AT):
        raise InputError("only archives from 64-bit little-endian hosts can be read")
    num_nodes, num_edges = np.frombuffer(data, "<u4", 2, _COUNTS_AT).tolist()
    if num_nodes * _LEAST_NODE_BYTES + num_edges * _LEAST_EDGE_BYTES > len(data):
        raise InputError(
            f"{len(data):,} bytes cannot hold {num_nodes:,} nodes and {num_edges:,} edges; "
            "the file is truncated or damaged"
        )
    return num_nodes, num_edges


def _features(data: bytes, offsets: Longs, spans: Ints) -> Features:
    names, ids = distinct_spans(data, spans)
    double_at_each_byte = np.ndarray(len(data) - 7, "<f8", data, strides=1)
    return Features(tuple(names), offsets, ids, double_at_each_byte[spans[:, 1]])


def _rules(data: bytes, rules: Ints, symbols: Ints, spans: Ints) -> Rules:
    strings, ids = distinct_spans(data, spans)
    offsets = np.append(0, rules[:, _TARGET_END])
    symbols = symbols[: offsets[-1]]
    used, symbols[symbols >= 0] = np.unique(ids[symbols[symbols >= 0]], return_inverse=True)
    categories = [strings[id] for id in ids[rules[:, _CATEGORY]].tolist()]
    return Rules(categories, Sequences(offsets, symbols), [strings[id] for id in used.tolist()])


@inplace_kernel
def _scan(
    data: Bytes,
    registers: Longs,
    num_nodes: int,
    edges: Ints,
    tails: Ints,
    names: Ints,
    rules: Ints,
    symbols: Ints,
    strings: Ints,
) -> tuple[int, int, int]:
    """Returns how many edges, rules and strings were read. A word's symbol is its string's row.

    Every count is checked against the bytes that remain before anything is stored for it.
    """
    for node in range(num_nodes):
        _skip(data, registers, 12 + _NOTE * (node == 0))  # hash, id
        _string(data, registers)
        for _ in range(2):  # incoming and outgoing edges
            _skip(data, registers, 4 * _count(data, registers, 8, 4))
    if registers[_FAILED]:
        return -1, 0, 0
    num_tails = num_names = num_rules = num_symbols = num_strings = 0
    for edge in range(len(edges)):
        note = _NOTE * (edge == 0)
        _skip(data, registers, note)
        edges[edge, _HEAD] = _integer(data, registers, 4)
        _skip(data, registers, note)
        for _ in range(_count(data, registers, 2, 4)):
            tails[num_tails] = _integer(data, registers, 4)
            num_tails += 1
        _skip(data, registers, 2 + 2 * note)  # the pointer's class id
        rule = _integer(data, registers, 4)
        if rule == num_rules:
            strings[num_strings, 0], strings[num_strings, 1] = _string(data, registers)
            rules[rule, _CATEGORY] = num_strings
            num_strings += 1
            size = _count(data, registers, 4, 8)
            _skip(data, registers, 8)
            for _ in range(size):  # the source side
                _string(data, registers)
            size = _count(data, registers, 4, 4)
            is_tail = _integer(data, registers, 8)
            for _ in range(size):
                if registers[_FAILED]:
                    break
                if is_tail & 1:
                    symbols[num_symbols] = ~(-_integer(data, registers, 4) & 0x7FFFFFFF)
                else:
                    strings[num_strings, 0], strings[num_strings, 1] = _string(data, registers)
                    symbols[num_symbols] = num_strings
                    num_strings += 1
                num_symbols += 1
                is_tail = (is_tail >> 1) & 0x7FFFFFFFFFFFFFFF
            rules[rule, _TARGET_END] = num_symbols
            num_rules += 1
            _skip(data, registers, 1)  # arity
            _feature_names(data, registers, names, num_names)  # the edge's own include these
        num_names = _feature_names(data, registers, names, num_names)
        _skip(data, registers, 12)  # spans, id
        if registers[_FAILED] or rule >= num_rules:
            registers[_FAILED] = 1
            return edge, 0, 0
        edges[edge, _RULE], edges[edge, _TAILS_END] = rule, num_tails
        edges[edge, _FEATURES_END] = num_names
    _skip(data, registers, 8)
    return len(edges), num_rules, num_strings


@subkernel
def _feature_names(data: Bytes, registers: Longs, names: Ints, row: int) -> int:
    """Store the span of each name, whose value follows it, and return the next free row."""
    _skip(data, registers, _NOTE * (1 - registers[_FEATURES_NOTED]))
    registers[_FEATURES_NOTED] = 1
    for _ in range(_count(data, registers, 4, 16)):
        _skip(data, registers, _NOTE * (1 - registers[_PAIR_NOTED]))
        registers[_PAIR_NOTED] = 1
        names[row, 0], names[row, 1] = _string(data, registers)
        _skip(data, registers, 8)
        row += 1
    return row


@subkernel
def _skip(data: Bytes, registers: Longs, size: int) -> None:
    """Move on by ``size`` bytes, or fail if there are too few.

    Once the scan has failed it stays where it is, and every integer reads as 0.
    """
    if registers[_FAILED] or size > len(data) - registers[_AT]:
        registers[_FAILED] = 1
    else:
        registers[_AT] += size


@subkernel
def _integer(data: Bytes, registers: Longs, size: int) -> int:
    _skip(data, registers, size)
    value = 0
    if not registers[_FAILED]:
        for back in range(1, size + 1):
            value = value << 8 | data[np.uint32(registers[_AT] - back)]
    return value


@subkernel
def _count(data: Bytes, registers: Longs, size: int, item_bytes: int) -> int:
    """A number of items, provided that there are bytes enough for them."""
    count = _integer(data, registers, size)
    if not 0 <= count <= (len(data) - registers[_AT]) // item_bytes:
        registers[_FAILED] = 1
        return 0
    return count


@subkernel
def _string(data: Bytes, registers: Longs) -> tuple[int, int]:
    size = _count(data, registers, 8, 1)
    _skip(data, registers, size)
    return registers[_AT] - size, registers[_AT]
