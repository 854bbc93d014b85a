import gzip
import lzma
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.formats.read import count_sentences
from forestmbr.formats.scan import source
from forestmbr.formats.scan.feature_fields import parse_features
from forestmbr.formats.scan.source import read_lines
from tests.formats.examples import EXAMPLES, WEIGHTS, saved, scores_of

FOREST, GRAPH = EXAMPLES["cdec-json"].data, EXAMPLES["moses-graph"].data


def test_a_folder_is_read_in_numeric_order_and_files_name_their_sentences(tmp_path):
    for name in ("10.json.gz", "2.json", "utt.1.json", ".hidden"):
        saved(tmp_path, FOREST, name)
    assert [forest.id for forest in fm.read(tmp_path, weights=WEIGHTS)] == ["2", "10", "utt.1"]
    assert count_sentences([tmp_path], None) == 3


def test_sentences_arrive_before_a_later_one_is_parsed(tmp_path):
    sentences = fm.read(saved(tmp_path, GRAPH + b"8 hyp=0 stack=0\n8 broken\n"))
    assert next(sentences).id == "7"
    with pytest.raises(fm.InputError, match=r"in\.txt, line 6: '8 broken'"):
        next(sentences)


def test_lines_and_sentences_may_cross_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_BYTES", 7)
    assert read_lines(saved(tmp_path, "é\u2028é é\r\n\r\n last")) == ["é\u2028é é", "", " last"]
    path = saved(tmp_path, GRAPH + GRAPH.replace(b"7 hyp", b"8 hyp") + b"\n8 hyp=x\n")
    sentences = fm.read(path)
    assert scores_of(next(sentences)) == EXAMPLES["moses-graph"].scores
    with pytest.raises(fm.InputError, match="line 10:"):
        next(sentences)


def test_a_start_state_may_name_its_best_successor(tmp_path):
    data = GRAPH.replace(b"stack=0", b"stack=0 forward=9 fscore=-1")
    assert [lattice.num_edges for lattice in fm.read(saved(tmp_path, data * 2))] == [5, 5]


def test_the_word_reward_comes_after_weights_and_scale(tmp_path):
    (forest,) = fm.read(saved(tmp_path, FOREST), weights={"tm": 4.0}, scale=0.5, word_reward=1.0)
    assert scores_of(forest) == {"b of a": 2.5, "c of a": 1.0}


@pytest.mark.parametrize(
    ("data", "message"), [(GRAPH, "has no features"), (FOREST, "the weights name no feature")]
)
def test_weights_that_do_nothing_are_reported(data, message, tmp_path):
    with pytest.warns(fm.InputWarning, match=message):
        list(fm.read(saved(tmp_path, data), weights={"other": 1.0}))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "the file is empty"),
        (b"", {"num_candidates": 2}, "the file is empty"),
        (GRAPH.replace(b"\n", b"\r"), {}, "line 1: .*carriage return"),
        (b"some\nwords\n", {}, "--format .* -n N"),
        (FOREST, {}, "features but no scores.*--weights"),
        (GRAPH, {"acoustic_scale": 0.1}, "--acoustic-scale does not apply"),
        (GRAPH, {"num_candidates": 2}, "--num-candidates does not apply.*--format text"),
        (GRAPH, {"scale": -1e200}, "the score is"),
        (gzip.compress(GRAPH)[:-12], {}, "truncated"),
        (lzma.compress(GRAPH)[:40] + bytes(200), {}, "cannot be read or decompressed"),
        (GRAPH.replace(b"out=c", b"out=\xe9"), {}, "line 4: this is not UTF-8"),
        (GRAPH.decode().encode("utf-16"), {}, "line 1: this is not UTF-8"),
        (GRAPH.replace(b"transition=-2", b"transition=nan"), {}, "line 4: the score is NaN"),
        (GRAPH.replace(b"transition=-2", b"transition=1_0"), {}, "line 4: '1_0' is not a number"),
        (GRAPH.replace(b"back=0", b"back=3"), {}, "line 2: back=3 is an unknown"),
        (GRAPH.replace(b"back=0", b"back=4"), {}, r"line \d: this closes a cycle"),
        (GRAPH.partition(b"\n")[2], {}, "line 1: expected a sentence's first line"),
        (GRAPH.replace(b"7 hyp=5", b"8 hyp=5"), {}, "line 4: .* lacks its first line"),
    ],
)
def test_errors_name_the_file_and_the_cause(data, options, message, tmp_path):
    with pytest.raises(fm.InputError, match=rf"^\S*in\.txt.*{message}"):
        list(fm.read(saved(tmp_path, data), **options))


