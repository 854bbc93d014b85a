"""Rules on token ids, mixed units, and extreme scores and sizes."""

import math
import tracemalloc

import numpy as np
import pytest

import forestmbr as fm
from forestmbr.decoding.catalog import Rule
from forestmbr.decoding.explanation import explain


def forest_of(*texts, units="tokens", scores=None):
    scores = scores or [-0.1 * rank for rank in range(len(texts))]
    return fm.Candidates(texts, scores=scores, units=units).to_forest()


@pytest.mark.parametrize("rule", [fm.linear, fm.variational, fm.word_error])
def test_token_ids_decide_as_their_digits_do(rule):
    ids = [[5, 7, 9], [5, 8, 9], [5, 8, 9], [5, 8, 2]]
    digits = [list(map(str, row)) for row in ids]
    expected = rule(digits, hypotheses=digits[::-1]).gains
    assert rule(ids, hypotheses=ids[::-1]).gains == pytest.approx(expected)


@pytest.mark.parametrize("rule", [fm.linear, fm.variational, fm.consensus])
@pytest.mark.parametrize(
    ("units", "hypotheses"),
    [
        ("text", forest_of("x y", "yes, we can!")),
        ("tokens", forest_of("x y", "yes, we can!", units="text")),
        ("tokens", forest_of("▁x ▁y", "▁yes , ▁we ▁c an !", units="sentencepiece")),
    ],
)
def test_a_searched_forest_is_split_as_the_evidence_is(rule, units, hypotheses):
    evidence = fm.Candidates(["yes, we can!", "x y"], counts=[9, 1], units=units)
    assert rule(evidence, hypotheses=hypotheses, search="forest", k=1).text == "yes, we can!"


@pytest.mark.filterwarnings("ignore:overflow")
def test_gains_that_overflow_leave_a_forest_to_search():
    forest = forest_of("a b", "c", scores=[-1e300, -2e300])
    assert fm.linear(forest, model_weight=1e20).text == "a b"
    for penalty in 1e308, -1e308, math.nan:
        with pytest.raises(fm.InputError, match="word penalty"):
            fm.linear(forest, word_penalty=penalty)


def test_numpy_integers_and_huge_orders_are_counts():
    forest = forest_of("a b", "a c", "d c")
    assert len(fm.consensus(forest, k=np.int64(2)).hypotheses) == 2
    assert fm.expected_ngrams(forest, order=10**30) == fm.expected_ngrams(forest, order=2)


def test_viterbi_is_explained_with_its_model_score_when_it_is_no_hypothesis():
    forest = forest_of("a b", "a c", scores=[-1.0, -2.0])
    options = {"hypotheses": forest_of("a c"), "model_weight": 0.5}
    rule = Rule("linear", {"model_weight": 0.5})
    explanation = explain(fm.linear(forest, **options), forest, rule, None, {})
    expected = fm.linear(forest, search="kbest", model_weight=0.5).gains[0]
    assert explanation["viterbi_gain"] == pytest.approx(expected)


def test_screening_a_long_lattice_takes_no_more_memory_than_aligning_it():
    builder, length = fm.LatticeBuilder(), 2200
    builder.add_arc(0, 1, "b", score=-1.0)
    for state in range(length):
        builder.add_arc(state, state + 1, "a")
    builder.add_final(length)
    lattice = builder.build(0)
    tracemalloc.start()
    try:
        assert fm.word_error(lattice, k=2).text.split() == ["a"] * length
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()
