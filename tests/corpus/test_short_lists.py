"""Short lists are decided in batches, with the answers that each would get alone."""

import itertools
import json
import warnings

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.core import batches
from forestmbr.corpus import decode
from forestmbr.decoding import lookahead
from forestmbr.decoding.catalog import Rule
from tests.corpus.corpora import samples, write_lines, write_lists

METRICS = [
    "chrf",
    "bleu",
    "chrf:word_order=2,lowercase=true",
    "chrf:eps_smoothing=true,whitespace=true,char_order=3",
    "bleu:smooth_method=exp,effective_order=false",
    "bleu:tokenize=intl",
    "rouge2",
    0.5 * fm.BLEU() + fm.CHRF(),
]
WORDS = st.sampled_from(
    ["a", "aa", "ab", "A", "b,", "ba.", "ä", "\U000e0041", "猫坐在垫子上", "x-\ny"]
)
TOKENS = st.lists(WORDS, max_size=7)
IDS = st.lists(st.sampled_from([0, 1, 2, 2**31 - 1]), max_size=7)
FORMS = st.sampled_from([TOKENS.map(" ".join)] * 4 + [TOKENS, IDS])


@st.composite
def candidates(draw):
    distinct = draw(st.lists(draw(FORMS), min_size=1, max_size=5))
    texts = draw(st.lists(st.sampled_from(distinct), max_size=7))

    def column(*values):
        numbers = st.lists(st.sampled_from(values), min_size=len(texts), max_size=len(texts))
        return draw(st.none() | numbers)

    scores = column(0.0, -1.5, -900.0, -np.inf)
    kind = draw(st.sampled_from(["samples", "derivations", "distinct"])) if scores else None
    return fm.Candidates(texts, scores=scores, counts=column(0, 1, 2.5), kind=kind)


def answers(run):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = list(run)
        except fm.InputError as error:
            found = []
            warnings.warn(str(error), stacklevel=1)
    return found, [str(each.message) for each in caught]


def assert_as_alone(run):
    together, said = answers(run)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lookahead, "_counting_metric", lambda _: None)
        alone, expected = answers(run)
    assert said == expected
    for ours, theirs in zip(together, alone, strict=True):
        for name in "id", "rule", "index", "hypotheses":
            assert getattr(ours, name) == getattr(theirs, name)
        np.testing.assert_allclose(ours.gains, theirs.gains, rtol=0, atol=1e-12)
        assert ours.top_indices(3) == theirs.top_indices(3)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(candidates(), candidates()), min_size=4, max_size=9),
    st.sampled_from(METRICS),
    st.sampled_from([None, None, "uniform", "scores", "average"]),
    st.booleans(),
)
def test_a_batch_gives_the_answers_warnings_and_faults_of_each_alone(
    pairs, metric, weighting, apart
):
    evidence, hypotheses = map(list, zip(*pairs, strict=True))
    options = {"metric": metric, "weighting": weighting, "jobs": 1, "skip_bad": True}
    assert_as_alone(fm.decode(evidence, hypotheses=hypotheses if apart else None, **options))


@pytest.fixture
def one_by_one(monkeypatch):
    """The evidence of the sentences that no batch took."""
    seen, apply = [], Rule.apply

    def noting(self, evidence, **options):
        seen.append(evidence)
        return apply(self, evidence, **options)

    monkeypatch.setattr(Rule, "apply", noting)
    return seen


def test_gains_are_sacrebleus_for_long_and_repetitive_texts(one_by_one):
    chance = np.random.default_rng(0)
    lists = [
        ["".join(chance.choice(list(letters), chance.integers(300))) for _ in range(3)]
        for letters in ["a", "ab ", "abcdefghijklmnopqrstuvwxyz "] * 2
    ]
    for texts, decision in zip(lists, fm.decode(lists, metric="chrf", jobs=1), strict=True):
        matrix = [[sacrebleu.sentence_chrf(a, [b]).score for b in texts] for a in texts]
        np.testing.assert_allclose(100 * decision.gains, np.mean(matrix, axis=1), atol=1e-9)
    assert not one_by_one


