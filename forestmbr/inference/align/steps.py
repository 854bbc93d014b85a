"""A lattice whose arcs have one word at most, as aligning it with a text needs."""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, offsets_of, row_of_each
from forestmbr.inference.inside_outside import Posteriors

NO_WORD = -1


class Steps(NamedTuple):
    """Steps lead to higher states, from 0 to the last. Those into ``s`` begin at ``offsets[s]``."""

    offsets: Longs
    sources: Ints
    words: Ints
    choices: Floats
    """The probability of each step, given its target."""
    visits: Floats
    """The posterior of each step."""
    places: Ints
    """Which of the words of all the edges each step has, or ``NO_WORD``."""
    edges: Ints
    """The position of the edge that each step is part of."""


def split_into_steps(posteriors: Posteriors) -> Steps:
    """Give each phrase states of its own between its words. They come just before its head."""
    graph = posteriors.forest.graph
    word_counts, heads = graph.word_counts, graph.heads
    starts = offsets_of(np.maximum(word_counts, 1))
    firsts, lasts, edges = starts[:-1], starts[1:] - 1, row_of_each(starts)
    states = (starts[graph.edge_offsets[1:]] - graph.edge_offsets[1:]).astype(np.int32)
    states += np.arange(1, len(states) + 1, dtype=np.int32)

    targets = np.arange(1, len(edges) + 1, dtype=np.int32) - edges + heads[edges]
    sources = targets - 1
    targets[lasts], sources[firsts] = states[heads], 0
    sources[firsts[graph.tail_offsets[1:] > graph.tail_offsets[:-1]]] = states[graph.tails]
    words = np.full(len(edges), NO_WORD, np.int32)
    places, spoken = words.copy(), np.flatnonzero(word_counts[edges])
    words[spoken], places[spoken] = graph.rhs[graph.rhs >= 0], np.arange(len(spoken))
    choices = np.ones(len(edges))
    choices[lasts] = posteriors.choices

    order = targets.argsort(kind="stable")
    return Steps(
        offsets_of(np.bincount(targets)),
        sources[order],
        words[order],
        choices[order],
        posteriors.edge_visits[edges[order]],
        places[order],
        edges[order],
    )
