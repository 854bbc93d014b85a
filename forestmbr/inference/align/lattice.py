"""A list of texts as a lattice of their recombinations."""

import numpy as np

from forestmbr.core.arrays import Floats, Sequences, offsets_of, row_of_each
from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest
from forestmbr.core.kinds import Weighting
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.scores import softmax
from forestmbr.core.texts import TextsLike
from forestmbr.core.units import Units, verbatim_symbols
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference.align.alignment import Alignment
from forestmbr.inference.align.nodes import START

_LEAST_SHARE = 1e-12
"""A text that does not count as evidence may still be chosen, so it keeps a path."""


def align(candidates: Candidates | TextsLike, *, weighting: Weighting | None = None) -> Forest:
    """Merge texts into a lattice that holds each of them, and their recombinations.

    Paths cross only between two words that the texts share, with the same brackets and quotation
    marks open. A punctuation mark and a run of kana count as words, and three Chinese characters
    as two. An arc's posterior is the share of the candidates that take it.

    Raw text keeps its spelling and white space, in the units ``verbatim``. Tokens stay tokens.

    Args:
        candidates: `Candidates`, or a list of strings, token lists or token ids. An entry that its
            score rules out is left out.
        weighting: As in `mbr`. It changes the scores, and not the paths.
    """
    if not isinstance(candidates, Candidates):
        candidates = Candidates(candidates)
    texts, places = candidates.entries.distinct
    shares = np.bincount(places, softmax(candidates.log_weights(weighting)), len(texts))
    kept = np.unique(places[candidates.allowed])
    units: Units = "verbatim" if texts.form == "text" else "tokens"
    if not shares.any():
        return Forest.from_arrays([], [0], [], [], units=units, id=candidates.id)
    weights = np.maximum(shares[kept], _LEAST_SHARE)
    return _as_forest(Alignment(texts.take(kept)), weights, units, candidates.id)


def _as_forest(alignment: Alignment, weights: Floats, units: Units, id: str) -> Forest:
    _, places, arcs = np.unique(alignment.arcs, return_index=True, return_inverse=True)
    flows = np.bincount(arcs, weights[row_of_each(alignment.offsets)], len(places))
    sources, targets = alignment.sources[places], alignment.nodes[places]
    pieces = alignment.pieces.distinct.strings
    spelled = [verbatim_symbols(piece) if units == "verbatim" else [piece] for piece in pieces]
    words = Vocabulary[str]()
    phrases = words.encode([spelled[piece] for piece in alignment.symbols[places].tolist()])
    if empty := weights[np.diff(alignment.offsets) == 0].sum():  # a list of no tokens
        sources, targets = np.append(sources, START), np.append(targets, alignment.end)
        flows = np.append(flows, empty)
        phrases = Sequences(offsets_of(np.append(phrases.lengths, 0)), phrases.symbols)
    return assemble_lattice(
        sources,
        np.where(targets == alignment.end, FINAL, targets),
        phrases,
        tuple(words),
        np.log(flows / np.bincount(sources, flows)[sources]),
        num_states=alignment.end,
        start=START,
        units=units,
        id=id,
    )
