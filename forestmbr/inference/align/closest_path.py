"""The path of a lattice with the least edit distance to a text, found exactly.

Each state has a row, with its least distance to each prefix of the text, less the prefix's length.
So a match gains 1, an inserted word costs 1, and all else is free. The states are taken in blocks,
and only the rows that later blocks read are kept. The way back fills each block again, so memory
grows with the root of the number of states.
"""

import math

import numpy as np

from forestmbr.core.arrays import Bools, Ints
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.inference.align.steps import NO_WORD, Steps, split_into_steps
from forestmbr.inference.inside_outside import Posteriors

FEW_CELLS, _MOST_CELLS = 2**20, 2**30
_FAR = 2**30


def closest_path(posteriors: Posteriors, text: Ints) -> Ints:
    """Return the positions of its edges, from the last back. The lattice must have a path."""
    forest, steps, text = posteriors.forest, split_into_steps(posteriors), np.array(text, np.int32)
    possible, size = forest.scores[steps.edges] > -np.inf, len(steps.offsets) - 1
    last_uses = np.arange(size)
    np.maximum.at(last_uses, steps.sources, np.arange(size).repeat(np.diff(steps.offsets)))
    waiting = int((1 - np.bincount(last_uses, minlength=size)).cumsum().max())
    block = max(FEW_CELLS // (len(text) + 1), math.isqrt(size * waiting))
    if (min(block, size) + waiting * (size // block + 1)) * len(text) > _MOST_CELLS:
        raise InputError(
            f"lattice {forest.id} is too large for an oracle of {len(text):,} words: "
            "cut it into utterances, or prune it"
        )
    table = np.empty((waiting + min(block, size), len(text) + 1), np.int32)
    rows = np.empty(size, np.int32)

    def fill(first: int, earlier: Ints, known: Ints, length: int) -> Ints:
        stop = min(first + block, size)
        states = np.concatenate([earlier, np.arange(first, stop, dtype=np.int32)])
        rows[states], table[: len(known)] = np.arange(len(states)), known
        _fill(steps, possible, text[:length], table, rows, first, stop)
        kept: Ints = states[last_uses[states] >= stop]
        return kept

    starts: list[tuple[int, Ints, Ints]] = []
    earlier: Ints = np.zeros(1, np.int32)
    table[0] = 0
    for first in range(1, size, block):
        starts.append((first, earlier, table[rows[earlier] if starts else earlier]))
        earlier = fill(*starts[-1], len(text))
    path, state, length, used = np.empty(size, np.int32), size - 1, len(text), 0
    for start in reversed(starts):
        if start[0] <= state:
            if start is not starts[-1]:
                fill(*start, length)
            found = _trace(steps, possible, text, table, rows, start[0], state, length, path[used:])
            state, length, used = found[0], found[1], used + found[2]
    edges = steps.edges[path[:used]]
    distinct: Ints = edges[np.diff(edges, prepend=-1) != 0]
    return distinct


@inplace_kernel
def _fill(
    steps: Steps, possible: Bools, text: Ints, table: Ints, rows: Ints, first: int, stop: int
) -> None:
    one = np.int32(1)
    for state in range(first, stop):
        row = table[rows[state]]
        later = row[1:]
        for cell in range(len(text) + 1):
            row[cell] = _FAR
        for step in range(steps.offsets[state], steps.offsets[state + 1]):
            if not possible[step]:
                continue
            word, before = steps.words[step], table[rows[steps.sources[step]]]
            if word == NO_WORD:
                for cell in range(len(text) + 1):
                    row[cell] = min(row[cell], before[cell])
                continue
            row[0], above = min(row[0], before[0] + one), before[1:]
            # The casts keep the loop at 32 bits, where it is vectorised.
            for cell in range(len(text)):
                paired = np.int32(before[cell] - np.int32(text[cell] == word))
                later[cell] = min(later[cell], paired, np.int32(above[cell] + one))
        least = row[0]
        for cell in range(len(text)):
            later[cell] = least = min(least, later[cell])


@inplace_kernel
def _trace(
    steps: Steps,
    possible: Bools,
    text: Ints,
    table: Ints,
    rows: Ints,
    first: int,
    state: int,
    length: int,
    path: Ints,
) -> tuple[int, int, int]:
    """Go back until the state is before ``first``. Returns it, the prefix left, and the steps."""
    used = 0
    while state >= first:
        distance, best, taken = table[rows[state], length], -1, 0
        last = text[length - 1] if length else NO_WORD
        for step in range(steps.offsets[state], steps.offsets[state + 1]):
            if not possible[step] or (best >= 0 and steps.choices[step] <= steps.choices[best]):
                continue
            word, before = steps.words[step], table[rows[steps.sources[step]]]
            if before[length] + (word != NO_WORD) == distance:
                best, taken = step, 0
            elif length and word != NO_WORD and before[length - 1] - (last == word) == distance:
                best, taken = step, 1
        if best >= 0:
            path[used], state, used = best, wide(steps.sources[best]), used + 1
        length -= taken if best >= 0 else 1
    return state, length, used
