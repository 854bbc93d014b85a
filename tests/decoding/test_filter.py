"""A filter against MBR by brute force over the texts that it should leave."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.metrics.protocols import QualityMetric

lists = st.lists(st.text("ab ", max_size=6), min_size=1, max_size=8)


class Length(QualityMetric):
    def scores(self, hypotheses, source):
        return np.array([float(len(text)) for text in hypotheses.strings])


def longest(texts, size):
    return sorted(dict.fromkeys(texts), key=len, reverse=True)[:size]


@pytest.mark.parametrize("metric", ["chrf", "unigram-precision"])
@given(lists, st.none() | lists, st.integers(1, 5), st.sampled_from([None, "uniform"]))
def test_only_the_best_texts_are_chosen_or_have_a_say(metric, texts, own, size, weighting):
    options = {"metric": metric, "filter": (Length(), size), "weighting": weighting}
    decision = fm.mbr(texts, hypotheses=own, **options)
    own, left = own or texts, [text for text in texts if text in longest(texts, size)]
    gains = fm.pairwise(own, left, metric=metric).mean(axis=1)
    expected = np.where([text in longest(own, size) for text in own], gains, -np.inf)
    assert decision.gains == pytest.approx(expected)


@given(lists, st.integers(1, 5), st.integers(1, 3))
def test_a_shortlist_follows_the_filter(texts, size, fewer):
    options = {"metric": "wer", "shortlist": ("chrf", fewer)}
    left = [text for text in texts if text in longest(texts, size)]
    found, expected = fm.mbr(texts, filter=(Length(), size), **options), fm.mbr(left, **options)
    assert dict(found.top(9)) == pytest.approx(dict(expected.top(9)))


def test_the_costly_metric_sees_only_what_is_left():
    seen = []
    texts = ["a", "bbb", "cc", "bbb", "dddd"]
    fm.mbr(texts, metric=lambda *pair: seen.append(pair) or 0.0, filter=(Length(), 2))
    assert sorted(seen) == [("bbb", "bbb"), ("bbb", "dddd"), ("dddd", "bbb"), ("dddd", "dddd")]


def test_a_text_far_likelier_than_the_rest_can_be_dropped():
    texts = fm.Candidates(["a", "bb", "ccc", "dddd"], scores=[0, -2000, -2001, -np.inf])
    decision = fm.mbr(texts, metric="wer", filter=(Length(), 2))
    assert (decision.text, decision.gain) == ("bb", pytest.approx(1 / (1 + np.exp(-1))))


def test_a_forest_is_filtered_through_its_best_strings():
    forest = fm.Candidates(["a", "a b", "a b c"], scores=[0, -1, -2]).to_forest()
    decision = fm.mbr(forest, metric="unigram-precision", filter=(Length(), 2))
    assert [text for text, _ in decision.top(3)] == ["a b", "a b c"]


def test_rewards_filter_a_vote():
    texts = ["It is 3", "So 3", "Surely 3", "Maybe 4", "I get 4", "Or 5"]
    listed = fm.Candidates(texts, fields={"reward": [0, 0, 0, 1, 1, 2]})
    decision = fm.mbr(listed, extract="last-number", filter="field:reward:3")
    assert (decision.text, decision.votes) == ("Maybe 4", {"4": 2, "5": 1})


def test_each_side_is_filtered_by_its_own_rewards():
    evidence = fm.Candidates(["a", "a", "b"], fields={"reward": [0, 0, 1]})
    own = fm.Candidates(["b c", "b"], fields={"reward": [1, 0]})
    decision = fm.mbr(evidence, hypotheses=own, metric="unigram-precision", filter="field:reward:1")
    assert (decision.text, decision.gain) == ("b c", 0.5)
