"""What holds for each row of the format table."""

import gzip
import os
import random
import re
import warnings
from codecs import BOM_UTF8

import pytest

import forestmbr as fm
from forestmbr.formats.catalog import FORMATS
from tests.formats.examples import EXAMPLES, examples_with, scores_of

FUZZ_ROUNDS = int(os.environ.get("FORESTMBR_FUZZ_ROUNDS", "300"))
TEXTUAL = [name for name, example in EXAMPLES.items() if example.is_text]


def _tabs_between_fields(data):
    if data.startswith((b"{", b"(")) or b"\n" not in data.strip():
        return data.replace(b", ", b",\t")
    return re.sub(rb"(?<!\ba) ", b"\t", data)


RESAVINGS = {
    "as is": lambda data: data,
    "gzip": gzip.compress,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda data: BOM_UTF8 + data,
    "no final newline": lambda data: data.rstrip(b"\n"),
    "trailing blanks": lambda data: data.replace(b"\n", b" \t\n"),
    "tabs": _tabs_between_fields,
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.filterwarnings("error")
def test_is_recognised_and_read(name, tmp_path):
    example = EXAMPLES[name]
    recognised = [row.name for row in FORMATS.values() if row.opens(example.data)]
    assert recognised == ([] if FORMATS[name].opening is None else [name])
    assert scores_of(example.read(tmp_path)[0]) == example.scores


@pytest.mark.parametrize("change", RESAVINGS)
@pytest.mark.parametrize("name", TEXTUAL)
def test_the_way_of_saving_changes_nothing(name, change, tmp_path):
    example = EXAMPLES[name]
    item = example.read(tmp_path, RESAVINGS[change](example.data))[0]
    found = scores_of(item)
    if name == "text":  # a line's blanks belong to its text
        found = {text.rstrip(): score for text, score in found.items()}
    assert found == example.scores


CANNOT_CARRY = {("cdec-json", "|||"), ("hypergraph", "[1]")}


@pytest.mark.parametrize(
    "word", ["#", "|||", "[1]", '"', 'x"y', "a\u00a0b", "a\u2028b", "\x85", "x=y", ":", "->", "|"]
)
@pytest.mark.parametrize("name", [n for n in examples_with("b") if n not in ("slf", "plf")])
def test_an_awkward_word_is_kept_or_refused(name, word, tmp_path):
    example = examples_with(word)[name]
    if word == "|||" and name in ("joshua", "unscored"):  # there it always opens a field
        with pytest.raises(fm.InputError, match="line 2: expected id"):
            example.read(tmp_path, example.data.replace(b"|||\n", b"||| x\n"), format=name)
    elif (name, word) in CANNOT_CARRY:
        with pytest.raises(fm.InputError, match=re.escape(word)):
            example.read(tmp_path, format=name)
    else:
        assert scores_of(example.read(tmp_path, format=name)[0]) == example.scores


_FRAGMENTS = [
    *b"nan inf -inf -1 0 1e999 1e308 99999999999 2147483647 null true".split(),
    *b'[] {} ||| [9] " \\ \\ud800 = | #'.split(),
    *(b"", b" ", b"\n", b"\r", b"\0", b"\xff", b"9" * 5000, b"[" * 5000, "٣".encode()),
    *(b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\x00\x00\x00\x80", b"\x00\x00\x00\x10"),
]


def _mutated(data, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, fragment = rng.randrange(len(data) + 1), rng.choice(_FRAGMENTS)
        tokens = list(re.finditer(rb'"[^"\n]*"|[-\w.]+', data))
        lines = data.splitlines(keepends=True)
        way = rng.randrange(7) if tokens else 0
        if way == 0:
            data = data[:at] + fragment + data[at:]
        elif way == 1:
            data = data[:at] + fragment[:8] + data[at + len(fragment[:8]) :]
        elif way == 2:
            data = data[:at] + bytes([rng.choice([0, 1, 2, rng.randrange(256)])]) + data[at + 1 :]
        elif way == 3:
            data = data[:at] + data[at + rng.randrange(1, 12) :]
        elif way == 4:
            lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
            data = b"".join(lines)
        else:
            token = rng.choice(tokens)
            other = fragment if way == 5 else rng.choice(tokens)[0]
            data = data[: token.start()] + other + data[token.end() :]
    return data


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_read_or_refused_in_one_line(name, tmp_path):
    example, rng = EXAMPLES[name], random.Random(name)
    cuts = [example.data[:size] for size in range(0, len(example.data), 3)]
    refused = 0
    for data in cuts + [_mutated(example.data, rng) for _ in range(FUZZ_ROUNDS)]:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", fm.InputWarning)
            try:
                items, message = example.read(tmp_path, data, format=rng.choice([name, None])), ""
            except fm.InputError as error:
                items, message = [], str(error)
            except Exception as error:
                error.add_note(repr(data[:2000]))
                raise
        assert not message or (message.startswith(str(tmp_path)) and "\n" not in message), data
        refused += bool(message)
        for item in items:  # kernels trust whatever a reader lets through
            forest = item if isinstance(item, fm.Forest) else item.to_forest()
            assert len(fm.inside_outside(forest).edges) <= 2 * len(data) + 2
            assert all(len(edge.rhs) <= len(data) for edge in forest.edges())
    assert refused


@pytest.mark.parametrize("name", ["cdec-json", "cdec-binary", "native-binary"])
def test_every_truncation_is_noticed(name, tmp_path):
    example = EXAMPLES[name]
    whole = example.data.rstrip(b"\n")
    for size in range(40, len(whole)):
        with pytest.raises(fm.InputError, match=r"truncated|not a whole"):
            example.read(tmp_path, whole[:size], format=name)


@pytest.mark.parametrize("name", ["hypergraph", "moses-graph", "moses-chart"])
def test_missing_last_lines_are_noticed(name, tmp_path):
    example = EXAMPLES[name]
    with pytest.raises(fm.InputError, match=r"line \d+: .*truncated"):
        example.read(tmp_path, b"".join(example.data.splitlines(keepends=True)[:2]), format=name)
