"""Derivations from lists of their edges."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from forestmbr.core.arrays import Ints, Sequences
from forestmbr.core.derivation import Derivations
from forestmbr.core.forest import Forest
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel


def derivation_along(forest: Forest, path: Ints) -> Derivations:
    """The one derivation whose edges are at these positions, in preorder."""
    text = _spell(forest, path)
    texts = Sequences(np.array([0, len(text)]), text)
    return Derivations(forest, forest.scores[path].sum(keepdims=True), texts, [path].__getitem__)


def extended(known: Derivations, paths: Sequence[Ints]) -> Derivations:
    """Append the derivations whose edges are at these positions, in preorder, if they are new."""
    forest = known.forest
    spelled, rows = [_spell(forest, path) for path in paths], known.rows
    alike = np.flatnonzero(np.isin(rows.lengths, list(map(len, spelled)), kind="sort")).tolist()
    seen = {text.tobytes() for text in spelled}.intersection(rows.row(i).tobytes() for i in alike)
    texts, kept = [], []
    for path, text in zip(paths, spelled, strict=True):
        if text.tobytes() not in seen:
            seen.add(text.tobytes())
            texts.append(text)
            kept.append(path)
    scores = np.append(known.scores, [forest.scores[path].sum() for path in kept])
    return Derivations(forest, scores, rows.extended(texts), partial(_positions, known, kept))


def _positions(known: Derivations, paths: Sequence[Ints], index: int) -> Ints:
    return known.positions_of(index) if index < len(known) else paths[index - len(known)]


def _spell(forest: Forest, path: Ints) -> Ints:
    offsets = forest.graph.rhs_offsets
    stack, symbols = np.empty((2, (offsets[path + 1] - offsets[path]).sum() + 1), np.int32)
    text: Ints = symbols[: _replay(forest.graph, path, stack, symbols)]
    return text


@inplace_kernel
def _replay(graph: Graph, path: Ints, stack: Ints, symbols: Ints) -> int:
    depth = length = 0
    for edge in path:
        for position in range(graph.rhs_offsets[edge + 1] - 1, graph.rhs_offsets[edge] - 1, -1):
            stack[depth] = graph.rhs[position]
            depth += 1
        # Emit words up to the next tail, which the next edge expands.
        while depth:
            depth -= 1
            if stack[depth] < 0:
                break
            symbols[length] = stack[depth]
            length += 1
    return length
