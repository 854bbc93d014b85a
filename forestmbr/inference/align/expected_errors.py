"""The expected edit distance from a text to a lattice: Xu et al. (2011), figures 4 and 5.

The text is a row of slots, its words with an empty slot before, between and after them. Each
state keeps one expected distance for each prefix of the slots, so the result is an upper bound.
Of a long text, a state keeps only the prefixes that end near it, which can only raise the bound.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bytes, Floats, Ints, Longs, offsets_of
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.inference.align.band import Branches
from forestmbr.inference.align.steps import NO_WORD, Steps, split_into_steps
from forestmbr.inference.inside_outside import Posteriors

MARGIN = 16
"""How many words the band reaches to either side of a state's place."""
SHORT_TEXT, _FEW_CELLS = 250, 2**28
"""A text of so many words gets no band, unless its slots times the steps are more than that."""
_MOST_BYTES = 2**32

# The paper's delta: a lattice word should rather fill an empty slot than fall between two.
_BETWEEN_SLOTS = 1.0 + 1e-5
# Equally good moves are taken in this order, whichever way rounding has tipped them.
_FILL, _SKIP_WORD, _SKIP_SLOT = range(3)
_ROUNDING = 1e-9
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)


class Shares(NamedTuple):
    """The probability of each word in each slot, where it is above 0.

    The entries are sorted by slot, then by falling share, then by word, with ``NO_WORD`` last.
    """

    slots: Longs
    words: Longs
    shares: Floats


class _Table(NamedTuple):
    """State ``s`` has the slots from ``lows[s]`` up to ``highs[s]``, in ``cells[rows[s]:]``.

    A step has a move for each slot from its source's low up to its target's high.
    """

    slots: Ints
    lows: Longs
    highs: Longs
    rows: Longs
    cells: Floats
    moves: Bytes
    scratch: Floats


