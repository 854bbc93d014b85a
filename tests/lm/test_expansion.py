import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.lm import expansion
from forestmbr.testing import all_paths, lattices
from tests.lm.models import arpa, log_prob, random_model

pytestmark = pytest.mark.filterwarnings("ignore:the language model lacks most words")
HERE = Path(__file__).parent
TALK = HERE.parents[1] / "data" / "lattices" / "talk.slf"
KENLM = json.loads((HERE / "kenlm.json").read_text())  # from make_kenlm_answers.py
NAMES = itertools.count()
MODEL = random_model(1, 3, "abc", holes=0.2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def save(model):
        (path := folder / f"{next(NAMES)}.arpa").write_text(arpa(model))
        return path

    return save


def sausage(slots):
    builder = fm.LatticeBuilder()
    for state, slot in enumerate(slots):
        for phrase in slot:
            kept = {"label": phrase, "time": (state, state + len(phrase))}
            builder.add_arc(state, state + 1, phrase, score=-0.5 * len(phrase), **kept)
    builder.add_final(len(slots))
    return builder.build(0)


models = st.builds(
    random_model,
    st.integers(0, 10**6),
    st.sampled_from([3, 4, 5, 2, 1]),
    st.sampled_from([["a", "b", "<unk>"], ["a", "b"]]),
    holes=st.sampled_from([0, 0.2, 0.6]),
)
words = st.sampled_from([("a", "b", "x"), ("a", "b", "<s>", "</s>", "<unk>")])


@settings(max_examples=150)
@given(words.flatmap(lambda each: lattices(words=each, possible=False)), models)
def test_every_path_gains_its_back_off_score(saved, lattice, model):
    rescored = fm.rescore(lattice, saved(model), weight=0.5)
    wanted = {
        path.edges: (path.tokens, pytest.approx(path.score + 0.5 * log_prob(model, path.tokens)))
        for path in all_paths(lattice)
    }
    found = all_paths(rescored)
    assert len(found) == len(wanted)
    assert {path.edges: (path.tokens, path.score) for path in found} == wanted
    assert rescored.is_lattice
    assert fm.prune(rescored, 0).num_edges == rescored.num_edges  # which checks the graph
    old = {each.edges: each for each in fm.kbest(lattice)}
    for each in fm.kbest(rescored, 5):
        was = old[each.edges]
        kept = was.features if lattice.features else {"original": was.score}
        assert each.features == pytest.approx(kept | {"rescore": log_prob(model, each.tokens)})


@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "x", "<s>", "</s>"])), min_size=1), models)
def test_every_entry_of_a_list_gains_its_score(saved, texts, model):
    listed = fm.Candidates(list(map(" ".join, texts)), scores=np.arange(len(texts)))
    rescored = fm.rescore(listed, saved(model), weight=2)
    wanted = [n + 2 * log_prob(model, text) for n, text in enumerate(texts)]
    assert rescored.scores == pytest.approx(wanted)
    assert rescored.with_weights({"original": 1}).scores == pytest.approx(listed.scores)
    assert fm.viterbi(rescored).exact


@pytest.mark.parametrize("name", ["bigrams", "no <unk>", "<UNK>", "5-grams", "pruned"])
def test_equals_kenlm_on_every_path(tmp_path, name):
    (path := tmp_path / "model.arpa").write_text(KENLM["cases"][name]["arpa"])
    paths = fm.kbest(fm.rescore(sausage(KENLM["slots"]), path))
    found = {each.text: each.features["rescore"] / math.log(10) for each in paths}
    assert found == pytest.approx(KENLM["cases"][name]["log10"], abs=1e-5)


def test_a_context_that_nothing_extends_splits_no_node(saved):
    model = {(w,): (-1, -0.5) for w in ["<s>", "</s>", *"abc"]} | {("a", "b"): (-0.25, 0)}
    lattice = sausage(["abc"] * 6)
    assert fm.rescore(lattice, saved(model)).num_nodes == lattice.num_nodes + 6


def test_labels_names_and_times_stay(saved):
    lattice = sausage([["a", "b c"], ["c", ""], ["a", "b"]])
    rescored = fm.rescore(lattice, saved(MODEL))
    assert rescored.num_edges > lattice.num_edges
    before, after = (
        {
            (edge.id, edge.label, each.node_name(each.node_origins.ids[edge.head]), *times)
            for edge, times in zip(each.edges(), np.nan_to_num(each.times), strict=True)
        }
        for each in (lattice, rescored)
    )
    assert after == before


def test_samples_without_scores_are_weighted_by_count_and_model(saved):
    listed = fm.Candidates(["a b", "c"], counts=[3, 1])
    odds = 3 * math.exp(0.5 * (log_prob(MODEL, "ab") - log_prob(MODEL, "c")))
    first, second = fm.rescore(listed, saved(MODEL), weight=0.5).probabilities
    assert first / second == pytest.approx(odds)
    with pytest.warns(fm.InputWarning, match="samples are counted"):
        fm.rescore(fm.Candidates(["a"], scores=[0], kind="samples"), saved(MODEL))


@pytest.mark.parametrize("evidence", [sausage(["ab"]), fm.Candidates(["a", "b"])], ids=repr)
def test_what_the_model_rules_out_stays_out(saved, evidence):
    model = {(w,): (-1, 0) for w in ["<s>", "</s>", "b"]} | {("a",): (-math.inf, 0)}
    rescored = fm.rescore(evidence, saved(model), weight=0)
    assert [each.text for each in fm.kbest(rescored.with_weights({"rescore": 1}))] == ["b"]


def test_two_models_need_two_names(saved):
    once = fm.rescore(sausage(["a"]), path := saved(MODEL))
    with pytest.raises(fm.InputError, match="has a feature 'rescore' already"):
        fm.rescore(once, path)
    (best,) = fm.kbest(fm.rescore(once, path, feature="again"))
    score = log_prob(MODEL, "a")
    assert best.features == pytest.approx({"original": -0.5, "rescore": score, "again": score})


def test_what_cannot_be_exact_is_refused(saved, monkeypatch):
    (forest,) = fm.read(TALK.parents[1] / "slides.forest")
    with pytest.raises(fm.InputError, match="is no lattice"):
        fm.rescore(forest, saved(MODEL))
    with pytest.raises(fm.InputError, match="takes no k"):
        fm.rescore(sausage(["a"]), saved(MODEL), k=5)
    monkeypatch.setattr(expansion, "MAX_ADDED_ARCS", 50)
    with pytest.raises(fm.InputError, match="adds over 50 arcs; prune it"):
        fm.rescore(sausage(["abc"] * 50), saved(MODEL))


def test_a_model_for_other_words_earns_a_warning(saved):
    with pytest.warns(fm.InputWarning, match="lacks most words"):
        fm.rescore(sausage(["ABC"]), saved(MODEL))
