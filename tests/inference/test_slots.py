import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import edit_distance
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from benchmarks.long_data import noisy_copies
from forestmbr.core.errors import InputError
from forestmbr.inference.align import stretches
from forestmbr.inference.align.slots import align_slots
from forestmbr.inference.align.spelling import distance, spelled

TEXT = st.lists(st.sampled_from(["a", "an", "and", "then", "x"]), max_size=5)


def aligned(texts, spans=None):
    slots = align_slots(texts, np.full(len(texts), 1 / len(texts)), spans)
    return [[slots.words[word] for word in slot] for slot in slots.votes]


def cost(word, other):
    if word and other:
        return edit_distance(word, other) / max(len(word), len(other))
    return 0.55


def every_cost(text, other):
    if not text or not other:
        yield 0.55 * (len(text) + len(other))
        return
    for i, j in (1, 1), (1, 0), (0, 1):
        first = cost(text[0] * i, other[0] * j)
        yield from (first + rest for rest in every_cost(text[i:], other[j:]))


@given(st.lists(TEXT, min_size=1, max_size=5))
def test_the_slots_hold_every_text_and_none_is_empty(texts):
    slots = aligned(texts)
    assert [[slot[n] for slot in slots if slot[n]] for n in range(len(texts))] == texts
    assert all(map(any, slots))


@given(TEXT, TEXT)
def test_two_texts_get_the_cheapest_alignment(text, other):
    found = sum(cost(*slot) for slot in aligned([text, other]))
    assert found == pytest.approx(min(every_cost(text, other)))


def test_a_word_joins_the_slot_of_its_nearest_spelling():
    assert aligned([["green", "house"], ["horse"]]) == [["green", ""], ["house", "horse"]]
    assert aligned([["green", "house"], ["greet"]]) == [["green", "greet"], ["house", ""]]


def test_long_texts_stay_whole_whatever_they_share():
    first, second, third = (text.split() for text in noisy_copies(900, 3))
    texts = [first, second[:200] + second[700:], third[:50] + ["a"] * 600 + third[50:], ["a"], []]
    slots = aligned(texts)
    assert [[slot[n] for slot in slots if slot[n]] for n in range(len(texts))] == texts


def test_cutting_long_texts_hardly_changes_the_vote(monkeypatch):
    texts = noisy_copies(600, 7, 0.2)
    cut = fm.word_error(texts, by_spelling=True)
    monkeypatch.setattr(stretches, "LONGEST", 1000)
    whole = fm.word_error(texts, by_spelling=True)
    assert edit_distance(cut.text.split(), whole.text.split()) < 12
    assert cut.risk < 1.005 * whole.risk


def test_too_many_distinct_words_are_refused():
    with pytest.raises(InputError, match="6,000 distinct words in one passage"):
        aligned([[f"{text}.{word}" for word in range(100)] for text in range(60)])


@given(st.integers(0, 200), st.integers(0, 200), st.integers(0, 2**32))
def test_the_kernels_distance_is_rapidfuzzs(size, other_size, seed):
    letters = np.random.default_rng(seed).choice(list("ab\U0001f600"), size + other_size)
    word, other = "".join(letters[:size]), "".join(letters[size:])
    spellings = spelled([word, other])
    assert distance(spellings, 0, size, size, len(letters)) == Levenshtein.distance(word, other)
    assert not spellings.masks.any()
