import numpy as np
import pytest
from hypothesis import given, settings
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from benchmarks.long_data import SHAPES, noisy_copies, union_of_systems
from forestmbr.inference.align import expected_errors
from forestmbr.inference.align.pairing import paired_gaps
from tests.oracle import cases, weighted


def with_passages_missing(words):
    texts = [text.split() for text in noisy_copies(words, 5, 0.2)]
    return [text[: 90 * n] + text[130 * n :] for n, text in enumerate(texts)]


@pytest.mark.parametrize("make", [*SHAPES.values(), union_of_systems])
def test_the_band_changes_nothing_but_is_declared(make, monkeypatch):
    lattice = make(600)
    banded = fm.word_error(lattice)
    monkeypatch.setattr(expected_errors, "SHORT_TEXT", 1000)
    whole = fm.word_error(lattice)
    assert (banded.approximations, whole.approximations) == (("search", "gains"), ("search",))
    assert banded.hypotheses == whole.hypotheses
    assert banded.risks == pytest.approx(whole.risks)
    for own, slot in zip(banded.confusion_network, whole.confusion_network, strict=True):
        assert max(abs(own.get(word, 0) - slot.get(word, 0)) for word in own | slot) < 1e-6
    assert banded.confidences == pytest.approx(whole.confidences)


@settings(max_examples=60)
@given(cases(lattice=True, possible=True))
def test_the_narrowest_band_still_bounds_the_errors_and_gives_distributions(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expected_errors, "SHORT_TEXT", 0)
        patch.setattr(expected_errors, "MARGIN", 0)
        hypotheses = [("a", "b"), ("new", "a", "a", "d,", "b", "c", "a")]
        decisions = fm.word_error(case.build()), fm.word_error(case.build(), hypotheses=hypotheses)
    for decision in decisions:
        words, paths = decision.text.split(), weighted(case.paths())
        errors = sum(p * Levenshtein.distance(words, path.tokens) for path, p in paths)
        assert decision.risk >= errors - 1e-9
        totals = [sum(slot.values()) for slot in decision.confusion_network]
        assert totals == pytest.approx([1] * (2 * len(words) + 1))


def test_the_band_follows_paths_that_lack_a_passage():
    texts = with_passages_missing(700)
    lattice = fm.union([fm.Candidates([text]).to_forest() for text in texts])
    errors = [np.mean([Levenshtein.distance(own, text) for text in texts]) for own in texts]
    ratios = fm.word_error(lattice, hypotheses=texts).risks / errors
    assert ((ratios >= 1) & (ratios < 1.03)).all()


def test_over_a_long_list_the_risks_are_exact_even_if_a_passage_has_moved():
    texts = with_passages_missing(700)
    texts.append(texts[0][350:] + texts[0][:350])
    for decision, approximations in (
        (fm.word_error(texts), ("search",)),
        (fm.word_error(texts, hypotheses=texts), ()),
    ):
        distances = [
            [Levenshtein.distance(own.split(), text) for text in texts]
            for own in decision.hypotheses
        ]
        assert decision.risks == pytest.approx(np.mean(distances, 1))
        assert decision.approximations == approximations


def test_too_large_an_alignment_is_refused(monkeypatch):
    monkeypatch.setattr(expected_errors, "_MOST_BYTES", 10_000)
    with pytest.raises(fm.InputError, match="too large to align with 300 words"):
        fm.word_error([["a"] * 300])


@pytest.mark.parametrize("symbols", [1, 4, 5000])
def test_paired_gaps_follow_the_edits(symbols):
    random = np.random.default_rng(0)
    text = random.integers(symbols, size=4000, dtype=np.int32)
    other = np.delete(text, [*range(7, 4000, 97), *range(1500, 1900)])
    for own, shorter in (text, other), (text, text[:0]):
        gaps = paired_gaps(own, shorter)
        assert gaps[-1] == len(shorter)
        assert own[np.diff(gaps) == 1].tolist() == shorter.tolist()
    gaps = paired_gaps(other, text)
    assert (text[gaps[:-1]] == other).all()


@pytest.mark.parametrize("metric", ["wer", "cer"])
def test_error_rates_of_long_texts_are_exact(metric):
    texts = [*noisy_copies(1300, 3), *noisy_copies(1300, 2, 0.7), ""]
    units = [text.split() if metric == "wer" else text for text in texts]
    rates = [[Levenshtein.distance(a, b) / max(len(b), 1) for b in units] for a in units]
    assert fm.mbr(texts, metric=metric).risks == pytest.approx(np.mean(rates, 1))
    chosen = fm.mbr(texts, hypotheses=texts[2:], metric=metric)
    assert chosen.risks == pytest.approx(np.mean(rates[2:], 1))
