"""The mixture of several forests."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from forestmbr.core.arrays import offsets_of
from forestmbr.core.candidates import Candidates, keeping_times
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import NO_ID, Forest, Origins, assemble
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import inside_outside

Name = TypeVar("Name")


def union(
    forests: Iterable[Forest | Candidates],
    *,
    system_weights: ArrayLike | None = None,
    normalize: bool = True,
) -> Forest:
    """One forest with the derivations of all, under the first one's id.

    Each forest's share of the probability is in proportion to its system weight (by default 1).
    With ``normalize=False`` its scores are only raised by the log of that weight, so a forest
    with a larger Z counts for more. Each forest's ids follow on from those of the one before.
    """
    parts = [as_forest(keeping_times(forest)) for forest in forests]
    if not parts:
        raise InputError("a union needs at least one forest")
    if len(units := {part.units for part in parts}) > 1:
        raise InputError(
            f"the forests of a union must have the same units, not {sorted(units)}; --units (in "
            "Python, units=) gives all the same"
        )
    weights = np.ones(len(parts)) if system_weights is None else np.array(system_weights, float)
    if weights.shape != (len(parts),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"system_weights must be {len(parts)} finite numbers, none negative")
    with np.errstate(divide="ignore"):
        entry_scores = np.log(weights)
    if normalize:
        log_zs = np.array([inside_outside(part).log_z for part in parts])
        live = (log_zs > -np.inf) & (weights > 0)
        entry_scores[live] -= log_zs[live] + np.log(weights[live].sum() or 1)

    words, firsts = Vocabulary[str](), offsets_of([part.num_nodes for part in parts])
    heads, lengths, symbols = [], [], []
    for part, first in zip(parts, firsts[:-1], strict=True):
        rhs = part.graph.rhs - first
        is_word = part.graph.rhs >= 0
        rhs[is_word] = words.encode([part.words]).symbols[part.graph.rhs[is_word]]
        heads.append(part.graph.heads + first)
        lengths.append(np.diff(part.graph.rhs_offsets))
        symbols.append(rhs)
    features = [part.features or Features.blank(part.num_edges) for part in parts]
    return assemble(
        np.concatenate([*heads, np.full(len(parts), firsts[-1])]),
        offsets_of(np.concatenate([*lengths, np.ones(len(parts))])),
        np.concatenate([*symbols, ~(firsts[1:] - 1)]),
        tuple(words),
        np.concatenate([*(part.scores for part in parts), entry_scores]),
        num_nodes=int(firsts[-1]) + 1,
        features=Features.stack([*features, Features.blank(len(parts))]),
        labels=_joined([(part.labels, part.edge_origins.issued) for part in parts]),
        node_names=_joined([(part.node_names, part.node_origins.issued) for part in parts]),
        node_origins=_renumbered([part.node_origins for part in parts], added=1),
        edge_origins=_renumbered([part.edge_origins for part in parts], added=len(parts)),
        units=parts[0].units,
        id=parts[0].id,
        approximations=tuple({name: None for part in parts for name in part.approximations}),
    )


def _renumbered(parts: list[Origins], *, added: int) -> Origins:
    firsts = offsets_of([part.issued for part in parts])
    ids = [
        np.where(part.ids == NO_ID, NO_ID, part.ids + first)
        for part, first in zip(parts, firsts[:-1], strict=True)
    ]
    numbers, times = np.concatenate([*ids, np.full(added, NO_ID)]).astype(np.int32), None
    if any(part.times is not None for part in parts):
        times = np.full((len(numbers), 2), np.nan)
        for part, row in zip(parts, offsets_of([len(p.ids) for p in parts]), strict=False):
            times[row : row + len(part.ids)] = np.nan if part.times is None else part.times
    return Origins(numbers, int(firsts[-1]), times)


def _joined(parts: list[tuple[Sequence[Name] | None, int]]) -> tuple[Name | None, ...] | None:
    if all(names is None for names, _ in parts):
        return None
    return tuple(chain.from_iterable(names or [None] * size for names, size in parts))
