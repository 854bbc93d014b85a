"""The times of a Kaldi lattice's arcs. Each transition id on a path stands for one frame."""

import numpy as np

from forestmbr.core.arrays import Bools, Bytes, Floats, Ints, Longs
from forestmbr.core.errors import warn
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.core.lattice import FINAL
from forestmbr.core.scores import Locate

FRAME_SHIFT = 0.01
_UNDERSCORE = ord("_")


def count_ids(data: bytes, spans: Ints) -> Longs:
    """Return how many ids each span lists, as in ``4_9_26``."""
    counts = np.empty(len(spans), np.int64)
    _count_ids(np.frombuffer(data, np.uint8), spans, counts)
    return counts


def arc_times(
    sources: Longs,
    targets: Longs,
    frames: Longs,
    continues: Bools,
    bounds: Longs,
    frame_shift: float,
    locate: Locate,
) -> Floats | None:
    """Return each arc's start and end in seconds, which are NaN in a lattice without frames.

    Args:
        sources, targets: The arcs' states, numbered through all the lattices.
        frames: How long each arc lasts.
        continues: Whether an arc may be just a further frame of the one before it.
        bounds: Each lattice's first arc, which leaves its start, and then the number of arcs.
        frame_shift: The seconds from one frame to the next.
        locate: Names an arc's place in the file.
    """
    if not frames.any():
        return None
    firsts, sizes = bounds[:-1][np.diff(bounds) > 0], np.diff(bounds)[np.diff(bounds) > 0]
    reached, exits, stack = np.full((3, max(sources.max(), targets.max()) + 1), -1)
    spans, siblings = np.full((len(sources), 2), np.nan), np.empty_like(sources)
    clashes = np.full(len(firsts), -1)
    _walk(sources, targets, frames, firsts, reached, exits, siblings, stack, spans, clashes)
    if continues.any():
        entries = np.bincount(targets[targets != FINAL], minlength=len(exits))
        inner = (entries == 1) & (np.bincount(sources, minlength=len(exits)) == 1)
        _join_chains(targets, exits, continues & inner[sources] & (targets != FINAL), spans)
    if (clashing := clashes >= 0).any():
        warn(
            f"{locate(int(clashes[clashing][0]))}: paths reach one state after different numbers "
            "of frames, so the lattice gets no word times"
        )
    if (untimed := clashing | (np.add.reduceat(frames, firsts) == 0)).any():
        spans[untimed.repeat(sizes)] = np.nan
    # Dividing by a whole rate gives 0.35, where multiplying would give 0.35000000000000003.
    return None if untimed.all() else spans / (1 / frame_shift)


@inplace_kernel
def _count_ids(data: Bytes, spans: Ints, counts: Longs) -> None:
    for item in range(len(spans)):
        ids = data[spans[item, 0] : spans[item, 1]]
        count = wide(len(ids) > 0)
        for place in range(len(ids)):
            count += ids[place] == _UNDERSCORE
        counts[item] = count


@inplace_kernel
def _walk(
    sources: Longs,
    targets: Longs,
    frames: Longs,
    firsts: Longs,
    reached: Longs,
    exits: Longs,
    siblings: Longs,
    stack: Longs,
    spans: Floats,
    clashes: Longs,
) -> None:
    """Count the frames from each start. Note an arc that disagrees on when its target is."""
    for arc in range(len(sources)):
        siblings[arc], exits[sources[arc]] = exits[sources[arc]], arc
    for lattice in range(len(firsts)):
        stack[0], depth = sources[firsts[lattice]], 1
        reached[stack[0]] = 0
        while depth:
            depth -= 1
            now, arc = reached[stack[depth]], exits[stack[depth]]
            while arc >= 0:
                target, end = targets[arc], now + frames[arc]
                spans[arc, 0], spans[arc, 1] = now, end
                if target != FINAL and reached[target] < 0:
                    reached[target], stack[depth] = end, target
                    depth += 1
                elif target != FINAL and reached[target] != end:
                    clashes[lattice] = arc
                arc = siblings[arc]


@inplace_kernel
def _join_chains(targets: Longs, exits: Longs, continues: Bools, spans: Floats) -> None:
    """Give the first arc of each chain the time of all of it, as a compact lattice would."""
    for first in range(len(targets)):
        if continues[first] or np.isnan(spans[first, 0]):
            continue
        last = first
        while targets[last] != FINAL and exits[targets[last]] >= 0:
            if not continues[exits[targets[last]]]:
                break
            last = exits[targets[last]]
        arc, spans[first, 1] = first, spans[last, 1]
        while arc != last:
            arc = exits[targets[arc]]
            spans[arc, 0] = spans[arc, 1] = spans[first, 1]
