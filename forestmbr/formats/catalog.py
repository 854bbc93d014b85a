"""The formats. Each is one row here, which names its module.

The module is imported on first use, and has:

- ``read(source: Source, options: Options) -> Iterator[Forest | Candidates]``;
- or ``rows(source, options) -> Iterator[Row] | None``, if its rows form sentences by their ids;
- ``cut(source, options) -> Iterator[Cut]``, if workers can parse a file's sentences apart;
- ``key(source, options) -> Key | None``, if such a cut may name its sentence but has no ``id``;
- ``write(items, stream: IO[bytes]) -> None``, if the row has ``suffixes``.
"""

import functools
import importlib
import re
from codecs import BOM_UTF8
from types import ModuleType
from typing import NamedTuple

from forestmbr.core.options import Option

_imported = functools.cache(importlib.import_module)  # it is asked for once a sentence


class Format(NamedTuple):
    name: str
    home: str
    """Its module, within this package."""
    opening: bytes | None
    """A pattern for the start of a file, after any byte-order mark and white space."""
    options: tuple[str, ...] = ()
    """The particular options that the reader takes. Any other is refused."""
    single: bool = False
    """Whether a file always holds one sentence."""
    suffixes: tuple[str, ...] = ()
    """The file names that choose this format for writing."""
    yields: bool = False
    """Whether another format that fits the file, or -n, goes first."""
    counts_from: int | None = None
    """The first id, if the decoder numbers the source's lines. A gap then earns a warning."""

    @property
    def module(self) -> ModuleType:
        return _imported(f"forestmbr.formats.{self.home}")

    def opens(self, head: bytes) -> bool:
        start = head.removeprefix(BOM_UTF8).lstrip()
        return self.opening is not None and re.match(self.opening, start) is not None


