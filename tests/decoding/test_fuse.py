import pickle
import random

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from benchmarks import long_data
from forestmbr.core.texts import Texts
from forestmbr.decoding.rules import fuse
from forestmbr.decoding.search import detour_gains
from forestmbr.decoding.search.detour_gains import Guide
from forestmbr.inference.align.alignment import Alignment, take_detours
from forestmbr.metrics.catalog import resolve_metric

TEXTS = st.lists(
    st.lists(st.sampled_from(["a", "bb", "c,", "(d)"]), max_size=8).map(" ".join),
    min_size=1,
    max_size=5,
)
SYSTEMS = [
    "A cat sat on the mat and looked at the birds.",
    "The cat sat on a rug and looked at the birds.",
    "The cat sat on the mat and looked at some crows.",
]
FUSED = "The cat sat on the mat and looked at the birds."
BLEU = sacrebleu.BLEU(smooth_method="add-k", effective_order=True)
CHRF = sacrebleu.CHRF(char_order=3, beta=3)


def by_sacrebleu(text, other):
    scores = BLEU.sentence_score(text, [other]), CHRF.sentence_score(text, [other])
    return (0.7 * scores[0].score + 0.3 * scores[1].score) / 100


def paths(candidates):
    return [derivation.text for derivation in fm.kbest(fm.align(candidates), unique=True)]


def noisy_copies(seed, count=5, length=30, noise=0.12):
    draw, truth = random.Random(seed), [f"w{place}" for place in range(length)]
    copies = (
        " ".join(draw.choice(["x", "y z", "w3"]) if draw.random() < noise else w for w in truth)
        for _ in range(count)
    )
    return " ".join(truth), list(copies)


@settings(max_examples=40)
@given(TEXTS, st.data())
def test_gains_and_optimum_agree_with_enumeration(texts, data):
    counts = [1] + [data.draw(st.integers(0, 3)) for _ in texts[1:]]
    candidates = fm.Candidates(texts, counts=counts)
    decision = fm.fuse(candidates)
    gains = {
        path: np.average([by_sacrebleu(path, text) for text in texts], weights=counts)
        for path in paths(candidates)
    }
    assert decision.gains == pytest.approx([gains[text] for text in decision.hypotheses])
    assert not decision.exact or decision.gain == pytest.approx(max(gains.values()))
    assert "".join(span.text for span in decision.spans) == decision.text
    assert all(span.text in texts[span.system] for span in decision.spans)


@pytest.mark.parametrize("metric", ["bleu", "chrf++", "bleu+chrf", "wer", "nist"])
def test_a_search_stays_in_the_lattice_beats_mbr_and_nears_the_optimum(metric):
    rises = np.zeros(2)
    for seed in range(10):
        _, texts = noisy_copies(seed)
        decision, space = fm.fuse(texts, metric=metric), paths(texts)
        gains = dict(zip(space, fm.pairwise(space, texts, metric=metric).mean(1), strict=True))
        assert decision.gains == pytest.approx([gains[text] for text in decision.hypotheses])
        chosen = fm.mbr(texts, metric=metric)
        assert decision.gain >= chosen.gain - 1e-12
        assert decision.exact == (len(space) <= len(set(texts)) + 32)
        rises += np.array([decision.gain, max(gains.values())]) - chosen.gain
    assert rises[0] > 0.7 * rises[1]


@given(TEXTS, TEXTS, st.sampled_from(["bleu", "chrf", "bleu+2*chrf:whitespace=false"]))
def test_the_guide_scores_a_detour_as_the_metric_does(texts, evidence, metric):
    texts, evidence = (Texts(side, "text").distinct[0] for side in (texts, evidence))
    alignment, shares = Alignment(texts), np.full(len(evidence), 1 / len(evidence))
    path = alignment.path_of(0)
    detours = alignment.detours(path)
    spelled = [alignment.spell(take_detours(path, row[None])) for row in detours]
    gains = Guide(alignment, resolve_metric(metric), evidence, shares).gains(path, detours)
    assert gains == pytest.approx(fm.pairwise(spelled, evidence.items, metric=metric) @ shares)


@pytest.mark.parametrize("count", [7, 50])
@pytest.mark.parametrize("metric", ["bleu+chrf", "bleu:tokenize=none", "chrf:whitespace=true"])
def test_gains_are_exact_whether_or_not_pieces_have_the_tokens_of_their_text(metric, count):
    texts = [text.replace("5 ", "5, ") for text in noisy_copies(3, count, 50)[1]]
    for evidence in texts, texts[:2:-1]:
        counts = np.arange(1, len(evidence) + 1)
        weighted = fm.Candidates(evidence, counts=counts)
        decision = fm.fuse(weighted, hypotheses=None if evidence is texts else texts, metric=metric)
        assert not decision.exact
        assert decision.text not in texts
        scores = fm.pairwise(decision.hypotheses, evidence, metric=metric)
        assert decision.gains == pytest.approx(scores @ counts / counts.sum(), abs=1e-12)


def test_the_guide_gives_no_exact_gain_for_a_path_whose_pieces_have_other_tokens():
    texts, metric = Texts(["a b", "a b,"], "text"), resolve_metric("bleu:tokenize=none")
    guide = Guide(Alignment(texts), metric, texts, np.full(2, 0.5))
    assert guide.exact_gain(guide.alignment.path_of(1)) is None


