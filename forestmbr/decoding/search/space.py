"""A forest of hypotheses that is searched whole, in a metric's units."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from forestmbr.core.derivation import Derivation, Derivations
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest, Origins
from forestmbr.core.graph import make_graph
from forestmbr.core.units import Units
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.decoding.expectations import forest_in_units
from forestmbr.decoding.options import Search
from forestmbr.decoding.problem import Problem
from forestmbr.inference.edge_paths import extended
from forestmbr.inference.subwords import join_subwords
from forestmbr.metrics.splitting import Splitter


def searches_forest(search: Search | None, hypotheses: object) -> bool:
    """Whether to search all of the hypotheses; by default, if they are a forest."""
    if search is None:
        return isinstance(hypotheses, Forest)
    if search == "forest" and not isinstance(hypotheses, Forest):
        raise InputError("a search of the whole forest needs a forest or lattice of hypotheses")
    return search == "forest"


def search_space(
    forest: Forest, units: Units, splitter: Splitter, words: Sequence[str] = ()
) -> Forest:
    """The forest, split as evidence in these units is.

    Its positions become its edge ids, and the ids of its words extend those of ``words``.
    """
    bare = replace(
        forest, edge_origins=Origins.identity(forest.num_edges), features=None, labels=None
    )
    if (units == "tokens") != (forest.units == "tokens"):
        bare = replace(join_subwords(bare), units="tokens" if units == "tokens" else "text")
    space = forest_in_units(bare, splitter)
    if space.words[: len(words)] == tuple(words):
        return space
    vocabulary = Vocabulary(words)
    graph, ids = space.graph, vocabulary.encode([space.words]).symbols
    rhs = graph.rhs.copy()
    rhs[rhs >= 0] = ids[rhs[rhs >= 0]]
    graph = make_graph(graph.edge_offsets, graph.rhs_offsets, rhs)
    return replace(space, graph=graph, words=tuple(vocabulary))


def with_found(problem: Problem, found: Iterable[Derivation]) -> Problem:
    """Add derivations of a `search_space` to the hypotheses, which are its forest's k best."""
    assert isinstance(problem.hypotheses, Derivations)
    pool = extended(problem.hypotheses, [np.array(item.edges, np.int32) for item in found])
    return replace(problem, hypotheses=pool, derivations=pool)
