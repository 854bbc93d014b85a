"""Long lattices take a way of their own. Here short ones take it too, so they can be listed."""

import itertools
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.inference import kbest
from forestmbr.testing.strategies import cases


def all_long():
    return mock.patch.multiple(kbest, LONG=0, _FIRST_SIDETRACKS=1)


@given(
    cases(lattice=True) | cases(lattice=True, words=("a", "b")), st.integers(2, 30), st.booleans()
)
def test_the_k_best_equal_enumeration(case, k, unique):
    with all_long():
        found = list(fm.kbest(case.build(), k, unique=unique))
    paths = {path.edges: path for path in sorted(case.paths(), key=lambda path: path.score)}
    best = {path.tokens if unique else edges: path.score for edges, path in paths.items()}
    assert [d.score for d in found] == pytest.approx(sorted(best.values())[::-1][:k], abs=1e-9)
    assert len({d.tokens if unique else d.edges for d in found}) == len(found)
    for derivation in found:
        assert derivation.tokens == paths[derivation.edges].tokens
        assert derivation.score == pytest.approx(paths[derivation.edges].score, abs=1e-9)


def lattice(seed, symbols, units="tokens", frames=150, width=2):
    """Frames of states, joined by arcs of up to two symbols, most of which others repeat."""
    random, builder = np.random.default_rng(seed), fm.LatticeBuilder()
    for frame in range(frames):
        phrases = [random.choice(symbols, random.choice([0, 1, 1, 1, 2])).tolist() for _ in "ab"]
        for source, target in itertools.product(range(width), repeat=2):
            phrase, step = phrases[random.random() < 0.3], 1 + (random.random() < 0.05)
            score = -random.exponential() * step**3
            builder.add_arc((frame, source), (frame + step, target), phrase, score=score)
    builder.add_final((frames, 0))
    return builder.build((0, 0), units=units)


@pytest.mark.parametrize("seed", range(6))
def test_the_k_best_equal_those_of_the_lazy_search(seed):
    forest = lattice(seed, list("abcdef")[: 2 + seed], frames=250, width=2 + seed % 2)
    with all_long():
        found, lazy = fm.kbest(forest, 300, unique=True), fm.kbest(forest, unique=True)
    for ours, theirs in zip(found, itertools.islice(lazy, 300), strict=True):
        assert (ours.text, ours.edges) == (theirs.text, theirs.edges)
        assert ours.score == pytest.approx(theirs.score, abs=1e-9)


SYMBOLS = {
    "tokens": ["a", "b", "The", "the", "cat,", "\xa0", "\u2003"],
    "text": ["a", "b", "The", "2020.", "cat,", "(it)", "東京", "\xa0"],
    "sentencepiece": ["▁a", "▁", "b", "c", "1", ".", ",", "▁Σ", "Σ", "<0xC3>", "<0xA9>", "京"],
    "bpe": ["a@@", "b@@", "c@@", "1@@", ".@@", "a", "."],
}
METRICS = [
    "bleu",
    "bleu:tokenize=intl,lowercase=true,max_ngram_order=1",
    "chrf:word_order=2",
    "0.5*bleu+0.5*chrf:whitespace=true,char_order=3",
]


@pytest.mark.filterwarnings("ignore:the evidence is tokens")
@pytest.mark.parametrize("units", SYMBOLS)
@pytest.mark.parametrize(
    ("rule", "metric"),
    [*itertools.product([fm.consensus, fm.mbr], METRICS), (fm.consensus, "nist")],
)
def test_gains_equal_those_of_the_texts_spelled_out(rule, metric, units):
    whole = units in ("tokens", "text")
    forest = lattice(0, SYMBOLS[units], units) if whole else sparse_choices(SYMBOLS[units], units)
    check_gains(rule, forest, metric=metric)


@pytest.mark.parametrize(
    "options", [{"metric": "unigram-precision"}, {"weighting": "average"}, {"weighting": "uniform"}]
)
def test_mbr_keeps_its_options(options):
    check_gains(fm.mbr, lattice(0, list(map(str, range(60)))), **options)


