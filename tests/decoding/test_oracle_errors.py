"""The oracle under edit distances."""

import json
import random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from forestmbr.core.units import spell
from forestmbr.inference.align import closest_path
from tests.oracle import WORDS, cases

TEXTS = st.lists(st.sampled_from([*WORDS, "x", "A"]), max_size=9).map(" ".join)
REFERENCES = st.lists(TEXTS, min_size=1, max_size=2)


@given(cases(lattice=True, possible=True), REFERENCES, st.booleans())
def test_the_oracle_is_the_closest_of_all_paths(case, references, small_blocks):
    paths = case.paths()
    with patch.object(closest_path, "FEW_CELLS", 1 if small_blocks else 2**20):
        decision = fm.oracle(case.build(), references, metric="word-edits", k=1)
    least = min(Levenshtein.distance(p.tokens, r.split()) for p in paths for r in references)
    assert (decision.risk, decision.exact) == (least, True)
    found = decision.derivation
    assert (found.tokens, tuple(found.edges)) in [(path.tokens, path.edges) for path in paths]
    assert min(Levenshtein.distance(found.tokens, r.split()) for r in references) == least


@pytest.mark.parametrize(
    ("metric", "split"), [("wer:lowercase=true", lambda text: text.lower().split()), ("cer", list)]
)
@given(cases(lattice=True, possible=True, words=["▁a", "▁b", "c", "▁A"]), REFERENCES)
def test_rates_over_subwords(metric, split, case, references):
    texts = [split(spell(path.tokens, "sentencepiece")) for path in case.paths()]
    golds = list(map(split, references))
    least = min(Levenshtein.distance(t, r) / max(len(r), 1) for t in texts for r in golds)
    decision = fm.oracle(case.build(units="sentencepiece"), references, metric=metric)
    assert decision.risk == pytest.approx(least)


def test_a_list_is_exact_and_a_forest_says_that_it_is_not():
    decision = fm.oracle(fm.Candidates(["a b", "a b", "a c d"]), "a c", metric="cer")
    assert (decision.text, decision.risk, decision.exact) == ("a b", pytest.approx(1 / 3), True)
    builder = fm.ForestBuilder()
    builder.add_edge(builder.node("S"), ["a", builder.node("X")])
    builder.add_edge(builder.node("X"), "b")
    builder.add_edge(builder.node("X"), "c", score=-1)
    decision = fm.oracle(builder.build(builder.node("S")), "a c", metric="wer")
    assert (decision.text, decision.risk, decision.exact) == ("a c", 0, False)


def test_a_long_lattice_whose_reference_lacks_a_passage(monkeypatch):
    chance, builder = random.Random(0), fm.LatticeBuilder()
    words = [f"w{n}" for n in range(2000)]
    for n, word in enumerate(words):
        builder.add_arc(n, n + 1, word, score=-chance.random())
        builder.add_arc(n, n + 1, "other", score=-0.5)
    builder.add_final(len(words))
    lattice, reference = builder.build(0), " ".join(words[:500] + words[800:] + ["new"] * 7)
    assert fm.oracle(lattice, reference, metric="word-edits").risk == 307
    monkeypatch.setattr(closest_path, "_MOST_CELLS", 1000)
    with pytest.raises(fm.InputError, match="too large for an oracle of 1,707 words"):
        fm.oracle(lattice, reference, metric="wer")


def test_stats_gives_the_oracle_error_rate(cli, tmp_path):
    fm.write(fm.Candidates([["a", "x", "y"], ["a", "b", "y"]]).to_forest(), tmp_path / "a.forest")
    (tmp_path / "gold").write_text("a b c d\n")
    command = "stats", tmp_path / "a.forest", "--references", tmp_path / "gold", "--evaluate"
    result = cli(*command, "wer", "--json")
    assert json.loads(result.stdout)["oracle_wer"] == 50
    assert [line.split()[:3] for line in result.stderr.splitlines()[:2]] == [
        ["viterbi", "WER", "75.00"],
        ["oracle", "WER", "50.00"],
    ]
    assert "CER  42.86" in cli(*command, "cer").stderr
    assert "an oracle is by bleu, chrf, wer or cer" in cli(*command, "ter").stderr
    assert "needs --references" in cli(*command[:2], "--evaluate", "wer").stderr
