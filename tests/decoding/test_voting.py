"""Votes, in Python and in every command."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm

SUMS = ["I do not know.", "I do not know.", "I do not know.", "It is 41.", "6 * 7 = 42.0", "So 42."]
answers = st.lists(st.sampled_from([None, "ab", "abc", "b c", "x"]), min_size=1, max_size=9)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_records(records):
    with open("in.jsonl", "w") as stream:  # noqa: PTH123
        stream.writelines(json.dumps(record) + "\n" for record in records)


@given(*[st.lists(st.sampled_from(["a", "A", "a ", "", "b"]), min_size=1)] * 2, st.booleans())
def test_exact_counts_equal_texts(hypotheses, evidence, lower):
    metric, fold = f"exact:lowercase={lower}", str.lower if lower else str
    matrix = np.array([[fold(h) == fold(e) for e in evidence] for h in hypotheses])
    assert (fm.pairwise(hypotheses, evidence, metric=metric) == matrix).all()
    decision = fm.mbr(evidence, hypotheses=hypotheses, metric=metric)
    np.testing.assert_allclose(decision.gains, matrix.mean(axis=1))
    assert decision.votes == Counter(map(fold, evidence))


def test_exact_needs_no_matrix():
    assert fm.mbr([*map(str, range(100_000)), "77"], metric="exact").text == "77"


@given(answers.filter(any), st.sampled_from(["exact", "chrf", "wer", "unigram-precision"]))
def test_any_metric_compares_the_answers_alone(answers, metric):
    samples = [f"try {n % 3}: <{each}>" if each else "unsure" for n, each in enumerate(answers)]
    decision, cast = fm.mbr(samples, metric=metric, extract="<(.*)>"), list(filter(None, answers))
    gains = [fm.pairwise([a], cast, metric=metric).mean() if a else -np.inf for a in answers]
    np.testing.assert_allclose(decision.gains, gains, atol=1e-12)
    assert (decision.text, decision.answer) == (samples[decision.index], answers[decision.index])
    assert list(decision.votes.items()) == Counter(cast).most_common()


def test_extraction_alone_is_a_vote():
    samples = ["1/3", "1/7", "2/7", "1/9", "5", "5.0"]
    for extract in "last-number", re.compile(r"\S+"), lambda text: text.removesuffix(".0"):
        assert fm.mbr(samples, extract=extract).gain == pytest.approx(2 / 6)
        (decision,) = fm.decode([samples], extract=extract, jobs=1)
        assert (decision.text, decision.votes["5"]) == ("5", 2)
    assert fm.mbr(samples, extract="last-number", metric="bleu").text == "1/7"


def test_weights_share_out_the_votes():
    counted = fm.Candidates(["a 1", "b 2", "c 2", "d"], counts=[2.5, 1, 1, 9])
    assert fm.mbr(counted, extract="last-number").votes == {"1": 2.5, "2": 2}
    assert fm.mbr(counted, extract="last-number", weighting="uniform").votes == {"2": 2, "1": 1}
    scored = fm.Candidates(["a 1", "b 2"], scores=np.log([0.1, 0.3]))
    for evidence in scored, scored.to_forest():
        assert fm.mbr(evidence, extract="last-number").votes == {"2": 1.5, "1": 0.5}


def test_without_any_answer_the_first_sample_stands_with_a_warning():
    for evidence, hypotheses in (["a", "b", "b"], None), (["1"], ["a", "b"]):
        with pytest.warns(fm.InputWarning, match="no sample has an answer"):
            decision = fm.mbr(evidence, hypotheses=hypotheses, extract="last-number")
        assert (decision.text, decision.answer, decision.gain) == ("a", None, 0)


def test_a_reward_reads_the_whole_sample():
    assert fm.mbr(SUMS, extract="last-number", metric=len).text == "6 * 7 = 42.0"


def test_a_reward_in_a_sum_picks_among_the_samples_of_an_answer():
    listed = fm.Candidates(SUMS, fields={"reward": [9, 9, 9, 5, 1, 2]})
    decision = fm.mbr(listed, extract="last-number", metric="exact + 0.01 * field:reward")
    np.testing.assert_allclose(decision.gains[3:], [1 / 3 + 0.05, 2 / 3 + 0.01, 2 / 3 + 0.02])
    assert decision.text == "So 42."


def test_decode_reports_the_votes_and_the_accuracy(cli, tmp_path):
    write_records([{"samples": SUMS}, {"samples": ["1", "2", "2"]}])
    (tmp_path / "gold").write_text("42\n#### 1\n")
    result = cli("decode", "in.jsonl", "--extract", "last-number", "--json", "--references", "gold")
    record = json.loads(result.stdout.splitlines()[0])
    assert (record["index"], record["answer"], record["votes"]) == (4, "42", {"42": 2, "41": 1})
    assert re.search(r"viterbi +accuracy +0\.00.*\nforestmbr +accuracy +50\.00", result.stderr)


def test_combine(cli, tmp_path):
    for n, text in enumerate(SUMS):
        (tmp_path / str(n)).write_text(text + "\n")
    arguments = "combine", *range(6), "--extract", "last-number"
    assert json.loads(cli(*arguments, "--json").stdout)["file"] == "4"
    assert cli(*arguments, "--system-weights", "1,1,1,3,1,1").stdout == "It is 41.\n"


def test_tune_maximises_accuracy_and_saves_the_extraction(cli, tmp_path):
    """Only a small scale lets the two right samples outvote the likeliest."""
    samples = [r"\boxed{1}", r"a \boxed{2}", r"b \boxed{2.0}"]
    write_records([{"samples": samples, "logprobs": [-1, -3, -3]}] * 4)
    (tmp_path / "gold").write_text("2\n" * 4)
    flags = "--extract", "boxed", "--weighting", "scores"
    cli("tune", "in.jsonl", *flags, "--references", "gold", "--folds", 2, "-o", "vote.toml")
    assert cli("decode", "in.jsonl", *flags).stdout == f"{samples[0]}\n" * 4
    assert cli("decode", "in.jsonl", "--settings", "vote.toml").stdout == f"{samples[1]}\n" * 4


def test_tune_learns_whose_answers_to_trust():
    lists = [
        fm.Candidates([f"a {n}", "b -1", f"c {n if n % 4 == 0 else -1}"], systems=list("abc"))
        for n in range(40)
    ]
    tuning = fm.training.tune(lists, list(map(str, range(40))), extract="last-number", jobs=1)
    assert tuning.comparison.results["untuned"].score == 25
    assert tuning.comparison.results["cross-validated"].score == 100
