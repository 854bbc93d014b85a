import gzip
import json
import math
import pickle
import sys
from collections import Counter
from itertools import pairwise

import fastchrf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import edit_distance
from nltk.translate.nist_score import sentence_nist

import forestmbr as fm
from forestmbr.core.texts import as_texts
from forestmbr.core.units import split_tokens
from forestmbr.metrics import matches
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.metrics.chunks import code_points, number_chunks
from tests import oracle
from tests.metrics.strategies import TEXT_LISTS, random_texts

TOKEN_LISTS = st.lists(st.lists(st.sampled_from("abcd"), max_size=12), min_size=1, max_size=4)


@given(TOKEN_LISTS, TOKEN_LISTS, st.integers(1, 5))
def test_nist_equals_nltk(hypotheses, evidence, order):
    matrix = fm.pairwise(hypotheses, evidence, metric=fm.NIST(max_ngram_order=order))
    for (row, column), found in np.ndenumerate(matrix):
        own, other = hypotheses[row], evidence[column]
        # NLTK divides by zero at the orders that a hypothesis lacks, which add nothing here.
        expected = sentence_nist([other], own, min(order, len(own))) if own and other else 0
        assert found == pytest.approx(expected, abs=1e-9)


def test_nist_takes_its_information_from_expected_counts():
    gain = fm.consensus(["a b", "a c"], hypotheses=["a b"], metric="nist").gain
    unigrams = (1 * math.log2(2 / 1) + 0.5 * math.log2(2 / 0.5)) / 2
    assert gain == pytest.approx(unigrams + 0.5 * math.log2(1 / 0.5))


@given(TOKEN_LISTS, TOKEN_LISTS)
def test_unigram_precision_counts_types(hypotheses, evidence):
    expected = [[len({*h} & {*e}) / max(len({*h}), 1) for e in evidence] for h in hypotheses]
    found = fm.pairwise(hypotheses, evidence, metric="unigram-precision")
    np.testing.assert_allclose(found, expected)


@pytest.mark.filterwarnings("ignore:the texts are in a script")
@pytest.mark.parametrize(("metric", "split"), [("wer", str.split), ("cer", list)])
@given(TEXT_LISTS, TEXT_LISTS)
def test_error_rates(metric, split, hypotheses, evidence):
    for others in (evidence, hypotheses):
        expected = [
            [1 - edit_distance(split(h), split(e)) / max(len(split(e)), 1) for e in others]
            for h in hypotheses
        ]
        np.testing.assert_allclose(fm.pairwise(hypotheses, others, metric=metric), expected)


@pytest.mark.filterwarnings("ignore:the texts are in a script")
@pytest.mark.parametrize(("metric", "split"), [("word-edits", str.split), (fm.CharEdits(), list)])
@given(TEXT_LISTS, TEXT_LISTS)
def test_the_risk_by_edit_distance_is_the_expected_edits(metric, split, hypotheses, evidence):
    edits = [[edit_distance(split(h), split(e)) for e in evidence] for h in hypotheses]
    decision = fm.mbr(evidence, hypotheses=hypotheses, metric=metric)
    np.testing.assert_allclose(decision.risks, np.mean(edits, axis=1), atol=1e-9)


def test_one_short_text_sways_a_rate_but_not_the_edit_distance():
    texts = ["a b c d e f", "a b c d e f", "a b c d e f", "x"]
    assert fm.mbr(texts, metric="wer").text == "x"
    assert fm.mbr(texts, metric="word-edits").text == "a b c d e f"


def test_error_rates_are_not_clipped():
    assert fm.pairwise(["a b c d"], ["x"], metric="wer").item() == -3


