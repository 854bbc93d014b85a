"""Expected and per-edge n-gram counts as arrays over an n-gram table."""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Longs, Records, row_of_each
from forestmbr.core.errors import InputError, check_count
from forestmbr.inference.inside_outside import Posteriors
from forestmbr.ngrams.fragments import (
    COUNTS,
    DONE,
    ENTRY,
    NUM_SUMS,
    TABLE_FULL,
    Store,
    Sums,
    continuations,
    count_ngrams,
)
from forestmbr.ngrams.table import NgramTable

MAX_NGRAMS = 2**24
MAX_FRAGMENTS = 2**27
_TELLING = 2**20  # n-grams enough to forecast from
NEGLIGIBLE = 1e-20
"""A floor under which fragments change a long text's matches by less than rounding does."""


class TooManyNgrams(InputError):
    pass


class EdgeCounts(NamedTuple):
    """Each edge's n-gram counts: ``e`` introduces ``entries[bounds[e, 0]:bounds[e, 1]]``."""

    bounds: Longs
    entries: Records


def total_counts(
    posteriors: Posteriors, ngrams: NgramTable | int, *, floor: float = 0.0, most: int | None = None
) -> tuple[NgramTable, Floats]:
    """Expected counts of a table's n-grams or, given an order, of all n-grams up to it.

    They leave out an occurrence whose first words have a probability below the floor, given a node
    within it. With a floor of 0, empty arcs can carry each word to every later node.

    Over ``most`` n-grams are refused, and so is a large table that grows at a rate to pass that.
    """
    visits = posteriors.edge_visits
    table, sums, _ = _count(posteriors, ngrams, visits, by_edge=False, floor=floor, most=most)
    entries = sums.entries[COUNTS, : sums.sizes[COUNTS]]
    counts = np.zeros(table.size)
    counts[entries["ngram"]] = entries["value"]
    return table, counts


def edge_counts(
    posteriors: Posteriors, ngrams: NgramTable | int, edge_weights: Floats, *, floor: float = 0.0
) -> tuple[NgramTable, EdgeCounts]:
    """Like `total_counts`, but for each edge given that it is used, times its weight."""
    table, _, store = _count(posteriors, ngrams, edge_weights, by_edge=True, floor=floor)
    return table, EdgeCounts(store.edge_bounds, store.entries)


def _count(
    posteriors: Posteriors,
    ngrams: NgramTable | int,
    edge_weights: Floats,
    *,
    by_edge: bool,
    floor: float = 0.0,
    most: int | None = None,
) -> tuple[NgramTable, Sums, Store]:
    forest = posteriors.forest
    graph = forest.graph
    grow = not isinstance(ngrams, NgramTable)
    if isinstance(ngrams, NgramTable):
        table, order = ngrams, int(ngrams.orders[: ngrams.size].max())
    else:
        check_count("the order", ngrams)
        order = min(int(ngrams), MAX_NGRAMS)  # a longer n-gram has too many prefixes
    follows = continuations(graph)
    # Where there is a floor, each node may keep many fragments, but few nodes are read again.
    last_heads = np.zeros(graph.num_nodes if floor and not by_edge else 0, np.int32)
    if len(last_heads):
        np.maximum.at(last_heads, graph.tails, graph.heads[row_of_each(graph.tail_offsets)])

    # A run that finds an array full starts again with a larger one.
    limit = min(most or MAX_NGRAMS, MAX_NGRAMS)
    capacity = min(4 * len(graph.rhs) + 256, 2**21, limit)
    room = min(
        (16 if (grow and not floor) or by_edge else 2) * len(graph.rhs) + 2**16, MAX_FRAGMENTS
    )
    while True:
        if grow:
            table = NgramTable.with_capacity(capacity)
        size = len(table.prefixes) if grow else table.size
        sums = Sums(
            np.empty((NUM_SUMS, size), ENTRY),
            np.empty((NUM_SUMS, size), np.int32),
            np.zeros(NUM_SUMS, np.int64),
            np.empty(min(order, size) + 1, np.int32),
        )
        store = Store(
            np.empty(room, ENTRY),
            np.zeros((graph.num_nodes, 4), np.int64),
            np.zeros((graph.num_edges if by_edge else 0, 2), np.int64),
            last_heads,
        )
        outcome = count_ngrams(
            graph, posteriors.choices, edge_weights, follows, order, table, grow, floor, sums, store
        )
        if outcome == DONE:
            return table, sums, store
        edges_done = int(graph.edge_offsets[np.count_nonzero(store.bounds[:, -1])])
        forecast = capacity * graph.num_edges // edges_done
        hopeless = most and capacity >= _TELLING and forecast > limit
        if outcome == TABLE_FULL and capacity < limit and not hopeless:
            capacity = min(max(2 * forecast, 4 * capacity), max(_TELLING, 4 * capacity), limit)
        elif outcome != TABLE_FULL and room < MAX_FRAGMENTS:
            room = min(4 * room, MAX_FRAGMENTS)
        else:
            raise TooManyNgrams(
                f"forest {forest.id} has over {MAX_NGRAMS:,} n-grams or {MAX_FRAGMENTS:,} "
                "fragments of them: prune it, or lower the order"
            )
