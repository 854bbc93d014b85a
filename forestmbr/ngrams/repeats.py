"""Which n-grams may occur twice in one derivation."""

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Bools, Ints
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel
from forestmbr.ngrams.counting import EdgeCounts

_BITS_AT_ONCE = 2**29


def may_repeat(graph: Graph, counts: EdgeCounts, asked: Bools) -> Bools:
    """Of the n-grams asked about, those that two edges of a derivation, or one twice, may add."""
    repeats, ngrams = np.zeros(len(asked), np.bool_), np.flatnonzero(asked)
    step = max(_BITS_AT_ONCE // graph.num_nodes, 64)
    for start in range(0, len(ngrams), step):
        block = ngrams[start : start + step]
        bits = np.full(len(asked), -1, np.int32)
        bits[block] = np.arange(len(block))
        below = np.zeros((graph.num_nodes + 2, (len(block) + 63) // 64), np.uint64)
        _find_repeats(graph, counts, bits, below)
        repeats[block] = np.unpackbits(below[-1].view(np.uint8), bitorder="little")[: len(block)]
    return repeats


@inplace_kernel
def _find_repeats(graph: Graph, counts: EdgeCounts, bits: Ints, below: NDArray[np.uint64]) -> None:
    """Find the n-grams that may repeat, as a set in the last row of ``below``.

    Row ``v`` is the set of n-grams under node ``v``.
    """
    once, twice = below[-2], below[-1]
    for node in range(len(below) - 2):
        head = below[node]
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            for word in range(len(once)):
                once[word] = 0
            for position in range(graph.tail_offsets[edge], graph.tail_offsets[edge + 1]):
                tail = below[graph.tails[position]]
                for word in range(len(once)):
                    twice[word] |= once[word] & tail[word]
                    once[word] |= tail[word]
            for place in range(counts.bounds[edge, 0], counts.bounds[edge, 1]):
                bit = bits[counts.entries[place]["ngram"]]
                if bit >= 0:
                    mask = np.uint64(1) << np.uint64(bit & 63)
                    if counts.entries[place]["terms"] > 1 or once[bit >> 6] & mask:
                        twice[bit >> 6] |= mask
                    once[bit >> 6] |= mask
            for word in range(len(once)):
                head[word] |= once[word]
