"""Every cell of BLEU and chrF equals sacreBLEU's, in compiled code and through torch."""

import dataclasses
import gzip
import json
import logging
from urllib.error import URLError

import numpy as np
import pytest
import sacrebleu
from hypothesis import example, given, settings
from hypothesis import strategies as st

import forestmbr as fm
from tests.metrics.strategies import BLEUS, CHRFS, TEXT_LISTS, TEXTS

DEVICES = [None, "cpu"]


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "sacrebleu")


def assert_equal_to_sacrebleu(hypotheses, evidence, metric, devices=DEVICES):
    peer = getattr(sacrebleu, type(metric).__name__)(**dataclasses.asdict(metric))
    expected = [[peer.sentence_score(h, [e]).score / 100 for e in evidence] for h in hypotheses]
    for device in devices:
        found = fm.pairwise(hypotheses, evidence, metric=metric, device=device)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.filterwarnings("ignore:the texts are in a script")
@settings(max_examples=250)
@given(TEXT_LISTS, TEXT_LISTS, st.one_of(BLEUS, CHRFS))
@example(["", "a", "a b", "a b c d e"], ["", "a", "b a", "a b c d"], fm.BLEU(smooth_method="exp"))
@example(["", "a", "ab", "abcdefg"], ["", " ", "a", "abcdefg h"], fm.CHRF(word_order=2))
@example(["\ud800 x", "ΑΣ Σ"], ["x \ud800", "ας σ"], fm.CHRF(lowercase=True))
def test_any_texts_and_options(hypotheses, evidence, metric):
    assert_equal_to_sacrebleu(hypotheses, evidence, metric)
    assert_equal_to_sacrebleu(hypotheses, hypotheses, metric)


@pytest.mark.filterwarnings("ignore:the texts are in a script")
@settings(max_examples=1000)
@given(TEXTS)
@example("a-\nb <skip<skipped>ped> -<skipped>\nc 1.,2 3-4 &amp;lt; .5 5. x-\n")
@example('"a" (b), "c). (d" "e." ((f)) "1" (g-)! () "", "é\'')
def test_splitting_in_chunks_equals_13a(text):
    (view,) = fm.BLEU().views
    assert view.splitter.split(text) == sacrebleu.BLEU().tokenizer(text.rstrip()).split()


@pytest.mark.parametrize("metric", [fm.BLEU(), fm.CHRF(word_order=2)])
def test_one_ngram_repeated_3000_times(metric):
    texts = ["a " * 3000, "a " * 2999 + "b", "a " * 2049, "a b " * 300, "a"]
    assert_equal_to_sacrebleu(texts, texts, metric)
    assert_equal_to_sacrebleu(texts[:2], texts[1:], metric)


@pytest.mark.parametrize("metric", [fm.BLEU(), fm.CHRF(word_order=2)])
def test_real_samples(peer_data, metric):
    peer = getattr(sacrebleu, type(metric).__name__)(**dataclasses.asdict(metric))
    random = np.random.default_rng(0)
    with gzip.open(peer_data / "candidates" / "t5-small.jsonl.gz") as lines:
        sets = [json.loads(line)["samples"] for line in lines]
    for samples in sets:
        matrix = fm.pairwise(samples, metric=metric)
        for row, column in random.integers(len(samples), size=(150, 2)):
            expected = peer.sentence_score(samples[row], [samples[column]]).score / 100
            assert matrix[row, column] == pytest.approx(expected, abs=1e-9)
    through_torch = fm.pairwise(sets[-1], metric=metric, device=DEVICES[-1])
    np.testing.assert_allclose(through_torch, matrix, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("pair", "metric"),
    [
        ("wmt21.en-de", fm.BLEU(smooth_method="exp")),
        ("wmt21.en-de", fm.CHRF(word_order=2)),
        ("wmt24.en-zh", fm.BLEU(tokenize="zh")),
        ("wmt24.en-zh", fm.CHRF()),
    ],
)
def test_submissions_to_wmt(peer_data, pair, metric):
    files = sorted((peer_data / "wmt" / pair / "systems").iterdir())
    systems = [path.read_text(encoding="utf-8").split("\n")[:-1] for path in files]
    lines = list(zip(*systems, strict=True))
    for texts in lines[:: len(lines) // 4]:
        assert_equal_to_sacrebleu(texts, texts, metric)


def test_japanese():
    texts = ["今日は良い天気ですね。", "今日は天気が良いです。", "明日は雨です", ""]
    assert_equal_to_sacrebleu(texts, texts, fm.BLEU(tokenize="ja-mecab"))


@pytest.mark.parametrize("device", [*DEVICES, "gpu"], indirect=True)
def test_adding_one_at_all_orders(device):
    """Equations 11 and 12 of Shu and Nakayama, with 1 added above and below."""
    matrix = fm.pairwise(
        ["a park in a park", "x y", ""],
        ["in a park a ball b"],
        metric=fm.BLEU(smooth_method="add-k-all"),
        device=device,
    )
    first = np.exp(1 - 6 / 5) * (5 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** 0.25
    second = np.exp(1 - 6 / 2) * (1 / 3 * 1 / 2) ** 0.25
    assert matrix[:, 0] == pytest.approx([first, second, 0])


def test_a_tokeniser_whose_model_cannot_be_downloaded(monkeypatch):
    def offline(tokenizer):
        raise URLError("no network")

    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.Flores200Tokenizer.__init__", offline)
    with pytest.raises(fm.InputError, match=r"model for tokenize=flores200: .*no network"):
        fm.BLEU(tokenize="flores200")


def test_ter():
    texts = ["the cat sat down", "down The cat sat", "", "a b c d e f g h i"]
    peer = sacrebleu.TER()
    expected = [[1 - peer.sentence_score(h, [e]).score / 100 for e in texts] for h in texts]
    assert fm.pairwise(texts, metric="ter") == pytest.approx(np.array(expected))
    assert fm.pairwise(texts, metric="ter:case_sensitive=true")[0, 1] == 0.5
