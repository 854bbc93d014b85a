"""Finding a fused text in a lattice, and the system behind each of its arcs."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from forestmbr.core.arrays import Sequences
from forestmbr.core.decision import Decision
from forestmbr.core.derivation import Derivation, Derivations
from forestmbr.core.forest import Forest
from forestmbr.core.units import symbol_bytes


def path_spelling(lattice: Forest, text: str) -> Derivation | None:
    """Return a path of `align`'s lattice with this text. It need not be among the k best."""
    spelled, wanted = _spellings(lattice), f" {text}".encode(errors="surrogatepass")
    offsets, rhs = lattice.graph.rhs_offsets, lattice.graph.rhs
    sides = [rhs[offsets[edge] : offsets[edge + 1]] for edge in range(lattice.num_edges)]
    # For each node and length of text that reaches it: the edge, and the node and length before.
    reached: dict[int, dict[int, tuple[int, int, int]]] = {-1: {0: (-1, -1, 0)}}
    for edge, (head, side) in enumerate(zip(lattice.graph.heads.tolist(), sides, strict=True)):
        tail = ~int(side[0]) if len(side) and side[0] < 0 else -1
        for done in reached.get(tail, ()):
            if wanted.startswith(spelled[edge], done):
                reached.setdefault(head, {})[done + len(spelled[edge])] = edge, tail, done
    node, done, edges = lattice.num_nodes - 1, len(wanted), []
    if done not in reached.get(node, ()):
        return None
    while node >= 0:
        edge, node, done = reached[node][done]
        edges.append(edge)
    symbols = np.concatenate([sides[edge] for edge in reversed(edges)])
    words, positions = symbols[symbols >= 0], np.array(edges, np.int32)
    texts, score = Sequences(np.array([0, len(words)]), words), lattice.scores[edges].sum()
    return Derivations(lattice, np.array([score]), texts, lambda _: positions)[0]


def systems_by_edge(path: Derivation, decision: Decision) -> dict[int, str]:
    """Return the name of the span in which each arc of the decision's path begins."""
    if not decision.spans or not path.forest.is_lattice:
        return {}
    sizes = (len(span.text.encode(errors="surrogatepass")) for span in decision.spans[:-1])
    starts, spelled = list(accumulate(sizes, initial=1))[1:], _spellings(path.forest)
    edges = path.positions[::-1].tolist()
    places = accumulate((len(spelled[edge]) for edge in edges), initial=0)
    return {
        edge: system_name(decision.spans[bisect_right(starts, place)].system)
        for edge, place in zip(edges, places, strict=False)
    }


def system_name(system: str | int) -> str:
    return f"#{system}" if isinstance(system, int) else system


def _spellings(lattice: Forest) -> list[bytes]:
    return [
        b"".join(symbol_bytes(word, lattice.units) for word in edge.rhs if isinstance(word, str))
        for edge in lattice.edges()
    ]
