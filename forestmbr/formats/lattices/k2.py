"""k2's text, as ``k2.to_str`` and ``print`` write it. It looks like OpenFst's, but has scores.

An arc is ``source target label [aux_label ...] score``, where an auxiliary label may be a list in
brackets. The arcs into the final state have the label -1, and that state's number ends the text.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.core.lattice import FINAL
from forestmbr.core.scores import Locate
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.lattices.arcs import (
    Arcs,
    build_lattice,
    check_size,
    empty_lattice,
    locator,
    without_markers,
)
from forestmbr.formats.lattices.att import SymbolTable, is_number, symbol_table
from forestmbr.formats.options import Options
from forestmbr.formats.scan.fields import Fields, split_fields
from forestmbr.formats.scan.numbers import LOG_ROUNDING
from forestmbr.formats.scan.source import Cut, Source, quoted

# print() puts a heading before the arcs, and the attributes after them.
_BETWEEN = re.compile(rb"\s*+(?:properties_str(?s:.*?)(?=^k2\.Fsa|\Z))?(?:k2\.FsaVec:\s*+)?", re.M)
_HEADING = re.compile(rb"(?:k2\.Fsa:|FsaVec\[\d++\]:)?\s*+")
_EMPTY = re.compile(rb"-1[ \t\r]*+\n|(?=FsaVec|properties_str|\Z)")
_FINAL = re.compile(rb"\n[ \t]*+\d++[ \t\r]*+\n")
_WITHIN_LIST = re.compile(r"[ \t]++(?=[-\d \t]*+\])")
_MINUS_ONE = re.compile(rb"-1[ \t\r\n]")
_STATES = re.compile(rb"\s*+\d++[ \t]++\d++[ \t]++")
_NUMBERS_ONLY = re.compile(rb"[-+.\deinf\s]*+")


def is_k2(source: Source) -> bool:
    """Return whether what opens as OpenFst's text has k2's label -1, which may come very late."""
    data = source.head.removeprefix(BOM_UTF8)
    if (size := _after(_NUMBERS_ONLY, data, 0)) == len(data) and not _FINAL.search(data.rstrip()):
        size = len(data := source.ahead())
    found = (mark.start() for mark in _MINUS_ONE.finditer(data, 0, size))
    return any(_STATES.fullmatch(data, data.rfind(b"\n", 0, at) + 1, at) for at in found)


def read(source: Source, options: Options) -> Iterator[Forest]:
    symbols = None if options.symbols is None else symbol_table(options.symbols)
    for position, each in enumerate([source.cut] if source.cut else cut(source, options)):
        part = source if source.cut else Source.of(each, source.path)
        yield _lattice(part, each.id or str(position), symbols, options)


def cut(source: Source, options: Options) -> Iterator[Cut]:
    """Cut after each final state. A lattice that is alone in its file takes the file's name."""
    source.check_line_ends()
    cuts = _cuts(source.whole().removeprefix(BOM_UTF8) + b"\n")
    if len(firsts := list(islice(cuts, 2))) < 2:
        yield (firsts[0] if firsts else Cut(1, b""))._replace(id=source.id)
    else:
        yield from (each._replace(id=str(n)) for n, each in enumerate(chain(firsts, cuts)))


def _cuts(data: bytes) -> Iterator[Cut]:
    counted, line, end = 0, 1, 0
    while (start := _after(_BETWEEN, data, end)) < len(data):
        start = _after(_HEADING, data, start)
        line, counted = line + data.count(b"\n", counted, start), start
        if (empty := _EMPTY.match(data, start)) and empty.end() > end:
            end = empty.end()
            yield Cut(line, b"")
        else:
            end = final.end() if (final := _FINAL.search(data, start)) else len(data)
            yield Cut(line, data[start:end])


def _after(optional: re.Pattern[bytes], data: bytes, start: int) -> int:
    return found.end() if (found := optional.match(data, start)) else start


def _lattice(source: Source, id: str, symbols: SymbolTable | None, options: Options) -> Forest:
    text = source.whole_text().decode()
    text = _WITHIN_LIST.sub(",", text) if "]" in text else text
    fields = split_fields(text, source.first_line, source.place)
    if not len(fields.lines):
        return empty_lattice(id)
    check_size(len(fields.lines), fields.locate(0))
    if fields.widths[-1] != 1:
        raise fields.error(-1, "is not k2's final state; is it truncated, or --format openfst?")
    arcs, at = fields.rows(slice(-1)), _word_field(fields, options)
    if (short := arcs.widths <= at).any():
        raise arcs.error(int(np.argmax(short)), "has too few fields for an arc")
    sources, targets = fields.column(0).indices(), arcs.column(1).indices()
    labels, words = Vocabulary(["-1"]), Vocabulary([""])
    if (astray := (arcs.column(2).ids_in(labels) == 0) != (targets == sources[-1])).any():
        raise arcs.error(
            int(np.argmax(astray)),
            "breaks k2's rule that just the arcs into the final state have the label -1; for "
            "OpenFst's text, give --format openfst",
        )
    ids, locate = (
        np.append(arcs.column(at).ids_in(words), np.int32(0)),
        locator(source, fields.lines),
    )
    texts = [_words(label, symbols, source) for label in words]
    scored, scores = np.flatnonzero(arcs.widths > max(at + 1, 3)), np.zeros(len(sources))
    scores[scored] = arcs.rows(scored).column(arcs.widths[scored] - 1).numbers()
    columns = Arcs(sources, np.append(targets, FINAL), ids, fields.lines)
    return build_lattice(source, id, columns, texts, _signed(scores, options, locate), start=0)


def _word_field(fields: Fields, options: Options) -> int:
    """Return which field has the words. k2 prints the lists last, and each kind by its name."""
    first = fields.row(0)
    lists = [at for at, field in enumerate(first) if field.startswith("[")]
    if options.acceptor or (len(first) < 5 and not lists and options.acceptor is None):
        return 2
    if len(first) > 5:
        warn(
            f"{fields.locate(0)}: the arcs have several auxiliary labels; the words are taken "
            f"from the first {'list' if lists else 'one'}, or with --acceptor from the label"
        )
    return lists[0] if lists else 3


def _words(label: str, symbols: SymbolTable | None, source: Source) -> str:
    numbers = [each for each in re.split(r"[],[]", label) if each not in ("", "0", "-1")]
    for number in numbers:
        if not is_number(number):
            raise InputError(
                f"{source.name}: the label {quoted(number)} is no number, as k2's are; for "
                "OpenFst's text, give --format openfst"
            )
        if symbols is not None and number not in symbols.by_number:
            raise InputError(f"{source.name}: the label {number} is not in {symbols.name}")
    found = numbers if symbols is None else map(symbols.by_number.__getitem__, numbers)
    return " ".join(without_markers(found))


def _signed(numbers: Floats, options: Options, locate: Locate) -> Floats:
    if options.k2_weights is None and np.sign(numbers[abs(numbers) > LOG_ROUNDING]).sum() > 0:
        warn(
            f"{locate(0)}: most scores are positive, as are the costs of k2's openfst=True; "
            "they are read as scores until you give --k2-weights costs or --k2-weights scores"
        )
    return 0.0 - numbers if options.k2_weights == "costs" else numbers
