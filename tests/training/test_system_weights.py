import random

import numpy as np
import pytest

import forestmbr as fm
from forestmbr.corpus.evaluation import Evaluator
from forestmbr.training.system_weights import Record, fit_system_weights

TRUTH = [f"w{place}" for place in range(20)]


def transcribed(draw, noise):
    return " ".join(draw.choice("xyz") if draw.random() < noise else word for word in TRUTH)


def fitted(rows, metric):
    """The weights for MBR, and the corpus scores of all that were tried."""
    scorer, scores = Evaluator(metric, [[" ".join(TRUTH)]], "text"), []
    lists = [fm.Candidates(list(row.values()), systems=list(row)) for row in rows]
    records = [
        Record(
            each.systems,
            np.array([scorer.statistics(0, text) for text in each.texts]),
            fm.pairwise(each.texts, metric=metric),
        )
        for each in lists
    ]

    def decode(trials):
        for weights in trials:
            texts = (
                fm.mbr(each.with_system_weights(weights), metric=metric).text for each in lists
            )
            scores.append(scorer.sign * scorer.score(sum(scorer.statistics(0, t) for t in texts)))
        return scorer.sign * np.array(scores)

    return fit_system_weights(records, scorer, decode), scores


@pytest.mark.parametrize("metric", ["bleu", "chrf", "wer"])
def test_a_good_source_gains_weight_and_copies_share_theirs(metric):
    draw, rows = random.Random(0), []
    for _ in range(40):
        copied = transcribed(draw, 0.2)
        own = {"good": transcribed(draw, 0.1), "alone": transcribed(draw, 0.2)}
        rows.append(own | dict.fromkeys(["copy", "copy 2", "copy 3"], copied))
    weights, scores = fitted(rows, metric)
    assert weights["good"] > weights["alone"] > weights["copy"] == weights["copy 2"]
    assert np.mean(list(weights.values())) == pytest.approx(1, abs=0.01)
    assert max(scores) > scores[0]


def test_a_crowd_with_few_records_each():
    draw = random.Random(1)
    noises = {f"worker {n}": 0.05 if n % 3 == 0 else 0.4 for n in range(60)}
    rows = [
        {n: transcribed(draw, noises[n]) for n in draw.sample([*noises], 3)} for _ in range(150)
    ]
    weights, _ = fitted([*rows, {"seen alone": "x"}], "wer")
    good, bad = ([weights[n] for n in noises if noises[n] == noise] for noise in (0.05, 0.4))
    assert min(good) > np.percentile(bad, 90)
    assert min(good) > weights["seen alone"] > np.median(bad)


def test_weights_stay_equal_unless_others_score_better():
    draw = random.Random(2)
    rows = [{"a": (text := transcribed(draw, 0.2)), "b": text, "c": text} for _ in range(5)]
    assert fitted(rows, "bleu")[0] == {"a": 1, "b": 1, "c": 1}
    assert fitted([{"a": "x"}], "bleu")[0] == {"a": 1}
