"""Round trips, the native formats' rules, and the files of each stored version."""

import math
import re
import struct
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from tests.formats.examples import STORED, SWAPPED, saved, scores_of
from tests.oracle import any_cases

AWKWARD = ("#", "|||", "|", "->", '"', "*", "\\", "@x=", "end", "a\u00a0b", "\u2028", "<s>", "[")
TEXTS = st.one_of(
    st.sampled_from([*AWKWARD, "[1]", "final", "a=b"]),
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=4),
)


def _again(items, suffix, **options):
    with tempfile.TemporaryDirectory() as folder:
        fm.write(items, Path(folder, "x" + suffix))
        return list(fm.read(Path(folder, "x" + suffix), **options))


def _derivations(item):
    return Counter(
        (d.tokens, round(d.score, 6), tuple(sorted(d.features.items()))) for d in fm.kbest(item)
    )


@pytest.mark.parametrize("suffix", [".forest", ".fmbr.gz", ".hypergraph"])
@given(case=any_cases(words=AWKWARD))
def test_a_forest_comes_back(suffix, case):
    forest = case.build()
    (again,) = _again(forest, suffix)
    assert _derivations(again) == _derivations(forest)


@given(any_cases())
def test_the_binary_format_keeps_ids_and_names(case):
    forest = fm.prune(case.build(id="é"), threshold=0.1)
    (again,) = _again(forest, ".fmbr")
    assert (again.id, list(again.edges())) == ("é", list(forest.edges()))
    assert list(again.node_names) == list(forest.node_names)
    for column in ("edges", "nodes"):
        first, second = (getattr(fm.inside_outside(f), column) for f in (again, forest))
        assert np.array_equal(first, second)


@pytest.mark.parametrize("suffix", [".forest", ".fmbr"])
@given(texts=st.lists(TEXTS, min_size=6, max_size=6, unique=True), as_lattice=st.booleans())
def test_any_string_can_be_a_word_name_label_or_id(suffix, texts, as_lattice):
    word, low, high, feature, label, id = texts
    values = {"score": -1.0, "features": {feature: 2.0}, "label": label}
    if as_lattice:
        builder = fm.LatticeBuilder()
        builder.add_arc(low, high, [word], **values)
        builder.add_final(high)
        forest = builder.build(low, id=id, units="text")
    else:
        builder = fm.ForestBuilder()
        builder.add_edge(builder.node(low), [word], **values)
        builder.add_edge(builder.node(high), [builder.node(low), word])
        forest = builder.build(builder.node(high), id=id, units="text")
    (again,) = _again(forest, suffix)
    assert (again.id, again.units, set(again.node_names)) == (id, "text", {low, high})
    assert list(again.edges()) == list(forest.edges())


@pytest.mark.parametrize("suffix", [".forest", ".fmbr"])
@given(texts=st.lists(st.one_of(TEXTS, st.text(" a\n")), max_size=3), source=TEXTS)
def test_lists_come_back_byte_for_byte(suffix, texts, source):
    numbers = np.arange(len(texts)) / 3
    lists = [
        fm.Candidates(texts, counts=numbers, source=source, fields={source: [None]}, id=source),
        fm.Candidates([[text] for text in texts if text], units="tokens"),
        fm.Candidates(texts, scores=-numbers, lengths=numbers, kind="distinct"),
    ]
    for again, item in zip(_again(lists, suffix), lists, strict=True):
        for name in ("id", "texts", "tokens", "units", "kind", "source", "fields"):
            assert getattr(again, name) == getattr(item, name)
        for name in ("scores", "counts", "lengths") if len(item) else ():
            assert np.array_equal(getattr(again, name), getattr(item, name))


def test_an_nbest_list_keeps_the_distribution_and_the_place_of_an_empty_list():
    lists = [
        fm.Candidates(["a |||", ""], scores=[-1, -2], features=[{"f": 1}, {}], id="0"),
        fm.Candidates([], id="1"),
        fm.Candidates(["a", "b"], counts=[3, 1], scores=[-9, -1], kind="samples", id="2"),
    ]
    again = _again(lists, ".nbest")
    assert [item.texts for item in again] == [item.texts for item in lists]
    assert _derivations(again[0]) == _derivations(lists[0])
    assert again[2].probabilities == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("name", ["version1.forest", "version1.fmbr"])
def test_version_1_can_be_read(name):
    forest, lattice, samples = fm.read(STORED / name)
    assert scores_of(forest) == SWAPPED
    assert [d.features for d in fm.kbest(forest)][1] == {"lm": -1, "odd name": 0.5}
    assert {edge.id: edge.label for edge in forest.edges()}[1] == "article"
    assert (lattice.id, scores_of(lattice)) == ("two words", {"Haus": -0.75})
    assert samples.texts == ("a house", "two\nlines ")
    assert (samples.source, samples.fields) == ("Ein Haus", {"tag": [1]})
    assert (samples.probabilities.tolist(), samples.lengths.tolist()) == ([0.75, 0.25], [3, 5])


