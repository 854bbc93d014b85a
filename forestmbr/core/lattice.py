"""Lattices from columns of arcs."""

from collections.abc import Hashable, Sequence

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Sequences, offsets_of
from forestmbr.core.features import Features
from forestmbr.core.forest import NO_ID, Forest, Origins, assemble
from forestmbr.core.scores import Locate
from forestmbr.core.units import Units

FINAL = -1
"""The target of an arc that ends the path. A final state's score sits on such an arc."""


def assemble_lattice(
    sources: Integers,
    targets: Integers,
    phrases: Sequences,
    words: Sequence[str],
    scores: Floats,
    *,
    num_states: int,
    start: int,
    features: Features | None = None,
    labels: Sequence[str | None] | None = None,
    times: Floats | None = None,
    state_names: Sequence[Hashable] | None = None,
    units: Units = "tokens",
    id: str = "0",
    locate: Locate = "arc {}".format,
) -> Forest:
    """A forest from arcs between states numbered from 0. Arc ``a`` emits ``phrases[a]``.

    Arcs keep their numbers as edge ids, and states as node ids. Two items without ids are added:
    an empty edge into the start state, and the root, where the ``FINAL`` arcs end.
    """
    arcs = len(sources)
    rhs = np.insert(phrases.symbols, phrases.offsets[:-1], ~sources)
    ids = np.append(np.arange(arcs), NO_ID).astype(np.int32)
    times = None if times is None else np.append(times, [[np.nan, np.nan]], 0)
    return assemble(
        np.append(np.where(targets == FINAL, num_states, targets), start),
        offsets_of(np.append(phrases.lengths + 1, 0)),
        rhs,
        words,
        np.append(scores, 0.0),
        num_nodes=num_states + 1,
        features=None if features is None else Features.stack([features, Features.blank(1)]),
        labels=labels,
        node_names=state_names,
        node_origins=Origins(np.append(np.arange(num_states), NO_ID).astype(np.int32), num_states),
        edge_origins=Origins(ids, arcs, times),
        units=units,
        id=id,
        locate=locate,
    )