_COMMENTS = rb"(?:#.*+\s++)*+"
_END = rb"[ \t\r]*+(?:\n|\Z)"
_FIELD = rb"(?>.*?\|\|\|)"
_NUMBER = rb"[-+]?(?:[\d.]++(?:[eE][-+]?\d++)?|inf)[ \t]*+"
_NO_SAMPLES = rb'(?!.*"samples"\s*:(?!\s*+\d))'  # where a number follows, it may be a word's id
_CDEC = rb'\s*+(?:\}\s*+$|"(?:rules|features|edges|node|is_sorted)"\s*+:%b)' % _NO_SAMPLES
_SOCKEYE = rb'(?=.*"sentence_id"\s*:)(?=.*"translation"\s*:)(?=.*"scores?"\s*:)%b' % _NO_SAMPLES
_OPENNMT = rb'(?=\s*+"(?:predicted_ids|beam_parent_ids|scores|log_probs)"\s*+:\s*+\[\s*+(?:%b))' % (
    rb'\]\s*+,\s*+"(?:predicted_ids|beam_parent_ids|scores)"|\[\s*+\['
)
_HISTORY = rb'(?!%b)(?=.*(?:"forestmbr-history"|"(?:%b)"\s*:))%b' % (
    _OPENNMT,
    rb"parent_ids|normalized_scores|predicted_ids",
    _NO_SAMPLES,
)
_MARIAN = rb".*\|\|\|[ \t]*+F0="
_NAME = rb"(?!%b\|)(?=[-\w./]*\d)\w[-\w./]*+" % _NUMBER  # without a digit, it may be a text
_ID = rb"(?:\d++|%b)[ \t]*+\|\|\|" % _NAME
_NOT_JSON = rb'(?![#{(]|\[\s*+[{\["])'
_LAST = rb"(?!.*\|\|\|)"
_LINKS = rb"[ \t]*+\d++-\d[-\d \t]*+"
_THREE = _ID + _FIELD + _LAST
# Nematus's costs and CTranslate2's scores are told by their sign, which any early line may show.
_JOSHUA = rb"(?:.*+\n)*?%b(?:[ \t]*+-[0.]*+[1-9I]|.*=)" % _THREE
_NO_SCORES = rb"%b%b|%b%b\r?(?:\n|\Z)" % (_ID, _LAST, _THREE, _LINKS)
_PROBABILITIES = rb"%b%b[ \t]*+\d[-.e\d]*+[ \t]*+\|\|\|(?:[ \t]++\d[-.e\d]*+){2,}+%b" % (
    _ID,
    _FIELD,
    _END,
)
# CTranslate2 gives the score 0 to an empty input, and to a text that it is sure of.
_NO_INPUT = rb"(?:0[ \t]*+\|\|\|[ \t\r]*+(?:\n\s*+|\Z))++\Z|(?:0[ \t]*+\|\|\|%b.*+\s++)++-" % _LAST
_LOG = rb"-\d++\.[-e\d]++[ \t]*+\|\|\|"
_SCORE_FIRST = rb"%b|(?!%b)%b\|\|\|%b" % (_LOG, _ID, _NUMBER, _LAST)
_CTRANSLATE2 = _NO_INPUT + b"|" + _SCORE_FIRST
_ARC = rb"\d++[ \t]++\d++(?:[ \t]++\S++){1,3}" + _END
_ARC_OR_FINAL = rb"(?:%b|\d++(?:[ \t]++(?:Infinity|%b))?%b)\s*+" % (_ARC, _NUMBER, _END)
_TWO_COSTS = rb"\d++(?:[ \t]++\S++){0,3}?[ \t]++%b,[-+.\d]" % _NUMBER
_NUMERIC_KEY = rb"\d++%b\s*+(?:%b\s*+)*?%b" % (_END, _ARC, _TWO_COSTS)
_COUNTS = rb"\d++[ \t]++\d++\s++(?:\d++%b\s*+)++.*\|\|\|" % _END
_KEY = rb"(?!#|k2\.Fsa|FsaVec\[|\d++[ \t]++[-\d]|.*\|\|\|)\S.*+\n"
_REMARKS = rb"(?:;.*+\s++)*+"
_TIMED = rb"\S++[ \t]++\S++(?:[ \t]++(?:\*|\.?\d[\d.]*+)){2}[ \t]++\S++"
_CTM_ROW = rb"%b(?:[ \t]++(?:NA|na|-?[\d.][-\d.e]*+)(?:[ \t]++\S++){0,2})?%b\s*+" % (_TIMED, _END)
_ONLY_NUMBERS = rb"(?:\d++[ \t]++){4}(?:Infinity|[-+.\d][-+.\de]*+(?!\S))"  # an arc, or token ids
# A line of prose can look like one row, so there must be a second, or a time with decimals.
_CTM = _REMARKS + rb"(?!%b)(?:%b%b%b|(?=.*\d\.\d)%b\Z)" % (
    _ONLY_NUMBERS,
    _CTM_ROW,
    _REMARKS,
    _TIMED,
    _CTM_ROW + _REMARKS,
)
_FST_MAGIC = rb"\xd6\xfd\xb2\x7e"
# Only k2 has these. Where its arcs look like OpenFst's, the module is asked.
_K2_LISTS = rb"\d++(?:[ \t]++-?\d++){2,}+[ \t]++\[[-\d \t]*+\]"
_K2_WIDE = rb"0(?:[ \t]++-?\d++){4,}[ \t]++%b%b(?s:.*?)(?:\s-1\s|\d\.\d)" % (_NUMBER, _END)
_K2 = rb"k2\.Fsa|FsaVec\[\d|%b|%b" % (_K2_LISTS, _K2_WIDE)
_OPENFST = rb"%b|(?!%b|%b|%b)(?:%b){1,2}+(?:\Z|\d)" % (
    _FST_MAGIC,
    _K2,
    _NUMERIC_KEY,
    _COUNTS,
    _ARC_OR_FINAL,
)
_KALDI = rb"\S++ (?:\0B|%b)|\S++ \r?\n\r?\n\Z|" % _FST_MAGIC + (
    rb"(?:%b%b\s*+)*+%b[ \t]*+(?:%b|%b|\d++%b[ \t\r]*+\n)"
    % (_KEY, _END, _KEY, _ARC, _TWO_COSTS, _END)
)
_SLF = rb"%b(?:\w++=.*+\s++%b)*?(?:\w++=\S*+[ \t]++)*?N(?:ODES)?=\d" % (_COMMENTS, _COMMENTS)
_PLF = rb"""(?=\()(?:\([ \t]*+\)\s*+)*+(?:\Z|\([(), \t]*\([ \t]*+u?['"].*,[ \t]*+[-+.\d{])"""
_NOT_CTM = rb"(?!%b)" % _CTM
_RECORDS = "kind", "field_names", "requests", "keep_cut_off"

