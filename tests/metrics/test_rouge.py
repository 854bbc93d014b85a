"""ROUGE against rouge-score."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

import forestmbr as fm

NAMES = ["rouge1", "rouge2", "rougeL", "rougeLsum"]
PIECES = [
    "a ",
    "b ",
    "c ",
    "A",
    "runs ",
    "Running ",
    "was ",
    "it's",
    "3.5",
    "-",
    "\n",
    "\r",
    "ü İK",
]
texts = st.lists(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join), min_size=1, max_size=4
)


def expected(name, hypotheses, evidence, **options):
    scorer = RougeScorer([name], **options)
    return [[scorer.score(e, h)[name].fmeasure for e in evidence] for h in hypotheses]


@pytest.mark.filterwarnings("ignore:ROUGE reads only")
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=60)
@given(hypotheses=texts, evidence=texts, stem=st.booleans(), square=st.booleans())
def test_the_matrix_is_rouge_scores(name, hypotheses, evidence, stem, square):
    evidence = hypotheses if square else evidence
    found = fm.pairwise(hypotheses, evidence, metric=f"{name}:use_stemmer={stem}")
    np.testing.assert_allclose(found, expected(name, hypotheses, evidence, use_stemmer=stem))


@pytest.mark.parametrize("name", NAMES)
def test_long_texts_of_many_lines(name):
    random = np.random.default_rng(0)
    words = [*map(str, range(400)), *"abc" * 50, *"\n" * 8]
    long = [" ".join(random.choice(words, size)) for size in (70, 150, 300)]
    np.testing.assert_allclose(fm.pairwise(long, metric=name), expected(name, long, long))


@pytest.mark.parametrize("name", NAMES)
def test_tokens_and_ids_score_as_their_text_does(name):
    wanted = expected(name, ["7 8 7 9"], ["8 7 9 9", "9"])
    for own, others in (
        ([[7, 8, 7, 9]], [[8, 7, 9, 9], [9]]),
        ([["7,8", "7", "9", "."]], [["8", "7", "9-9"], ["9"]]),
    ):
        np.testing.assert_allclose(fm.pairwise(own, others, metric=name), wanted)


@pytest.mark.parametrize("name", ["rouge1", "rouge2"])
def test_a_device_and_consensus_agree_with_the_matrix(name, device):
    own = ["The cat sat, and sat.", "", "a cat", "cat"]
    wanted = np.array(expected(name, own, own))
    np.testing.assert_allclose(fm.pairwise(own, metric=name, device=device), wanted, atol=1e-6)
    one = fm.Candidates(own[:1])
    for evidence in one, one.to_forest():
        gains = fm.consensus(evidence, hypotheses=own, metric=name).gains
        np.testing.assert_allclose(gains, wanted[:, 0])


@pytest.mark.parametrize("name", NAMES)
def test_dropping_most_of_a_text_warns_and_a_tokeniser_mends_it(name):
    chinese = ["猫坐在垫子上 2", "狗坐在\n垫子上"]
    for own in chinese, ["plain"] * 20 + ["Кошка сидит на ковре."]:
        with pytest.warns(fm.InputWarning, match="drops most of a text"):
            fm.pairwise(own, metric=name)

    class Chinese:
        def tokenize(self, text):
            return TokenizerZh()(text).split()

    with warnings.catch_warnings(action="error"):
        fm.pairwise(["Größe für Bären", "“—”", "👍 ok"], metric=name)
        found = fm.pairwise(chinese, metric=f"{name}:tokenize=zh")
    np.testing.assert_allclose(found, expected(name, chinese, chinese, tokenizer=Chinese()))
