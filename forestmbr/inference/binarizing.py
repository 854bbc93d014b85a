"""Splitting edges into pieces, as when none may have more than two tails."""

import numpy as np

from forestmbr.core.arrays import Longs, offsets_of, row_of_each
from forestmbr.core.forest import NO_ID, Forest, Origins, assemble


def binarized(forest: Forest) -> Forest:
    """Cut each edge before its third tail and each later one."""
    graph = forest.graph
    owners = row_of_each(graph.tail_offsets)
    is_cut = np.arange(len(owners)) - graph.tail_offsets[owners] >= 2
    return cut_edges(forest, np.flatnonzero(graph.rhs < 0)[is_cut])


def cut_edges(forest: Forest, cuts: Longs) -> Forest:
    """The same derivations, scores and edge ids, without features, times, labels or node names.

    Edges are cut before these places in ``rhs``, which rise. Each piece but the last derives a new
    node, with which the next piece begins.
    """
    if not len(cuts):
        return forest
    graph = forest.graph
    new_nodes = graph.num_nodes + np.arange(len(cuts))
    before = graph.rhs_offsets.searchsorted(cuts, "right") - 1
    lengths = np.diff(np.insert(graph.rhs_offsets, before + 1, cuts))
    lengths[before + np.arange(len(cuts)) + 1] += 1
    ids, issued, _ = forest.edge_origins
    return assemble(
        np.insert(graph.heads, before, new_nodes),
        offsets_of(lengths),
        np.insert(graph.rhs, cuts, ~new_nodes),
        forest.words,
        np.insert(forest.scores, before, 0.0),
        num_nodes=graph.num_nodes + len(cuts),
        root=graph.num_nodes - 1,
        edge_origins=Origins(np.insert(ids, before, NO_ID), issued),
        units=forest.units,
        id=forest.id,
    )