def test_long_lists_and_forests_go_alone_and_keep_their_places(one_by_one):
    lists = samples(12)
    lists[6], lists[9] = samples(1, 200)[0], fm.Candidates(lists[9]).to_forest()
    run = fm.decode(lists, metric="chrf", jobs=1)
    assert len(list(run)) == 12
    assert [getattr(each, "num_edges", None) or len(each) for each in one_by_one] == [200, 4]
    assert_as_alone(run)


def test_every_kind_of_file_goes_in_batches(tmp_path, one_by_one, monkeypatch):
    lists, sizes = samples(16), []
    flat = [text for texts in lists for text in texts]
    nbest = [f"{n // 4} ||| {text} ||| f=1 ||| -1" for n, text in enumerate(flat)]
    rows = [json.dumps({"id": n // 4, "samples": text}) for n, text in enumerate(flat)]
    files = [write_lines(tmp_path / str(n), own) for n, own in enumerate(zip(*lists, strict=True))]

    def noting(rule, questions):
        sizes.append(len(questions))
        return lookahead.decide_together(rule, questions)

    monkeypatch.setattr(decode, "decide_together", noting)
    monkeypatch.setattr(batches, "_PATIENCE", 600)
    for run in (
        fm.decode(write_lists(tmp_path / "a.jsonl", lists), jobs=1),
        fm.decode(write_lines(tmp_path / "rows.jsonl", rows), jobs=1),
        fm.decode(write_lines(tmp_path / "flat", flat), num_candidates=4, jobs=1),
        fm.decode(write_lines(tmp_path / "a.nbest", nbest), jobs=1),
        fm.combine(files, jobs=1),
    ):
        sizes.clear()
        assert [each.text for each in run] == [fm.mbr(texts).text for texts in lists]
        assert sizes == [1, 1, 2, 4, 8]
    assert not one_by_one


def test_a_warning_in_the_middle_of_a_batch_is_not_lost():
    lists = samples(8, 9)
    lists[6] = ["猫坐在垫子上", "猫坐在地上"]
    with pytest.warns(fm.InputWarning, match="without spaces"):
        list(fm.decode(lists, jobs=1))
    lists = [fm.Candidates(texts, systems="a b".split()) for texts in samples(8, 2)]  # noqa: SIM905
    lists[6].fields["systems"] = ["c", "d"]
    with pytest.warns(fm.InputWarning, match="no source that the system weights name"):
        list(fm.decode(lists, system_weights={"a": 2.0}, jobs=1))


def test_a_run_resumes_within_a_batch_with_the_same_bytes(tmp_path):
    lines = [json.dumps({"samples": texts}) for texts in samples(20)]
    lines[11] = json.dumps({"samples": []})[:-1]
    path, options = write_lines(tmp_path / "a.jsonl", lines), {"metric": METRICS[-1], "jobs": 1}
    with pytest.raises(fm.InputError, match="line 12"):
        fm.decode(path, **options).write(tmp_path / "resumed", table=True)
    for name in "resumed", "whole":
        run = fm.decode(path, skip_bad=True, **options)
        with pytest.warns(fm.InputWarning):
            assert run.write(tmp_path / name, table=True, resume=True)[:2] == (20, 1)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_slow_source_does_not_wait_for_a_batch_to_fill(monkeypatch):
    monkeypatch.setattr(batches.time, "monotonic", itertools.count().__next__)
    assert set(map(len, batches.batches(range(50), lambda _: 1, prompt=True))) == {1}


def test_lists_share_launches_on_a_device(monkeypatch):
    torch = pytest.importorskip("torch")
    launches, bmm = [], torch.Tensor.bmm
    monkeypatch.setattr(torch.Tensor, "bmm", lambda a, b: launches.append(len(a)) or bmm(a, b))
    monkeypatch.setattr(batches, "_PATIENCE", 600)
    lists = [texts[: 1 + n % 5] + texts[:1] for n, texts in enumerate(samples(64, 5))]
    decisions = list(fm.decode(lists, device="cpu"))
    assert launches == [size for size in (1, 1, 2, 4, 8, 16, 32) for _order in range(4)]
    for texts, decision in zip(lists, decisions, strict=True):
        np.testing.assert_allclose(decision.gains, fm.mbr(texts).gains, atol=1e-12)
        assert decision.index == fm.mbr(texts).index
