"""Corpus scores of translations, with paired-bootstrap intervals."""

import functools

import numpy as np
import sacrebleu

from benchmarks.translation_runs import lines
from forestmbr.core.history import FINISHED

BLEU, CHRF = sacrebleu.BLEU(), sacrebleu.CHRF()
RESAMPLES = 1000
HEADER = ["BLEU", "against the first row", "chrF", "against the first row", "Length"]


@functools.cache
def _statistics(text, reference):
    bleu, chrf = (m._extract_corpus_statistics([text], [[reference]])[0] for m in (BLEU, CHRF))
    return bleu + chrf


def _table(split, texts, numbers):
    return np.array([_statistics(texts[n], lines(split, "de")[n]) for n in numbers])


def _scores(totals):
    bleu, chrf = totals[:10].tolist(), totals[10:].tolist()
    return BLEU._compute_score_from_stats(bleu).score, CHRF._compute_score_from_stats(chrf).score


def bleu_of(split, numbers, texts):
    return _scores(_table(split, texts, numbers).sum(0))[0]


def scored(split, numbers, systems):
    """Return a row with 95% intervals for each system, whose texts are indexed by line number."""
    size = len(numbers)
    draws = np.random.default_rng(0).multinomial(size, [1 / size] * size, RESAMPLES)
    rows, baseline = [], None
    for name, texts in systems.items():
        table = _table(split, texts, numbers)
        totals = table.sum(0)
        scores = np.array([_scores(row) for row in (totals, *(draws @ table))])
        baseline = scores if baseline is None else baseline
        row = [name]
        for score, gains in zip(scores[0], (scores - baseline).T, strict=True):
            low, high = np.percentile(gains[1:], [2.5, 97.5])
            row += [f"{score:.2f}", f"{gains[0]:+.2f} [{low:+.2f}, {high:+.2f}]" if rows else ""]
        rows.append([*row, f"{totals[0] / totals[1]:.3f}"])
    return rows


def with_length_penalty(history, penalty):
    """Rerank all that the search finished. Under this penalty it might have stopped elsewhere."""
    finished = np.flatnonzero(history.fates == FINISHED)
    ranked = history.scores[finished] / history.lengths[finished] ** penalty
    return history.text(finished[np.argmax(ranked)])
