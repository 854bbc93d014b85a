"""Composed and decomposed accents: a warning by default, and equal on request."""

import sys
import unicodedata
from functools import partial

import pytest

import forestmbr as fm
from forestmbr.decoding.accents import mixes_forms
from forestmbr.decoding.catalog import RULES

pytestmark = pytest.mark.filterwarnings("error")

nfc, nfd = (partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
GULL = "die Möwe hört fünf Töne"
MIXED = ["die Ente mag das Brot", "die Ente mag das Boot", nfd(GULL), GULL]


def test_every_letter_that_comes_apart():
    letters = (chr(code) for code in range(sys.maxunicode) if unicodedata.decomposition(chr(code)))
    letters = [each for each in [*letters, "한"] if nfd(each) != each == nfc(each)]
    assert len(letters) > 900
    for letter in letters:
        assert mixes_forms([f"a{letter}", f"{nfd(letter)} b"])
        assert not mixes_forms([letter] * 2)
        assert not mixes_forms([nfd(letter)] * 2)


def test_a_letter_that_nfc_takes_apart():
    assert not mixes_forms(["\u095b", "é"])
    assert mixes_forms(["\u095b", nfc("\u095b")])


@pytest.mark.parametrize("as_forest", [False, True])
@pytest.mark.parametrize("name", [name for name in RULES if name != "viterbi"])
def test_each_rule_warns_or_compares_as_in_nfc(name, as_forest):
    rule, mixed, plain = RULES[name].function, MIXED, list(map(nfc, MIXED))
    if as_forest:
        mixed, plain = (fm.Candidates(each).to_forest() for each in (mixed, plain))
    with pytest.warns(fm.InputWarning, match="--nfc"):
        rule(mixed)
    found, expected = rule(mixed, nfc=True), rule(plain)
    assert (found.text, found.gain) == (nfd(expected.text), pytest.approx(expected.gain))


def test_hypotheses_keep_their_own_spelling():
    with pytest.warns(fm.InputWarning, match="--nfc"):
        assert fm.mbr([GULL], hypotheses=[nfd(GULL)], metric="chrf").gain < 0.5
    found = fm.mbr([GULL], hypotheses=["x", nfd(GULL)], metric="chrf", nfc=True)
    assert (found.text, found.gain) == (nfd(GULL), fm.mbr([GULL], metric="chrf").gain)


@pytest.mark.filterwarnings("default")
def test_a_run_warns_once(cli, tmp_path):
    lines = "\n".join([*MIXED, *"aaab"] * 3)
    result = cli("decode", "-", "-n", 4, "--metric", "chrf", stdin=lines)
    assert (result.stdout.count("Ente"), result.stderr.count("warning")) == (3, 1)
    result = cli("decode", "-", "-n", 4, "--metric", "chrf", "--nfc", stdin=lines)
    assert (result.stdout, result.stderr) == (f"{nfd(GULL)}\na\n" * 3, "")
    (gold := tmp_path / "gold").write_text(GULL, "utf-8")
    result = cli("decode", "-", "-n", 1, "--references", gold, stdin=nfd(GULL))
    assert "outputs and references mix" in result.stderr
