import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm

WORDS = st.lists(st.sampled_from(["a", "b", "c", "d"]), max_size=7).map(" ".join)
AWKWARD = st.lists(
    st.sampled_from([*"ab  \n\t▁.(好のカ\u3000\0", "<0x41>", "@@", "\r\n", "é", "😀"]), max_size=8
).map("".join)


def paths(lattice):
    return {derivation.text for derivation in fm.kbest(lattice, unique=True)}


def trigrams(text):
    words = ["<s>", *text.split(), "</s>"]
    return set(zip(words, words[1:], words[2:], strict=False))


@given(st.lists(AWKWARD, min_size=1, max_size=4))
def test_every_candidate_is_a_path_byte_for_byte(texts):
    lattice = fm.align(texts)
    assert lattice.is_lattice
    assert set(texts) <= paths(lattice)
    assert fm.inside_outside(lattice).log_z == pytest.approx(0, abs=1e-9)


@given(st.lists(WORDS, min_size=1, max_size=4))
def test_paths_cross_only_between_two_shared_words(texts):
    known = set().union(*map(trigrams, texts))
    assert all(trigrams(text) <= known for text in paths(fm.align(texts)))


@given(st.lists(WORDS, min_size=1, max_size=4))
def test_tokens_and_ids_have_the_paths_of_the_text(texts):
    tokens = [text.split() for text in texts]
    assert paths(fm.align(tokens)) == paths(fm.align(texts))
    ids = [[ord(token) for token in text] for text in tokens]
    spelled = {" ".join(chr(int(id)) for id in text.split()) for text in paths(fm.align(ids))}
    assert spelled == paths(fm.align(texts))


@pytest.mark.parametrize(
    ("one", "shared", "other"),
    [
        (("A", "B"), " x y ", ("c", "d")),
        (("A", "B"), ",\n\nthen ", ("c", "d")),
        (("我们", "他们"), "今天去", ("公园", "学校")),
        (("私", "彼"), "は東京に", ("行く", "住む")),
    ],
)
def test_differences_on_two_sides_of_shared_context_recombine(one, shared, other):
    lattice = fm.align([left + shared + right for left, right in zip(one, other, strict=True)])
    assert paths(lattice) == {left + shared + right for left in one for right in other}


@pytest.mark.parametrize("marks", ["()", '""', "«»", "„“", "¿?", "「」"])
def test_a_path_closes_what_it_opens(marks):
    texts = [f"so {marks[0]}we all went home{marks[1]} today", "and we all went home now"]
    assert paths(fm.align(texts)) == set(texts)


def test_an_html_entity_is_one_piece():
    assert len(paths(fm.align(["a &quot; b", "c &quot; d"]))) == 2


def test_one_chinese_word_is_too_little_context():
    assert len(paths(fm.align(["我说今天去", "他想今天来"]))) == 2


def test_swapped_and_repeated_phrases_make_no_cycle():
    texts = ["a b c x y z", "x y z a b c", "a b " * 40 + "c", "a b " * 25 + "d"]
    assert set(texts) <= paths(fm.align(texts))


def test_expected_counts_are_those_of_the_candidates():
    candidates = fm.Candidates([["a", "x", "y", "c"], ["b", "x", "y", "d"], []], counts=[2, 1, 1])
    found = fm.expected_ngrams(fm.align(candidates), order=2)
    assert [found["a", "x"], found["x", "y"], found["y", "d"]] == pytest.approx([0.5, 0.75, 0.25])


def test_only_a_score_rules_a_candidate_out():
    assert paths(fm.align(fm.Candidates(["a", "b"], counts=[1, 0]))) == {"a", "b"}
    assert paths(fm.align(fm.Candidates(["a", "b"], scores=[-1, -np.inf]))) == {"a"}
    assert paths(fm.align([])) == set()


def test_the_lattice_serves_oracles_and_files(tmp_path):
    lattice = fm.align([" We  saw the\nred car.", "They saw the\nblue car!"])
    assert fm.oracle(lattice, "They saw the red car.").text == "They saw the\nred car."
    fm.write([lattice], tmp_path / "a.forest")
    (back,) = fm.read(tmp_path / "a.forest")
    assert paths(back) == paths(lattice)
