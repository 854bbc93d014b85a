"""Users' own functions, rewards and matrices."""

import functools
import json
import sys
import warnings

import numpy as np
import pytest

import forestmbr as fm

TEXTS = ["a", "bbb", "cc", "a"]
MODULE = """
import forestmbr as fm

def near(hypothesis, *, source, offset=0, name: str = ""):
    return -abs(len(hypothesis) - len(source) - offset - len(name))

@fm.batched
def all_near(hypotheses, source, *, offset):
    return [near(text, source=source, offset=offset) for text in hypotheses]

def longer(hypothesis, evidence, *, flip=False):
    return (len(hypothesis) - len(evidence)) * (-1 if flip else 1)
"""


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_scores.py").write_text(MODULE)
    yield
    sys.modules.pop("own_scores", None)


@pytest.mark.usefixtures("own_module")
@pytest.mark.parametrize(
    ("spec", "printed"),
    [
        ("near", "a\n"),
        ("near:offset=1.9", "bbb\n"),
        ("near:offset=-1,name=07", "cc\n"),
        ("all_near:offset=1", "cc\n"),
        ("longer", "bbb\n"),
        ("longer:flip=false", "bbb\n"),
        ("longer:flip=true", "a\n"),
        ("longer:flop=true", "the metric longer has no option flop"),
        ("longer:flip", "NAME=VALUE"),
    ],
)
def test_options_follow_the_name(cli, spec, printed):
    record = json.dumps({"source": "s", "samples": TEXTS})
    result = cli("decode", "-", "--metric", f"py:own_scores.{spec}", stdin=record)
    assert printed in result.stderr if result.exit_code else printed == result.stdout


def test_a_function_of_one_text_is_called_once_for_each():
    @functools.lru_cache(maxsize=0)
    def reward(text):
        return len(text)

    assert fm.mbr(TEXTS, metric=reward).gains.tolist() == [1, 3, 2, 1]
    assert reward.cache_info().misses == 3


def test_a_required_source_is_given():
    def mixed(hypothesis, evidence, source):
        return 100 * len(hypothesis) + 10 * len(evidence) + len(source)

    assert fm.pairwise(["a"], ["bb"], metric=mixed, source="sss").item() == 123
    with pytest.raises(fm.InputError, match="needs the source"):
        fm.mbr(TEXTS, metric=mixed)
    with pytest.raises(fm.InputError, match=r"takes \(a, b, c\)"):
        fm.mbr(TEXTS, metric=lambda a, b, c: 0)


def test_whatever_takes_two_texts_still_gets_just_those():
    def three(own, other, weight):
        return weight * len(other)

    for function in (
        lambda own, other="": len(other),
        lambda *texts: len(texts[1]),
        lambda source, target: len(target),
        functools.wraps(three)(lambda *texts: three(*texts, 1)),
        functools.wraps(len)(lambda own, other: len(other)),
    ):
        with warnings.catch_warnings(action="error"):
            assert fm.pairwise(["a"], ["bb"], metric=function, source="sss").item() == 2
    for function in lambda h, source: len(source), lambda h, e, source="": len(e + source):
        with pytest.warns(fm.InputWarning, match="is not given the source"):
            assert fm.pairwise(["a"], ["bb"], metric=function, source="sss").item() == 2


def test_a_field_of_rewards(cli):
    record = json.dumps({"samples": TEXTS, "reward": [0.1, 0.2, 0.5, 0.3]})
    ranked = cli("decode", "-", "--metric", "field:reward", "--nbest", 3, stdin=record).stdout
    assert ranked == "0 ||| cc ||| 0.5\n0 ||| a ||| 0.3\n0 ||| bbb ||| 0.2\n"
    listed = fm.Candidates(TEXTS, fields={"reward": np.array([0, 2, 1, 0])})
    assert fm.mbr(listed, metric="chrf", shortlist="field:reward:1").text == "bbb"
    assert fm.mbr(["x"], hypotheses=listed, metric="field:reward").text == "bbb"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rewards": [1] * 4}, r"no field 'reward'.*'rewards'"),
        ({"reward": 1}, "a number for each of 4"),
        ({"reward": [1, 2]}, "a number for each of 4"),
        ({"reward": [1, None, 2, 3]}, "None for candidate 1"),
        ({"reward": [1, 2, np.nan, 3]}, "nan for candidate 2"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(fm.InputError, match=message):
        fm.mbr(fm.Candidates(TEXTS, fields=fields), metric="field:reward")


def test_a_computed_matrix_keeps_the_row_and_column_of_every_entry():
    matrix = np.random.default_rng(0).random((4, 3))
    evidence = fm.Candidates(["x", "y", "x"], counts=[1, 2, 5])
    for given in matrix, matrix.tolist():
        decision = fm.mbr(evidence, hypotheses=TEXTS, metric=given)
        np.testing.assert_allclose(decision.gains, matrix @ [1, 2, 5] / 8)
    with pytest.raises(fm.InputError, match=r"4 x 3 .* \(3, 4\)"):
        fm.mbr(evidence, hypotheses=TEXTS, metric=matrix.T)
    with pytest.raises(fm.InputError, match="shortlist does not apply"):
        fm.mbr(evidence, hypotheses=TEXTS, metric=matrix, shortlist="chrf:1")
    with pytest.raises(fm.InputError, match="a metric is a name"):
        fm.decode([TEXTS], metric=matrix)
