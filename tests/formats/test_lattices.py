"""The four lattice formats, on random lattices and on files as people save them."""

import math
import random
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.formats.lattices import arcs
from forestmbr.formats.scan import source

EXAMPLES = Path(__file__).parents[2] / "data" / "lattices"
WORDS = ["a", "b", "#", "|||", "[1]", '"', "'em", "it's", "x\xa0y", "x\u2028y", "\\", "a=b"]
WORDS += ["1,5", "(", "語", "x\x85y", "'q'", "('a',0,1)"]


class Arc(NamedTuple):
    source: int
    target: int
    word: str
    acoustic: float
    lm: float


@st.composite
def lattices(draw):
    """Arcs that lead up from state 0 towards the last state. Some lead nowhere."""
    last = draw(st.integers(1, 5))
    score, word = st.integers(-40, 0).map(lambda n: n / 8), st.sampled_from(["", *WORDS])
    spans = [(0, draw(st.integers(1, last)))]
    for _ in range(draw(st.integers(0, 9))):
        start = draw(st.integers(0, last - 1))
        spans.append((start, draw(st.integers(start + 1, min(start + 2, last)))))
    return [Arc(*span, draw(word), draw(score), draw(score)) for span in spans], last


def enumerated(arcs, last, acoustic=1.0, lm=1.0, state=0):
    if state == last:
        return [((), 0.0)]
    return [
        ((arc.word,) * bool(arc.word) + words, acoustic * arc.acoustic + lm * arc.lm + score)
        for arc in arcs
        if arc.source == state
        for words, score in enumerated(arcs, last, acoustic, lm, arc.target)
    ]


def paths(lattice):
    return sorted((path.tokens, path.score) for path in fm.kbest(lattice))


def as_openfst(arcs, last):
    name = lambda state: 10**15 - 7 * state  # noqa: E731
    lines = [
        f"{name(a.source)} {name(a.target)} in {a.word or '<eps>'} {-a.acoustic - a.lm}\n"
        for a in arcs
    ]
    return "".join([lines[0], f"{name(last)}\n", *lines[1:]])


def as_kaldi(arcs, last):
    lines = [f"{a.source} {a.target} {a.word or '<s>'} {-a.lm},{-a.acoustic},1_2\n" for a in arcs]
    return f"key \n{''.join(lines)}{last}\n\n"


def as_slf(arcs, last):
    def escaped(word):
        word = word.replace("\\", "\\\\")
        return "\\" + word if word[0] in "'\"" and word != "'em" else word

    return "".join(
        [f"lmscale=1\nstart=0 end={last}\nN={last + 1} L={len(arcs)}\n"]
        + [f"I={node}\n" for node in reversed(range(last + 1))]
        + [
            f"J={j} S={a.source} E={a.target} W={escaped(a.word or '!NULL')} a={a.acoustic} "
            f"l={a.lm} # it's a comment\n"
            for j, a in enumerate(arcs)
        ]
    )


def as_plf(arcs, last):
    nodes = (
        tuple((a.word or "*EPS*", a.acoustic + a.lm, a.target - n) for a in arcs if a.source == n)
        for n in range(last)
    )
    return f"{tuple(nodes)!r}\n"


