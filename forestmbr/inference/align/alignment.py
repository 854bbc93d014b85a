"""Texts as paths through shared nodes: the space that `align` shows and `fuse` searches."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs, Sequences, row_of_each
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.core.texts import Texts
from forestmbr.inference.align.contexts import number_contexts
from forestmbr.inference.align.nodes import START, merge_gaps
from forestmbr.inference.align.pieces import split_pieces

Path: TypeAlias = Longs
"""The places whose pieces a path takes, in order."""
Detours: TypeAlias = Longs
"""A row ``i, j, a, b`` puts the places from ``a`` up to ``b`` in the stead of ``path[i:j]``."""

_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)


class Alignment:
    """Distinct texts, cut into pieces and laid end to end. A *place* is a position among those.

    The piece at place ``p`` leads to node ``nodes[p]``. Every text goes from ``START`` to ``end``.
    """

    def __init__(self, texts: Texts) -> None:
        self.texts, self.pieces = texts, split_pieces(texts)
        self.offsets, self.symbols = self.pieces.texts
        self.nodes, self.end = merge_gaps(self.offsets, number_contexts(self.pieces))

    @cached_property
    def sources(self) -> Ints:
        """The node that each place leads from."""
        before = np.append(self.end, self.nodes)[:-1]
        return np.where(before == self.end, START, before).astype(np.int32)

    @cached_property
    def arcs(self) -> Longs:
        """For each place, a key that it shares with those on the same arc. Keys rise by source."""
        # A node implies the piece before it, but for the end.
        targets = self.nodes + (self.nodes == self.end) * self.symbols.astype(np.int64)
        keys: Longs = (self.sources.astype(np.int64) << 32) + targets
        return keys

    def path_of(self, text: int) -> Path:
        return np.arange(self.offsets[text], self.offsets[text + 1])

    def spell(self, path: Path) -> Any:
        """Return the path's text, as an item of `Texts`."""
        return self.pieces.join(self.symbols[path])

    def all_paths(self, limit: int) -> list[Path] | None:
        """Return every path that has a piece, unless there are more than the limit."""
        # Each arc beyond a spanning tree adds a path.
        if np.count_nonzero(np.diff(np.sort(self.arcs))) + 1 - self.end >= limit:
            return None
        places = np.unique(self.arcs, return_index=True)[1]
        counts, entering = {START: 1}, dict[int, list[tuple[int, int]]]()
        columns = places.tolist(), self.sources[places].tolist(), self.nodes[places].tolist()
        for place, source, node in zip(*columns, strict=True):
            counts[node] = counts.get(node, 0) + counts[source]
            if counts[node] > limit:
                return None
            entering.setdefault(node, []).append((place, source))
        paths, pending = [], [([place], source) for place, source in entering.get(self.end, ())]
        while pending:
            backwards, node = pending.pop()
            while node != START:
                pending += [([*backwards, place], source) for place, source in entering[node][1:]]
                place, node = entering[node][0]
                backwards.append(place)
            paths.append(np.array(backwards[::-1]))
        return paths

    def detours(self, path: Path) -> Detours:
        """Return each distinct way in which a text leaves the path and first meets it again.

        The first row changes nothing.
        """
        steps = np.full(self.end + 1, -1)
        steps[START], steps[self.nodes[path]] = 0, np.arange(1, len(path) + 1)
        steps[self.end] = len(path)
        found = np.zeros((len(self.symbols) + 1, 4), np.int64)
        seen = np.zeros(2 << len(found).bit_length(), np.uint64)
        count = _find_detours(self.pieces.texts, self.nodes, self.symbols[path], steps, seen, found)
        return found[:count]

    def cover(self, path: Path, weights: Floats) -> list[tuple[int, Path]]:
        """Cut a path into the fewest parts that each follow one text, the heaviest that does."""
        steps = np.full(self.end, -1)
        steps[self.sources[path]] = np.arange(len(path))
        step_of = steps[self.sources]
        on_path: Bools = (step_of >= 0) & (self.arcs == self.arcs[path][step_of])
        # Each place's last step in its run of places on the path.
        stops = np.flatnonzero(
            on_path & (~np.append(on_path[1:], False) | (self.nodes == self.end))
        )
        places = np.flatnonzero(on_path)
        reaches = step_of[stops[stops.searchsorted(places)]] + 1
        texts, step_of = row_of_each(self.offsets)[places], step_of[places]
        ranked = np.lexsort((-weights[texts], -reaches, step_of))
        best = ranked[step_of[ranked].searchsorted(np.arange(len(path)))]
        parts, step = [], 0
        while step < len(path):
            parts.append((int(texts[best[step]]), path[step : reaches[best[step]]]))
            step = reaches[best[step]]
        return parts


def take_detours(path: Path, detours: Detours) -> Path:
    """Return the path with these detours, which must not overlap."""
    parts, done = list[Path](), 0
    for leave, rejoin, start, stop in sorted(detours.tolist()):
        parts += path[done:leave], np.arange(start, stop)
        done = rejoin
    return np.concatenate([*parts, path[done:]])


@inplace_kernel
def _find_detours(
    texts: Sequences, nodes: Ints, own: Ints, steps: Longs, seen: Any, found: Detours
) -> int:
    """``steps`` has each node's position on the path. Equal digests could only hide a detour."""
    offsets, pieces = texts
    count = 1
    for text in range(len(offsets) - 1):
        leave, start, digest = 0, offsets[text], np.uint64(1)
        for place in range(offsets[text], offsets[text + 1]):
            rejoin = steps[nodes[place]]
            digest = (digest + np.uint64(pieces[place])) * _MULTIPLIER
            if rejoin < 0:
                continue
            if place > start or rejoin != leave + 1 or pieces[place] != own[leave]:
                digest = (digest + np.uint64((leave << 32) + rejoin)) * _MULTIPLIER
                slot = wide(digest >> np.uint64(32)) & (len(seen) - 1)
                while seen[slot] and seen[slot] != digest:
                    slot = (slot + 1) & (len(seen) - 1)
                if not seen[slot]:
                    seen[slot], row = digest, found[count]
                    row[0], row[1], row[2], row[3] = leave, rejoin, start, place + 1
                    count += 1
            leave, start, digest = rejoin, place + 1, np.uint64(1)
    return count
