"""The rules that search a forest under n-gram gains, against enumeration."""

import dataclasses
import functools
import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.inference.kbest import best_derivations
from forestmbr.ngrams import counting, posteriors
from tests.oracle import any_cases, expectation, ngram_counts

possible = st.one_of(any_cases(possible=True), any_cases(possible=True, words=("a", "b")))
penalties, model_weights = st.sampled_from([0, 1, 0.3, -0.5]), st.sampled_from([0, 0, 0.4])


def linear_bleu(evidence, p=0.8, r=0.6, order=4):
    present = expectation(evidence, lambda path: dict.fromkeys(ngram_counts(path.tokens, order), 1))

    def gain(tokens):
        counts = ngram_counts(tokens, order).items()
        return sum(c * present.get(g, 0) / (order * p * r ** (len(g) - 1)) for g, c in counts)

    return gain


def ngram_models(evidence, weights):
    def events(tokens, n):
        padded = (*[None] * (n - 1), *tokens, "END OF TEXT")
        return [padded[start : start + n] for start in range(len(tokens) + 1)]

    def log_probability(tokens, n):
        joint = expectation(evidence, lambda path: Counter(events(path.tokens, n)))
        given = expectation(evidence, lambda path: Counter(e[:-1] for e in events(path.tokens, n)))
        return sum(
            math.log(joint[e] / given[e[:-1]]) if e in joint else -100 for e in events(tokens, n)
        )

    return lambda tokens: sum(w * log_probability(tokens, n) for n, w in enumerate(weights, 1))


def assert_finds_the_best(decision, paths, gain, penalty, model_weight):
    gain, best = functools.cache(gain), {}
    for path in paths:
        value = gain(path.tokens) - penalty * len(path.tokens) + model_weight * path.score
        best[" ".join(path.tokens)] = max(value, best.get(" ".join(path.tokens), -math.inf))
    assert decision.exact
    top = decision.top(3)
    assert [value for _, value in top] == pytest.approx(sorted(best.values())[::-1][:3], abs=1e-7)
    assert [value for _, value in top] == pytest.approx([best[text] for text, _ in top], abs=1e-7)
    chosen = {path.edges: path for path in paths}[decision.derivation.edges]
    assert (chosen.tokens, chosen.score) == (
        decision.derivation.tokens,
        pytest.approx(decision.derivation.score, abs=1e-9),
    )


@settings(max_examples=300)
@given(possible, st.none() | possible, st.integers(1, 5), penalties, model_weights)
def test_linear_finds_the_argmax(case, other, order, penalty, model_weight):
    options = {"p": 0.7, "r": 0.5, "order": order}
    decision = fm.linear(
        case.build(),
        hypotheses=other and other.build(),
        word_penalty=penalty,
        model_weight=model_weight,
        nbest=3,
        **options,
    )
    gain = linear_bleu(case.paths(), **options)
    assert_finds_the_best(decision, (other or case).paths(), gain, penalty, model_weight)


@given(
    possible,
    st.none() | possible,
    st.sampled_from([(1,), (0, 1), (0.2, 0, 0.5), (1, 1, 1, 1)]),
    penalties,
    model_weights,
)
def test_variational_finds_the_argmax(case, other, weights, penalty, model_weight):
    decision = fm.variational(
        case.build(),
        hypotheses=other and other.build(),
        order_weights=weights,
        word_penalty=penalty,
        model_weight=model_weight,
        nbest=3,
    )
    gain = ngram_models(case.paths(), weights)
    assert_finds_the_best(decision, (other or case).paths(), gain, penalty, model_weight)


@settings(max_examples=40)
@given(possible, penalties)
def test_the_search_for_one_string_finds_the_best_of_three(case, penalty):
    one, three = (fm.linear(case.build(), word_penalty=penalty, nbest=n) for n in (1, 3))
    assert one.gain == pytest.approx(three.gain, abs=1e-9)


@settings(max_examples=40)
@given(possible)
def test_linear_over_a_forest_equals_pairwise_mbr_over_its_derivations(case):
    def similarity(hypothesis, evidence):
        present, words = ngram_counts(evidence.split(), 4), hypothesis.split()
        counts = ngram_counts(words, 4).items()
        return sum(c / (3.2 * 0.6 ** (len(g) - 1)) for g, c in counts if g in present) - len(words)

    forest = case.build()
    derivations = list(fm.kbest(forest))
    pairwise, searched = fm.mbr(derivations, metric=similarity), fm.linear(forest)
    assert searched.gain == pytest.approx(pairwise.gain, abs=1e-8)
    assert fm.linear(derivations).gains == pytest.approx(pairwise.gains, abs=1e-8)
    assert dict(pairwise.top(10**6))[searched.text] == pytest.approx(pairwise.gain, abs=1e-8)


@given(possible, possible)
def test_a_mixture_of_systems_as_evidence(one, other):
    mixture = fm.union([one.build(), other.build()], system_weights=[3, 1])
    first, second = linear_bleu(one.paths()), linear_bleu(other.paths())
    decision = fm.linear(mixture, hypotheses=other.build(), nbest=3)
    assert_finds_the_best(decision, other.paths(), lambda t: 0.75 * first(t) + second(t) / 4, 1, 0)


