import pickle

import pytest

import forestmbr as fm
from forestmbr.metrics.catalog import resolve_metric, runs_code

TEXTS = ["the cat sat on the mat.", "a cat sat on it", "", "the cat, the mat", "a cat sat on it"]


def longer(text, other):
    return len(text) - len(other)


@pytest.mark.parametrize(
    ("metric", "terms"),
    [
        ("bleu+chrf++", {"bleu": 1, "chrf++": 1}),
        ("chrf+++bleu", {"bleu": 1, "chrf++": 1}),
        ("2*chrf++", {"chrf++": 2}),
        ("chrf++:beta=1 + .5 * bleu:tokenize=zh", {"chrf++:beta=1": 1, "bleu:tokenize=zh": 0.5}),
        ("1e+1*nist+-1e-1*wer", {"nist": 10, "wer": -0.1}),
        (0.5 * (fm.BLEU() + "nist") + fm.CHRF() * 2, {"bleu": 0.5, "nist": 0.5, "chrf": 2}),
        (sum([fm.WER(), longer]), {"wer": 1, longer: 1}),
    ],
)
def test_a_sum_scores_as_its_terms_do(metric, terms):
    matrix = sum(weight * fm.pairwise(TEXTS, metric=term) for term, weight in terms.items())
    assert fm.pairwise(TEXTS, metric=metric) == pytest.approx(matrix)
    assert fm.mbr(TEXTS, metric=metric).gains == pytest.approx(matrix.mean(axis=1))


@pytest.mark.parametrize("other", ["chrf++", "nist", "unigram-precision"])
@pytest.mark.parametrize("evidence", [TEXTS, fm.Candidates(TEXTS).to_forest()])
def test_consensus_takes_a_sum_of_feature_metrics(evidence, other):
    bleu, second = (fm.consensus(evidence, metric=name).gains for name in ("bleu", other))
    assert fm.consensus(evidence, metric=f"bleu+3*{other}").gains == pytest.approx(
        bleu + 3 * second
    )
    with pytest.raises(fm.InputError, match="compares only pairs"):
        fm.consensus(evidence, metric="bleu+wer")


def test_a_sum_of_bleu_and_chrf_runs_on_a_device():
    pytest.importorskip("torch")
    metric = "0.3*chrf++ + 0.7*bleu"
    on_device = fm.pairwise(TEXTS, metric=metric, device="cpu")
    assert on_device == pytest.approx(fm.pairwise(TEXTS, metric=metric), abs=1e-6)


def test_a_sum_is_a_value():
    metric = resolve_metric("0.5*bleu+chrf")
    assert metric == 0.5 * fm.BLEU() + fm.CHRF() == pickle.loads(pickle.dumps(metric))


@pytest.mark.parametrize("spec", ["bleu+py:a.b", "bleu + 2 * py:a.b", "2*py:a.b", "py:a.b+bleu"])
def test_code_in_any_term_is_noticed(spec):
    assert runs_code(spec)


@pytest.mark.parametrize("spec", ["bleu+", "bleu+blue", "1e999*bleu", "nan*bleu", "2*", "bleu*2"])
def test_a_wrong_sum_is_refused(spec):
    with pytest.raises(fm.InputError):
        resolve_metric(spec)
