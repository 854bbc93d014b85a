import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import sacrebleu

import forestmbr as fm
from forestmbr.corpus.evaluation import Evaluator
from forestmbr.corpus.settings import read_settings

FIXTURE = Path(__file__).with_name("settings-1.toml")


def too_terse(sentences=15):
    """Lattices whose model would rather skip two words, and their references."""
    lattices, references = [], []
    for number in range(sentences):
        builder, words = fm.LatticeBuilder(), [f"w{number}.{i}" for i in range(9)]
        for state, word in enumerate(words):
            builder.add_arc(state, state + 1, word, score=-1.0)
            if state in (3, 5):
                builder.add_arc(state, state + 1, score=-0.1)
        builder.add_final(len(words))
        lattices.append(builder.build(0, id=str(number)))
        references.append(" ".join(words))
    return lattices, references


@pytest.mark.parametrize(
    "rule", ["viterbi", "mbr", "consensus", "linear", "variational", "word-error"]
)
def test_it_finds_settings_that_decode_accepts_and_reproduces(cli, tmp_path, rule):
    lattices, references = too_terse(5)
    inputs, gold, settings = (tmp_path / name for name in ("in.forest", "gold", "settings.toml"))
    fm.write(lattices, inputs)
    gold.write_text("\n".join(references))
    result = cli("tune", inputs, "--references", gold, "--rule", rule, "--folds", 2, "-o", settings)
    assert "cross-validated" in result.stdout
    assert cli("decode", inputs, "--rule", "viterbi").stdout.splitlines() != references
    assert cli("decode", inputs, "--settings", settings).stdout.splitlines() == references


def test_noise_is_not_sold_as_gain():
    rng, lists, references = random.Random(0), [], []
    for _ in range(20):
        texts = [" ".join(rng.choices("abcd", k=rng.randint(6, 12))) for _ in range(9)]
        lists.append(fm.Candidates(texts[1:], scores=[-3 * rng.random() for _ in texts[1:]]))
        references.append(texts[0])
    tuning = fm.training.tune(lists, references, rule="viterbi")
    held_out = tuning.comparison.results["cross-validated"]
    assert tuning.score > held_out.score
    assert held_out.p_value > 0.05
    assert "not significant" in str(tuning)
    assert not str(tuning).endswith("tuning beat Viterbi.")


def test_a_costly_metric_is_computed_once_for_all_trials():
    calls = []

    def overlap(hypothesis, evidence):
        calls.append((hypothesis, evidence))
        return len(set(hypothesis.split()) & set(evidence.split()))

    lists = [fm.Candidates([f"a b {i}", f"a c {i}"], scores=[-1, -2]) for i in range(5)]
    fm.training.tune(lists, [f"a c {i}" for i in range(5)], metric=overlap, evaluate="chrf")
    assert len(calls) == len(set(calls)) == 20


def test_p_and_r_come_from_the_precisions_of_the_viterbi_output():
    lists = [fm.Candidates(["a b c d x"], scores=[-1], units="tokens")] * 5
    settings = fm.training.tune(lists, ["a b c d e"] * 5, rule="linear").settings
    ratios = (3 / 4) / (4 / 5), (2 / 3) / (3 / 4), (1 / 2) / (2 / 3)
    assert (settings["p"], settings["r"]) == (0.8, round(sum(ratios) / 3, 2))


