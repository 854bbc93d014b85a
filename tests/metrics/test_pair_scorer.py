"""Scoring some cells of the matrix."""

import numpy as np
import pytest

import forestmbr as fm
from forestmbr.core.texts import as_texts
from forestmbr.metrics.catalog import resolve_metric

OWN = ["a b c", "a b", "c d e f", "", "b a c"]
OTHERS = ["a b c d", "b", "e f a"]


@pytest.mark.parametrize("metric", ["bleu", "chrf", "wer", "nist", lambda a, b: len(a) - len(b)])
@pytest.mark.parametrize("size", [0, 1, 7, 15])
def test_cells_are_those_of_the_matrix(metric, size):
    rows, columns = np.divmod(np.random.default_rng(size).permutation(15)[:size], 3)
    score = resolve_metric(metric).pair_scorer(as_texts(OWN), as_texts(OTHERS), None)
    assert score(rows, columns) == pytest.approx(
        fm.pairwise(OWN, OTHERS, metric=metric)[rows, columns]
    )


def test_a_batched_function_gets_only_the_cells_asked_for_in_few_calls():
    calls = []

    @fm.batched
    def metric(own, others, source):
        calls.append((own, others, source))
        return np.zeros((len(own), len(others)))

    score = metric.pair_scorer(as_texts(OWN), as_texts(OTHERS), "s")
    score(np.array([4, 0, 0, 1, 4]), np.array([2, 2, 0, 1, 0]))
    assert calls == [([OWN[0], OWN[4]], [OTHERS[0], OTHERS[2]], "s"), ([OWN[1]], [OTHERS[1]], "s")]
