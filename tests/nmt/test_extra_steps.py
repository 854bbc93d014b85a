import math
from collections import Counter

import pytest

import forestmbr as fm
from forestmbr.nmt.defaults import PAPER_METRIC
from forestmbr.nmt.extra_steps import length_neutral_lattice, steps_for
from tests.nmt.tables import END, TableModel, beam_search, random_table


def paper_bleu(text, other):
    """Equations 11 and 12, with 1 added to both sides of each precision."""
    text, other = text.rstrip(END), other.rstrip(END)
    if not text:
        return 0.0
    total = 0.0
    for n in range(1, 5):
        own, theirs = (Counter(t[i : i + n] for i in range(len(t) - n + 1)) for t in (text, other))
        total += math.log(((own & theirs).total() + 1) / (own.total() + 1)) / 4
    return math.exp(min(1 - len(other) / len(text), 0) + total)


def average(hypothesis):
    return hypothesis[1] / len(hypothesis[0])


def algorithm_1(model, sentence, beam, budget, alpha, beta, other_risk=None):
    """Returns the prefixes decoded at each step, and the risk of everything in E."""
    _, finished, open_ = beam_search(model, sentence, beam)
    finished = sorted(finished, key=average, reverse=True)[:beam]

    def risk(y):
        if other_risk:
            return other_risk(y[0].rstrip(END))
        evidence = sorted(finished, key=average, reverse=True)[:beam]
        total = sum(math.exp(average(e)) for e in evidence)
        return sum((1 - paper_bleu(y[0], e[0])) * math.exp(average(e)) / total for e in evidence)

    trace = []
    for t in range(1, budget + 1):
        shortlist = sorted(open_, key=average, reverse=True)[: 3 * beam]
        scores = {
            y: average(y) - alpha * risk(y) - beta * (budget - t) * len(y[0]) for y in shortlist
        }
        popped = sorted(shortlist, key=scores.get, reverse=True)[:beam]
        trace.append([text for text, _ in popped])
        for text, score in popped:
            open_.remove((text, score))
            for word, log_prob in model.best(sentence, text, beam):
                ends = word == END or len(text) + 1 == model.max_steps
                (finished if ends else open_).append((text + word, score + log_prob))
    return trace, {" ".join(y[0].rstrip(END)): risk(y) for y in finished}


@pytest.mark.parametrize("beam", [1, 2, 4])
@pytest.mark.parametrize("device", [None, "cpu", "gpu"], indirect=True)
def test_it_follows_algorithm_1_with_each_sentences_own_settings(beam, device):
    model = TableModel(*map(random_table, range(4)))
    steps, alpha, beta = [6, 3, 8, 5], [1.0, 4.0, 0.0, 2.0], [0.0, 0.02, 0.05, 0.01]
    histories = [beam_search(model, sentence, beam)[0] for sentence in range(4)]
    outcomes = fm.nmt.later_stage(
        model, histories, steps=steps, alpha=alpha, beta=beta, device=device
    )
    for n, (decision, history) in enumerate(outcomes):
        trace, risks = algorithm_1(model, n, beam, steps[n], alpha[n], beta[n])
        asked = [[text for sentence, text in call if sentence == n] for call in model.asked]
        assert list(filter(None, asked)) == trace
        assert dict(zip(decision.hypotheses, decision.risks, strict=True)) == pytest.approx(risks)
        assert risks[decision.text] == pytest.approx(min(risks.values()))
        assert len(history) == len(histories[n]) + beam * sum(map(len, trace))


def test_with_lattice_evidence_each_step_weighs_against_its_own_sentences_paths():
    model = TableModel(*map(random_table, range(4)))
    histories = [beam_search(model, sentence, 3)[0] for sentence in range(4)]
    options = {"steps": 6, "alpha": 4, "beta": 0}
    fm.nmt.later_stage(model, histories, evidence="lattice", **options)
    differs = False
    for n, history in enumerate(histories):
        paths = list(fm.kbest(length_neutral_lattice(history)))

        def risk(text, paths=paths):
            return fm.consensus(paths, hypotheses=[" ".join(text)], metric=PAPER_METRIC).risk

        asked = [[text for sentence, text in call if sentence == n] for call in model.asked]
        assert asked == algorithm_1(model, n, 3, *options.values(), risk)[0]
        differs |= asked != algorithm_1(model, n, 3, *options.values())[0]
    assert differs


def test_without_steps_it_is_mbr_reranking():
    model = TableModel(random_table(7))
    history = beam_search(model, 0, 4)[0]
    ((decision, _),) = fm.nmt.later_stage(model, [history], steps=0, metric="chrf")
    reranked = fm.mbr(history.candidates(), metric="chrf", weighting="average")
    assert (list(decision.hypotheses), model.asked) == (list(reranked.hypotheses), [])
    assert decision.gains == pytest.approx(reranked.gains)


def dropped_compromise(text):
    """Three outputs each stray from "abcdef" by a word. That one is fourth after four words."""
    forks = {"": {"a": 0.74, "x": 0.26}, "a": {"b": 0.65, "y": 0.35}, "abc": {"z": 0.52, "d": 0.48}}
    return forks.get(text) or {("abcdef" + END)[len(text)]: 1.0}


@pytest.mark.parametrize("evidence", ["finished", "lattice"])
def test_it_recovers_a_low_risk_output_that_the_beam_dropped(evidence):
    model = TableModel(dropped_compromise)
    history = beam_search(model, 0, 3)[0]
    assert history.candidates().texts == ("x b c d e f", "a y c d e f", "a b c z e f")
    options = {"steps": 3, "evidence": evidence, "metric": "bleu:max_ngram_order=1"}
    ((decision, extended),) = fm.nmt.later_stage(model, [history], **options)
    assert model.asked == [[(0, "abcd")], [(0, "abcde")], [(0, "abcdef")]]
    assert decision.text == "a b c d e f"
    assert decision.gain == pytest.approx(5 / 6 if evidence == "finished" else 1 - 0.76912 / 6)
    tree = fm.nmt.lattice(extended, recombine=False)
    assert fm.inside_outside(tree).log_z == pytest.approx(0)


def test_the_default_steps_are_words_or_else_the_best_length():
    history = beam_search(TableModel(dropped_compromise), 0, 3)[0]
    assert [steps_for(text, history) for text in ("a b  c", "没有空格", "")] == [3, 7, 7]


@pytest.mark.parametrize(
    "bad", [{"steps": -1}, {"steps": 1.5}, {"alpha": [1, 2]}, {"beta": math.nan}, {"sources": "a"}]
)
def test_bad_settings_are_named(bad):
    model = TableModel(dropped_compromise)
    with pytest.raises(fm.InputError, match=next(iter(bad))):
        fm.nmt.later_stage(model, [beam_search(model, 0, 3)[0]], **bad)
