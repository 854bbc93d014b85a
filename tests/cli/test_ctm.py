"""The times and confidences of a choice, and CTM."""

import json
import math
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.decoding.catalog import RULES
from tests.formats.examples import saved
from tests.oracle import timed_lattices, timed_paths

DATA = Path(__file__).parents[2] / "data"
TIMED = DATA / "lattices/timed.slf"


def choosing(text, lattice):
    return fm.with_times(fm.viterbi([text]), lattice)


def sausage(slots, id="0"):
    """A second for each slot, which maps its words to their probabilities."""
    builder = fm.LatticeBuilder()
    for now, slot in enumerate(slots):
        for word, share in slot.items():
            builder.add_arc(now, now + 1, word, score=math.log(share), time=(now, now + 1))
    builder.add_final(len(slots))
    return builder.build(0, id=id)


@given(timed_lattices(), st.lists(st.sampled_from("abcx"), min_size=1, max_size=6))
def test_any_words_get_times_in_order_and_the_confidences_of_word_error(lattice, words):
    decision = choosing(" ".join(words), lattice)
    bounds = [time for span in decision.times for time in span]
    assert len(bounds) == 2 * len(words)
    assert bounds == sorted(bounds)
    assert 0 <= bounds[0] < bounds[-1] <= 5
    aligned = fm.word_error(lattice, hypotheses=[words])
    assert decision.confidences == pytest.approx(aligned.confidences)


@given(timed_lattices())
def test_a_lone_path_has_its_own_times(lattice):
    ((words, _),) = timed_paths(lone := fm.prune(lattice, 2.0))
    decision = fm.with_times(fm.viterbi(lone), lone)
    assert decision.times == tuple(word[1:] for word in words)
    assert decision.confidences == pytest.approx([1] * len(words))


def test_a_word_s_time_is_the_mean_over_the_paths_that_have_it():
    builder = fm.LatticeBuilder()
    for word, share, end in ("a", 0.6, 1), ("a", 0.2, 2), ("b", 0.2, 0.5):
        builder.add_arc(0, 1, word, score=math.log(share), time=(0, end))
    builder.add_arc(1, 2, "c d", time=(4, 6))
    builder.add_arc(2, 3, "e", time=(7, 8))
    builder.add_final(3)
    decision = choosing("a c d new e", builder.build(0))
    assert decision.times == ((0, 1.25), (4, 5), (5, 6), (6, 7), (7, 8))
    assert decision.confidences == pytest.approx((0.8, 1, 1, 0, 1))


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_writes_ctm(rule, cli):
    rows = [
        line.split() for line in cli("decode", TIMED, "--rule", rule, "--ctm").stdout.splitlines()
    ]
    assert [row[4] for row in rows] == cli("decode", TIMED, "--rule", rule).stdout.split()
    assert rows[0][:5] == ["talk-1", "1", "0.200", "0.250", "how"]
    assert float(rows[0][5]) == pytest.approx(1 / (1 + math.exp((-20.4 - 3.4) - (-21 - 2.1))))


def test_segments_place_an_utterance_in_its_recording(cli, tmp_path):
    segments = saved(tmp_path, "\ufeffother rec 0 9\r\n\r\ntalk-1  rec\t60.5 62.5 1\r\n")
    cli("decode", TIMED, "--segments", segments, "-o", tmp_path / "out.ctm")
    assert (tmp_path / "out.ctm").read_text().startswith("rec 2 60.700 0.250 how ")
    record = json.loads(cli("decode", TIMED, "--segments", segments, "--json").stdout)
    assert (record["recording"], record["times"][0]) == ("rec", [60.7, 60.95])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("talk-1 rec 0", "line 1: expected utterance recording start end"),
        ("talk-1 rec 0 1\ntalk-1 rec 1 2", "line 2: the utterance 'talk-1' is listed twice"),
        ("talk-1 rec 2 1", "line 1: a segment cannot last from 2.0 to 1.0"),
        ("talk-1 rec x 1", "line 1: .*not a number"),
        ("talk-2 rec 0 1", "--segments does not list this utterance"),
    ],
)
def test_bad_segments(text, message, cli, tmp_path):
    result = cli("decode", TIMED, "--ctm", "--segments", saved(tmp_path, text))
    assert result.exit_code == 2
    assert re.search(message, result.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decode", DATA / "lattices/talk.slf", "--ctm"], "the evidence has no word times"),
        (["decode", DATA / "transcripts.jsonl", "--ctm"], "the evidence has no word times"),
        (["combine", *sorted(DATA.glob("systems/*")), "--ctm"], "the evidence has no word times"),
        (["decode", DATA / "slides.forest", "--ctm"], "word times need lattices"),
        (["decode", TIMED, "--times"], "only --ctm, --json and tables"),
        (["decode", TIMED, "--ctm", "--json"], "--ctm is a form of its own"),
    ],
)
def test_no_time_is_invented_and_no_flag_ignored(arguments, message, cli):
    result = cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_lattice_that_is_not_aligned_by_word_gets_a_warning(tmp_path):
    (lattice,) = fm.read(saved(tmp_path, "u \n0 1 a 0,0,\n1 2 b 0,0,1_1_1_1_1\n2 0,0,1_1\n\n"))
    with pytest.warns(fm.InputWarning, match="lattice-align-words"):
        choosing("a b", lattice)


