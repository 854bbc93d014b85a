import math

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from tests.oracle import WORDS, any_cases


@given(any_cases(possible=True), st.sampled_from(["bleu", "chrf"]))
def test_the_gain_is_exact_and_between_those_of_the_k_best_and_of_all(case, metric):
    forest = case.build()
    everything = dict(fm.consensus(forest, metric=metric, k=10**6).top(10**6))
    decision = fm.consensus(forest, metric=metric, search="forest", k=2)
    assert decision.gain == pytest.approx(everything[decision.text], abs=1e-9)
    assert decision.gain >= fm.consensus(forest, metric=metric, k=2).gain - 1e-9
    assert decision.derivation.edges in {path.edges for path in case.paths()}
    assert not decision.exact or decision.gain == pytest.approx(max(everything.values()))


def hidden_consensus(slots):
    """Each slot's likeliest word has its probability spread over three arcs."""
    builder = fm.LatticeBuilder()
    for state in range(slots):
        builder.add_arc(state, state + 1, f"rare{state}", score=math.log(0.25))
        for _ in range(3):
            builder.add_arc(state, state + 1, f"common{state}", score=math.log(0.24))
    builder.add_final(slots)
    return builder.build(0), " ".join(f"common{state}" for state in range(slots))


def test_it_finds_the_last_of_a_billion_strings():
    lattice, text = hidden_consensus(30)
    assert fm.consensus(lattice).text != text
    assert fm.consensus(lattice, search="forest").text == text
    samples = fm.Candidates([text, text, "rare0 other"], units="tokens")
    assert fm.consensus(samples, hypotheses=lattice, search="forest").text == text
    assert (fm.oracle(lattice, text).text, fm.oracle(lattice, text).gain) == (
        text,
        pytest.approx(1),
    )


@pytest.mark.parametrize(("slots", "k", "exact"), [(30, 1000, False), (3, 7, False), (3, 9, True)])
def test_it_says_exact_only_if_it_has_scored_every_string(slots, k, exact):
    """The climb proves nothing, even where it happens to find the best of the 2 ** slots."""
    decision = fm.consensus(hidden_consensus(slots)[0], search="forest", k=k)
    assert (decision.exact, decision.approximations) == (exact, () if exact else ("search",))


references = st.lists(
    st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join), min_size=1, max_size=3
)


@given(any_cases(possible=True), references)
def test_the_oracle_scores_as_sacrebleu_does(case, references):
    bleu = sacrebleu.BLEU(tokenize="none", smooth_method="add-k", effective_order=True)
    texts = {" ".join(path.tokens) for path in case.paths()}
    scores = {text: bleu.sentence_score(text, references).score / 100 for text in texts}
    assert fm.oracle(case.build(), references).gain == pytest.approx(max(scores.values()), abs=1e-9)
    searched = fm.oracle(case.build(), references, k=1)
    assert searched.gain == pytest.approx(scores[searched.text], abs=1e-9)


@pytest.mark.parametrize("metric", ["chrf++", "nist"])
def test_other_metrics_are_refused(metric):
    with pytest.raises(fm.InputError, match="needs BLEU or chrF"):
        fm.consensus(hidden_consensus(2)[0], metric=metric, search="forest")
