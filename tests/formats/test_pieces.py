"""Cutting a file and parsing each piece must give what reading it whole gives."""

import gzip
import io
import pickle
import re
from codecs import BOM_UTF8

import pytest

import forestmbr as fm
from forestmbr.formats.catalog import FORMATS
from forestmbr.formats.native import text as native
from forestmbr.formats.pieces import read_pieces
from forestmbr.formats.read import checked_options
from forestmbr.formats.scan import source
from tests.formats.examples import EXAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::forestmbr.InputWarning")

CUTTERS = [name for name, row in FORMATS.items() if hasattr(row.module, "cut") and name != "json"]
RESAVINGS = {
    "as is": lambda data: data,
    "gzip": gzip.compress,
    "Windows": lambda data: BOM_UTF8 + data.replace(b"\n", b"\r\n"),
    "no final newline": lambda data: data.rstrip(b"\n"),
    "trailing blanks": lambda data: data.replace(b"\n", b" \t\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
}


def in_pieces(path, **keywords):
    options = checked_options(keywords.pop("format", None), **keywords)
    for piece in read_pieces([str(path)], None, options, strict=True):
        yield pickle.loads(pickle.dumps(piece, 5)).parse(options)


def outcome(items):
    """The items as native text, or the place of the error."""
    stream = io.BytesIO()
    try:
        native.write(items, stream)
    except fm.InputError as error:
        return str(error).partition(": ")[0]
    return stream.getvalue()


def three_sentences(name):
    data = EXAMPLES[name].data.rstrip(b"\n") + b"\n" * (1 + (name == "kaldi"))
    numbered = FORMATS[name].counts_from == 0
    return b"".join(
        re.sub(rb"(?m)^\d+", b"%d" % number, data) if numbered else data for number in (0, 1, 10)
    )


@pytest.mark.parametrize("name", FORMATS)
def test_every_format(name, tmp_path):
    example, path = EXAMPLES[name], tmp_path / "7.txt.gz"
    path.write_bytes(gzip.compress(example.data))
    expected = outcome(fm.read(path, **example.options))
    assert isinstance(expected, bytes)
    assert outcome(in_pieces(path, **example.options)) == expected


@pytest.mark.parametrize("chunk", [7, 2**20])
@pytest.mark.parametrize("change", RESAVINGS)
@pytest.mark.parametrize("name", CUTTERS)
def test_several_sentences_however_saved(name, change, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_BYTES", chunk)
    options, path = EXAMPLES[name].options, tmp_path / "7.txt"
    path.write_bytes(RESAVINGS[change](three_sentences(name)))
    if change == "as is":
        assert len(list(fm.read(path, **options))) >= 3
    assert outcome(in_pieces(path, **options)) == outcome(fm.read(path, **options))


@pytest.mark.parametrize("name", CUTTERS)
def test_an_error_names_its_line_and_spoils_one_sentence(name, tmp_path):
    options, path = checked_options(None, **EXAMPLES[name].options), tmp_path / "7.txt"
    data = three_sentences(name)
    path.write_bytes(data.rstrip(b"\n") + b" \xff\n")
    *good, bad = read_pieces([str(path)], name, options, strict=True)
    assert len([piece.parse(options) for piece in good]) >= 2
    line = data.rstrip(b"\n").count(b"\n") + 1
    with pytest.raises(fm.InputError, match=f"7.txt, line {line}: this is not UTF-8"):
        bad.parse(options)


@pytest.mark.parametrize("ids", ["0 1 2 1", "a b a", "5 7 6 7", "1 01 1"])
def test_an_id_may_not_return(ids, tmp_path):
    path = tmp_path / "in.nbest"
    path.write_text("".join(f"{id} ||| a ||| f= 1 ||| 0\n" for id in ids.split()))
    with pytest.raises(fm.InputError, match=f"line {len(ids.split())}: .* appears again"):
        list(in_pieces(path))


@pytest.mark.parametrize(
    "pattern",
    [
        "samples/htk/*.slf",
        "samples/htk/*.lat.gz",
        "samples/kaldi/*lat.txt",
        "samples/marian/*b?.nbest",
        "samples/plf/*.plf",
        "samples/sockeye/*.jsonl",
        "smt/moses/nbest100.txt.gz",
        "smt/moses/search_graph/1?.*",
        "smt/moses/chart/[01].search_graph.txt.gz",
    ],
)
def test_other_decoders_files(pattern, peer_data, tmp_path):
    paths = sorted(peer_data.glob(pattern))
    assert paths
    if "slf" in pattern or "search_graph" in pattern:  # the sentences of several files in one
        opened = (gzip.open if path.suffix == ".gz" else open for path in paths)
        data = b""
        for opener, path in zip(opened, paths, strict=True):
            with opener(path, "rb") as stream:
                data += stream.read()
        (tmp_path / "all").write_bytes(data)
        paths = [tmp_path / "all"]
    for path in paths:
        expected = outcome(fm.read(path))
        assert isinstance(expected, bytes)
        assert outcome(in_pieces(path)) == expected