def test_a_mixed_list_votes_and_the_lattice_gives_the_times():
    lattice, texts = sausage([{"a": 1}, {"b": 1}]), fm.Candidates([["a", "c"]])
    (decision,) = fm.decode(
        [lattice], mix=[[texts]], system_weights=[1, 3], rule="word-error", times=True
    )
    assert (decision.text, decision.times) == ("a c", ((0, 1), (1, 2)))
    assert decision.confidences == pytest.approx((1, 0.75))


def errors_by_sclite(cli, folder, references, *arguments):
    """Return the errors that sclite counts in the CTM, and those that we report."""
    if not shutil.which("sctk"):
        pytest.skip("NIST's sctk is not installed")
    stm = "".join(f"{key} 1 speaker 0 999 {text}\n" for key, text in references.items())
    lines = saved(folder, "".join(f"{text}\n" for text in references.values()))
    ctm, scoring = folder / "out.ctm", ("--references", lines, "--evaluate", "wer")
    report = cli("decode", *arguments, *scoring, "-o", ctm, "-j", 1).stderr
    command = ["sctk", "sclite", "-r", saved(folder, stm, "ref.stm"), "stm", "-h", ctm, "ctm"]
    done = subprocess.run([*command, "-o", "rsum", "stdout"], capture_output=True, text=True)
    assert done.returncode == 0
    assert all("ref file/channel 'u07'" in x for x in done.stderr.splitlines())  # it has no words
    (row,) = re.findall(r"\| Sum .*", done.stdout)
    _, words, _, _, _, _, errors, *_ = map(float, re.findall(r"-?[\d.]+", row))
    return errors, round(float(re.search(r"forestmbr +WER +([\d.]+)", report)[1]) * words / 100)


@pytest.mark.parametrize("rule", ["viterbi", "word-error"])
def test_sclite_counts_the_same_errors(rule, cli, tmp_path):
    chance, lattices, references = random.Random(0), [], {}
    for key in (f"u{n:02}" for n in range(30)):
        words = [f"w{chance.randrange(99)}" for _ in range(chance.randint(1, 12))]
        slots = [{w: 0.5, chance.choice(["", "x", "y"]): chance.uniform(0.1, 0.6)} for w in words]
        lattices.append(sausage(slots if key != "u07" else [{"": 1}], key))
        references[key] = " ".join(word for word in words if chance.random() < 0.9)
    fm.write(lattices, tmp_path / "all.ark")
    theirs, ours = errors_by_sclite(cli, tmp_path, references, tmp_path / "all.ark", "--rule", rule)
    assert theirs == ours > 30


def test_sclite_counts_the_same_errors_in_real_speech(cli, peer_data, tmp_path):
    folder = peer_data / "samples/htk"
    files = sorted(folder.glob("librivox-*.slf"))
    said = dict(
        x.split(" ", 1) for x in (folder / "librivox.transcripts.txt").read_text().splitlines()
    )
    weights = saved(tmp_path, "posterior 1\n", "weights")
    options = "--weights", weights, "--rule", "word-error"
    theirs, ours = errors_by_sclite(
        cli, tmp_path, {f.stem: said[f.stem] for f in files}, *files, *options
    )
    assert theirs == ours > 0


def test_mixed_systems_may_differ_in_frame_rate(cli, tmp_path):
    for frames in 10, 30:
        (tmp_path / f"{frames}").write_text(f"u1\n0 1 cat 1,1,{'_'.join('1' * frames)}\n1\n\n")
    mixed = "decode", tmp_path / "10", "--mix", tmp_path / "30", "--acoustic-scale", 1, "--ctm"
    assert "give --frame-shift for each" in cli(*mixed).stderr
    result = cli(*mixed, "--frame-shift", 0.03, "--frame-shift", 0.01)
    assert (result.stdout, result.stderr) == ("u1 1 0.000 0.300 cat 1.000000\n", "")


def test_an_empty_lattice_cannot_time_a_mixed_list(cli, tmp_path):
    (tmp_path / "a").write_text("u1\n0 1 cat 1,1,1_1\n1\n\nu2\n\n")
    (tmp_path / "b").write_text("u1 ||| cat ||| f=1 ||| -1\nu2 ||| dog ||| f=1 ||| -1\n")
    result = cli("decode", tmp_path / "a", "--mix", tmp_path / "b", "--ctm")
    assert "sentence u2: one system is empty here" in result.stderr