def check_gains(rule, forest, **options):
    with all_long():
        decision = rule(forest, k=40, **options)
    listed = list(itertools.islice(fm.kbest(forest, unique=True), 40))
    with mock.patch.object(kbest, "LONG", np.inf):
        expected = rule(forest, hypotheses=listed, k=40, **options)
    assert list(decision.hypotheses) == [derivation.text for derivation in listed]
    assert decision.gains == pytest.approx(expected.gains, abs=1e-12)
    assert decision.exact
    assert len(set(decision.gains)) > 1


def sparse_choices(symbols, units):
    """A chain with a second arc here and there, so that its subwords join in few ways."""
    random, builder = np.random.default_rng(0), fm.LatticeBuilder()
    for slot in range(400):
        for _ in range(1 + (random.random() < 0.15)):
            builder.add_arc(slot, slot + 1, [str(random.choice(symbols))], score=random.normal())
    builder.add_final(400)
    return builder.build(0, units=units)


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_a_search_of_the_forest_finds_the_same(metric):
    forest = lattice(1, list(map(str, range(0, 900, 13))), frames=100)
    with all_long():
        decision = fm.consensus(forest, metric=metric, k=20, search="forest")
    expected = fm.consensus(forest, hypotheses=list(decision.hypotheses), metric=metric)
    assert decision.gains == pytest.approx(expected.gains, abs=1e-12)
    with mock.patch.object(kbest, "LONG", np.inf):
        assert decision.text == fm.consensus(forest, metric=metric, k=20, search="forest").text
    assert decision.index >= 20
    assert decision.approximations == ("search",)
    assert len(set(decision.hypotheses)) == len(decision.gains)


def test_ties_and_doubled_arcs_keep_the_search_small():
    builder = fm.LatticeBuilder()
    for slot, word in itertools.product(range(3000), "aab"):
        builder.add_arc(slot, slot + 1, word, score=-float(word == "b"))
    builder.add_final(3000)
    decision = fm.mbr(builder.build(0), k=100)
    assert [text.count("b") for text in decision.hypotheses] == [0] + [1] * 99
    assert len(set(decision.hypotheses)) == 100
    assert len(decision.derivations.variants.symbols) < 3200
    assert pickle.loads(pickle.dumps(decision)).derivation.edges == decision.derivation.edges


def test_paths_that_tie_stay_close_to_the_best():
    builder = fm.LatticeBuilder()
    for frame, lane, shift in itertools.product(range(1000), range(2), range(2)):
        builder.add_arc((frame, lane ^ shift), (frame + 1, lane), "ab"[lane])
    for lane in range(2):
        builder.add_final((1000, lane))
    decision = fm.viterbi(builder.build((0, 0)), k=50)
    assert decision.text == fm.viterbi(builder.build((0, 0))).text
    assert len(set(decision.hypotheses)) == 50
    assert len(decision.derivations.variants.symbols) < 1200


def test_forgetting_unlikely_fragments_leaves_the_gains():
    random, builder = np.random.default_rng(0), fm.LatticeBuilder()
    for slot in range(1500):
        for phrase in [], *random.integers(0, 2000, (2, 1)).astype(str).tolist():
            builder.add_arc(slot, slot + 1, phrase, score=random.normal())
    builder.add_arc(3, 1490, "far", score=1500)  # so that an early node is read late
    builder.add_final(1500)
    check_gains(fm.consensus, builder.build(0))


def test_a_corpus_run_leaves_very_many_words_unspelled():
    forest = lattice(0, list("abcdef"), frames=600)
    (expected,) = fm.decode([forest], k=20)
    with mock.patch("forestmbr.decoding.problem._MOST_SPELLED", 100):
        (decision,) = fm.decode([forest], k=20)
        texts = pickle.loads(pickle.dumps(decision)).hypotheses
        assert (type(expected.hypotheses), isinstance(texts, list)) == (list, False)
        assert texts == expected.hypotheses
        assert texts[3:5] == expected.hypotheses[3:5]