class Aligner:
    """Aligns texts with one lattice."""

    def __init__(self, posteriors: Posteriors) -> None:
        self._forest, self._steps = posteriors.forest, split_into_steps(posteriors)
        offsets, sources = self._steps.offsets, self._steps.sources
        self._entries = offsets[1:] - offsets[:-1]
        self._exits = np.bincount(sources, minlength=len(self._entries))
        # Inside a chain of states, a row is read once and at once, so two rows serve them all.
        self._passing = np.zeros(len(self._entries), np.bool_)
        self._passing[:-1] = sources[offsets[1:-1]] == np.arange(len(self._entries) - 1)
        self._passing &= self._exits == 1
        self._room = 8
        self.banded = False
        """Whether any text so far was aligned within a band."""

    def expected_errors(self, words: Ints) -> float:
        return self._forward(words)[0]

    def align(self, words: Ints) -> tuple[float, Shares]:
        """Return the expected errors, and what fills each slot."""
        errors, table = self._forward(words)
        keys, masses, empty = self._backward(self._steps, table)
        no_word = len(self._forest.words)
        del table
        (found,), (unfilled,) = masses.nonzero(), empty.nonzero()
        keys = np.concatenate((keys[found], (unfilled << 32) + no_word))
        masses = np.concatenate((masses[found], empty[unfilled]))
        order = keys.argsort()
        order = order[np.lexsort((-masses[order], keys[order] >> 32))]
        slots, fillers = np.divmod(keys[order], 1 << 32)
        fillers[fillers == no_word] = NO_WORD
        return errors, Shares(slots - 1, fillers, masses[order])

    def occurrences(self, words: Ints) -> tuple[Longs, Longs, Floats]:
        """Return the text's words paired with the edges' words, and each pair's probability."""
        table, places = self._forward(words)[1], self._steps.places
        self._room = max(self._room, 4 * len(places) // len(table.slots))
        keys, masses, _ = self._backward(self._steps._replace(words=places), table)
        (found,) = np.nonzero((masses > 0) & (keys >> 32 & 1 == 0))
        return (keys[found] >> 33) - 1, keys[found] & 0xFFFFFFFF, masses[found]

    def _backward(self, steps: Steps, table: _Table) -> tuple[Longs, Floats, Floats]:
        while True:
            keys = np.zeros(1 << (self._room * len(table.slots)).bit_length(), np.int64)
            masses, empty = np.zeros(len(keys)), np.zeros(len(table.slots))
            table.cells.fill(0)
            if _backward(steps, table, keys, masses, empty):
                return keys, masses, empty
            self._room *= 4

    @cached_property
    def _branches(self) -> Branches:
        return Branches(self._steps)

    def _forward(self, words: Ints) -> tuple[float, _Table]:
        slots = np.full(2 * len(words) + 2, NO_WORD, np.int32)  # slots count from 1
        slots[2::2] = words
        lows, highs = self._band(words, len(slots))
        widths = highs - lows
        spare = int(widths.max())
        rows = offsets_of(np.where(self._passing, 0, widths)) + 2 * spare
        rows[:-1][self._passing] = (self._passing.nonzero()[0] & 1) * spare
        moves = int(highs @ self._entries - lows @ self._exits)
        if moves + 8 * rows[-1] > _MOST_BYTES:
            raise InputError(
                f"lattice {self._forest.id} is too large to align with {len(words):,} words: "
                "cut it into utterances, or prune it"
            )
        scratch = np.empty(len(slots))
        table = _Table(
            slots, lows, highs, rows, np.zeros(rows[-1]), np.empty(moves, np.uint8), scratch
        )
        _forward(self._steps, table)
        return float(table.cells[-1]), table

    def _band(self, words: Ints, size: int) -> tuple[Longs, Longs]:
        """Return each state's first slot and the one after its last. Along a path, firsts rise."""
        if len(words) <= SHORT_TEXT and size * len(self._steps.words) <= _FEW_CELLS:
            lows, highs = np.zeros(len(self._exits), np.int64), np.full(len(self._exits), size)
        else:
            self.banded |= len(words) > MARGIN
            centres = 2 * self._branches.places(words).round().astype(np.int64)
            lows = np.maximum(centres - 2 * MARGIN, 0)
            highs = np.minimum(centres + 2 * MARGIN + 2, size)
            _lower_to_successors(self._steps, lows)
        highs[0] = 1
        return lows, highs


@inplace_kernel
def _lower_to_successors(steps: Steps, lows: Longs) -> None:
    for state in range(len(lows) - 1, 0, -1):
        for source in steps.sources[steps.offsets[state] : steps.offsets[state + 1]]:
            lows[source] = min(lows[source], lows[state])


@subkernel
def _advance(row: Floats, known: int, word: int, slots: Ints, moves: Bytes, before: Floats) -> None:
    """Fill the row after a step from the one before. Past its ``known`` slots, that skips slots."""
    between = 0.0 if word == NO_WORD else _BETWEEN_SLOTS
    here = before[0]
    distance = row[0] = here + between
    moves[0] = _SKIP_WORD
    for slot in range(np.uint64(1), np.uint64(len(slots))):
        skip, fill = np.float64(slots[slot] != NO_WORD), here + (slots[slot] != word)
        here = before[slot] if slot < np.uint64(known) else here + skip
        skip_word = here + between
        distance = row[slot] = min(min(fill, skip_word), distance + skip)
        tied = distance + _ROUNDING
        moves[slot] = (fill > tied) * (_SKIP_WORD + (skip_word > tied))


@inplace_kernel
def _forward(steps: Steps, table: _Table) -> None:
    slots, lows, highs, rows, cells, moves, scratch = table
    used = 0
    for state in range(1, len(lows)):
        total = cells[rows[state] : rows[state] + highs[state] - lows[state]]
        for cell in range(len(total)):
            total[cell] = 0.0
        for step in range(steps.offsets[state], steps.offsets[state + 1]):
            source, choice = steps.sources[step], steps.choices[step]
            own = slots[lows[source] : highs[state]]
            known, word = highs[source] - lows[source], wide(steps.words[step])
            _advance(scratch, known, word, own, moves[used:], cells[rows[source] :])
            used += len(own)
            row = scratch[lows[state] - lows[source] :]
            for cell in range(len(total)):
                total[cell] += choice * row[cell]


@inplace_kernel
def _backward(steps: Steps, table: _Table, keys: Longs, masses: Floats, empty: Floats) -> bool:
    """Send the probability back along the moves, and note what fills each slot.

    The cells hold the flows. Words go into a hash table; returns whether that had room.
    """
    _, lows, highs, rows, cells, moves, _ = table
    used, room = len(moves), len(keys) // 2
    cells[-1] = 1.0
    for state in range(len(lows) - 1, 0, -1):
        flows = cells[rows[state] : rows[state] + highs[state] - lows[state]]
        first, last = 0, len(flows) - 1
        while first <= last and flows[first] == 0:
            first += 1
        while first <= last and flows[last] == 0:
            last -= 1
        first, last = first + lows[state], last + lows[state]
        for step in range(steps.offsets[state + 1] - 1, steps.offsets[state] - 1, -1):
            source, word, choice = steps.sources[step], steps.words[step], steps.choices[step]
            low, top = lows[source], highs[source] - 1
            used -= highs[state] - low
            slot, filled, skipped, beyond = last, 0.0, 0.0, 0.0
            while slot >= low and (slot >= first or filled + skipped + beyond > 0):
                mass = skipped + (choice * flows[slot - lows[state]] if slot >= first else 0.0)
                leaving, filled, skipped = filled + beyond, 0.0, 0.0
                move = moves[used + slot - low]
                if move == _SKIP_WORD:
                    leaving += mass
                elif move == _SKIP_SLOT:
                    skipped = mass
                    empty[slot] += mass
                elif word == NO_WORD:
                    filled = mass
                    empty[slot] += mass
                elif mass > 0:
                    filled = mass
                    room -= _add(keys, masses, (slot << 32) + word, mass)
                    if room == 0:
                        return False
                beyond = leaving if slot > top else 0.0
                empty[slot] += beyond
                if slot <= top:
                    cells[rows[source] + slot - low] += leaving
                slot -= 1
        for slot in range(first, last + 1):
            flows[slot - lows[state]] = 0.0
    return True


@subkernel
def _add(keys: Longs, masses: Floats, key: int, mass: float) -> bool:
    """Returns whether the key is new."""
    place = wide((np.uint64(key) * _MULTIPLIER) >> np.uint64(32)) & (len(keys) - 1)
    while keys[place] and keys[place] != key:
        place = (place + 1) & (len(keys) - 1)
    new: bool = keys[place] == 0
    keys[place] = key
    masses[place] += mass
    return new