@pytest.mark.parametrize("rule", [fm.linear, fm.variational])
@given(possible)
def test_past_the_budget_the_result_says_so_and_is_no_worse_than_the_k_best(rule, case):
    forest = case.build()
    rough, exact = rule(forest, budget=1, k=2), rule(forest)
    assert rule(forest, search="kbest", k=2).gain - 1e-8 <= rough.gain <= exact.gain + 1e-8
    assert rough.approximations == ("search",) or rough.gain == pytest.approx(exact.gain, abs=1e-8)


def sausage(*slots):
    builder = fm.LatticeBuilder()
    for state, slot in enumerate(slots):
        for word, probability in slot.items():
            builder.add_arc(state, state + 1, word, score=math.log(probability))
    builder.add_final(len(slots))
    return builder.build(0)


@pytest.mark.parametrize(("affordable", "a", "b"), [(0, 1, 0.9), (1, 1 - 0.7 * 0.4 * 0.5, 0.9)])
def test_past_their_budget_the_likeliest_repeats_are_matched(monkeypatch, affordable, a, b):
    lattice = sausage({"a": 0.3, "b": 0.7}, {"a": 0.6, "b": 0.2, "c": 0.2}, {"a": 0.5, "d": 0.5})
    options = {"hypotheses": ["a", "b"], "order": 1, "p": 1, "word_penalty": 0}
    assert fm.linear(lattice, **options).gains == pytest.approx([0.86, 1 - 0.3 * 0.8])
    monkeypatch.setattr(posteriors, "MATCHING_BUDGET", 0.15 * affordable * lattice.num_edges)
    decision = fm.linear(lattice, **options)
    assert decision.gains == pytest.approx([a, b])  # the others keep their counts, up to 1
    assert decision.approximations == ("posteriors",)


def test_with_too_many_ngrams_the_search_counts_those_of_the_likely_edges(monkeypatch):
    lattice = sausage(
        *[{"a": 0.5, "b": 0.3} | {f"{n}.{i}": 1e-5 for n in range(9)} for i in range(6)]
    )
    exact = fm.linear(lattice)
    monkeypatch.setattr(counting, "MAX_NGRAMS", 500)
    rough = fm.linear(lattice, k=1)
    assert (rough.text, rough.gain) == (exact.text, pytest.approx(exact.gain))
    assert rough.approximations == ("search",)


@pytest.mark.parametrize("rule", [fm.linear, fm.variational])
def test_a_long_lattices_k_best_gain_what_they_do_spelled_out(rule):
    lattice = sausage(*[{f"w{i % 40}": 0.6, f"v{i * i % 7}": 0.3 + i / 1e4} for i in range(600)])
    assert best_derivations(lattice, 300, unique=True).variants is not None
    decision = rule(lattice, search="kbest", k=300)
    spelled = rule(lattice, hypotheses=list(decision.hypotheses))
    assert decision.gains == pytest.approx(spelled.gains, abs=1e-7)


def test_where_every_slot_may_be_empty_only_the_search_is_approximate(monkeypatch):
    builder = fm.LatticeBuilder()
    for state in range(300):
        for words, probability in ([f"w{state % 50}"], 0.7), ([f"v{state}"], 0.2), ([], 0.1):
            builder.add_arc(state, state + 1, words, score=math.log(probability))
    builder.add_final(300)
    lattice = builder.build(0)
    monkeypatch.setattr(counting, "_TELLING", 1000)
    monkeypatch.setattr(counting, "MAX_NGRAMS", 100_000)
    decision = fm.linear(lattice, k=2)
    counts = ngram_counts(decision.text.split(), 4)
    present = fm.ngram_posteriors(lattice, ngrams=list(counts))
    gain = sum(c * present[g] / (3.2 * 0.6 ** (len(g) - 1)) for g, c in counts.items())
    assert decision.gain == pytest.approx(gain - len(decision.text.split()), abs=1e-9)
    assert decision.approximations == ("search",)


@pytest.mark.parametrize("rule", [fm.linear, fm.variational, fm.word_error])
def test_subwords_are_joined_and_the_text_keeps_its_spelling(rule):
    pieces = sausage({"▁Hel": 1}, {"lo,": 0.6, "p,": 0.4}, {"▁wor": 1}, {"ld!": 0.7, "m!": 0.3})
    lattice = dataclasses.replace(pieces, units="sentencepiece")
    listed = [(d.text, d.score) for d in fm.kbest(lattice)]
    texts = fm.Candidates([text for text, _ in listed], scores=[score for _, score in listed])
    assert rule(lattice).text == "Hello, world!"
    assert rule(lattice).gain == pytest.approx(rule(texts).gain, abs=1e-4)


@pytest.mark.parametrize("rule", [fm.linear, fm.variational, fm.word_error])
def test_an_empty_forest_gives_an_empty_decision(rule):
    with pytest.warns(fm.InputWarning):
        assert rule(fm.Candidates([]).to_forest()).empty


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (fm.linear, {"p": 0}, "p and r must be"),
        (fm.linear, {"search": "forest"}, "needs a forest"),
        (fm.linear, {"search": "all"}, "search must be one of"),
        (fm.linear, {"model_weight": 1}, "hypotheses that have scores"),
        (fm.linear, {"word_penalty": math.nan}, "word penalty must be a finite"),
        (fm.variational, {"order_weights": [1, -1]}, "none negative"),
    ],
)
def test_bad_options_are_named(rule, options, message):
    with pytest.raises(fm.InputError, match=message):
        rule(["a b", "a c"], **options)
