import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from tests.oracle import cases, weighted


def expected_errors(case, words):
    return sum(p * Levenshtein.distance(words, path.tokens) for path, p in weighted(case.paths()))


@given(cases(lattice=True, possible=True))
def test_the_risk_bounds_the_expected_errors_and_the_slots_are_distributions(case):
    lattice = case.build()
    decision = fm.word_error(lattice)
    words = tuple(decision.text.split())
    assert decision.risk >= expected_errors(case, words) - 1e-9
    assert decision.gain >= fm.word_error(lattice, hypotheses=lattice, k=1).gain - 1e-9
    reranked = fm.word_error(lattice, hypotheses=lattice)
    assert fm.word_error(lattice, k=1000).gain >= max(reranked.gain - 1e-3, decision.gain)
    slots = decision.confusion_network
    assert [sum(slot.values()) for slot in slots] == pytest.approx([1] * (2 * len(words) + 1))
    assert decision.confidences == tuple(
        s.get(w, 0) for s, w in zip(slots[1::2], words, strict=True)
    )


@given(cases(possible=True))
def test_over_a_list_the_risks_are_the_expected_errors(case):
    paths, hypotheses = case.paths(), [("a", "b"), (), ("new", "a", "a", "d,")]
    listed = fm.Candidates([path.tokens for path in paths], scores=[path.score for path in paths])
    risks = fm.word_error(listed, hypotheses=hypotheses).risks
    assert risks == pytest.approx([expected_errors(case, words) for words in hypotheses], abs=1e-3)


def test_the_choice_need_not_be_a_path():
    texts = fm.Candidates(
        ["a b x", "a y c", "z b c"], scores=[math.log(p) for p in (0.4, 0.3, 0.3)]
    )
    decision = fm.word_error(texts)
    assert (decision.text, decision.risk) == ("a b c", pytest.approx(1.0))
    assert decision.confidences == pytest.approx((0.7, 0.7, 0.6))
    assert decision.confusion_network[5] == pytest.approx({"c": 0.6, "x": 0.4})


def test_a_forest_counts_through_its_k_best_and_says_so():
    builder = fm.ForestBuilder()
    builder.add_edge(builder.node("S"), ["a", builder.node("X")])
    builder.add_edge(builder.node("X"), "b")
    decision = fm.word_error(builder.build(builder.node("S")))
    assert (decision.text, decision.risk) == ("a b", 0)
    assert "evidence" in decision.approximations


WORDS = st.lists(st.sampled_from(["a", "an", "and", "then", "x"]), max_size=6)


@given(st.lists(st.tuples(WORDS, st.integers(1, 5)), min_size=1, max_size=5), st.floats(0.2, 5))
def test_by_spelling_the_risk_is_the_expected_errors_and_the_slots_are_distributions(rows, weight):
    texts, counts = zip(*rows, strict=True)
    decision = fm.word_error(fm.Candidates(texts, counts=counts), word_weights={"an": weight})
    words, slots = decision.text.split(), decision.confusion_network
    errors = sum(count * Levenshtein.distance(words, text) for text, count in rows)
    assert decision.risk == pytest.approx(errors / sum(counts))
    assert [sum(slot.values()) for slot in slots] == pytest.approx([1] * (2 * len(words) + 1))
    assert decision.confidences == tuple(s[w] for s, w in zip(slots[1::2], words, strict=True))
    for slot, word in zip(slots, [x for w in words for x in ("", w)] + [""], strict=True):
        assert slot[word] == pytest.approx(max(slot.values()))


def test_near_spellings_support_each_other_only_when_asked():
    texts = ["the dog", "the dog", "the harbour", "the harbor", "the harbours", "the harbourr"]
    assert fm.word_error(texts).text == "the dog"
    assert fm.word_error(texts, by_spelling=True).text == "the harbour"


def test_word_weights_multiply_the_votes():
    decision = fm.word_error(["a x", "a x", "a y", "a b y"], word_weights={"y": 3})
    assert decision.text == "a y"
    expected = [{"": 1}, {"a": 1}, {"": 0.75, "b": 0.25}, {"y": 0.75, "x": 0.25}, {"": 1}]
    assert list(decision.confusion_network) == list(map(pytest.approx, expected))


@pytest.mark.parametrize(
    ("evidence", "options", "message"),
    [
        (fm.Candidates(["a"]).to_forest(), {"by_spelling": True}, "takes no forest"),
        (["a"], {"by_spelling": True, "hypotheses": ["b"]}, "takes no forest, hypotheses"),
        ([[1, 2]], {"by_spelling": True}, "token ids have no spelling"),
        (["a"], {"by_spelling": False, "word_weights": {}}, "need by_spelling"),
        (["a"], {"word_weights": {"a": math.nan}}, "the weight of 'a' is nan"),
    ],
)
def test_what_cannot_be_voted_on_by_spelling_is_refused(evidence, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.word_error(evidence, **options)
