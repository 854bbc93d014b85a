"""Metrics that score a hypothesis alone."""

import numpy as np

import forestmbr as fm
from forestmbr.metrics.protocols import QualityMetric


class Length(QualityMetric):
    def __init__(self):
        self.calls = []

    def scores(self, hypotheses, source):
        self.calls += [(text, source) for text in hypotheses.strings]
        return np.array([float(len(text)) for text in hypotheses.strings])


def test_each_distinct_hypothesis_is_scored_once_with_the_source():
    decision = fm.mbr(["a", "ccc", "a", "bb"], metric=(metric := Length()), source="s")
    assert decision.gains.tolist() == [1, 3, 1, 2]
    assert metric.calls == [("a", "s"), ("ccc", "s"), ("bb", "s")]


def test_the_matrix_repeats_the_scores_along_each_row():
    matrix = fm.pairwise(["a", "ccc", "a"], ["x", "y"], metric=Length())
    assert matrix.tolist() == [[1, 1], [3, 3], [1, 1]]