@given(
    st.lists(st.text("abé ", max_size=14), min_size=1),
    st.lists(st.text("abé ", max_size=14), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_consensus_chrf_equals_the_aggregate_of_fastchrf(hypotheses, evidence, spaces, smoothing):
    (expected,) = fastchrf.aggregate_chrf(
        [hypotheses], [evidence], remove_whitespace=not spaces, eps_smoothing=smoothing
    )
    metric = fm.CHRF(whitespace=spaces, eps_smoothing=smoothing)
    found = fm.consensus(evidence, hypotheses=hypotheses, metric=metric).gains
    np.testing.assert_allclose(100 * found, expected, atol=1e-4)


def test_consensus_chrf_on_real_samples(peer_data):
    with gzip.open(peer_data / "candidates" / "t5-small.jsonl.gz") as lines:
        samples = json.loads(lines.readlines()[1])["samples"]
    (expected,) = fastchrf.aggregate_chrf([samples], [samples])
    found = fm.consensus(samples, metric="chrf").gains
    np.testing.assert_allclose(100 * found, expected, atol=1e-4)


@pytest.mark.parametrize("same", [False, True])
def test_bits_and_posting_lists_across_many_tiles(same, monkeypatch):
    monkeypatch.setattr(matches, "TILE_COLUMNS", 70)
    monkeypatch.setattr(matches, "TILE_CELLS", 1000)
    own = random_texts(200, seed=0)
    others = own if same else random_texts(150, seed=1)
    texts = as_texts(own)
    view = fm.BLEU().views[0].number(texts, texts if same else as_texts(others))
    found = np.full((len(own), 4, len(others)), -1)
    for rows, columns, values in matches.match_tiles([view], len(own), len(others)):
        found[rows, :, columns] = values
    expected = np.zeros_like(found)
    counts = [oracle.ngram_counts(text.split(), 4) for text in others]
    for row, text in enumerate(own):
        mine = oracle.ngram_counts(text.split(), 4)
        for column, theirs in enumerate(counts):
            for ngram, count in (mine & theirs).items():
                expected[row, len(ngram) - 1, column] += count
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("metric", ["bleu", "chrf++", "nist", "unigram-precision", "wer"])
def test_a_large_matrix_with_repeats_equals_its_parts(metric):
    texts = random_texts(1600, seed=2)
    assert 1024 < len(set(texts)) < len(texts)
    matrix = fm.pairwise(texts, metric=metric)
    np.testing.assert_allclose(
        matrix[::97, ::89], fm.pairwise(texts[::97], texts[::89], metric=metric)
    )
    np.testing.assert_allclose(fm.mbr(texts, metric=metric).gains, matrix.mean(axis=1))


@given(TEXT_LISTS, st.booleans())
def test_chunks_are_the_runs_between_spaces(texts, tokens):
    (offsets, ids), chunks = number_chunks(texts, tokens=tokens)
    found = [[chunks[i] for i in part] for part in np.split(ids, offsets[1:-1])]
    assert found == list(map(split_tokens if tokens else str.split, texts))
    assert len(set(chunks)) == len(chunks)


@pytest.mark.parametrize("texts", [[], [""], ["a\0", "\0"], [" ", "\ud800 \U0010ffff", "", "b "]])
def test_code_points_keep_nulls_and_surrogates(texts):
    for whitespace in (True, False):
        offsets, codes = code_points(texts, whitespace=whitespace)
        found = ["".join(map(chr, codes[start:end])) for start, end in pairwise(offsets)]
        assert found == [text if whitespace else text.replace(" ", "") for text in texts]


def test_every_white_space_splits_and_the_table_of_chunks_grows():
    text = "".join(f"{chr(code)}{code}" for code in range(0x3100))
    (_, ids), chunks = number_chunks([text], tokens=False)
    assert [chunks[i] for i in ids] == text.split()
    _, codes = code_points([text], whitespace=False)
    assert "".join(map(chr, codes)) == "".join(text.split())
    assert not any(map(str.isspace, map(chr, range(0x3100, sys.maxunicode + 1))))


@pytest.mark.parametrize("metric", ["bleu", "nist", "unigram-precision", "wer"])
@given(TOKEN_LISTS, TOKEN_LISTS)
def test_strings_tokens_and_ids_agree(metric, hypotheses, evidence):
    expected = fm.pairwise(hypotheses, evidence, metric=metric)
    for convert, options in (
        (lambda texts: list(map(" ".join, texts)), {}),
        (lambda texts: list(map(" ".join, texts)), {"units": "tokens"}),
        (lambda texts: [list(map(ord, text)) for text in texts], {}),
        (lambda texts: [np.array(list(map(ord, text)), np.int64) for text in texts], {}),
        (lambda texts: np.array([[*map(ord, t), *[0] * 12][:12] for t in texts]), {"pad_id": 0}),
    ):
        found = fm.pairwise(convert(hypotheses), convert(evidence), metric=metric, **options)
        np.testing.assert_allclose(found, expected)


def test_tokens_are_left_alone():
    assert fm.pairwise([["New York"]], [["New", "York"]]).item() == 0
    assert fm.pairwise([["New York"], ["x"]], [["New", "York"], ["x"]])[0, 0] == 0
    assert fm.pairwise([["New", "York"]], [["New York"]], metric="chrf").item() == 1
    assert fm.pairwise(["a\xa0b c,"], ["a b c ,"], units="tokens").item() == 0
    with pytest.warns(fm.InputWarning, match="tokenize=zh is not applied"):
        fm.pairwise([["你好"]], metric="bleu:tokenize=zh")


def test_unspaced_scripts_get_a_warning(recwarn):
    texts = ["今天天气很好，我们去公园。", "今天天气不错。"]
    fm.mbr(texts, metric="bleu:tokenize=zh")
    fm.mbr(texts, metric="chrf")
    fm.mbr(["The sign said 天安门广场 in large red letters."])
    assert not recwarn.list
    with pytest.warns(fm.InputWarning, match="script without spaces"):
        fm.mbr(texts)


def test_a_plain_function_scores_each_distinct_pair_once():
    calls = Counter()

    def longer(own, other):
        calls[own, other] += 1
        return len(own) - len(other)

    matrix = fm.pairwise(["aa", "b", "aa"], [["c"], ["c"], ["d", "e"]], metric=longer)
    assert matrix.tolist() == [[1, 1, -1], [0, 0, -2], [1, 1, -1]]
    assert list(calls.values()) == [1] * 4


def test_a_batched_function_gets_each_sentence_in_one_call():
    calls = []

    @fm.batched
    def lengths(hypotheses, evidence, source):
        calls.append((hypotheses, evidence, source))
        return [[len(own)] * len(evidence) for own in hypotheses]

    decision = fm.mbr(fm.Candidates(["a", "bb", "a"], source="x"), metric=lengths)
    assert (decision.text, calls) == ("bb", [(["a", "bb"], ["a", "bb"], "x")])
    fm.pairwise([["a"], ["b", "b"]], metric=lengths, batch=True, source=["y", "z"])
    assert calls[1:] == [(["a"], ["a"], "y"), (["b"], ["b"], "z")]


@pytest.mark.parametrize(
    ("spec", "metric"),
    [
        ("BLEU", fm.BLEU()),
        ("bleu:tokenize=zh,smooth_value=0.5", fm.BLEU(tokenize="zh", smooth_value=0.5)),
        (
            "bleu:effective-order=False:max_ngram_order=2",
            fm.BLEU(effective_order=False, max_ngram_order=2),
        ),
        ("chrf++:beta=1.5", fm.CHRF(word_order=2, beta=1.5)),
        ("nist:lowercase=true", fm.NIST(lowercase=True)),
        ("py:forestmbr.WER", fm.WER()),
    ],
)
def test_names(spec, metric):
    assert resolve_metric(spec) == metric == pickle.loads(pickle.dumps(metric))


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("blue", "the metric must be one of bleu, chrf"),
        ("bleu:zh", "as NAME=VALUE"),
        ("bleu:tok=zh", "an option of bleu must be one of tokenize"),
        ("bleu:tokenize=xx", "tokenize must be one of"),
        ("bleu:smooth_method=add", "smooth_method must be one of"),
        ("bleu:smooth_value=nan", "smooth_value must be from"),
        ("bleu:lowercase=yes", "lowercase must be one of true, false"),
        ("bleu:max_ngram_order=2.5", "must be a whole number"),
        ("nist:max_ngram_order=999", "may be at most 20"),
        ("chrf:char_order=0", "at least 1"),
        ("chrf:beta=-1", "beta must be from"),
        ("py:nowhere.score", "No module named 'nowhere'"),
        ("py:score", "as py:module.name"),
        ("py:math.pi", "not builtins.float"),
        (lambda own, other: math.nan, "gave nan for 'a' against 'a'"),
        (lambda own, other: "high", "must return numbers"),
        (fm.batched(lambda own, others, source: [1, 2]), r"has the shape \(2,\)"),
    ],
)
def test_bad_metrics(metric, message):
    with pytest.raises(fm.InputError, match=message):
        fm.pairwise(["a", "b"], metric=metric)


@pytest.mark.parametrize(
    ("hypotheses", "evidence", "message"),
    [
        ("a b", ["a b"], "not one string"),
        (Counter(["a", "a", "b"]), None, "not a mapping"),
        (["a", ["b"]], None, "all strings, all token lists"),
        (["a", None], None, "all strings, all token lists"),
        ([["a", 1]], None, "all strings or all whole numbers"),
        ([[1, "a"]], None, "whole numbers"),
        ([[1]], ["a"], "both be token ids"),
        ([["a"]], [[1]], "both be token ids"),
    ],
)
def test_bad_texts(hypotheses, evidence, message):
    with pytest.raises(fm.InputError, match=message):
        fm.pairwise(hypotheses, evidence)
