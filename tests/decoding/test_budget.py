"""MBR within a budget of calls, against the whole matrix."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.core.texts import as_texts
from forestmbr.decoding.approx import halving

TEXTS = st.lists(st.text("ab 語", max_size=6), min_size=1, max_size=14)


def similarity(own, other):
    """It is not symmetric, and may be negative."""
    return len(set(own.split()) & set(other.split())) - 0.3 * len(own) + 0.1 * len(other)


def counted(function, *, batched=False):
    pairs = Counter()

    def plain(own, other):
        pairs[own, other] += 1
        return function(own, other)

    whole = fm.batched(lambda own, others, _: [[plain(a, b) for b in others] for a in own])
    return whole if batched else plain, pairs


def samples(count, seed):
    """Sentences whose every slot has a few words, of unequal probability."""
    random = np.random.default_rng(seed)
    words = [["".join(random.choice(list("abcdefghijkl"), 5)) for _ in range(4)] for _ in range(9)]
    shares = random.dirichlet([3] * 4, 9)
    slots = list(zip(words, shares, strict=True))
    return [" ".join(random.choice(each, p=p) for each, p in slots) for _ in range(count)]


@settings(max_examples=150)
@given(TEXTS, st.none() | TEXTS, st.integers(1, 120), st.booleans(), st.data())
def test_the_budget_is_kept_and_reported(texts, hypotheses, calls, batched, data):
    score = st.sampled_from([0.0, -1.0, -40.0, -np.inf])
    scores = [0.0, *(data.draw(score) for _ in texts[1:])]
    evidence = fm.Candidates(texts, scores=scores)
    metric, pairs = counted(similarity, batched=batched)
    found = fm.mbr(evidence, hypotheses=hypotheses, metric=metric, calls=calls)
    assert found.calls == pairs.total() == len(pairs) <= calls
    exact = fm.mbr(evidence, hypotheses=hypotheses, metric=similarity)
    assert not np.isnan(found.gains).any()
    assert exact.gains[found.index] > -np.inf
    possible = {text for text, score in zip(texts, scores, strict=True) if score > -np.inf}
    assert found.exact == (len(set(hypotheses or possible)) * len(possible) <= calls)
    if found.exact:
        assert (found.index, found.gains) == (exact.index, pytest.approx(exact.gains))


def test_a_few_calls_find_the_exact_choice():
    lists = [samples(128, seed) for seed in range(20)]
    found = [fm.mbr(each, metric="wer", calls=1000) for each in lists]
    exact = [fm.mbr(each, metric="wer") for each in lists]
    assert sum(a.text == b.text for a, b in zip(found, exact, strict=True)) >= 17
    assert [each.gain for each in found] == pytest.approx([each.gain for each in exact], abs=0.02)
    assert np.corrcoef(found[0].gains, exact[0].gains)[0, 1] > 0.7


def test_weights_count():
    texts = list(dict.fromkeys(samples(100, 0)))
    outsider = fm.mbr(texts, metric="wer").ranking[-1]
    weighted = fm.Candidates(texts, counts=1 + 60 * (np.arange(len(texts)) == outsider))
    assert fm.mbr(weighted, metric="wer", calls=400).index == outsider


def test_a_metric_that_chrf_cannot_foresee_still_has_its_way():
    texts = samples(100, 1)
    favourite = texts[fm.mbr(texts, metric="chrf").ranking[-1]]
    assert fm.mbr(texts, metric=lambda own, _: float(own == favourite), calls=300).text == favourite


def test_each_text_is_picked_to_reduce_the_variance_most():
    texts = as_texts(list(dict.fromkeys(samples(12, 2))))
    shares = np.random.default_rng(0).dirichlet(np.ones(len(texts)))
    covariance = fm.pairwise(texts.items, metric=halving._Likeness()) + 0.1 * np.eye(len(texts))
    quadrature, picked = halving.Quadrature(texts, shares, 0), []

    def explained(seen):
        with_mean = covariance[seen] @ shares
        return with_mean @ np.linalg.solve(covariance[np.ix_(seen, seen)], with_mean)

    while rest := sorted(set(range(len(texts))) - set(picked)):
        picked.append(max(rest, key=lambda text: explained([*picked, text])))
    assert quadrature.order.tolist() == picked
    assert quadrature.weights(len(texts)) == pytest.approx(shares[picked])


def test_much_evidence_is_pooled_by_the_seed(monkeypatch):
    monkeypatch.setattr(halving, "_POOL", 16)
    texts = samples(100, 3)
    first, again, other = (fm.mbr(texts, metric="wer", calls=2000, seed=n) for n in (0, 0, 1))
    assert first.gains.tolist() == again.gains.tolist() != other.gains.tolist()
    assert first.gain == pytest.approx(fm.mbr(texts, metric="wer").gain)


def test_a_shortlist_comes_first():
    texts = samples(60, 4)
    metric, pairs = counted(similarity)
    found = fm.mbr(texts, metric=metric, shortlist="chrf:8", calls=100)
    assert {own for own, _ in pairs} == {text for text, _ in fm.mbr(texts, metric="chrf").top(8)}
    assert found.calls == pairs.total() <= 100


def test_token_ids_and_forests_are_evidence_too():
    ids = np.random.default_rng(0).integers(5, size=(30, 6))
    assert fm.mbr(ids, metric="wer", calls=100).approximations == ("gains",)
    forest = fm.Candidates(samples(30, 5)).to_forest()
    assert fm.mbr(forest, metric="wer", calls=100).derivation is not None


def test_a_decision_from_before_budgets_loads():
    decision = fm.mbr(["a", "b"])
    del vars(decision)["calls"]
    assert pickle.loads(pickle.dumps(decision)).calls is None


def test_the_command_reports_its_calls_for_any_jobs(cli, tmp_path):
    path = tmp_path / "samples.jsonl"
    path.write_text("".join(json.dumps({"samples": samples(n, n)}) + "\n" for n in (3, 40, 50)))
    arguments = "decode", path, "--metric", "wer", "--calls", 200, "--json"
    output = cli(*arguments, "--jobs", 1).stdout
    assert output == cli(*arguments, "--jobs", 2).stdout
    small, *large = map(json.loads, output.splitlines())
    assert (small["calls"], "approximations" in small) == (9, False)
    assert all(each["approximations"] == ["gains"] and 150 < each["calls"] <= 200 for each in large)
    assert cli("decode", path, "--calls", 0).exit_code == 2
