"""Word times: reading them, carrying them through transformations, and writing them."""

import math
import re
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.testing import lattices
from tests.formats.examples import STORED, saved
from tests.oracle import timed_lattices, timed_paths

pytestmark = pytest.mark.filterwarnings("ignore:.*acoustic")


def spoken(lattice):
    """Each word with its start and end, on any edge."""
    pairs = zip(lattice.edges(), lattice.times.round(6).tolist(), strict=True)
    return {(word, *time) for edge, time in pairs for word in edge.rhs if isinstance(word, str)}


COMPACT = "u \n0 1 a 0,1,7_7_7\n1 2 <eps> 0,1,5\n1 3 c 1,1,9_9_9\n2 3 b 0,1,8_8\n3 0,0,\n\n"
FRAMES = (
    "u \n0 4 7 a 0,1\n4 5 7 <eps>\n5 1 7 <eps>\n1 2 5 <eps> 0,1\n2 6 8 b 0,1\n6 3 8 <eps>\n"
    "1 7 9 c 1,1\n7 8 9 <eps>\n8 3 9 <eps>\n3\n\n"
)
LINKS = (
    "VERSION=1.0\nN=4 L=4\nI=0 t=0\nI=1 t=0.03\nI=2 time=0.04\nI=3 t=0.06\n"
    "J=0 S=0 E=1 W=a\nJ=1 S=1 E=2 W=!NULL\nJ=2 S=2 E=3 W=b\nJ=3 S=1 E=3 W=c\n"
)
NODES = (
    "VERSION=1.0\n{}\nN=4 L=3\nI=0 t=0 W={}\nI=1 t=1 W=a\nI=2 t=3 W=b\nI=3 t=6 W=!NULL\n"
    "J=0 S=0 E=1\nJ=1 S=1 E=2\nJ=2 S=2 E=3\n"
)
ENDS, STARTS = {("a", 0, 1), ("b", 1, 3)}, {("a", 1, 3), ("b", 3, 6)}


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("text", [COMPACT, FRAMES, LINKS])
def test_times_are_read(text, copies, tmp_path):
    found = list(map(spoken, fm.read(saved(tmp_path, text * copies))))
    assert found == [{("a", 0, 0.03), ("b", 0.04, 0.06), ("c", 0.03, 0.06)}] * copies


def test_the_frame_shift(tmp_path):
    (lattice,) = fm.read(saved(tmp_path, COMPACT), frame_shift=0.03)
    assert ("b", 0.12, 0.18) in spoken(lattice)
    with pytest.raises(fm.InputError, match="is in seconds"):
        fm.read(saved(tmp_path, COMPACT), frame_shift=30)


@pytest.mark.parametrize(
    ("header", "first", "option", "expected"),
    [
        ("", "!NULL", None, ENDS),
        ("start=0 end=3", "!NULL", None, ENDS),
        ("start=0 end=3", "!SENT_START", None, STARTS),
        ("start=0 end=3 base=1.0001", "!NULL", None, STARTS),
        ("start=0 end=3", "!SENT_START", "ends", ENDS),
        ("", "!NULL", "starts", STARTS),
        ("tscale=0.5", "!NULL", None, {("a", 0, 0.5), ("b", 0.5, 1.5)}),
    ],
)
def test_a_node_s_time_in_each_dialect(header, first, option, expected, tmp_path):
    (lattice,) = fm.read(saved(tmp_path, NODES.format(header, first)), node_times=option)
    assert spoken(lattice) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COMPACT.replace("9_9_9", "9"), r"line \d: paths reach one state after different numbers"),
        (LINKS.replace("0.03", "0.3"), "line 8: time runs backwards"),
        (LINKS.replace("t=0.06", "t=inf"), r"line \d+: time runs backwards or is out of range"),
        (LINKS.replace("t=0.06", "t=1e30"), r"line \d+: time runs backwards or is out of range"),
    ],
)
def test_a_lattice_with_senseless_times_is_read_without_them(text, message, tmp_path):
    with pytest.warns(fm.InputWarning, match=message):
        (lattice,) = fm.read(saved(tmp_path, text))
    assert lattice.times is None
    assert {path.text for path in fm.kbest(lattice)} == {"a b", "a c"}


def test_a_link_that_runs_just_backwards_takes_no_time(tmp_path):
    (lattice,) = fm.read(saved(tmp_path, LINKS.replace("0.04", "0.07")))
    assert spoken(lattice) == {("a", 0, 0.03), ("b", 0.07, 0.07), ("c", 0.03, 0.06)}


def test_an_archive_may_mix_timed_and_untimed_lattices(tmp_path):
    untimed = re.sub(r",[\d_]+\n", ",\n", COMPACT)
    found = list(fm.read(saved(tmp_path, untimed + COMPACT + "empty \n\n" + COMPACT)))
    assert [each.times is None for each in found] == [True, False, True, False]
    fm.write(found, tmp_path / "all.fmbr")
    fm.write(found, tmp_path / "all.forest")
    for name in "all.fmbr", "all.forest":
        assert list(map(timed_paths, fm.read(tmp_path / name))) == list(map(timed_paths, found))


