"""A subword lattice with an unlikely run that spells countless words, as a wide beam finds."""

import math

import numpy as np
import pytest

import forestmbr as fm
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference import subwords

LIKELY = {"das Haus": 0.4, "ein Heim": 0.3, "ein Haus": 0.3}


def lattice(run_probability):
    arcs = [(0, FINAL, [f"▁{w}" for w in text.split()], p) for text, p in LIKELY.items()]
    arcs.append((0, 1, ["▁w"], run_probability))
    arcs += [(n, n + 1 if n < 30 else FINAL, [c], 0.5) for n in range(1, 31) for c in "ab"]
    sources, targets, phrases, shares = zip(*arcs, strict=True)
    words, scores = Vocabulary(), list(map(math.log, shares))
    encoded = words.encode(phrases)
    return assemble_lattice(
        np.array(sources),
        np.array(targets),
        encoded,
        tuple(words),
        np.array(scores),
        num_states=31,
        start=0,
        units="sentencepiece",
    )


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(subwords, "FREE_EDGES", 0)


@pytest.mark.parametrize("rule", [fm.consensus, fm.word_error])
def test_a_rule_leaves_out_the_unlikely_run_and_says_so(rule):
    listed = fm.Candidates(list(LIKELY), scores=list(map(math.log, LIKELY.values())), units="text")
    with pytest.warns(fm.InputWarning, match="under 0.0001 are left out, 0.01% of"):
        decision = rule(lattice(8e-5), hypotheses=list(LIKELY))
    assert "evidence" in decision.approximations
    assert decision.gains == pytest.approx(rule(listed, hypotheses=list(LIKELY)).gains)


def test_json_explains_such_a_choice(tmp_path):
    with pytest.warns(fm.InputWarning, match="too many words"):
        fm.decode([lattice(1e-7)], rule="word-error").write(tmp_path / "out", as_json=True)
    assert '"viterbi": "das Haus"' in (tmp_path / "out").read_text()
    assert '"text": "ein Haus"' in (tmp_path / "out").read_text()


def test_a_likely_run_is_refused_and_joining_stays_exact():
    with pytest.raises(fm.InputError, match="without spaces use characters"):
        fm.consensus(lattice(0.01))
    with pytest.raises(fm.InputError, match="without spaces use characters"):
        fm.join_subwords(lattice(1e-7))