@pytest.mark.parametrize(
    ("evidence", "references", "message"),
    [
        (too_terse(5)[0], ["a"] * 4, "5 sentences, but 4 references"),
        (too_terse(3)[0], ["a"] * 3, "5 folds need"),
        ([fm.Candidates(["a", "b"])] * 5, ["a"] * 5, "nothing to tune"),
        ([["a", "b"]] * 5, ["a"] * 5, "a Forest or Candidates"),
    ],
)
def test_what_cannot_be_tuned_is_refused(evidence, references, message):
    with pytest.raises(fm.InputError, match=message):
        fm.training.tune(evidence, references)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("bleu", lambda texts, gold: sacrebleu.corpus_bleu(texts, gold).score),
        ("chrf++", lambda texts, gold: sacrebleu.corpus_chrf(texts, gold, word_order=2).score),
        ("wer", lambda texts, gold: 100 * (1 + 2) / (5 + 4)),
    ],
)
def test_corpus_scores(metric, expected):
    texts = ["The cat, it sat down.", "no dog ran"]
    gold = [["The cat, it sat up.", "a dog ran off"], ["Cats sit.", "dogs do not run far"]]
    evaluator = Evaluator(metric, gold, "text")
    total = evaluator.statistics(0, texts[0]) + evaluator.statistics(1, texts[1])
    results = evaluator.compare({"one": texts, "same": texts}).results
    assert evaluator.score(total) == results["same"].score == pytest.approx(expected(texts, gold))
    assert results["same"].p_value == 1


def test_version_1_settings_open_however_they_were_saved(cli, tmp_path):
    expected = {
        "rule": "variational",
        "scale": 0.5,
        "word_reward": 0.1,
        "order_weights": [0.0, 1.0],
    }
    assert read_settings(FIXTURE) == expected
    saved = tmp_path / "windows.toml"
    saved.write_bytes(b"\xef\xbb\xbf" + FIXTURE.read_bytes().replace(b"\n", b"\r\n\r\n"))
    flags = [
        "--rule",
        "variational",
        "--scale",
        "2",
        "--word-reward",
        "0.1",
        "--order-weights",
        "0,1",
    ]
    lists = "0 ||| a b ||| ||| -1\n0 ||| a ||| ||| -2\n"
    overridden = cli("decode", "-", "--json", "--settings", saved, "--scale", 2, stdin=lists).stdout
    assert overridden == cli("decode", "-", "--json", *flags, stdin=lists).stdout
    assert json.loads(overridden)["gain"] == pytest.approx(-math.log(1 + math.exp(-2.1)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scale = 2", "needs the line format"),
        ('format = "forestmbr-settings"\nversion = 2', "version 1, not 2"),
        ("scale: 2", "not TOML"),
        ('format = "forestmbr-settings"\nversion = 1\noutput = "x"', "no setting 'output'"),
        ('format = "forestmbr-settings"\nversion = 1\nscale = "big"', "scale: 'big' is not"),
        (
            'format = "forestmbr-settings"\nversion = 1\nmetric = "py:os.abort"',
            "give it as --metric",
        ),
    ],
)
def test_bad_settings_are_named(cli, tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    result = cli("decode", "-", "--settings", tmp_path / "bad.toml")
    assert result.exit_code == 2
    assert "bad.toml" in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize("name", ["scale", "word_reward"])
def test_what_is_searched_cannot_be_given(name):
    with pytest.raises(fm.InputError, match="itself"):
        fm.training.tune(*too_terse(5), **{name: 2.0})


@pytest.mark.parametrize("metric", [fm.CHRF(), "py:forestmbr.CHRF"])
def test_the_file_names_no_setting_that_was_not_used(tmp_path, metric):
    tuning = fm.training.tune(*too_terse(2), folds=2, metric=metric, k=np.int64(3), pad_id=0)
    assert tuning.settings["metric"] == metric
    with pytest.warns(fm.InputWarning, match="cannot hold this metric"):
        tuning.save(tmp_path / "settings.toml")
    saved = read_settings(tmp_path / "settings.toml")
    assert (saved.keys(), saved["k"]) == ({"rule", "k", "scale", "word_reward"}, 3)


def test_the_settings_are_shown_even_if_they_cannot_be_saved(cli, tmp_path):
    (tmp_path / "gold").write_text("a\nb\n")
    lists = "0 ||| a ||| ||| -1\n1 ||| b ||| ||| -2\n"
    flags = "--references", tmp_path / "gold", "--folds", 2, "-o", tmp_path / "absent" / "file"
    result = cli("tune", "-", *flags, stdin=lists)
    assert result.exit_code == 2
    assert "settings: rule:mbr" in result.stdout