_ROWS = (
    Format(
        "native", "native.text", _COMMENTS + rb"forestmbr[ \t]+\d", ("kind",), suffixes=(".forest",)
    ),
    Format("native-binary", "native.binary", rb"\x89forestmbr", ("kind",), suffixes=(".fmbr",)),
    Format("cdec-json", "forests.cdec_json", rb"\{" + _CDEC, single=True, counts_from=0),
    Format(
        "cdec-binary",
        "forests.cdec_binary",
        rb"(?s).{8}serialization::archive",
        single=True,
        counts_from=0,
    ),
    Format(
        "hypergraph",
        "forests.hypergraph",
        _COMMENTS + rb"\d++[ \t]++\d++\s++(?:" + _COMMENTS + rb"\d++[ \t\r]*+\n\s*+)++" + _FIELD,
        single=True,
        suffixes=(".hypergraph",),
        counts_from=0,
    ),
    Format("moses-graph", "lattices.moses_graph", rb"\d+[ \t]+hyp=\d", counts_from=0),
    Format(
        "moses-chart",
        "forests.moses_chart",
        rb"\d+[ \t]+\d+(?:->\d+)?[ \t]+\S+[ \t]+->.*nonterm=",
        counts_from=0,
    ),
    Format(
        "nbest",
        "lists.nbest",
        _NOT_JSON + rb"(?!%b|%b|%b)" % (_MARIAN, _PROBABILITIES, _LOG) + _FIELD * 3,
        ("kind",),
        suffixes=(".nbest", ".kbest"),
        counts_from=0,
    ),
    Format("marian", "lists.marian", _NOT_JSON + _MARIAN, ("kind",), counts_from=0),
    Format(
        "nematus",
        "lists.nematus",
        rb"(?=%b)(?!%b|%b)|%b" % (_THREE, _JOSHUA, _NO_SCORES, _PROBABILITIES),
        ("kind", "length_penalty"),
        counts_from=0,
    ),
    Format("joshua", "lists.joshua", rb"(?=%b)%b" % (_THREE, _JOSHUA), ("kind",), counts_from=0),
    Format("unscored", "lists.unscored", rb"(?!%b)(?:%b)" % (_NO_INPUT, _NO_SCORES), counts_from=0),
    Format(
        "fairseq",
        "lists.fairseq",
        rb"(?:.*+\n)*?H-\d++(?:\t|[ ]++-?(?:\d|inf))",
        ("kind", "length_penalty", "log_base"),
        counts_from=0,
    ),
    Format(
        "sockeye", "lists.sockeye", rb"\{" + _SOCKEYE, ("kind", "length_penalty"), counts_from=1
    ),
    Format(
        "ctranslate2",
        "lists.ctranslate2",
        _CTRANSLATE2,
        ("kind", "length_penalty", "num_candidates"),
    ),
    Format("history", "lattices.history", rb"\{" + _HISTORY),
    Format("opennmt", "lattices.opennmt", rb"\{" + _OPENNMT),
    Format(
        "jsonl",
        "records.jsonl",
        rb'\{(?!%b|%b|%b|%b)\s*"' % (_CDEC, _SOCKEYE, _HISTORY, _OPENNMT),
        _RECORDS,
    ),
    Format("json", "records.jsonl", rb'\[\s*+(?:(?:[{\[]\s*+)?"|\]\s*+\Z)', _RECORDS, yields=True),
    Format("csv", "records.delimited", None, _RECORDS),
    Format("tsv", "records.delimited", None, _RECORDS),
    Format("parquet", "records.parquet", rb"PAR1\x15", _RECORDS),
    Format(
        "openfst",
        "lattices.openfst",
        _NOT_CTM + rb"(?:%b)" % _OPENFST,
        ("acceptor", "symbols"),
        single=True,
        suffixes=(".att",),
    ),
    Format("k2", "lattices.k2", _K2, ("acceptor", "symbols", "k2_weights")),
    Format(
        "kaldi",
        "lattices.kaldi",
        _NOT_CTM + rb"(?:%b)" % _KALDI,
        ("symbols", "acoustic_scale", "lm_scale", "frame_shift"),
        suffixes=(".ark",),
    ),
    Format(
        "slf",
        "lattices.slf",
        _SLF,
        ("acoustic_scale", "lm_scale", "node_times"),
        suffixes=(".slf", ".lat"),
    ),
    Format("plf", "lattices.plf", _PLF, ("plf_scores",)),
    Format("ctm", "lists.ctm", _CTM, yields=True),
    Format("text", "lists.text", None, ("kind", "num_candidates", "logprobs")),
)
FORMATS = {row.name: row for row in _ROWS}
WRITABLE = {row.name: row for row in _ROWS if row.suffixes}
OBJECTS = Format("records", "records.objects", None, _RECORDS)
"""Stands for a format where the records are Python's objects."""
FORMAT = Option(
    f"The format, if the content does not settle it: {', '.join(FORMATS)}.", "NAME", stored=False
)
PARTICULAR = {
    option: [other.name for other in _ROWS if option in other.options]
    for row in _ROWS
    for option in row.options
}
"""The formats that take each option which not all do."""
