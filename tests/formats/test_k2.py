"""k2's text, against the paths of the lattice that it was written from."""

import io
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from tests.formats.examples import saved, scores_of
from tests.formats.test_pieces import in_pieces

pytestmark = pytest.mark.filterwarnings("error")

ACCEPTOR = "0 1 1 -0.5\n0 1 2 -2\n1 2 0 -1\n2 3 -1 -0\n3\n"
COSTS = "0 1 1 0.5\n0 1 2 2\n1 2 0 1\n2 3 -1 0\n3\n"
PATHS = {"1": -1.5, "2": -3}
LAYOUTS = {
    "acceptor": lambda label, words: f"{label}",
    "transducer": lambda label, words: f"{label if label < 0 else 9} {label}",
    "ragged": lambda label, words: f"{label} [ {''.join(f'{word} ' for word in words)}]",
}
ARCS = st.tuples(st.integers(0, 3), st.lists(st.integers(0, 3), max_size=2), st.integers(-8, 0))


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.lists(st.lists(ARCS, min_size=1, max_size=2), min_size=1, max_size=3))
def test_every_path_is_read(tmp_path_factory, layout, slots):
    slots[-1] = [(-1, [*words, -1], score) for _, words, score in slots[-1]]
    text, paths = "", [((), 0)]
    for state, arcs in enumerate(slots):
        for label, words, score in arcs:
            text += f"{state} {state + 1} {LAYOUTS[layout](label, words)} {score / 4:g}\n"
        paths = [
            ((*before, *(words if layout == "ragged" else [label])), total + score / 4)
            for before, total in paths
            for label, words, score in arcs
        ]
    (lattice,) = fm.read(saved(tmp_path_factory.mktemp("k2"), f"{text}{len(slots)}\n"))
    expected = [(" ".join(str(w) for w in words if w > 0), total) for words, total in paths]
    assert sorted((d.text, d.score) for d in fm.kbest(lattice, 99)) == sorted(expected)


def test_the_other_sign(tmp_path):
    path = saved(tmp_path, COSTS)
    with pytest.warns(fm.InputWarning, match="--k2-weights costs"):
        assert scores_of(*fm.read(path)) == {"1": 1.5, "2": 3}
    assert scores_of(*fm.read(path, k2_weights="scores")) == {"1": 1.5, "2": 3}
    assert scores_of(*fm.read(path, k2_weights="costs")) == PATHS
    assert scores_of(*fm.read(path, format="openfst", acceptor=True)) == PATHS


def test_costs_of_which_some_are_negative(tmp_path):
    with pytest.warns(fm.InputWarning, match="--k2-weights costs"):
        list(fm.read(saved(tmp_path, COSTS.replace("0 1\n", "0 -1\n"))))


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_the_label_that_shows_it_may_come_late(separator, tmp_path, monkeypatch):
    arcs = "".join(f"{s} {s + 1} 0 -0.5\n{s} {s + 1} 5 -3\n" for s in range(4000))
    text = f"{arcs}4000 4001 -1 0\n4001\n".replace(" ", separator)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode())))
    )
    for items in fm.read("-"), in_pieces(saved(tmp_path, text, "in.gz")):
        assert fm.viterbi(next(items)).gain == -2000
    assert fm.viterbi(*fm.read(saved(tmp_path, f"{arcs}4000\n"))).gain == 12000


@pytest.mark.parametrize("read", [fm.read, in_pieces])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'k2.Fsa: {ACCEPTOR}properties_str = "Valid".\nlm: tensor([1,\n2\n])\n', {"in": PATHS}),
        (f'k2.Fsa: {ACCEPTOR}properties_str = "Valid".\n' * 2, {"0": PATHS, "1": PATHS}),
        (f"{ACCEPTOR}\n{ACCEPTOR}", {"0": PATHS, "1": PATHS}),
        (
            f"k2.FsaVec: \nFsaVec[0]: -1\nFsaVec[1]: FsaVec[2]: {ACCEPTOR}FsaVec[3]: "
            'properties_str = "Valid".',
            {"0": {}, "1": {}, "2": PATHS, "3": {}},
        ),
    ],
)
def test_what_print_writes(text, expected, read, tmp_path):
    assert {item.id: scores_of(item) for item in read(saved(tmp_path, text))} == expected


def test_which_label_has_the_words(tmp_path):
    table = saved(tmp_path, "<eps> 0\na 1\nb 2\nc 3\n", "words")
    path = saved(tmp_path, "0 1 1 2 [ 3 3 ] -1\n1 2 -1 -1 [ -1 ] 0\n2\n")
    with pytest.warns(fm.InputWarning, match="first list, or with --acceptor"):
        assert scores_of(*fm.read(path, symbols=table)) == {"c c": -1}
    assert scores_of(*fm.read(path, symbols=table, acceptor=True)) == {"a": -1}
    path = saved(tmp_path, "0 1 1 2 3 -1\n1 2 -1 -1 -1 0\n2\n")
    with pytest.warns(fm.InputWarning, match="first one"):
        assert scores_of(*fm.read(path, symbols=table)) == {"b": -1}


@pytest.mark.parametrize(
    ("text", "message"),
    [(ACCEPTOR[:-2], "line 4: .* truncated"), ("0 1 -1 0\n1 2 5 0\n2\n", "line 1: .* openfst")],
)
def test_what_k2_would_not_write(text, message, tmp_path):
    with pytest.raises(fm.InputError, match=message):
        list(fm.read(saved(tmp_path, text)))


@pytest.mark.parametrize("words", [["-1"], ["5", "-1"], ["-1", "a"]])
def test_the_word_minus_one_survives_openfst(words, tmp_path):
    fm.write(fm.Candidates([words], scores=[-2]).to_forest(), tmp_path / "out.att")
    assert scores_of(*fm.read(tmp_path / "out.att")) == {" ".join(words): -2}
