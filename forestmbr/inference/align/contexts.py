"""The context of each gap between two pieces. Texts may cross only where theirs are equal.

A context is the piece on either side, and the brackets and quotation marks that are open there.
So any three pieces in a row on a path are in one text, and a path closes what it opens. Two Chinese
characters are often one word only, so there the context has one more on the left.
"""

import numpy as np

from forestmbr.core.arrays import Bools, Ints, Longs, Sequences, offsets_of
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.inference.align.pieces import Pieces

NO_GAP = 0
"""The context after the last piece of a text."""

_PAIRS = "()", "[]", "{}", "（）", "「」", "『』", "《》", "【】", "¿?", "¡!"
_QUOTES = '"', "“”„", "«»"  # which of these opens depends on the language
_OPEN, _CLOSE, _TOGGLE = range(3)
_BITS = 4  # for the depth of one kind of mark
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)


def _mark_table() -> Ints:
    """For each code point, three times its kind of mark plus its action, or -1."""
    table = np.full(0x10000, -1, np.int32)
    for kind, pair in enumerate(_PAIRS):
        table[list(map(ord, pair))] = 3 * kind + _OPEN, 3 * kind + _CLOSE
    for kind, quotes in enumerate(_QUOTES, len(_PAIRS)):
        table[list(map(ord, quotes))] = 3 * kind + _TOGGLE
    return table


_MARKS = _mark_table()


def number_contexts(pieces: Pieces) -> Ints:
    """Return the id of the context after each piece of each text."""
    spellings, size = pieces.distinct.strings, len(pieces.texts.symbols)
    codes = np.frombuffer("".join(spellings).encode("utf-32-le", "surrogatepass"), np.int32)
    actions = _MARKS.take(codes, mode="clip")
    (marked,) = np.nonzero(actions >= 0)
    offsets = offsets_of(list(map(len, spellings)))
    marks = Sequences(marked.searchsorted(offsets), actions[marked])
    lasts = np.append(0, codes)[offsets[1:]]
    han = (lasts >= 0x3400) & (lasts <= 0x9FFF) & (pieces.distinct.form == "text")
    contexts, slots = np.zeros(size, np.int32), np.zeros(2 << size.bit_length(), np.int32)
    _number(pieces.texts, marks, han, slots, np.empty((size + 1, 3), np.int64), contexts)
    return contexts


@inplace_kernel
def _number(
    texts: Sequences, marks: Sequences, han: Bools, slots: Ints, keys: Longs, contexts: Ints
) -> None:
    offsets, pieces = texts
    count = NO_GAP
    for text in range(len(offsets) - 1):
        depths = wide(0)
        for place in range(offsets[text], offsets[text + 1] - 1):
            piece = pieces[place]
            for mark in range(marks.offsets[piece], marks.offsets[piece + 1]):
                depths = _after_mark(depths, wide(marks.symbols[mark]))
            pair = (wide(piece) << 32) + pieces[place + 1]
            narrow = han[piece] and han[pieces[place + 1]] and place > offsets[text]
            further = wide(pieces[place - 1]) if narrow else -1
            digest = (np.uint64(pair) * _MULTIPLIER + np.uint64(depths + further)) * _MULTIPLIER
            slot = wide(digest >> np.uint64(32)) & (len(slots) - 1)
            while slots[slot] and (
                (keys[slots[slot], 0], keys[slots[slot], 1], keys[slots[slot], 2])
                != (pair, depths, further)
            ):
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                count += 1
                slots[slot] = count
                keys[count, 0], keys[count, 1], keys[count, 2] = pair, depths, further
            contexts[place] = slots[slot]


@subkernel
def _after_mark(depths: int, mark: int) -> int:
    """A mark that closes nothing, as in "1)" or an English question, changes nothing."""
    shift, action, most = _BITS * (mark // 3), mark % 3, (1 << _BITS) - 1
    depth = (depths >> shift) & most
    step = 1 if action == _OPEN or (action == _TOGGLE and depth == 0) else -1
    return depths + (step << shift) if 0 <= depth + step <= most else depths
