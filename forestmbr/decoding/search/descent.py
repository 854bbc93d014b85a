"""Descent to the fewest expected word errors (Xu, Povey, Mangu and Zhu 2011)."""

from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Ints, Sequences
from forestmbr.core.decision import TIE, Decision
from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import forest_in_units, hypotheses_in_units
from forestmbr.decoding.problem import Problem, as_candidates
from forestmbr.decoding.search.voters import Voters, as_most_wrote
from forestmbr.inference.align.distances import edit_distances
from forestmbr.inference.align.expected_errors import Aligner, Shares
from forestmbr.inference.align.rough_errors import rough_errors
from forestmbr.inference.align.steps import NO_WORD
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.inference.kbest import best_derivations
from forestmbr.inference.rewriting import rewrite

_MOST_ROUNDS, _FINALISTS = 100, 5
_TOO_LONG_TO_SCREEN = 2048


def fewest_errors(problem: Problem, voters: Voters, *, free: bool, k: int, starts: int) -> Decision:
    """Decide among the hypotheses or, if ``free``, by descending from the best ``starts`` paths."""
    splitter, lattice = voters.splitter, as_forest(problem.evidence)
    approximations: tuple[str, ...] = () if lattice.is_lattice else ("evidence",)
    if approximations:
        lattice = as_candidates(best_derivations(lattice, k, unique=True)).to_forest()
    written = lattice = voters.of_lattice(lattice) if free else forest_in_units(lattice, splitter)
    if free and voters.fold:
        lattice = rewrite(written, lambda symbol: [voters.folded(symbol)])
    posteriors = inside_outside(lattice)
    aligner = Aligner(posteriors)

    if free:
        descent = _search(aligner, posteriors, k if approximations else starts)
        texts, errors = descent.texts, np.array(descent.errors)
        approximations += ("search",)
    else:
        descent, texts = None, _rows(hypotheses_in_units(problem, lattice, splitter))
        errors = np.array(list(map(aligner.expected_errors, texts)))
    if aligner.banded and lattice.num_nodes == 1:
        # An exact distance is dear, so the texts on the way go unlisted.
        texts = [texts[n] for n in sorted({0, int(errors.argmin())})] if free else texts
        errors = _errors_in_list(posteriors, texts)
    elif aligner.banded:
        approximations += ("gains",)

    if free:
        spelled = [voters.text(_written(aligner, lattice, written, text)) for text in texts]
        decision = Decision(id=lattice.id, rule="word-error", hypotheses=spelled, gains=1 - errors)
        decision = decision.respelled(getattr(problem.evidence, "spellings", {}))
    else:
        decision = problem.decide("word-error", 1 - errors)
    chosen = texts[decision.index or 0]
    shares = descent.shares if descent and chosen is descent.texts[-1] else aligner.align(chosen)[1]
    return replace(
        decision,
        approximations=approximations,
        confidences=tuple(_own_shares(shares, chosen)[1::2].tolist()),
        confusion_network=_network(lattice, shares),
    )


class _Descent(NamedTuple):
    """Every text on the way with its expected errors, and what fills the last one's slots."""

    texts: list[Ints]
    errors: list[float]
    shares: Shares


def _search(aligner: Aligner, posteriors: Posteriors, k: int) -> _Descent:
    """Descend from the best path, and again from any of the k best that beats the result."""
    (best,) = _rows(best_derivations(posteriors.forest, 1, unique=False).sequences)
    first = _descend(aligner, best)
    if k > 1:
        k = k if len(best) < _TOO_LONG_TO_SCREEN else min(k, _FINALISTS)
        rivals = best_derivations(posteriors.forest, k, unique=True).sequences
        rows, order = _rows(rivals), np.argsort(rough_errors(posteriors, rivals), kind="stable")
        risk, rival = min((aligner.expected_errors(rows[i]), i) for i in order[:_FINALISTS])
        if risk < min(first.errors) - TIE:
            texts, errors, shares = _descend(aligner, rows[rival])
            return _Descent(first.texts + texts, first.errors + errors, shares)
    return first


def _rows(texts: Sequences) -> list[Ints]:
    return [texts.symbols[start:end] for start, end in pairwise(texts.offsets.tolist())]


def _descend(aligner: Aligner, words: Ints) -> _Descent:
    """Descend as in figure 6."""
    texts, errors = [], []
    for _ in range(_MOST_ROUNDS):
        risk, shares = aligner.align(words)
        texts.append(words)
        errors.append(risk)
        tops = shares.slots.searchsorted(np.arange(2 * len(words) + 1))
        improves = shares.shares[tops] > _own_shares(shares, words) + TIE
        if not improves.any():
            break
        slots = np.where(improves, shares.words[tops], _slots(words))
        words = slots[slots != NO_WORD].astype(np.int32)
    return _Descent(texts, errors, shares)


def _errors_in_list(posteriors: Posteriors, texts: list[Ints]) -> Floats:
    """Return the exact expected errors, where the lattice is a list."""
    graph = posteriors.forest.graph
    entries = _rows(Sequences(graph.rhs_offsets.astype(np.int64), graph.rhs))
    distances = edit_distances(*([row.tolist() for row in side] for side in (texts, entries)))
    return distances @ posteriors.choices


def _slots(words: Ints) -> Ints:
    slots = np.full(2 * len(words) + 1, NO_WORD, np.int32)
    slots[1::2] = words
    return slots


def _own_shares(shares: Shares, words: Ints) -> Floats:
    """Return the share of what the text itself has in each slot."""
    own, found = np.zeros(2 * len(words) + 1), shares.words == _slots(words)[shares.slots]
    own[shares.slots[found]] = shares.shares[found]
    return own


def _spell(lattice: Forest, words: Integers) -> list[str]:
    names = lattice.words
    return ["" if word == NO_WORD else names[word] for word in words.tolist()]


def _written(aligner: Aligner, lattice: Forest, written: Forest, text: Ints) -> list[str]:
    """Write a text of the lattice's folded symbols as most paths of its written twin do."""
    if written is lattice:
        return _spell(lattice, text)
    slots, places, shares = aligner.occurrences(text)
    folded, forms = (each.graph.rhs[each.graph.rhs >= 0][places] for each in (lattice, written))
    own = folded == text[slots]
    votes = zip(slots[own].tolist(), _spell(written, forms[own]), shares[own].tolist(), strict=True)
    return as_most_wrote(_spell(lattice, text), votes)


def _network(lattice: Forest, shares: Shares) -> tuple[dict[str, float], ...]:
    entries = zip(_spell(lattice, shares.words), shares.shares.tolist(), strict=True)
    return tuple(dict(islice(entries, size)) for size in np.bincount(shares.slots).tolist())
