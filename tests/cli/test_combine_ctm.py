"""Reading CTM, and the vote among CTM files."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from benchmarks import speech
from benchmarks.voting import records
from forestmbr.formats.catalog import FORMATS
from forestmbr.formats.scan import source
from tests.formats.examples import saved
from tests.formats.test_every_format import FUZZ_ROUNDS, _mutated

SYSTEMS = sorted((Path(__file__).parents[2] / "data/ctm").glob("?.ctm"))
TEXTS = ["please hold the line", "thank you", "buy flour"]
needs_sctk = pytest.mark.skipif(not shutil.which("sctk"), reason="sctk is not installed")


def ctm(text, confidence="", start=0.0, key="r 1"):
    words = enumerate(text.split())
    return "".join(f"{key} {start + 0.4 * n:.2f} 0.4 {word} {confidence}\n" for n, word in words)


def files(folder, *contents):
    return [saved(folder, content, f"{n}.ctm") for n, content in enumerate(contents)]


def voted(folder, *contents, **options):
    (decision,) = fm.combine(files(folder, *contents), **options)
    return decision


def test_rows_may_stand_in_any_order_with_comments_and_fields_left_out(tmp_path):
    rows = ";; x\nr B 1 .5 d NA\nr A 2 1 b 1.0001\n\n; y\nq 1 0 0 @\nr A 0.5 1 a\nr B 0 1 c 0.25\n"
    lists = list(fm.read(saved(tmp_path, rows)))
    assert {each.id: each.texts for each in lists} == {"r-B": ("c d",), "r-A": ("a b",), "q": ("",)}
    assert lists[1].timings.spans.tolist() == [[0.5, 1.5], [2, 3]]
    found = [each.timings.confidences for each in lists[:2]]
    np.testing.assert_equal(found, [[0.25, np.nan], [np.nan, 1]])


ALTERNATION = """r 1 0 1 so
r 1 * * <ALT_BEGIN>
r 1 1 1 do
r 1 2 1 not
r 1 * * <ALT>
r 1 1 2 don't
r 1 * * <alt>
r 1 1 2 dont
r 1 * * <ALT_END>
r 1 * * <ALT_BEGIN>
r 1 * * <ALT>
r 1 3 1 uh
r 1 * * <ALT_END>
r 1 4 1 <ALTO>
"""


@pytest.mark.parametrize("chunk", [1, 30, 2**20])
def test_an_alternation_gives_its_first_reading(chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_BYTES", chunk)
    with pytest.warns(fm.InputWarning, match="line 2: .* first reading"):
        (listed,) = fm.read(saved(tmp_path, ALTERNATION))
    assert listed.texts == ("so do not <ALTO>",)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("r 1 0 1", "has 4 fields"),
        ("r 1 0 1 a 1 lex x y", "has 9 fields"),
        ("r 1 0,5 1 a", "'0,5' is not a number, as the start"),
        ("r 1 * * a", r"'\*' is not a number"),
        ("r 1 0 -1 a", "the duration is '-1'"),
        ("r 1 nan 1 a", "the start is 'nan'"),
        ("r 1 0 1 new york", "'york' is not a number, as the confidence"),
        ("r 1 * * <ALT>", "has no <ALT_BEGIN>"),
        ("r 1 * * <ALT_BEGIN>", "has no <ALT_END>"),
    ],
)
def test_a_bad_row_gets_its_line_and_cause(row, cause, tmp_path):
    paths = files(tmp_path, ctm("a"), f";; first\n{row}\n{ctm('a')}")
    for items in fm.combine(paths), fm.read(paths[1]):
        with pytest.raises(fm.InputError, match=f"1.ctm, line 2: .*{cause}"):
            list(items)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::forestmbr.InputWarning")
def test_a_damaged_file_votes_or_is_refused_with_its_line(tmp_path):
    # The readers' fuzzing has neither alternations nor the vote, whose kernels trust the times.
    rng, voted = random.Random(0), 0
    whole = SYSTEMS[0].read_bytes() + ALTERNATION.replace("r 1", "memo 1").encode()
    for _ in range(FUZZ_ROUNDS // 3):
        path = saved(tmp_path, data := _mutated(whole, rng), "damaged.ctm")
        try:
            fm.combine([path, *SYSTEMS[1:]], jobs=1).write(tmp_path / "out.ctm")
        except fm.InputError as error:
            message = str(error)
        else:
            message, voted = "", voted + 1
            for each in fm.read(tmp_path / "out.ctm", format="ctm"):
                assert (np.diff(each.timings.spans.ravel()) > -1e-5).all(), data
                assert (each.timings.confidences > 0).all(), data
        assert not message or re.fullmatch(rf"{re.escape(str(path))}, line \d+: .+", message), data
    assert 0 < voted < FUZZ_ROUNDS // 3


@pytest.mark.parametrize(
    ("rows", "warning"),
    [("r 1 0 1 a 0.5\nr 1 1 1 b -6.7", "no probability"), ("\nr 1 0 1 a NA lex x", "not kept")],
)
def test_what_is_not_used_is_named(rows, warning, tmp_path):
    with pytest.warns(fm.InputWarning, match=f"line 2: .*{warning}"):
        (listed,) = fm.read(saved(tmp_path, rows, "a.ctm"))
    assert np.isnan(listed.timings.confidences).all()


@pytest.mark.parametrize(
    ("head", "formats"),
    [
        ("7654 1 11.34 0.2 YES\n", ["ctm"]),
        (";; x\n7654 1 11 2 YES\n7654 1 13 1 NO\n", ["ctm"]),
        ("0 1 2 3 0.5\n1 2 2 3 0.5\n2\n", ["openfst"]),
        ("In 2019 5 10 people\ncame.\n", []),
        ("5 3 8 1 9 2\n4 4 2 7 1 3\n", []),
    ],
)
def test_it_claims_only_ctm(head, formats):
    assert [row.name for row in FORMATS.values() if row.opens(head.encode())] == formats


def test_recordings_join_by_name_and_channel_and_come_out_as_ctm(cli, tmp_path):
    result = cli("combine", *SYSTEMS)
    assert result.stderr == ""
    assert result.stdout.startswith("call A 0.520 0.300 please 0.99")
    assert [each.texts[0] for each in fm.read(saved(tmp_path, result.stdout))] == TEXTS
    assert cli("combine", *SYSTEMS, "--ids").stdout.splitlines()[1] == "call-B thank you"
    fm.combine(SYSTEMS).write(tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().splitlines() == TEXTS
    record = json.loads(cli("combine", *SYSTEMS, "--json").stdout.splitlines()[1])
    assert (record["recording"], record["channel"], record["times"][0]) == (
        "call",
        "B",
        [2.4, 2.74],
    )

    rows = [path.read_text().splitlines(keepends=True) for path in SYSTEMS]
    shuffled = ["".join(random.Random(0).sample(own, len(own))) for own in rows]
    unnamed = [saved(tmp_path, text, f"{n}.gz") for n, text in enumerate(shuffled)]
    assert cli("combine", *unnamed, "-j", 2).stdout == result.stdout


def test_standard_input_needs_its_format(cli):
    rows = SYSTEMS[0].read_text()
    assert "give --format ctm" in cli("combine", "-", stdin=rows).stderr
    assert cli("combine", "-", "--format", "text", stdin=rows).stdout == rows
    assert cli("combine", "-", *SYSTEMS[1:], stdin=rows).stdout == cli("combine", *SYSTEMS).stdout


@pytest.mark.parametrize("name", ["ref.stm", "ref.STM.gz", "ref.ctm"])
def test_references_with_times_are_not_taken_for_words(name, cli, tmp_path):
    rows = "call A s 0 2 please hold the line\ncall B s 2 3 thank you\nmemo 1 s 0 1 buy flour\n"
    result = cli("combine", *SYSTEMS, "--references", saved(tmp_path, rows, name))
    assert f"references cannot be {name[4:7].upper()}" in result.stderr


def test_mixing_says_that_confidences_do_not_vote():
    with pytest.warns(fm.InputWarning, match="confidences do not vote"):
        list(fm.combine(SYSTEMS[:2], mix=[SYSTEMS[2]]))


def test_confidences_and_weights_turn_the_vote(tmp_path):
    assert voted(tmp_path, ctm("yes"), ctm("no"), ctm("no")).text == "no"
    doubted = ctm("no", 0.3), ctm("no", 0.3), ctm("yes", 0.95)
    assert voted(tmp_path, *doubted).text == "yes"
    assert voted(tmp_path, *doubted, confidence_power=0).text == "no"
    with pytest.raises(fm.InputError, match="among CTM"):
        fm.word_error(["a", "b"], confidence_power=2)
    plain = ctm("no"), ctm("no so"), ctm("yes")
    assert voted(tmp_path, *plain, system_weights=[1, 1, 3]).text == "yes"
    assert voted(tmp_path, *plain, system_weights=[0, 1, 0]).times == ((0, 0.4), (0.4, 0.8))


@pytest.mark.parametrize("pause", [0, 5])
@pytest.mark.parametrize("late", [False, True])
def test_times_say_which_words_are_rivals(pause, late, tmp_path):
    # Each of two systems heard one of the first's words, and only the times say which.
    second = 0.4 + pause
    both = ctm("no") + ctm("no", start=second)
    decision = voted(tmp_path, both, *[ctm("no", start=second * late)] * 2)
    assert decision.times == (pytest.approx((second * late, second * late + 0.4)),)


@pytest.mark.parametrize("offset", [0, 30])
def test_a_long_recording_gets_the_vote_of_its_texts_even_if_a_clock_is_off(offset, tmp_path):
    truth = [f"w{random.Random(n).randrange(500)}" for n in range(1500)]
    texts = [["x" if n % 9 == 3 * s else word for n, word in enumerate(truth)] for s in range(3)]
    contents = [ctm(" ".join(text), start=offset * (s == 1)) for s, text in enumerate(texts)]
    assert voted(tmp_path, *contents).text.split() == truth


def test_times_place_a_system_that_heard_only_part_of_a_repetitive_recording(tmp_path):
    whole, part = ctm("a b c " * 400), ctm("a b c " * 100, start=240)
    decision = voted(tmp_path, whole, part, part)
    assert (len(decision.times), decision.times[0][0], decision.times[-1][1]) == (300, 240, 360)


def test_a_system_without_words_abstains_unless_most_have_none(tmp_path):
    shared = ctm("x", key="s 1")
    paths = files(tmp_path, shared, shared + ctm("a b") + ctm("uh", key="q 1"), shared + ctm("a"))
    with pytest.warns(fm.InputWarning, match="has no words for .* of 3: 'q 1'") as caught:
        found = {decision.id: decision.text for decision in fm.combine(paths)}
    assert (found, len(caught)) == ({"s": "x", "r": "a b", "q": ""}, 2)
    with pytest.warns(fm.InputWarning, match="0.ctm has no words"):
        assert voted(tmp_path, "", ctm("a b")).text == "a b"
    with pytest.raises(fm.InputError, match=r"shares no recording and channel.*'r A'.*'r 1'"):
        voted(tmp_path, ctm("a", key="r A"), ctm("a"), ctm("a"))


def test_case_and_characters(tmp_path):
    cased = ctm("go"), ctm("Stop"), ctm("STOP"), ctm("STOP"), ctm("go")
    assert voted(tmp_path, *cased).text == "STOP"
    assert voted(tmp_path, *cased[:3], cased[0], ignore_case=False).text == "go"
    chinese = "r 1 0 2 北京\nr 1 2 1 太\n", "r 1 0 1 北\nr 1 1 2 京大\n", "r 1 0 3 背景大\n"
    decision = voted(tmp_path, *chinese, by_character=True)
    assert (decision.text, decision.times) == ("北 京 大", ((0, 1), (1, 2), (2, 3)))


@pytest.mark.parametrize(
    "options",
    [{"rule": "mbr"}, {"rule": "fuse"}, {"by_spelling": False}, {"system_weights": "auto"}],
)
def test_other_rules_write_ctm_too(options, tmp_path):
    fm.combine(SYSTEMS, **options).write(tmp_path / "out")
    thanks = list(fm.read(tmp_path / "out"))[1]
    assert (thanks.id, thanks.texts) == ("call-B", ("thank you",))
    assert thanks.timings.spans[0] == pytest.approx([2.4, 2.74], abs=0.011)


def test_one_file_passes_through_decode_and_keeps_its_times_as_a_lattice(cli, tmp_path):
    again = saved(tmp_path, cli("decode", SYSTEMS[0], "--ctm").stdout)
    with pytest.warns(fm.InputWarning, match="confidences and channels are not written"):
        fm.write(fm.read(again), tmp_path / "a.forest")
    items = fm.read(SYSTEMS[0]), fm.read(again), fm.read(tmp_path / "a.forest")
    for given_, written, lattice in zip(*items, strict=True):
        assert written.texts == given_.texts
        assert written.timings.confidences == pytest.approx(given_.timings.confidences)
        times = fm.with_times(fm.viterbi(lattice), lattice).times
        assert np.array(times) == pytest.approx(given_.timings.spans)


ROW = st.tuples(st.integers(0, 40), st.integers(0, 20), st.sampled_from(["a", "an", "B", "b"]))
ROWS = st.lists(st.tuples(ROW, st.sampled_from(["", 0, 0.5, 1])), min_size=1, max_size=6)


@settings(max_examples=40)
@given(st.lists(ROWS, min_size=1, max_size=4))
def test_any_rows_give_ordered_times_and_useful_confidences(tmp_path_factory, systems):
    contents = [
        "".join(f"r 1 {a / 10} {b / 10} {word} {c}\n" for (a, b, word), c in rows)
        for rows in systems
    ]
    decision = voted(tmp_path_factory.mktemp("rows"), *contents)
    bounds = [time for span in decision.times for time in span]
    assert bounds == sorted(bounds)
    assert len(decision.times) == len(decision.confidences) == len(decision.text.split())
    assert all(0 < each < 1 for each in decision.confidences)


def test_agreement_raises_a_confidence_and_dissent_lowers_it(tmp_path):
    votes = ["a"] * 5, ["a"] * 3, ["a"], ["a", "a", "x"], ["a", "x", "y"]
    found = [voted(tmp_path, *(ctm(w, 0.8) for w in words)).confidences[0] for words in votes]
    assert found == sorted(set(found), reverse=True)
    assert found[2] == pytest.approx(0.8)


@needs_sctk
def test_nists_validator_accepts_it(tmp_path):
    fm.combine(SYSTEMS).write(tmp_path / "out.ctm")
    command = "sctk", "ctmValidator", "-i", tmp_path / "out.ctm"
    assert subprocess.run(command, capture_output=True, text=True).stdout.startswith("Validated")


@needs_sctk
@pytest.mark.usefixtures("peer_data")
def test_fewer_errors_and_better_confidences_than_rover_by_sclite(tmp_path):
    paths = speech.write_inputs(tmp_path, records("dev-other")[:200], 3, speech.plain)
    speech.seconds_of(speech.rover(paths, speech.ROVER["plain"], tmp_path / "rover.ctm"))
    fm.combine(paths).write(tmp_path / "ours.ctm")
    ours, theirs = (speech.sclite(tmp_path / f"{name}.ctm") for name in ("ours", "rover"))
    assert ours.errors.sum() < theirs.errors.sum()
    assert ours.entropies()[0] > max(theirs.entropies()[0], 0.2)
