"""Pruning by posterior."""

import numpy as np

from forestmbr.core.arrays import take_rows
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest, assemble
from forestmbr.inference.inside_outside import inside_outside
from forestmbr.inference.kbest import best_derivations


def prune(forest: Forest, threshold: float) -> Forest:
    """Drop the edges whose posterior is below the threshold, except the best derivation's.

    What is then in no derivation goes too. Scores and ids stay as they were.
    """
    if not threshold >= 0:
        raise InputError(f"the threshold must be a posterior of 0 or more, not {threshold}")
    keep = inside_outside(forest).edge_visits >= threshold
    for best in best_derivations(forest, 1, unique=False):
        keep[best.positions] = True
    edges, graph = np.flatnonzero(keep), forest.graph
    rhs_offsets, symbols = take_rows(graph.rhs_offsets, edges)
    return assemble(
        graph.heads[edges],
        rhs_offsets,
        graph.rhs[symbols],
        forest.words,
        forest.scores[edges],
        num_nodes=forest.num_nodes,
        features=None if forest.features is None else forest.features.take(edges),
        labels=forest.labels,
        node_names=forest.node_names,
        node_origins=forest.node_origins,
        edge_origins=forest.edge_origins.take(edges),
        units=forest.units,
        id=forest.id,
        approximations=forest.approximations,
    )
