"""The diverse top n."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm

TEXTS = [
    *["The bridge cost a lot of money."] * 3,
    "The bridge cost a lot of money!",
    "The bridge cost lots of money.",
    *["The bridge was very expensive."] * 2,
    "zzz",
]


def test_a_different_good_text_beats_a_near_copy_and_junk():
    decision = fm.mbr(TEXTS, metric="chrf")
    assert [text for text, _ in decision.top(2)] == [TEXTS[0], TEXTS[3]]
    assert [text for text, _ in fm.diverse(decision, 2)] == [TEXTS[0], TEXTS[5]]
    assert [text for text, _ in fm.diverse(decision, 2, diversity=1)] == [TEXTS[0], "zzz"]


@given(st.lists(st.text("ab ", max_size=8), min_size=1), st.integers(1, 5), st.floats(0, 1))
def test_the_choice_leads_and_the_scale_of_gains_is_idle(texts, n, diversity):
    decision = fm.mbr(texts, metric="chrf")
    found = dict(fm.diverse(decision, n, diversity=diversity))
    assert next(iter(found)) == decision.text
    assert len(found) == min(n, len(set(texts)))
    assert found.items() <= dict(decision.top(len(texts))).items()
    assert fm.diverse(decision, n, diversity=0) == decision.top(n)
    scaled = replace(decision, gains=64 * decision.gains)
    assert list(dict(fm.diverse(scaled, n, diversity=diversity))) == list(found)


def test_after_a_vote_the_answers_differ():
    decision = fm.mbr(["a 42", "b 42", "c 42", "d 43", "e 43", "f 7", "g"], extract="last-number")
    assert [text for text, _ in fm.diverse(decision, 2, diversity=0.9)] == ["a 42", "d 43"]
    assert [text for text, _ in fm.diverse(decision, 9)] == ["a 42", "d 43", "f 7"]


def test_the_command(cli):
    stdin = "".join(json.dumps({"samples": texts}) + "\n" for texts in (TEXTS, []))
    flags = "decode", "-", "--metric", "chrf", "--diversity", 0.3
    lines = cli(*flags, "--nbest", 2, stdin=stdin).stdout.splitlines()
    assert [line.split(" ||| ")[1] for line in lines] == [TEXTS[0], TEXTS[5], ""]
    assert "needs --nbest" in cli(*flags, stdin=stdin).stderr
    with pytest.raises(fm.InputError, match="from 0 to 1"):
        fm.diverse(fm.mbr(TEXTS), 2, diversity=2)
