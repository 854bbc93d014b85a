"""Path posteriors of lattices that are cut into stretches."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.ngrams import stretches
from forestmbr.testing.strategies import cases
from tests.oracle import expectation, ngram_counts


@settings(max_examples=80)
@given(cases(lattice=True, words=("a", "b")), st.integers(0, 2), st.integers(1, 2))
def test_stretches_of_small_lattices_equal_enumeration(case, long_arc, piece):
    expected = expectation(case.paths(), lambda x: dict.fromkeys(ngram_counts(x.tokens, 5), 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "_SHORT", 0)
        patch.setattr(stretches, "_LEAST_SAVING", 1e-3)
        patch.setattr(stretches, "_LONG_ARC", long_arc)
        patch.setattr(stretches, "_PIECE", piece)
        assert fm.ngram_posteriors(case.build(), order=5) == pytest.approx(expected, abs=1e-12)


def random_arcs(seed, states, span, chains):
    """Arcs of up to two words. Chains meet only at their ends, so they never forget their past."""
    random = np.random.default_rng(seed)
    for source in range(states):
        for step in 1, *random.integers(1, span + 1, 1):
            words = [str(word) for word in random.zipf(1.6, random.choice([0, 1, 1, 2])) % 12]
            yield source, min(source + chains * int(step), states), words, random.normal()
    for source in range(1, chains):
        yield 0, source, [], 0.0


@pytest.mark.parametrize(("span", "chains"), [(1, 1), (3, 1), (2, 3)])
@settings(max_examples=2)
@given(st.integers(0, 1000))
def test_a_long_lattice_agrees_with_its_mirror_image_as_a_forest(span, chains, seed):
    arcs, builder = list(random_arcs(seed, 400, span, chains)), fm.LatticeBuilder()
    mirror = fm.ForestBuilder()
    nodes = list(map(mirror.node, range(401)))
    mirror.add_edge(nodes[0], [])
    for source, target, words, score in arcs:
        builder.add_arc(source, target, words, score=score)
        mirror.add_edge(nodes[target], [*words[::-1], nodes[source]], score=score)
    builder.add_final(400)
    lattice, forest = builder.build(0), mirror.build(nodes[-1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "_SHORT", 0)
        assert len(stretches.cut_lattice(lattice).cuts) > 30
        assert not forest.is_lattice
        found = fm.ngram_posteriors(lattice, threshold=0.05)
    expected = fm.ngram_posteriors(forest, threshold=0.05)
    assert found == pytest.approx({g[::-1]: p for g, p in expected.items()}, abs=1e-12)


def test_long_texts_are_cut_inside_and_count_each_ngram_once():
    texts = [tuple(map(str, row)) for row in np.random.default_rng(0).zipf(1.3, (3, 5000)) % 999]
    listed = fm.Candidates([" ".join(text) for text in texts], counts=[1, 2, 5], units="tokens")
    split = stretches.with_short_arcs(fm.inside_outside(listed))
    assert len(stretches.cut_lattice(split.forest).cuts) > 100
    expected = Counter()
    for text, share in zip(texts, listed.probabilities, strict=True):
        expected.update(dict.fromkeys(ngram_counts(text, 4), share))
    assert fm.ngram_posteriors(listed) == pytest.approx(expected, abs=1e-12)


def test_an_unlikely_repeat_is_not_lost_in_rounding():
    texts = fm.Candidates(["a b", "a b a b a b a"], scores=[0, -60], units="tokens")
    assert fm.ngram_posteriors(texts)["b a"] == pytest.approx(np.exp(-60), rel=1e-9, abs=0)
