"""Inside-outside in reverse: from gradients of its results to those of the edges' scores."""

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel
from forestmbr.inference.inside_outside import Posteriors


def score_gradients(posteriors: Posteriors, by_choice: Floats, by_visit: Floats) -> Floats:
    """Given a loss's derivatives by ``choices`` and by ``edge_visits``, those by the scores."""
    graph = posteriors.forest.graph
    gradients = np.zeros(graph.num_edges)
    found = posteriors.choices, posteriors.edge_visits, posteriors.node_visits
    _reverse(graph, *found, by_choice, by_visit, np.zeros((2, graph.num_nodes)), gradients)
    return gradients


@inplace_kernel
def _reverse(
    graph: Graph,
    choices: Floats,
    edge_visits: Floats,
    node_visits: Floats,
    by_choice: Floats,
    by_visit: Floats,
    scratch: Floats,
    gradients: Floats,
) -> None:
    """Fill ``gradients`` by running inside-outside in reverse.

    Edges that no derivation uses are skipped, since their derivative may be infinite.
    """
    edge_offsets, _, _, tail_offsets, tails = graph
    by_node_visit, by_inside = scratch[0], scratch[1]
    for node in range(len(node_visits)):
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            if edge_visits[edge] > 0:
                below = by_visit[edge]
                for position in range(tail_offsets[edge], tail_offsets[edge + 1]):
                    below += by_node_visit[tails[position]]
                by_node_visit[node] += choices[edge] * below
                gradients[edge] = by_choice[edge] + node_visits[node] * below

    # A node's choices are a softmax of sums, whose log-sum-exp is the node's inside score.
    for node in range(len(node_visits) - 1, -1, -1):
        shared = by_inside[node]
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            shared -= choices[edge] * gradients[edge]
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            if edge_visits[edge] > 0:
                gradients[edge] = choices[edge] * (gradients[edge] + shared)
                for position in range(tail_offsets[edge], tail_offsets[edge + 1]):
                    by_inside[tails[position]] += gradients[edge]
