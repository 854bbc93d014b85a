"""Embeddings and BERTScore, against sentence-transformers and bert-score on a real model."""

import itertools

import numpy as np
import pytest

import forestmbr as fm
from forestmbr.core.texts import as_texts
from forestmbr.metrics.catalog import resolve_metric

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDING, BERTSCORE = f"embedding:model={MODEL}", f"bertscore:model={MODEL},layer=2"
TEXTS = [
    "The museum stays closed on Mondays.",
    "On Mondays the museum is shut.",
    "  the museum stays closed on mondays. ",
    "Yes",
    "Two lines,\nand a [SEP] in one of them",
    "博物馆星期一闭馆 🙂",
    "A much longer answer, which goes on about the opening hours of every museum in the town.",
]
each_metric = pytest.mark.parametrize("metric", [EMBEDDING, BERTSCORE], ids=["cosine", "bertscore"])


@pytest.fixture(scope="module")
def bert_score():
    from bert_score import BERTScorer

    pairs = zip(*itertools.product(TEXTS, TEXTS), strict=True)
    scores = BERTScorer(model_type=MODEL, num_layers=2, device="cpu").score(*map(list, pairs))
    matrices = [each.reshape(len(TEXTS), -1).numpy() for each in scores]
    return dict(zip(["precision", "recall", "f1"], matrices, strict=True))


@pytest.mark.parametrize("measure", ["precision", "recall", "f1"])
@pytest.mark.parametrize("memory", [1.0, 2e-4], ids=["one tile", "many tiles"])
def test_bertscore_equals_its_package(bert_score, measure, memory, device):
    options = {"metric": f"{BERTSCORE},measure={measure}", "device": device}
    options["device_memory"] = memory
    assert fm.pairwise(TEXTS, **options) == pytest.approx(bert_score[measure], abs=1e-5)
    oblong = fm.pairwise(TEXTS[:3], TEXTS[1:], **options)
    assert oblong == pytest.approx(bert_score[measure][:3, 1:], abs=1e-5)


def test_an_empty_text_has_no_bertscore():
    matrix = fm.pairwise(["", " ", "Yes"], metric=BERTSCORE)
    assert matrix.tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 1]]


def test_cosines_equal_those_of_sentence_transformers(device):
    from sentence_transformers import SentenceTransformer

    texts, model = [*TEXTS, ""], SentenceTransformer(MODEL, device="cpu")
    vectors = model.encode(texts)
    expected = model.similarity(vectors, vectors).numpy()
    assert fm.pairwise(texts, metric=EMBEDDING, device=device) == pytest.approx(expected, abs=1e-5)


def test_mbr_by_cosine_is_exact_without_a_matrix(monkeypatch):
    counts = np.arange(1.0, len(TEXTS) + 1)
    expected = fm.pairwise(TEXTS[:3], TEXTS, metric=EMBEDDING) @ counts / counts.sum()
    monkeypatch.setattr(type(resolve_metric(EMBEDDING)), "tiles", None)
    decision = fm.mbr(fm.Candidates(TEXTS, counts=counts), hypotheses=TEXTS[:3], metric=EMBEDDING)
    assert decision.gains == pytest.approx(expected, abs=1e-12)
    assert decision.exact


@each_metric
def test_a_list_of_pairs_scores_as_in_the_matrix(metric):
    rows, columns = np.array([2, 0, 2, 1, 2]), np.array([5, 0, 1, 3, 0])
    score = resolve_metric(metric).pair_scorer(as_texts(TEXTS[:3]), as_texts(TEXTS[1:]), None)
    matrix = fm.pairwise(TEXTS[:3], TEXTS[1:], metric=metric)
    assert score(rows, columns) == pytest.approx(matrix[rows, columns], abs=1e-5)


@each_metric
def test_the_first_of_two_texts_wins_their_tie(metric):
    for pair in itertools.permutations(TEXTS, 2):
        assert fm.mbr(pair, metric=metric).index == 0


@each_metric
def test_a_text_that_is_cut_off_gets_a_warning(metric):
    with pytest.warns(fm.InputWarning, match="their ends do not count"):
        fm.mbr(["word " * 600, "word"], metric=metric)


@pytest.mark.parametrize(
    ("metric", "texts", "message"),
    [
        (f"bertscore:model={MODEL}", TEXTS, "name the layer"),
        (f"bertscore:model={MODEL},layer=7", TEXTS, "it has 6 layers"),
        (f"{BERTSCORE},measure=f2", TEXTS, "measure must be one of"),
        (BERTSCORE, [[1, 2], [3]], "not token ids"),
    ],
)
def test_wrong_options_are_named(metric, texts, message):
    with pytest.raises(fm.InputError, match=message):
        fm.mbr(texts, metric=metric)
