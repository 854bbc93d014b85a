"""Merging the gaps of many texts into the nodes of an acyclic graph.

The nodes stand in one line. Each text in turn is tied to as many nodes with its contexts as it can
be without going back, and its other gaps become new nodes between those. This is partial order
alignment (Lee, Grasso and Sharlow 2002), with a longest increasing subsequence in place of the
quadratic table.
"""

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, offsets_of
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.inference.align.contexts import NO_GAP

START = 0

_NEAREST = 8
"""A gap tries this many nodes on either side of its place, so that repetition stays cheap."""
_NONE = -1


def merge_gaps(offsets: Longs, contexts: Ints) -> tuple[Ints, int]:
    """Return the node after each piece of each text, and the last node, where all texts end.

    Nodes rise along every text. Typical texts go first, so that odd ones do not set the line.
    """
    size, lengths = len(contexts), offsets[1:] - offsets[:-1]
    frequencies = np.bincount(contexts, minlength=1)
    frequencies[NO_GAP] = 0
    before = offsets_of(frequencies.take(contexts))[offsets]
    typicality = (before[1:] - before[:-1]) / np.maximum(lengths, size / len(lengths) + 1)
    turns = (-typicality).argsort(kind="stable")
    nodes, lines = np.empty(size, np.int32), np.empty((6, size + 2), np.int32)
    links = np.empty((2 * _NEAREST * lengths.max(), 3), np.int32)
    starts = np.empty(len(frequencies) + 1, np.int32)
    return nodes, _merge(
        offsets, contexts, turns, starts, lines, links, np.empty(len(links)), nodes
    )


@inplace_kernel
def _merge(
    offsets: Longs,
    contexts: Ints,
    turns: Longs,
    starts: Ints,
    lines: Ints,
    links: Ints,
    worth: Floats,
    nodes: Ints,
) -> int:
    """Until the end, a node is named by the place of its first gap. ``line`` lists them by rank."""
    line, next_line, listed, tree, ties = lines[0], lines[1], lines[2], lines[3], lines[4]
    size = wide(0)
    for text in turns:
        start, end = offsets[text], offsets[text + 1]
        if start < end:
            own = ties[: end - start]
            _list_by_context(line[:size], contexts, starts, listed)
            _tie(contexts[start : end - 1], starts, listed, tree[: size + 1], links, worth, own)
            size = _insert(line[:size], own, start, next_line, nodes)
            line, next_line = next_line, line
    ranks = lines[5]
    for rank in range(size):
        ranks[line[rank]] = START + 1 + rank
    for place in range(len(nodes)):
        nodes[place] = size + 1 if contexts[place] == NO_GAP else ranks[nodes[place]]
    return size + 1


@subkernel
def _list_by_context(line: Ints, contexts: Ints, starts: Ints, listed: Ints) -> None:
    """List the ranks of the nodes with context ``c``, rising, from ``listed[starts[c]]`` on."""
    for context in range(len(starts)):
        starts[context] = 0
    for node in line:
        starts[contexts[node]] += 1
    for context in range(1, len(starts)):
        starts[context] += starts[context - 1]
    for rank in range(len(line) - 1, -1, -1):
        context = contexts[line[rank]]
        starts[context] -= 1
        listed[starts[context]] = rank


@subkernel
def _tie(
    gaps: Ints, starts: Ints, listed: Ints, tree: Ints, links: Ints, worth: Floats, ties: Ints
) -> None:
    """Give each gap the rank of its node, or none. The text's end gets the line's.

    A link is a gap, a rank, and the link before it in the best chain. ``tree`` is a Fenwick tree
    of the best link up to each rank.
    """
    size, used, last = len(tree) - 1, 0, _NONE
    for cell in range(len(tree)):
        tree[cell] = _NONE
    for gap in range(len(gaps)):
        ties[gap], expected = _NONE, (gap + 0.5) / len(gaps) * size
        first, stop = wide(starts[gaps[gap]]), wide(starts[gaps[gap] + 1])
        low, high = first, stop
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if listed[middle] < expected else (low, middle)
        for entry in range(min(stop, low + _NEAREST) - 1, max(first, low - _NEAREST) - 1, -1):
            rank = cell = wide(listed[entry])
            best, most = _NONE, 0.0
            while cell > 0:
                if tree[cell] != _NONE and worth[tree[cell]] > most:
                    best, most = tree[cell], worth[tree[cell]]
                cell -= cell & -cell
            links[used, 0], links[used, 1], links[used, 2] = gap, rank, best
            worth[used] = most + 1 - 0.5 * abs(rank - expected) / size  # the nearer of two wins
            cell = rank + 1
            while cell <= size:
                if tree[cell] == _NONE or worth[used] > worth[tree[cell]]:
                    tree[cell] = used
                cell += cell & -cell
            last = used if last == _NONE or worth[used] > worth[last] else last
            used += 1
    ties[len(gaps)] = size
    while last != _NONE:
        ties[links[last, 0]], last = links[last, 1], links[last, 2]


@subkernel
def _insert(line: Ints, ties: Ints, start: int, longer: Ints, nodes: Ints) -> int:
    """Spread a text's loose gaps evenly between its tied ones. Returns the longer line's size."""
    size = rank = first = 0
    for gap in range(len(ties)):
        if ties[gap] == _NONE:
            continue
        base, loose = rank, gap - first
        for step in range(loose + 1):
            while rank < base + (step + 1) * (ties[gap] - base) // (loose + 1):
                longer[size], size, rank = line[rank], size + 1, rank + 1
            place = start + first + step
            if step < loose:
                longer[size] = nodes[place] = place
                size += 1
            elif rank < len(line):
                longer[size] = nodes[place] = line[rank]
                size, rank = size + 1, rank + 1
        first = gap + 1
    return size
