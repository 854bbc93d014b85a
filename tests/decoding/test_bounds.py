import dataclasses
import json
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.core.texts import as_texts
from forestmbr.decoding import bounds
from forestmbr.metrics import protocols
from forestmbr.metrics.catalog import resolve_metric
from tests.metrics.strategies import BLEUS, CHRFS, TEXTS, random_texts

pytestmark = pytest.mark.filterwarnings("ignore:the texts are in a script", "ignore:ROUGE reads")

NAMED = st.sampled_from(["bleu:smooth_method=add-k-all", "rouge1", "rouge2"]).map(resolve_metric)
TERMS = CHRFS | BLEUS | NAMED
METRICS = TERMS | st.builds(lambda a, w, b: a + w * b, TERMS, st.sampled_from([0.5, -1]), TERMS)
LISTS = st.lists(TEXTS, min_size=1, max_size=20)


@st.composite
def scored_lists(draw):
    texts = draw(LISTS)
    score = st.sampled_from([0, 0, -1, -7, -700, -np.inf])
    return fm.Candidates(texts, scores=[0, *(draw(score) for _ in texts[1:])])


def mbr_from(size, *arguments, **options):
    with mock.patch.object(bounds, "FEWEST_TEXTS", size):
        return fm.mbr(*arguments, **options)


def no_matrix():
    return mock.patch.object(bounds.BoundedGains, "all", side_effect=AssertionError)


@settings(max_examples=200)
@given(LISTS, scored_lists(), METRICS.filter(lambda m: m.concave), st.sampled_from([1, 3, 32]))
def test_no_gain_exceeds_its_bound(hypotheses, evidence, metric, groups):
    possible = evidence.probabilities > 0
    others, shares = np.array(evidence.texts, object)[possible], evidence.probabilities[possible]
    overlap = metric.overlap(as_texts(hypotheses), as_texts(others))
    with mock.patch.object(protocols, "_MOST_GROUPS", groups):
        found = metric.upper_bounds(overlap, shares)
    assert (found >= fm.pairwise(hypotheses, others, metric=metric) @ shares - 1e-12).all()


@settings(max_examples=200)
@given(scored_lists(), st.none() | LISTS, METRICS, st.integers(0, 15))
def test_the_decision_is_that_of_the_matrix(evidence, hypotheses, metric, n):
    ours, whole = (
        mbr_from(size, evidence, hypotheses=hypotheses, metric=metric) for size in (1, np.inf)
    )
    with no_matrix():
        assert ours.index == whole.index
        assert ours.top_indices(n) == whole.top_indices(n)
        gain, top = ours.gain, ours.top(n)
    assert dict(top) == pytest.approx(dict(whole.top(n)), abs=1e-12)
    assert ours.gains == pytest.approx(whole.gains, abs=1e-12)
    assert (ours.gain, ours.top(n)) == (gain, top)


@pytest.mark.parametrize("metric", ["chrf", "chrf++", "bleu", "rouge2"])
def test_a_long_list_has_few_hypotheses_scored(metric):
    texts = random_texts(1500, seed=1)
    gains = fm.pairwise(texts, metric=metric).mean(axis=1)
    decision = pickle.loads(pickle.dumps(fm.mbr(texts, metric=metric)))
    assert np.isfinite(decision._lazy._gains).sum() < 100
    whole = fm.Decision(id="0", rule="mbr", hypotheses=texts, gains=gains)
    for n in 1, 5, 400, 2000:
        assert decision.top_indices(n) == whole.top_indices(n)
    assert dataclasses.replace(decision, id="1").gains == pytest.approx(gains)


def test_the_first_of_many_ties_wins():
    texts = [f"a b x{number} c" for number in range(600)]
    decision = fm.mbr(texts, metric="bleu")
    assert (decision.index, decision.top_indices(3)) == (0, [0, 1, 2])


def test_entries_that_are_spelled_alike_count_once():
    decision = mbr_from(1, [["a b"], ["a", "b"], ["c"]], metric="chrf")
    assert [text for text, _ in decision.top(2)] == ["a b", "c"]


def test_the_command_needs_no_matrix(cli, tmp_path):
    texts = random_texts(700, seed=2)
    path = tmp_path / "in.jsonl"
    path.write_text(json.dumps({"id": "q", "samples": texts, "logprobs": [0] * 699 + [1]}))
    arguments = "decode", path, "--metric", "chrf", "--json", "--nbest", 3, "-j", 1
    with no_matrix():
        ours = json.loads(cli(*arguments).stdout)
        (decision,) = fm.decode(path, metric="chrf", jobs=1)
        assert decision.text == ours["text"]
    gains = fm.pairwise(texts, metric="chrf").mean(axis=1)
    assert ours["viterbi_gain"] == pytest.approx(gains[-1])
    assert [entry["gain"] for entry in ours["nbest"]] == pytest.approx(np.unique(gains)[:-4:-1])
