"""Putting a start symbol before every text and an end symbol after it."""

from dataclasses import replace

import numpy as np

from forestmbr.core.arrays import Sequences, frozen, offsets_of
from forestmbr.core.forest import NO_ID, Forest, Origins
from forestmbr.core.graph import make_graph

# The words' ids move up to make room, so no word is mistaken for one of these.
START, END = 0, 1


def bounded_texts(texts: Sequences) -> Sequences:
    places = np.repeat(texts.offsets, 2)[1:-1]
    symbols = np.insert(texts.symbols + 2, places, np.tile([START, END], texts.size))
    return Sequences(offsets_of(texts.lengths + 2), symbols)


def bounded_forest(forest: Forest) -> Forest:
    """Put a start symbol before every text of the forest, and an end symbol after it.

    A lattice stays one: its paths get their start symbol from the edges without a tail.
    """
    graph, top = forest.graph, [~(forest.num_nodes - 1), END]
    opens = np.zeros(forest.num_edges, np.bool_)
    if forest.is_lattice:
        opens = np.diff(graph.tail_offsets) == 0
    else:
        top.insert(0, START)
    rhs = np.insert(
        np.where(graph.rhs < 0, graph.rhs, graph.rhs + 2), graph.rhs_offsets[:-1][opens], START
    )
    ids, issued, _ = forest.edge_origins
    return replace(
        forest,
        words=("<s>", "</s>", *forest.words),
        graph=make_graph(
            np.append(graph.edge_offsets, forest.num_edges + 1),
            offsets_of(np.append(np.diff(graph.rhs_offsets) + opens, len(top))),
            np.append(rhs, top),
        ),
        scores=frozen(np.append(forest.scores, 0.0), np.float64),
        features=None,
        node_origins=Origins.identity(forest.num_nodes + 1),
        node_names=None,
        edge_origins=Origins(np.append(ids, np.int32(NO_ID)), issued),
    )
