"""The runs between spaces in many strings, without a Python object for each run."""

import functools
from collections.abc import Sequence

import numpy as np

from forestmbr.core.arrays import Bools, Ints, Longs, Sequences, offsets_of
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.core.units import split_tokens

_LAST_SPACE = 0x3000
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_FULL = -1


def code_points(texts: Sequence[str], *, whitespace: bool) -> Sequences:
    offsets, codes = offsets_of(list(map(len, texts))), _codes("".join(texts))
    if not whitespace:
        _drop_spaces(offsets, codes, _spaces(False))
    return Sequences(offsets, codes[: offsets[-1]])


def number_chunks(texts: Sequence[str], *, tokens: bool) -> tuple[Sequences, list[str]]:
    """The texts as ids, and the chunk of each id: by `split_tokens`, or else by ``str.split``."""
    whole = " ".join([*texts, ""])
    characters = Sequences(offsets_of([len(text) + 1 for text in texts]), _codes(whole))
    chunks = Sequences(np.zeros(len(texts) + 1, np.int64), np.empty(len(whole) // 2, np.int32))
    capacity, count = len(whole) // 128 + 64, _FULL
    while count == _FULL:
        capacity *= 4
        slots = np.full(2 << capacity.bit_length(), -1, np.int32)
        spans = np.empty((capacity, 2), np.int64)
        count = _number(characters, _spaces(tokens), slots, spans, chunks)
    distinct = [whole[start:end] for start, end in spans[:count].tolist()]
    return Sequences(chunks.offsets, chunks.symbols[: chunks.offsets[-1]]), distinct


def substitute(texts: Sequences, pieces: Sequences) -> Sequences:
    """The texts with the symbols of ``pieces``'s text ``i`` in place of each ``i``."""
    size = _substituted_size(texts.symbols, pieces.offsets)
    result = Sequences(np.zeros(len(texts.offsets), np.int64), np.empty(size, np.int32))
    _substitute(texts, pieces, result)
    return result


def _codes(text: str) -> Ints:
    # Several times as quick as encoding to UTF-32. Even an empty text gets one cell.
    return np.array([text]).view(np.int32)[: len(text)]


@functools.cache
def _spaces(tokens: bool) -> Bools:
    spaces = np.strings.isspace(np.arange(_LAST_SPACE + 1, dtype=np.uint32).view("U1"))
    for code in np.flatnonzero(spaces).tolist():
        spaces[code] = not (tokens and split_tokens(chr(code)))
    return spaces


@inplace_kernel
def _drop_spaces(offsets: Longs, codes: Ints, spaces: Bools) -> None:
    start = kept = 0
    for text in range(1, len(offsets)):
        for code in codes[start : offsets[text]]:
            codes[np.uint64(kept)] = code
            kept += code >= len(spaces) or not spaces[np.uint32(code)]
        start, offsets[text] = offsets[text], kept


@inplace_kernel
def _substituted_size(chunks: Ints, offsets: Longs) -> int:
    size = 0
    for chunk in chunks:
        size += offsets[chunk + 1] - offsets[chunk]
    return size


@inplace_kernel
def _substitute(texts: Sequences, pieces: Sequences, result: Sequences) -> None:
    size = 0
    for text in range(len(texts.offsets) - 1):
        for chunk in texts.symbols[texts.offsets[text] : texts.offsets[text + 1]]:
            for place in range(pieces.offsets[chunk], pieces.offsets[chunk + 1]):
                result.symbols[size] = pieces.symbols[place]
                size += 1
        result.offsets[text + 1] = size


@inplace_kernel
def _number(texts: Sequences, spaces: Bools, slots: Ints, spans: Longs, chunks: Sequences) -> int:
    """Number the chunks of texts that each end in a space.

    Returns how many chunks differ, unless the table is too small.
    """
    offsets, codes = texts
    count = found = 0
    for text in range(len(offsets) - 1):
        start, digest = offsets[text], np.uint64(0)
        for position in range(offsets[text], offsets[text + 1]):
            code = np.uint32(codes[np.uint64(position)])
            if code >= len(spaces) or not spaces[code]:
                digest = (digest + code + np.uint64(1)) * _MULTIPLIER
                continue
            if position > start:
                slot = _find(codes, codes[start:position], digest, slots, spans)
                if slots[slot] < 0:
                    if count == len(spans):
                        return _FULL
                    slots[slot], spans[count, 0], spans[count, 1] = count, start, position
                    count += 1
                chunks.symbols[found] = slots[slot]
                found += 1
            start, digest = position + 1, np.uint64(0)
        chunks.offsets[text + 1] = found
    return count


@subkernel
def _find(codes: Ints, chunk: Ints, digest: np.uint64, slots: Ints, spans: Longs) -> int:
    """The slot that holds this chunk, or the free one where it belongs."""
    slot = wide(digest >> np.uint64(32))
    while True:
        slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            return slot
        start, end = spans[slots[slot], 0], spans[slots[slot], 1]
        if end - start == len(chunk):
            for place in range(len(chunk)):
                if chunk[place] != codes[np.uint64(start + place)]:
                    break
            else:
                return slot
