"""Exact expected n-gram counts, in all and edge by edge."""

import numpy as np

from forestmbr.core.arrays import Bools, Floats, offsets_of
from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import NO_ID, Forest
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import inside_outside
from forestmbr.ngrams.counting import edge_counts, total_counts
from forestmbr.ngrams.ids import NgramValues, Request, name_all, named_values, number_request


def expected_ngrams(
    evidence: Forest | Candidates,
    *,
    order: int = 4,
    ngrams: Request | None = None,
    threshold: float = 0.0,
) -> NgramValues:
    """The expected count of each n-gram up to this order, largest first, or just of ``ngrams``.

    Counts below the threshold are left out.
    """
    forest = as_forest(evidence)
    if ngrams is None:
        table, counts = total_counts(inside_outside(forest), order)
        return named_values(table, forest.words, counts, threshold)
    table, names, ids = number_request(forest, ngrams)
    counts = total_counts(inside_outside(forest), table)[1]
    values = zip(names, counts[ids].tolist(), strict=True)
    return NgramValues(item for item in values if item[1] >= threshold)


def edge_ngrams(evidence: Forest | Candidates, *, order: int = 4) -> list[NgramValues]:
    """For each edge id, the n-grams that the edge introduces: those not inside one of its tails.

    A count is an expectation over the tails' derivations, given the edge. Weighted by the edges'
    posteriors, these counts add up to the expected ones.
    """
    forest = as_forest(evidence)
    posteriors, ids = inside_outside(forest), forest.edge_origins.ids
    # Copies of an edge, which share its id, count by their share of its posterior.
    whole = np.append(posteriors.edges, 0.0)[ids]
    shares = np.divide(posteriors.edge_visits, whole, out=np.ones(len(ids)), where=whole > 0)
    shares[~_tails_possible(forest, posteriors.choices)] = 0
    table, (bounds, entries) = edge_counts(posteriors, order, shares)
    names = name_all(table, forest.words)
    introduced = [NgramValues() for _ in range(forest.edge_origins.issued)]
    for id, (start, end) in zip(ids.tolist(), bounds.tolist(), strict=True):
        for ngram, count in entries[start:end].tolist() if id != NO_ID else ():
            introduced[id][names[ngram]] += count
    return introduced


def _tails_possible(forest: Forest, choices: Floats) -> Bools:
    graph = forest.graph
    dead = np.bincount(graph.heads, choices, graph.num_nodes) == 0
    return ~np.diff(offsets_of(dead[graph.tails])[graph.tail_offsets]).astype(np.bool_)
