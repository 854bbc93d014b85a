"""PLF arcs that name their features."""

import math

import pytest

import forestmbr as fm
from tests.formats.examples import saved, scores_of
from tests.formats.test_pieces import in_pieces

WEIGHTS = {"am": 1, "l(m), 'x'": 10, "lattice_1": 1, "lattice_2": 100, "s": 10}


@pytest.mark.parametrize("read", [fm.read, in_pieces])
@pytest.mark.parametrize(
    "line",
    [
        r"""((('a',{'am':-1,'l(m), \'x\'':-2},2),('{=',{'am':-3},1),),(('c',{},1),),)""",
        """((("a", {"am": -1e0, "s": -2, }, 2), (u'{=', {u'am': -3})), (('c', { }, 1),))""",
        "((('a',-1,s=-2,2),('{=',-3,1),),(('c',0,other=5,1),),)",
        "((('a',{'am':-21},2),('{=',-3,1),),(('c',0,0,1),),)",
    ],
)
def test_the_dialects(line, read, tmp_path):
    path = saved(tmp_path, f"{line}\n((('d',-4,1),),)\n()\n")
    found = list(map(scores_of, read(path, weights=WEIGHTS)))
    assert found == [{"a": -21, "{= c": -3}, {"d": -4}, {}]


@pytest.mark.parametrize(("arc", "score"), [("-1", -2), ("-1,-2", -22), ("{'Feature_1':-1}", -10)])
def test_cdec_s_names_for_unnamed_scores(arc, score, tmp_path):
    path = saved(tmp_path, f"((('a',{arc},1),),)")
    assert scores_of(*fm.read(path, weights={"Feature_0": 2, "Feature_1": 10})) == {"a": score}


def test_moses_takes_the_log_of_dense_scores_only(tmp_path):
    path = saved(tmp_path, "((('a',0.5,s=2,1),('b',0,1),),)")
    (lattice,) = fm.read(path, weights=WEIGHTS, plf_scores="probabilities")
    assert scores_of(lattice) == {"a": 20 + math.log(0.5)}


@pytest.mark.parametrize(
    ("arc", "weights", "message"),
    [
        ("{'am':-1},1", None, "--weights"),
        ("{'am' -1},1", WEIGHTS, "expected {'name': value"),
        ("{'am':x},1", WEIGHTS, "'x' is not a number"),
        ("{'am':nan},1", WEIGHTS, "must be finite"),
    ],
)
def test_errors(arc, weights, message, tmp_path):
    with pytest.raises(fm.InputError, match=f"line 1: .*{message}"):
        list(fm.read(saved(tmp_path, f"((('a',{arc}),),)"), weights=weights))
