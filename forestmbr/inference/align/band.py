"""Where in a long text each state of a lattice lies, so that alignment can keep to a band.

The states are covered by *branches*: a likely path from start to end, and then likely paths that
leave the covered states and meet them again. A branch is paired with the part of the text between
its ends. This needs no times, and no states that every path passes.
"""

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.inference.align.pairing import paired_gaps
from forestmbr.inference.align.steps import NO_WORD, Steps

_SHORT = 24
"""A branch of so few words is spread evenly over its part of the text, if that is short too."""


class Branches:
    """Each branch is a row of steps. All the states but its first and last are its own."""

    def __init__(self, steps: Steps) -> None:
        size = len(steps.offsets) - 1
        offsets, path = np.zeros(size + 1, np.int64), np.empty(2 * size, np.int32)
        exits, targets = np.full(size, -1, np.int32), np.empty(2 * size, np.int32)
        count = _cover(steps, exits, np.zeros(size, np.int32), offsets, path, targets)
        path = path[: offsets[count]]
        self._targets = Sequences(offsets[: count + 1], targets[: len(path)])
        self._origins = steps.sources[path[offsets[:count]]]
        self._words, self._size = steps.words[path], size

    def places(self, text: Ints) -> Floats:
        """Return how many of the text's words come before each state."""
        (offsets, targets), origins = self._targets, self._origins
        places, branch = np.zeros(self._size), -1
        places[-1] = len(text)
        while (branch := _spread(self._targets, origins, self._words, places, branch + 1)) >= 0:
            own = slice(offsets[branch], offsets[branch + 1])
            spoken = self._words[own] != NO_WORD
            start, stop = round(places[origins[branch]]), round(places[targets[own][-1]])
            gaps = paired_gaps(self._words[own][spoken], text[start:stop])
            places[targets[own][:-1]] = start + gaps[spoken.cumsum()[:-1]]
        return places


@inplace_kernel
def _cover(
    steps: Steps, exits: Ints, next_states: Ints, offsets: Longs, path: Ints, targets: Ints
) -> int:
    """Going back from the end, begin a branch at each state without one. Returns their count.

    ``exits`` has the likeliest step out of each state, or -1 once the state is covered.
    """
    last, count, used = len(exits) - 1, 0, 0
    for state in range(last + 1):
        for step in range(steps.offsets[state], steps.offsets[state + 1]):
            source = steps.sources[step]
            if source and (exits[source] < 0 or steps.visits[step] > steps.visits[exits[source]]):
                exits[source], next_states[source] = step, state
    for first in range(last, 0, -1):
        if first < last:
            if exits[first] < 0:
                continue
            path[used], targets[used] = exits[first], next_states[first]
            used += 1
        state = wide(first)
        while state == last or exits[state] >= 0:
            best = steps.offsets[state]
            for step in range(best, steps.offsets[state + 1]):
                best = step if steps.choices[step] > steps.choices[best] else best
            path[used], targets[used], exits[state] = best, state, -1
            state, used = wide(steps.sources[best]), used + 1
        for turn in range((used - offsets[count]) // 2):
            low, high = offsets[count] + turn, used - 1 - turn
            path[low], path[high] = path[high], path[low]
            targets[low], targets[high] = targets[high], targets[low]
        count += 1
        offsets[count] = used
    return count


@inplace_kernel
def _spread(branches: Sequences, origins: Ints, words: Ints, places: Floats, first: int) -> int:
    """Place the states of short branches, from the first on. Returns the next long one, or -1."""
    offsets, targets = branches
    for branch in range(first, len(origins)):
        last, length = offsets[branch + 1] - 1, 0
        for step in range(offsets[branch], last + 1):
            length += words[step] != NO_WORD
        place = places[origins[branch]]
        span = places[targets[last]] - place
        if max(length, span) > _SHORT:
            return branch
        for step in range(offsets[branch], last):
            place += (words[step] != NO_WORD) * span / max(length, 1)
            places[targets[step]] = place
    return -1
