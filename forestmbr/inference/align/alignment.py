"""Texts as paths through shared nodes: the space that `align` shows and `fuse` searches."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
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
        before: Ints = np.concatenate((self.nodes[-1:], self.nodes[:-1]))
        before[before == self.end] = START
        return before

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
        if _count_paths(np.sort(self.arcs), np.zeros(self.end + 1)) > limit:
            return None
        places = np.unique(self.arcs, return_index=True)[1]
        entering = dict[int, list[tuple[int, int]]]()
        columns = places.tolist(), self.sources[places].tolist(), self.nodes[places].tolist()
        for place, source, node in zip(*columns, strict=True):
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
        step_of[self.arcs != self.arcs[path][step_of]] = -1
        reaches, texts = np.zeros((2, len(path)), np.int64)
        _furthest(self.offsets, step_of, weights, reaches, texts)
        parts, step = [], 0
        while step < len(path):
            parts.append((int(texts[step]), path[step : reaches[step]]))
            step = reaches[step]
        return parts


def take_detours(path: Path, detours: Detours) -> Path:
    """Return the path with these detours, which must not overlap."""
    parts, done = list[Path](), 0
    for leave, rejoin, start, stop in sorted(detours.tolist()):
        parts += path[done:leave], np.arange(start, stop)
        done = rejoin
    return np.concatenate([*parts, path[done:]])


@inplace_kernel
def _count_paths(arcs: Longs, counts: Floats) -> float:
    """The keys of the arcs are sorted, so a node's count is complete before it is passed on."""
    counts[START], previous, end = 1, -1, len(counts) - 1
    for arc in arcs:
        if arc != previous:
            counts[min(arc & 0xFFFFFFFF, end)] += counts[arc >> 32]
        previous = arc
    return float(counts[end])


@inplace_kernel
def _furthest(offsets: Longs, steps: Longs, weights: Floats, reaches: Longs, texts: Longs) -> None:
    """Find the text that follows a path furthest from each step. ``steps`` is -1 off the path."""
    for text in range(len(offsets) - 1):
        reach = 0
        for place in range(offsets[text + 1] - 1, offsets[text] - 1, -1):
            step = steps[place]
            reach = 0 if step < 0 else max(reach, step + 1)
            if reach and (reach, weights[text]) > (reaches[step], weights[texts[step]]):
                reaches[step], texts[step] = reach, text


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
