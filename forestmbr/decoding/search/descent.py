"""Descent to the fewest expected word errors (Xu, Povey, Mangu and Zhu 2011)."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Sequences
from forestmbr.core.decision import TIE, Decision
from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import forest_in_units, hypotheses_in_units
from forestmbr.decoding.problem import Problem, as_candidates
from forestmbr.inference.align.expected_errors import NO_WORD, Aligner
from forestmbr.inference.align.rough_errors import rough_errors
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.inference.kbest import best_derivations
from forestmbr.metrics.splitting import Words

_MOST_ROUNDS, _FINALISTS = 100, 5


def fewest_errors(problem: Problem, *, free: bool, k: int, starts: int) -> Decision:
    """Decide among the hypotheses or, if ``free``, by descending from the best ``starts`` paths."""
    splitter, lattice = Words(tokenize="none"), as_forest(problem.evidence)
    approximations: tuple[str, ...] = () if lattice.is_lattice else ("evidence",)
    if approximations:
        lattice = as_candidates(best_derivations(lattice, k, unique=True)).to_forest()
    lattice = forest_in_units(lattice, splitter)
    posteriors = inside_outside(lattice)
    aligner = Aligner(posteriors)

    if free:
        texts, errors = _search(aligner, posteriors, k if approximations else starts)
        spelled = [" ".join(lattice.words[word] for word in text) for text in texts]
        decision = Decision(id=lattice.id, rule="word-error", hypotheses=spelled, gains=1 - errors)
        decision = decision.respelled(getattr(problem.evidence, "spellings", {}))
        approximations += ("search",)
    else:
        texts = _rows(hypotheses_in_units(problem, lattice, splitter))
        decision = problem.decide(
            "word-error", 1 - np.array(list(map(aligner.expected_errors, texts)))
        )

    chosen = texts[decision.index or 0]
    shares = aligner.align(chosen)[1]
    known = chosen < len(lattice.words)
    confidences = np.where(known, shares[1::2][np.arange(len(chosen)), chosen * known], 0.0)
    return replace(
        decision,
        approximations=approximations,
        confidences=tuple(confidences.tolist()),
        confusion_network=tuple(_slot(lattice, row) for row in shares),
    )


def _search(aligner: Aligner, posteriors: Posteriors, k: int) -> tuple[list[Ints], Floats]:
    """Descend from the best path, and again from any of the k best that beats the result."""
    (best,) = _rows(best_derivations(posteriors.forest, 1, unique=False).sequences)
    texts, errors = _descend(aligner, best)
    if k > 1:
        rivals = best_derivations(posteriors.forest, k, unique=True).sequences
        rows, order = _rows(rivals), np.argsort(rough_errors(posteriors, rivals), kind="stable")
        risk, rival = min((aligner.expected_errors(rows[i]), i) for i in order[:_FINALISTS])
        if risk < min(errors) - TIE:
            more_texts, more_errors = _descend(aligner, rows[rival])
            texts, errors = texts + more_texts, errors + more_errors
    return texts, np.array(errors)


def _rows(texts: Sequences) -> list[Ints]:
    return [texts.symbols[start:end] for start, end in pairwise(texts.offsets.tolist())]


def _descend(aligner: Aligner, words: Ints) -> tuple[list[Ints], list[float]]:
    """Descend as in figure 6, and return every text on the way with its expected errors."""
    texts, errors = [], []
    for _ in range(_MOST_ROUNDS):
        risk, shares = aligner.align(words)
        texts.append(words)
        errors.append(risk)
        current = np.full(len(shares), NO_WORD)
        current[1::2] = words
        improves = shares.max(axis=1) > shares[np.arange(len(shares)), current] + TIE
        if not improves.any():
            break
        slots = np.where(improves, shares.argmax(axis=1), current)
        words = slots[(slots != NO_WORD) & (slots < shares.shape[1] - 1)].astype(np.int32)
    return texts, errors


def _slot(lattice: Forest, shares: Floats) -> dict[str, float]:
    present = np.flatnonzero(shares)
    ranked = present[np.argsort(-shares[present], kind="stable")].tolist()
    return {
        lattice.words[word] if word < len(lattice.words) else "": float(shares[word])
        for word in ranked
    }
