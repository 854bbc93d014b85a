"""Weights as Moses and its tuning scripts write them."""

import pytest

import forestmbr as fm
from tests.formats.examples import saved

pytestmark = pytest.mark.filterwarnings("error")

LIST = "0 ||| a ||| LM0= -1 TM0= -10 -100 wt_a_1= 1 ||| 0\n"
DENSE = {"LM0": 1, "TM0_1": 2, "TM0_2": 3}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("LM0= 1\nTM0= 2\nTM0= 3\n", DENSE),
        ("TM0= 2\nLM0= 1\nUnknownWordPenalty0 UNTUNEABLE\nTM0= 3\n", DENSE),
        ("LM0= 1 TM0= 2 3\n", DENSE),
        ("TM0= 2\nTM0= 2\n", {"TM0_1": 2, "TM0_2": 2}),
        ("[weight-add]\nLM0= 1\n[weight]\nTM0= 9 9\n[weight-overwrite]\nTM0= 2 3\n", DENSE),
        ("wt_:~: 1\nwt_=~= 2\n", {"wt_:~:": 1, "wt_=~=": 2}),
        (
            "[weight-lr]\n2\n3\n[weight-d]\n1\n[weight-l]\n4\n[weight-generation]\n5\n"
            "[weight-i]\n6\n[ttable-limit]\n20\n[weight-t]\n7 8\n[weight-w]\n9\n",
            {"d_1": 1, "d_2": 2, "d_3": 3, "lm": 4, "g": 5, "I": 6, "tm_1": 7, "tm_2": 8, "w": 9},
        ),
    ],
)
def test_the_ways_of_writing_weights(text, expected, tmp_path):
    assert fm.read_weights(saved(tmp_path, text)) == expected


def test_a_weight_file_yields_to_the_ini(tmp_path):
    ini = saved(tmp_path, "[weight-file]\nsparse\n[weight]\nLM0= 1\nwt_a= 2\n", "moses.ini")
    with pytest.raises(fm.InputError, match=r"line 2: the \[weight-file\] sparse is neither"):
        fm.read_weights(ini)
    saved(tmp_path, "# tuned\nwt_a 9\nwt_b 3\n", "sparse")
    assert fm.read_weights(ini) == {"LM0": 1, "wt_a": 2, "wt_b": 3}


@pytest.mark.parametrize(
    ("features", "weights"),
    [
        ("d: 1 lm: 10 d: 100", "d: 2 4\nlm: 3"),
        ("1 10 100", "feature= 2 3 4"),
        ("1 10 s= 100", "feature= 2 3\ns 4"),
    ],
)
def test_repeated_and_missing_labels(features, weights, tmp_path):
    path = saved(tmp_path, f"0 ||| a ||| {features} ||| 0\n" * 2)
    assert next(fm.read(path, weights=saved(tmp_path, weights, "w"))).scores.tolist() == [432] * 2


@pytest.mark.parametrize(
    ("weights", "refused", "message"),
    [
        ("TM0= 1", True, "'TM0' has 2 values in sentence 0, but 1 weight$"),
        ("LM0= 1\nLM0= 2", True, "'LM0' has 1 value in sentence 0, but 2 weights"),
        ("TM0= 1 2 3", False, "'TM0' has 2 values in sentence 0, but 3 weights"),
        ("LM0= 1", False, "'TM0' of sentence 0 has no weight"),
        ("TM0= 1 2", False, "'LM0' of sentence 0 has no weight"),
        ("LM0 1\nTM0_0 1\nTM0_1 2", False, "count 'TM0' from _0"),
        ("TM0 1", False, "'TM0' has 2 values .* counts as zero"),
    ],
)
def test_the_wrong_number_of_weights(weights, refused, message, tmp_path):
    expect = pytest.raises(fm.InputError, match=message) if refused else pytest.warns(match=message)
    with expect:
        list(fm.read(saved(tmp_path, LIST), weights=saved(tmp_path, weights, "w")))


def test_several_files_are_merged(cli, tmp_path):
    path, dense = saved(tmp_path, LIST), saved(tmp_path, "LM0= 1\nTM0= 2 3\nwt_a= 7", "dense")
    sparse, other = saved(tmp_path, "wt_a_1 0.5", "sparse"), saved(tmp_path, "LM0 2", "other")
    assert next(fm.read(path, weights=[dense, sparse])).scores.tolist() == [-320.5]
    flags = "--rule", "viterbi", "--nbest", 1, "--weights", dense, "--weights"
    assert "-320.5" in cli("decode", path, *flags, sparse).stdout
    assert "'LM0' already has another weight" in cli("decode", path, *flags, other).stderr
    assert cli("decode", path, *flags, sparse, "-o", sparse).exit_code == 2