WRITERS = {"openfst": as_openfst, "kaldi": as_kaldi, "slf": as_slf, "plf": as_plf}
SAVINGS = [
    lambda text: text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", " \t\n"),
    lambda text: text.replace(" ", "\t"),
    lambda text: text.replace(" ", "   "),
    lambda text: text.rstrip("\n"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lattices")

    def read(text, *, table=None, **options):
        (folder / "in.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        if table is not None:
            options["symbols"] = folder / "table"
            options["symbols"].write_bytes(table.encode())
        return list(fm.read(folder / "in.txt", **options))

    return read


quiet = pytest.mark.filterwarnings("ignore::forestmbr.InputWarning")


@quiet
@pytest.mark.parametrize("format", WRITERS)
@given(lattice=lattices(), save=st.sampled_from(SAVINGS))
def test_random_lattices_are_recognised_and_read(read, format, lattice, save):
    (found,) = read(save(WRITERS[format](*lattice)))
    assert paths(found) == sorted(enumerated(*lattice))


@quiet
@pytest.mark.parametrize("format", ["kaldi", "slf"])
@given(lattice=lattices())
def test_weights_and_scales_rebalance(read, format, lattice):
    text, expected = WRITERS[format](*lattice), sorted(enumerated(*lattice, 0.25, 2))
    assert paths(*read(text, weights={"acoustic": 0.25, "lm": 2})) == expected
    assert paths(*read(text, acoustic_scale=0.25, lm_scale=2)) == expected


@quiet
@pytest.mark.parametrize("format", ["kaldi", "slf", "plf"])
@given(
    several=st.lists(lattices(), min_size=2, max_size=5), chunk=st.sampled_from([23, 150, 2**20])
)
def test_several_lattices_in_blocks_of_any_size(read, format, several, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_CHUNK_BYTES", chunk)
        found = read("".join(WRITERS[format](*lattice) for lattice in several))
    assert list(map(paths, found)) == [sorted(enumerated(*lattice)) for lattice in several]


@given(several=st.lists(lattices(), min_size=1, max_size=4))
def test_plf_lattices_keep_their_own_words_and_arc_numbers(read, several):
    found = read("".join(as_plf(*lattice) for lattice in several))
    for lattice, (given_arcs, _) in zip(found, several, strict=True):
        in_file = sorted(given_arcs, key=lambda arc: arc.source)
        assert set(lattice.words) == {word for words, _ in paths(lattice) for word in words}
        for path in fm.kbest(lattice):
            used = [in_file[edge] for edge in reversed(path.edges)]
            assert path.tokens == tuple(arc.word for arc in used if arc.word)
            assert path.score == sum(arc.acoustic + arc.lm for arc in used)


def test_the_examples_are_one_lattice():
    kaldi = {"symbols": EXAMPLES / "words.txt", "acoustic_scale": 0.1}
    (expected,) = fm.read(EXAMPLES / "talk.ark.txt", **kaldi)
    for name in "talk.att", "talk.slf", "talk.plf":
        found = paths(*fm.read(EXAMPLES / name))
        assert dict(found) == pytest.approx(dict(paths(expected)))
        assert len(found) == 12


@quiet
@pytest.mark.parametrize("name", ["talk.att", "talk.ark.txt", "talk.slf", "talk.plf"])
def test_damaged_files_give_lattices_or_the_error(read, name):
    rng, data = random.Random(5), (EXAMPLES / name).read_bytes()
    data *= 1 if name == "talk.att" else 3
    format = {"att": "openfst", "txt": "kaldi"}.get(name[-3:], name[-3:])
    pieces = [b"", b"\n", b" ", b"9" * 18, b"9" * 30, b"nan", b"-inf", b"1e999", b"\0", b"\r"]
    pieces += [
        b"\xff",
        b"\\",
        b"\\377",
        b"base=0\n",
        b"I=",
        b"p=1e99 ",
        *(bytes([b]) for b in b"(),'\"=#-0."),
    ]
    outcomes = set()
    for _ in range(400):
        damaged = data[: rng.randrange(len(data))] if rng.random() < 0.2 else data
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(damaged) + 1)
            damaged = damaged[:at] + rng.choice(pieces) + damaged[at + rng.randrange(3) :]
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            try:
                for lattice in read(damaged, format=format):
                    assert fm.inside_outside(lattice).log_z < math.inf
                outcomes.add("read")
            except fm.InputError as error:
                outcomes.add("two lines" if "\n" in str(error) else "refused")
    assert outcomes == {"read", "refused"}


NODES = "lmscale=1\nN=2 L=1\nI=0\nI=1\n"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 1 5 7\n1\n", {"acceptor": True}, {"5": -7}),
        ("0 1 5 7\n1\n", {"acceptor": False}, {"7": 0}),
        ("0 1 5 7\n1 2 6\n2 0.5\n", {}, {"5 6": -7.5}),
        ("0 1 a 0.5\n1\n", {}, {"a": -0.5}),
        ("0 1 a b\n1\n", {}, {"b": 0}),
        ("0 1 1\n1 2 0\n2 3 2\n3\n", {}, {"1 2": 0}),
        ("0 1 0\n1 2 a\n2\n", {}, {"0 a": 0}),
        ("0 1 a Infinity\n0 1 b\n1\n", {}, {"b": 0}),
        ("0 1 a\n1 3\n1 2\n", {}, {"a": -2}),
        ("5 1.5\n", {}, {"": -1.5}),
        ("0 1 2\n1 2 0\n2\n", {"table": "\ufeff- 0\r\n\r\n2 1\r\nb\t2"}, {"b": 0}),
        ("0 1 b\n1 2 -\n2\n", {"table": "- 0\nb 2\n"}, {"b": 0}),
        ("0 1 1999\n1\n", {"table": "<eps> 0\n1999 1\n"}, {"1999": 0}),
        ("k\n0 1 9 4 1,20\n1 2 9 0\n2 0.5,10\n", {"acoustic_scale": 0.1}, {"4": -4.5}),
        ("k\n0 1 9 4\n1\n", {}, {"4": 0}),
        ("7\n0 1 4 1,0,\n1\n", {}, {"4": -1}),
        ("k\n0 1 4 0,Infinity,\n0 1 5\n1\n", {"acoustic_scale": 0.0}, {"5": 0}),
        ("N=2 L=1\nI=0 W=a l=-1\nI=1 W=b l=-2\nJ=0 S=0 E=1\n.\n", {}, {"a b": -3}),
        ("NODES=2 LINKS=1\nI=0\nI=1 WORD=a\nJ=0 START=0 END=1 WORD=b language=-2\n", {}, {"b": -2}),
        (NODES + 'J=0 S=0 E=1 W="a # \\"b"\n', {}, {'a # "b': 0}),
        (NODES + "J=0 S=0 E=1 W='a b'\n", {}, {"a b": 0}),
        (NODES + "J=0 S=0 E=1 W=\\303\\251t\\303\\251\n", {}, {"été": 0}),
        ("base=10\n" + NODES + "J=0 S=0 E=1 a=-2\n", {}, {"": math.log(0.01)}),
        ("base=0\n" + NODES + "J=0 S=0 E=1 a=0.5\n", {}, {"": math.log(0.5)}),
        ("N=1 L=0\nI=0 W=a\n", {}, {"a": 0}),
        ("((('a',0.25,1),('b',0,1)),)", {"plf_scores": "probabilities"}, {"a": math.log(0.25)}),
        ("((('a',0.25,1),),)", {"plf_scores": "logs"}, {"a": 0.25}),
        ("((('a',-1),('b',-2)))", {}, {"a": -1, "b": -2}),
        ("((('a',-1,-2,1),),)", {"weights": {"lattice_1": 1, "lattice_2": 3}}, {"a": -7}),
    ],
)
def test_conventions(read, text, options, expected):
    found = {path.text: path.score for path in fm.kbest(*read(text, **options))}
    assert found == pytest.approx(expected)


@quiet
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0 1 5 7\n1\n", {}, "line 1: .*--acceptor or --transducer"),
        ("0 1 a\n1 2 a a 1\n", {}, "line 2: .* not an arc of an acceptor"),
        ("0 1 a\n1 0 b\n1\n", {}, "line [12]: this closes a cycle"),
        ("0 1 a\n1 2 b nan\n2\n", {}, "line 2: the score is NaN"),
        ("0 1 a\n1 2 b -Infinity\n2\n", {}, "line 2: the score is inf"),
        ("0 1 a\n1 2 a\n2 -3 b\n", {}, "line 3: '-3' is not a whole number"),
        ("0 1 1\n1 2 8\n2\n", {"table": "a 1\n"}, "line 2: the label '8' is not in"),
        ("0 1 1\n1\n", {"table": "a 1\nb 1\n"}, "table, line 2: .* repeats the number"),
        ("0 1 1\n1\n", {"table": "a b 1\n"}, "table, line 1: .* not a symbol and a number"),
        (b"\xd6\xfd\xb2\x7e\x06\0\0\0vector", {}, "fstprint"),
        (b"key \xd6\xfd\xb2\x7e\x06\0\0\0vector", {}, "lattice-copy"),
        ("k\n0 1 4 1,2,\n\n1 2 4 1,2,\n", {}, "line 4: .* where a key should"),
        ("k\n0 1 4 1,2,\n1 2 4 1.5\n", {}, "line 3: '1.5' is not a weight"),
        ("k\n0 1 4 1,5,2,5,\n", {}, "line 2: .* is not a weight"),
        ("k\n0 1 4 1,2,\n1\n", {"weights": {"lm": 1}, "lm_scale": 2.0}, "--weights replaces"),
        ("N=999999999999 L=1\nI=0\n", {}, "line 1: 999999999999 nodes are announced, but 1"),
        (NODES, {}, "line 2: 1 links are announced, but 0"),
        (NODES + "J=0 S=0 E=2\n", {}, "line 5: E=2 is an unknown node"),
        (NODES + "J=0 S=0\n", {}, "line 5: the link lacks E="),
        (NODES + "J=0 S=0 E=1 a=1 a=2\n", {}, "line 5: a= is given twice"),
        (NODES + "J=0 S=0 E=1 W=a b\n", {}, "line 5: expected name=value, not 'b'"),
        (NODES + "J=0 S=0 E=1 W=\\351\n", {}, "line 5: .* do not spell UTF-8"),
        ("N=2 L=0\nI=0\nI=0\n", {}, "line 3: node 0 is defined twice"),
        ("N=3 L=2\nI=0\nI=1\nI=2\nJ=0 S=0 E=1\nJ=1 S=0 E=2\n", {}, "2 nodes .* end="),
        ("lmscale=14\nN=1 L=0\nI=0\n", {"lm_scale": 12.0}, "line 1: .*--acoustic-scale 0.07143"),
        ("SUBLAT=x\n" + NODES, {}, "sub-lattices"),
        ("((('a',0.5,1),('b',0.5,1),),)", {}, "--plf-scores"),
        ("((('a',-1,-2,1),),)", {}, "--weights"),
        ("()\n((('a',-1,999999999999),),)", {}, "line 2: .* it must be 1 to 1"),
        ("((('a',-1,0),),)", {}, "the distance 0"),
        ("((('a',-1,1),),", {}, "truncated"),
        ("(" * 100_000, {"format": "plf"}, "truncated"),
        ("((('a',len('b'),1),),)", {"format": "plf"}, "expected an arc"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_faults_are_named(read, text, options, message):
    with pytest.raises(fm.InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("a \n\nb \n0 1 4\n1\n\nc\n", "abc"),
        ("()\n((('4',0,1),),)\n\n", "012"),
        ("U=a\nN=0 L=0\nU=b\nN=1 L=0\nI=0 W=4\nU=c\nN=0 L=0\n", "abc"),
    ],
)
@quiet
def test_empty_lattices_keep_their_place(read, text, ids):
    found = [(lattice.id, paths(lattice)) for lattice in read(text)]
    assert found == list(zip(ids, [[], [(("4",), 0)], []], strict=True))


@pytest.mark.parametrize(
    "text", ["((('a',0,1),),)\n\n\n\n\n((('b',0,1\n()\n", "k\n0 1 a\n1\n\nl\n0 x b\n\nm\n\n"]
)
def test_lattices_before_a_fault_are_yielded(tmp_path, text):
    (tmp_path / "in").write_text(text)
    found = fm.read(tmp_path / "in")
    assert paths(next(found)) == [(("a",), 0)]
    with pytest.raises(fm.InputError, match="line 6"):
        list(found)


@quiet
@given(several=st.lists(lattices(), min_size=3, max_size=5), stride=st.sampled_from([1, 10**16]))
def test_kaldi_states_in_any_order(read, several, stride):
    def renamed(arcs, last):
        name = [stride * (5 * state % 7) + 3 for state in [3, 4, 5, 6, 0, 1]]
        arcs = [arc._replace(source=name[arc.source], target=name[arc.target]) for arc in arcs]
        return as_kaldi(arcs, name[last])

    found = read("".join(renamed(*lattice) for lattice in several), weights={"lm": 1})
    assert list(map(paths, found)) == [sorted(enumerated(*each, 0, 1)) for each in several]


def test_an_archive_may_mix_both_kinds(read):
    found = read("a\n0 1 4\n1\n\nb\n0 1 9 5\n1\n\nc\n0 1 6\n1\n")
    assert [next(fm.kbest(lattice)).text for lattice in found] == ["4", "5", "6"]


def test_weights_keep_the_pronunciation_score(read):
    text = "lmscale=10 prscale=5 acscale=2\nN=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 a=-30 l=-2 r=-1\n"
    assert paths(*read(text)) == [((), (2 * -30 + 10 * -2 + 5 * -1) / 10)]
    assert paths(*read(text, weights={"acoustic": 0.2, "lm": 1})) == paths(*read(text))


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("k\n0 1 4 1,200,\n1\n", "--acoustic-scale", {"acoustic_scale": 1.0}),
        ("N=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 a=-200\n", "--acoustic-scale", {"scale": 0.1}),
        ("lmscale=8 wdpenalty=-4\nN=1 L=0\nI=0\n", "--word-reward -0.5", {"word_reward": -0.5}),
        ("((('a',0,1),),)\n\n", "the last line is blank", None),
        ("0 1 a\n0 2 b\n1\n", "line 2: state 2 .* truncated", None),
    ],
)
def test_warnings(read, text, message, remedy):
    with pytest.warns(fm.InputWarning, match=message):
        read(text)
    if remedy:
        with warnings.catch_warnings(action="error"):
            read(text, **remedy)


@pytest.mark.parametrize("name", ["talk.att", "talk.ark.txt", "talk.slf"])
def test_the_limit_on_arcs(monkeypatch, name):
    monkeypatch.setattr(arcs, "MAX_ARCS", 10)
    with pytest.raises(fm.InputError, match="at most 10 arcs"):
        list(fm.read(EXAMPLES / name))


def test_openfst_files_that_were_joined_are_pointed_out(read):
    with pytest.warns(fm.InputWarning, match="line 3: another lattice"):
        read("0 1 a\n1\n0 1 b\n1 2 c\n2\n")