def test_bad_arguments_fail_before_iteration(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        fm.read(tmp_path / "absent")
    with pytest.raises(fm.InputError, match="no files"):
        fm.read(tmp_path)
    with pytest.raises(fm.InputError, match="format must be one of"):
        fm.read("-", format="xml")
    with pytest.raises(fm.InputError, match="--scale must be a finite"):
        fm.read("-", scale=math.nan)


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 100)
    monkeypatch.setattr(source, "MAX_WHOLE_BYTES", 100)
    with pytest.raises(fm.InputError, match="line 2: a line may have at most 100 bytes"):
        read_lines(saved(tmp_path, "a\n" + "b" * 101))
    with pytest.raises(fm.InputError, match="at most 100 bytes"):
        list(fm.read(saved(tmp_path, FOREST), weights=WEIGHTS))
    with pytest.raises(fm.InputError, match="a forest may take at most 100 bytes"):
        list(fm.read(saved(tmp_path, "1 20\n20\n" + "a |||\n" * 20)))


def test_a_lattice_of_100_000_words(tmp_path):
    size = 100_000
    arcs = (
        f"0 hyp={i} stack={i} back={i - 1} score=0 transition=-0.5 "
        f"forward={i + 1 if i < size else -1} fscore=0 covered=0-0 out=w{i % 9}\n"
        for i in range(1, size + 1)
    )
    (lattice,) = fm.read(saved(tmp_path, "0 hyp=0 stack=0\n" + "".join(arcs)))
    fm.write(lattice, tmp_path / "long.forest")
    (again,) = fm.read(tmp_path / "long.forest")
    assert fm.inside_outside(again).log_z == -size / 2


def test_weights_in_the_styles_of_cdec_and_moses(tmp_path):
    text = "\ufeff# tuned\r\nLM\t0.5 # kept\n\nWP -1e-1\nTM0= 1 2\nd=3\nx = 4\na=b 5\nLM .5"
    expected = {"LM": 0.5, "WP": -0.1, "TM0_1": 1, "TM0_2": 2, "d": 3, "x": 4, "a=b": 5}
    assert fm.read_weights(saved(tmp_path, text)) == expected


def test_weights_are_found_in_a_moses_ini(tmp_path):
    text = "[mapping]\n0 T 0\n[feature]\nKENLM order=5\n[weight]\nLM0= 0.5\n[threads]\n4\n"
    assert fm.read_weights(saved(tmp_path, text)) == {"LM0": 0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1\nb\n", "line 2: expected a name and a weight"),
        ("a 1\nb 0,5\n", "line 2: '0,5' is not a number"),
        ("a nan\n", "line 1: .*finite"),
        ("a 1\na 2\n", "line 2: 'a' already has"),
        ("a=\n", "line 1: expected name=value"),
        ("# none\n", "no weights"),
    ],
)
def test_bad_weights(text, message, tmp_path):
    with pytest.raises(fm.InputError, match=message):
        fm.read_weights(saved(tmp_path, text))


_DECIMALS = st.one_of(
    st.builds("{}.{}".format, st.integers(-(10**9), 10**9), st.integers(0, 10**9)),
    st.floats(-1e300, 1e300).map(repr),
)


@given(st.lists(st.dictionaries(st.text("ab=é", min_size=1), _DECIMALS), max_size=4))
def test_feature_values_are_rounded_as_python_rounds_them(rows):
    fields = [" ".join(f"{name}={value}" for name, value in row.items()) for row in rows]
    features = parse_features(fields, str)
    assert [features.row(row) for row in range(len(features))] == [
        {name: float(value) for name, value in row.items()} for row in rows
    ]
