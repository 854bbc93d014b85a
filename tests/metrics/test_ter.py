"""The compiled TER must equal sacreBLEU's to the last bit, limits and ties included."""

import itertools
import random

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import lib_ter

import forestmbr as fm
from forestmbr.core.texts import as_texts

OPTIONS = "normalized", "no_punct", "asian_support", "case_sensitive"


def expected(hypotheses, evidence, **options):
    peer = sacrebleu.TER(**options)
    return [[1 - peer.sentence_score(h, [e]).score / 100 for e in evidence] for h in hypotheses]


def check(hypotheses, evidence, **options):
    found = fm.pairwise(hypotheses, evidence, metric=fm.TER(**options))
    assert found.tolist() == expected(hypotheses, evidence, **options)


def run(start, stop):
    return "".join(f"{word} " for word in range(start, stop))


def drawn(rng, length, vocabulary):
    return " ".join(str(rng.randrange(vocabulary)) for _ in range(length))


@settings(max_examples=60)
@given(st.lists(st.text("abcd", max_size=12).map(" ".join), min_size=1, max_size=3))
def test_few_words_with_repeats(texts):
    check(texts, texts)


def test_ties_among_shifts_and_alignments():
    rng = random.Random(0)
    for vocabulary in 2, 3, 5:
        texts = [drawn(rng, rng.randrange(6, 15), vocabulary) for _ in range(10)]
        check(texts, texts)


@pytest.mark.parametrize("values", [*itertools.product([False, True], repeat=4)])
def test_every_option(values):
    texts = ["", " ?", "It's Al's.", "it 's al 's , 1.5", "a-\n-b &amp;lt; (c)\n", "你好。世界 Al"]
    check(texts, texts, **dict(zip(OPTIONS, values, strict=True)))


def test_a_reference_is_tokenised_twice():
    assert expected(["Al's."], ["Al's."], normalized=True) != [[1]]
    check(["Al's."], ["Al's."], normalized=True)


@pytest.mark.parametrize(
    ("limit", "change", "hypothesis", "reference"),
    [
        ("_MAX_SHIFT_SIZE", -1, run(10, 20) + run(0, 10), run(0, 20)),
        ("_MAX_SHIFT_SIZE", 1, run(11, 22) + run(0, 11), run(0, 22)),
        ("_MAX_SHIFT_DIST", -1, run(1, 51) + "0", run(0, 51)),
        ("_MAX_SHIFT_DIST", 1, run(1, 52) + "0", run(0, 52)),
        ("_MAX_SHIFT_DIST", -1, "50 " + run(0, 50), run(0, 51)),
        ("_MAX_SHIFT_DIST", 1, "51 " + run(0, 51), run(0, 52)),
        ("_BEAM_WIDTH", -1, "0", run(0, 26)),
        ("_BEAM_WIDTH", 1, "0", run(0, 27)),
        ("_BEAM_WIDTH", -1, run(100, 125) + run(0, 30), run(0, 30) + run(200, 225)),
        ("_BEAM_WIDTH", 1, run(100, 126) + run(0, 30), run(0, 30) + run(200, 226)),
        ("_BEAM_WIDTH", 1, "5 115", run(0, 120)),
        ("_MAX_SHIFT_CANDIDATES", 500, *(drawn(random.Random(n), 38, 2) for n in (1, 2))),
    ],
    ids=lambda value: str(value)[:22],
)
def test_each_limit_where_it_changes_the_count(limit, change, hypothesis, reference, monkeypatch):
    found = fm.pairwise([hypothesis], [reference], metric="ter").tolist()
    assert found == expected([hypothesis], [reference])
    monkeypatch.setattr(lib_ter, limit, getattr(lib_ter, limit) + change)
    assert found != expected([hypothesis], [reference])


@pytest.mark.parametrize("length", [25, 26, 50, 51, 100, 101, 153, 400])
def test_very_unequal_lengths(length):
    rng = random.Random(length)
    short, long = [drawn(rng, size, 60) for size in (0, 1, 2, 3, 7)], [drawn(rng, length, 60)]
    check(short, long)
    check(long, short)


def test_single_cells_are_the_matrix_s():
    texts, others = ["a b c", "", "c a b"], ["b c a", ""]
    score = fm.TER().pair_scorer(as_texts(texts), as_texts(others), None)
    rows, columns = np.array([2, 0, 1, 1]), np.array([0, 1, 1, 0])
    assert (
        score(rows, columns).tolist() == np.array(expected(texts, others))[rows, columns].tolist()
    )


def test_a_matrix_of_several_tiles():
    texts = [" ".join(f"{number:b}") for number in range(80)]
    matrix = fm.pairwise(texts, metric="ter")
    assert matrix[::13].tolist() == expected(texts[::13], texts)