@pytest.mark.parametrize("name", ["version1.forest", "version1.fmbr"])
def test_files_can_be_concatenated(name, tmp_path):
    assert len(list(fm.read(saved(tmp_path, (STORED / name).read_bytes() * 2)))) == 6


def test_the_example_from_the_talk():
    (forest,) = fm.read(Path(__file__).parents[2] / "data/slides.forest")
    log_z = fm.inside_outside(forest).log_z
    assert [round(math.exp(d.score - log_z), 2) for d in fm.kbest(forest)] == [0.4, 0.3, 0.3]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("forest\nS -> a\nS -> [N]\nend", r"line 4: the tail '\[N\]' is never defined"),
        ("forest\nroot S\nS -> [A]\nA -> [S]\nend", r"line \d: this closes a cycle"),
        ("forest\nS -> [S]\nend", "line 2: there is a cycle"),
        ("forest\nS -> a\nT -> b\nend", "line 2: the root could be 'S' or 'T'"),
        ("forest\nroot T\nS -> a\nend", "line 3: the root 'T' is never defined"),
        ("forest\nS -> a | nan\nend", "line 3: the score is NaN"),
        ("forest\nS -> a | lm=1\nend", "line 3: .*--weights"),
        ("forest\nS -> a | 1 2\nend", "line 3: after the score"),
        ("forest\nS -> a # b\nend", "line 3: '# b' could be words or a comment"),
        ('forest\nS -> "a\nend', "line 3: .* is not one string"),
        ('forest\nS -> ""\nend', "line 3: a word cannot be empty"),
        ("forest\nS a b\nend", "line 3: expected NODE ->"),
        ("forest\nunits words\nend", "line 3: units must be one of"),
        ("forest\nS -> a\n", "line 2: this forest has no 'end'"),
        ("lattice\n0 -> 1 a\nend", "line 2: .* no line 'final STATE'"),
        ("lattice\nstart 0\n0 -> 1 a\nfinal 2\nend", "line 5: no arc enters the state '2'"),
        ("S -> a", "line 2: expected forest, lattice or list"),
        ("forestmbr 3", "line 2: this release reads"),
    ],
)
def test_errors_in_native_text(body, message, tmp_path):
    with pytest.raises(fm.InputError, match=message):
        list(fm.read(saved(tmp_path, f"forestmbr 1\n{body}")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"\r\n\1\0\0\0", b"\r\n\3\0\0\0", "version 3"),
        (b'"rhs": 6', b'"rhs": 99999999999', "the limit is"),
        (b'"rhs": 6', b'"rhs": 500000000', "truncated, or a count is wrong"),
        (b'"rhs": 6', b'"rhs": -6', "list of columns"),
        (b'"words": ["', b'"words": [3, "', "its words"),
    ],
)
def test_lies_in_a_binary_file(old, new, message, tmp_path):
    data = (STORED / "version1.fmbr").read_bytes()
    assert old in data
    size = struct.pack("<I", struct.unpack_from("<I", data, 16)[0] + len(new) - len(old))
    data = (data[:16] + size + data[20:]).replace(old, new, 1)
    with pytest.raises(fm.InputError, match=message):
        list(fm.read(saved(tmp_path, data)))


@pytest.mark.parametrize("word", ["[1]", "a b"])
def test_a_refused_word_is_named_and_the_old_file_survives(word, tmp_path):
    path = saved(tmp_path, "old", "out.hypergraph")
    with pytest.raises(fm.InputError, match=re.escape(f"cannot carry the word {word!r}")):
        fm.write(fm.Candidates([[word]]), path)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_a_folder_gets_a_file_for_each_sentence(tmp_path):
    items = [fm.Candidates(["a"], id=id) for id in ("10", "9")]
    with pytest.raises(fm.InputError, match="one sentence a file"):
        fm.write(items, tmp_path / "both.hypergraph")
    fm.write(items, f"{tmp_path}/out/", format="hypergraph")
    assert [item.id for item in fm.read(tmp_path / "out")] == ["9", "10"]
    with pytest.raises(fm.InputError, match="two sentences have the id '10'"):
        fm.write(items * 2, tmp_path)
    with pytest.raises(fm.InputError, match="cannot name a file"):
        fm.write(fm.Candidates(["a"], id="a\nb"), tmp_path / "out")


def test_ids_that_are_paths_stay_inside_the_folder(tmp_path):
    fm.write([fm.Candidates(["a"], id=id) for id in ("../x", "/wav/y.mfc")], f"{tmp_path}/out/")
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.forest")}
    assert files == {"out/_._x.forest", "out/_wav_y.mfc.forest"}
    with pytest.raises(fm.InputError, match="two sentences"):
        fm.write([fm.Candidates(["a"], id=id) for id in ("a/b", "a_b")], tmp_path)


def test_a_rescored_marian_list_keeps_its_new_scores(tmp_path):
    path = saved(tmp_path, "0 ||| a ||| F0= -1 R2L= -4 ||| -1\n")
    (again,) = _again(fm.read(path, weights={"F0": 0.5, "R2L": 0.5}), ".nbest")
    assert (again.scores.tolist(), again.features.row(0)) == ([-2.5], {"F0": -1, "R2L": -4})
