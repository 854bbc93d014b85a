"""Drawing a forest, a lattice, a list or a beam history."""

import os

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.derivation import Derivation
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.core.history import BeamHistory
from forestmbr.core.recombination import lattice
from forestmbr.drawing.dot import to_dot
from forestmbr.drawing.picture import Picture
from forestmbr.drawing.scene import MAX_EDGES, compose
from forestmbr.inference.align.lattice import align
from forestmbr.inference.evidence import as_forest


def draw(
    evidence: Forest | Candidates | BeamHistory,
    path: str | os.PathLike[str] | None = None,
    *,
    chosen: Decision | Derivation | str | None = None,
    history: BeamHistory | None = None,
    max_edges: int | None = None,
) -> Picture:
    """Draw the edges shaded by posterior, with the Viterbi derivation marked.

    Args:
        evidence: A beam history is drawn as its lattice, with its dead ends.
        path: Where to save the picture too, as ``.svg``, ``.png`` or ``.dot``.
        chosen: A second derivation to mark: a rule's decision, a derivation or a text. With a
            decision by `fuse`, a list is drawn as its lattice, and each span names its system.
        history: The beam history that this lattice was made from, to add its dead ends.
        max_edges: Prune to this many. Marked derivations stay whole; by default, 40 more are drawn.
    """
    if max_edges is not None:
        check_count("--max-edges", max_edges)
        if max_edges > MAX_EDGES:
            raise InputError(f"--max-edges must be at most {MAX_EDGES:,}, not {max_edges:,}")
    if isinstance(evidence, BeamHistory):
        history = evidence
        evidence = lattice(history)
    elif isinstance(evidence, Candidates) and isinstance(chosen, Decision) and chosen.spans:
        evidence = align(evidence)
    elif isinstance(evidence, Candidates) and evidence.kind == "samples":
        evidence = _counted(evidence)
    picture = Picture(to_dot(compose(as_forest(evidence), chosen, history, max_edges)))
    if path is not None:
        picture.save(path)
    return picture


def _counted(samples: Candidates) -> Candidates:
    """One entry for each text, so that its box has the text's whole share."""
    texts, places = samples.entries.distinct
    counts = np.bincount(places, samples.counts, len(texts))
    return Candidates(texts.items, counts=counts, units=samples.units, id=samples.id)