@pytest.mark.parametrize("suffix", [".forest", ".fmbr", ".slf", ".ark"])
@settings(max_examples=40)
@given(lattice=timed_lattices())
def test_every_path_keeps_its_times_in_a_file(suffix, lattice, tmp_path_factory):
    path = tmp_path_factory.mktemp("times") / f"out{suffix}"
    fm.write(lattice, path)
    assert timed_paths(*fm.read(path)) == timed_paths(lattice)


@pytest.mark.parametrize("suffix", [".slf", ".ark"])
@settings(max_examples=40)
@given(lattice=lattices(words=["a", "7", "0", "'em", 'x="y"', "é\\"]))
def test_an_untimed_lattice_keeps_its_paths(suffix, lattice, tmp_path_factory):
    path = tmp_path_factory.mktemp("times") / f"out{suffix}"
    with warnings.catch_warnings(action="ignore"):  # of features that the formats lack
        fm.write(lattice, path)
    assert timed_paths(*fm.read(path)) == timed_paths(lattice)


def test_kaldi_s_numbers_come_with_a_symbol_table(tmp_path):
    (lattice,) = fm.read(saved(tmp_path, COMPACT))
    fm.write(lattice, tmp_path / "out.ark", symbols=tmp_path / "words.txt")
    assert not re.search("[a-c]", (tmp_path / "out.ark").read_text())
    again = fm.read(tmp_path / "out.ark", symbols=tmp_path / "words.txt")
    assert timed_paths(*again) == timed_paths(lattice)


@pytest.mark.parametrize(
    ("suffix", "start"), [(".forest", b"forestmbr 1\n"), (".fmbr", b"\x89forestmbr\r\n\1\0\0\0")]
)
def test_a_file_without_times_stays_at_version_1(suffix, start, tmp_path):
    fm.write(fm.read(STORED / f"version1{suffix}"), path := tmp_path / f"out{suffix}")
    assert path.read_bytes().startswith(start)
    assert path.read_bytes().count(b"forestmbr") == 1


@pytest.mark.parametrize("name", ["version2.forest", "version2.fmbr"])
def test_version_2_can_be_read(name):
    (lattice,) = fm.read(STORED / name)
    assert spoken(lattice) == {("a", 0, 0.25), ("b", 0.5, 1), ("c", 0.25, 1)}


@pytest.mark.parametrize("values", ["@start=2 @end=1", "@start=1", "@start=-1 @end=1"])
def test_a_senseless_time_in_native_text(values, tmp_path):
    text = f"forestmbr 2\nlattice\n0 -> 1 a | {values}\nfinal 1\nend\n"
    with pytest.raises(fm.InputError, match="line 3: a time runs from a start to an end"):
        list(fm.read(saved(tmp_path, text)))


@settings(max_examples=40)
@given(timed_lattices(), timed_lattices(), st.floats(0, 1))
def test_transformations_keep_times(one, other, threshold):
    paths = timed_paths(one)
    assert set(timed_paths(fm.prune(one, threshold))) <= set(paths)
    assert timed_paths(fm.union([one, other], normalize=False)) == sorted(
        paths + timed_paths(other)
    )
    upper = [(tuple((w.upper(), *time) for w, *time in words), score) for words, score in paths]
    assert timed_paths(fm.rewrite(one, str.upper)) == upper
    assert timed_paths(one.scaled(1.0).with_word_reward(0.0)) == paths


@pytest.mark.parametrize(
    ("units", "pieces"), [("sentencepiece", ["▁a", "b", "▁cd"]), ("bpe", ["a", "b@@", "cd@@"])]
)
@settings(max_examples=40)
@given(data=st.data())
def test_a_joined_word_lasts_from_its_first_piece_to_its_last(units, pieces, data):
    lattice, expected = data.draw(timed_lattices(words=pieces, units=units)), []
    for path, score in timed_paths(lattice):
        words, continued = [], False
        for piece, start, end in path:
            if words and (continued if units == "bpe" else piece[0] != "▁"):
                before, start, _ = words.pop()
                piece = before + piece
            words.append((piece.strip("▁@"), start, end))
            continued = piece.endswith("@@")
        expected.append((tuple(words), score))
    assert timed_paths(fm.join_subwords(lattice)) == sorted(expected)


@pytest.mark.filterwarnings("ignore::forestmbr.InputWarning")
@pytest.mark.parametrize("suffix", [".slf", ".ark"])
def test_real_lattices_survive_both_writers(suffix, peer_data, tmp_path):
    folder, path = peer_data / "samples", tmp_path / f"out{suffix}"
    names = "htk/AMI-3E0501_u3005_137775_137928.lat.gz", "htk/librivox-0920.slf"
    for name in *names, "kaldi/kws.lattice.ark.txt":
        lattice = next(iter(fm.read(folder / name, weights={"acoustic": 0.05, "lm": 1})))
        fm.write(lattice, path)
        (again,) = fm.read(path, **({"acoustic_scale": 0.05} if suffix == ".ark" else {}))
        assert spoken(again) == spoken(lattice)
        assert math.isclose(fm.inside_outside(again).log_z, fm.inside_outside(lattice).log_z)