@pytest.mark.parametrize(("count", "length"), [(60, 40), (15, 2000)])
def test_many_or_long_noisy_copies_fuse_as_well_as_the_original(count, length):
    truth, texts = noisy_copies(0, count, length, noise=0.1 if count > 20 else 0.05)
    assert truth not in texts
    assert fm.fuse(texts).gain >= fm.fuse(texts, hypotheses=[truth]).gain - 1e-9


def test_a_costly_metric_is_asked_about_few_texts_and_each_once():
    truth, texts = noisy_copies(1, 7, 60, noise=0.06)
    asked = []

    @fm.batched
    def metric(hypotheses, evidence, source):
        assert (source, evidence) == ("src", texts)
        asked.extend(hypotheses)
        return fm.pairwise(hypotheses, evidence, metric="wer")

    assert fm.fuse(texts, metric=metric, source="src").text == truth
    assert len(set(asked)) == len(asked) <= len(texts) + 32
    asked.clear()
    assert fm.fuse(texts, metric=metric, source="src", shortlist="bleu:2").text == truth
    assert len(set(asked) & set(texts)) == 2


def test_a_costly_metric_leads_where_the_guide_would_not():
    _, texts = noisy_copies(2, 6, 40)

    def xs(text, other):
        return text.split().count("x")

    assert fm.fuse(texts, metric=xs).gain > fm.mbr(texts, metric=xs).gain


def test_spans_name_their_systems_in_the_decision_and_its_views():
    candidates = fm.Candidates(SYSTEMS, systems=["<one>", "two", "three"])
    decision = fm.fuse(candidates)
    assert (decision.text, decision.exact) == (FUSED, True)
    assert decision.spans == (
        ("The cat sat on the mat and looked", "three"),
        (" at the birds.", "<one>"),
    )
    assert [span.system for span in fm.fuse(SYSTEMS).spans] == [2, 0]
    assert "&lt;one&gt;</sup>" in decision._repr_html_()
    boxes = fm.draw(candidates, chosen=decision).dot.splitlines()
    (named,) = (box for box in boxes if "&lt;one&gt;" in box)
    assert "the birds." in named


def test_a_decision_pickled_without_spans_loads():
    decision = fm.mbr(SYSTEMS)
    del vars(decision)["spans"]
    assert pickle.loads(pickle.dumps(decision)).spans is None


def test_every_form_of_evidence():
    tokens = [text.split() for text in SYSTEMS]
    assert fm.fuse(tokens).text == fm.fuse(fm.Candidates(SYSTEMS, units="tokens")).text == FUSED
    pieces = [[f"▁{token}" for token in text] for text in tokens]
    assert fm.fuse(fm.Candidates(pieces, units="sentencepiece")).text == FUSED
    assert fm.fuse(fm.Candidates(SYSTEMS).to_forest()).text == FUSED
    assert fm.fuse([FUSED], hypotheses=SYSTEMS).gain == pytest.approx(1)
    scored = fm.Candidates(SYSTEMS, scores=[0, -9, -np.inf])
    assert fm.fuse(scored).text == SYSTEMS[0]
    assert fm.fuse(scored).gains[2] == -np.inf
    assert fm.fuse(scored, weighting="uniform").gain < fm.fuse(scored).gain
    truth, texts = noisy_copies(1, 7, 60, noise=0.06)
    numbers = {word: id for id, word in enumerate(sorted({*" ".join(texts).split()}))}
    ids = [[numbers[word] for word in text.split()] for text in texts]
    assert fm.fuse([*ids, []]).text == " ".join(str(numbers[word]) for word in truth.split())


@pytest.mark.filterwarnings("error")
def test_chinese_needs_no_flags_and_white_space_is_kept():
    texts = ["我们今天下午去公园散步了。", "他们今天下午去公园跑步。", "我们今天上午去公园跑步。"]
    assert fm.fuse(texts).text == "我们今天下午去公园跑步。"
    spaced = [" " + text.replace(" and ", "\n\tand  ") + "\n" for text in [*SYSTEMS, FUSED]]
    assert fm.fuse(spaced[:3]).text == spaced[3]


def test_little_or_no_evidence():
    assert fm.fuse(["only  one "]).text == "only  one "
    assert fm.fuse(["", "", ""]).text == fm.fuse([[], []]).text == ""
    with pytest.warns(fm.InputWarning):
        assert fm.fuse([]).empty


def test_long_texts_fuse_alike_in_batches_and_beat_every_candidate(monkeypatch):
    texts = long_data.noisy_copies(300, 6)
    whole = fm.fuse(texts)
    monkeypatch.setattr(detour_gains, "_BATCH", 50)
    assert fm.fuse(texts).text == whole.text
    texts = long_data.noisy_copies(1200, 6)
    decision = fm.fuse(texts, metric="bleu")
    scores = [sacrebleu.sentence_bleu(decision.text, [text]).score for text in texts]
    assert decision.gain == pytest.approx(np.mean(scores) / 100, abs=1e-3)
    assert decision.gain > fm.mbr(texts).gain + 0.02


def test_of_a_very_long_forest_fewer_strings_are_taken_and_the_decision_says_so(monkeypatch):
    lattice = long_data.pinched_lattice(50)
    assert "evidence" not in fm.fuse(lattice).approximations
    monkeypatch.setattr(fuse, "_LONG", 1)
    with pytest.warns(fm.InputWarning, match="fewer than k strings"):
        decision = fm.fuse(lattice)
    assert "evidence" in decision.approximations
    assert len(decision.hypotheses) < 50
