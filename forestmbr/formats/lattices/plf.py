"""The Python Lattice Format of Moses, cdec and Joshua: nested tuples, one lattice a line.

Item ``i`` lists the arcs that leave node ``i``, each as ``('word', score, distance)``.
"""

import re
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from forestmbr.core.arrays import Floats, Longs, row_of_each
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest
from forestmbr.core.scores import Locate
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.lattices.arcs import (
    locator,
    logs_of,
    spell_labels,
    weighted,
    without_markers,
)
from forestmbr.formats.lattices.batch import assemble_batch
from forestmbr.formats.lattices.plf_features import LITERAL, dense_name, named_features
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import LOG_ROUNDING, parse_indices, parse_numbers
from forestmbr.formats.scan.sentences import raw_lines
from forestmbr.formats.scan.source import BLANKS, Cut, Source, quoted

_TABLE = rf"""[ \t]*+\{{(?:[^{{}}'"\n]++|{LITERAL})*+\}}"""
_ARC = re.compile(rf"""\([ \t]*+u?({LITERAL})[ \t]*+,((?:{_TABLE})?+[^()'"\n]*+)\)""")
_NODE = r"\((?:\0(?:,\0)*+,?)?\)"
_OUTLINE = re.compile(rf"(?:\((?:{_NODE}(?:,{_NODE})*+,?)?\))?")
"""A line without its blanks, and with NUL for each arc."""
_ESCAPE = re.compile(r"""\\(x[0-9a-f]{2}|u(?!d[89a-f])[0-9a-f]{4}|['"\\tnr])""")
_NAMING = re.compile("[{=]")


def read(source: Source, options: Options) -> Iterator[Forest]:
    last = "()"
    for first, text in source.blocks():
        last = text.rpartition("\n")[2]
        try:
            lattices = _lattices(source, first, text, options)
        except InputError:  # go line by line, to yield all that comes before the fault
            for number, line in enumerate(text.split("\n"), first):
                yield from _lattices(source, number, line, options)
        else:
            yield from lattices
    if not last.strip(BLANKS):
        warn(f"{source.name}: the last line is blank, and each blank line is an empty lattice")


def _lattices(source: Source, first: int, text: str, options: Options) -> list[Forest]:
    """The lattices of a run of lines. They are often tiny, so all are parsed and built at once."""
    pieces = _ARC.split(text)
    between, literals, numbers = pieces[::3], pieces[1::3], pieces[2::3]
    outline = "\0".join(between).replace(" ", "").replace("\t", "").replace("\r", "")
    if outline.count("\0") != len(literals) or not all(
        map(_OUTLINE.fullmatch, set(outline.split("\n")))
    ):
        raise source.error(first, _fault(between))
    marks = np.frombuffer(f"{outline}\n".encode(), np.uint8)
    arcs, ends = np.flatnonzero(marks == 0), np.flatnonzero(marks == ord("\n"))
    opened = np.cumsum(marks == ord("("))
    # Each node opens a bracket, and the outer bracket stands for the final node.
    sizes, owners = np.diff(opened[ends], prepend=0), np.searchsorted(ends, arcs)
    sources = opened[arcs] - (opened[ends] - sizes)[owners] - 2

    locate = locator(source, owners + first)
    if ("{" in text or "=" in text) and _NAMING.search("".join(numbers)):
        if "\n" in text and not all(map(_NAMING.search, numbers)):
            raise source.error(first, "only some arcs name their features")  # so go line by line
        scores, features, distances = _named(numbers, options, locate)
    else:
        values, distances = _numbers(numbers, locate)
        scores, features = _scores(values, options, locate)
    room = sizes[owners] - 1 - sources
    if (astray := (distances < 1) | (distances > room)).any():
        arc = int(np.argmax(astray))
        raise InputError(
            f"{locate(arc)}: the arc {quoted(literals[arc][1:-1])} from node {sources[arc]} has "
            f"the distance {distances[arc]}; it must be 1 to {room[arc]}"
        )
    labels = Vocabulary[str]()
    ids = labels.encode([literals]).symbols
    return assemble_batch(
        owners,
        sources,
        sources + distances,
        *spell_labels(ids, without_markers(map(_text, labels))),
        scores,
        features,
        starts=np.zeros_like(sizes),
        sizes=np.where(sizes > 1, sizes, 0),
        ids=[str(line) for line in range(first - 1, first - 1 + len(sizes))],
        locate=locate,
    )


def _fault(between: list[str]) -> str:
    for text in between:
        if stray := re.search(r"[^(), \t\r].*", text):
            return f"expected an arc, ('word', score, distance), at {quoted(stray[0])}"
    return "the brackets and commas do not form a tuple of tuples of arcs; is the line truncated?"


def _numbers(texts: list[str], locate: Locate) -> tuple[Floats, Longs]:
    """A row of scores for each arc, and its distance, which a confusion network leaves out."""
    texts = [text.rstrip(" \t").removesuffix(",") for text in texts]
    commas = set(map(str.count, texts, repeat(",")))
    if len(commas) > 1:
        raise InputError(f"{locate(0)}: the arcs differ in their number of scores")
    width = max(commas, default=1) + 1
    items = list(map(str.strip, ",".join(texts).split(","))) if texts else []
    distances = np.ones(len(texts), np.int64)
    if width > 1:
        distances = parse_indices(items[width - 1 :: width], locate)
        del items[width - 1 :: width]
        width -= 1
    return parse_numbers(items, lambda item: locate(item // width)).reshape(-1, width), distances


def _scores(values: Floats, options: Options, locate: Locate) -> tuple[Floats, Features | None]:
    if options.plf_scores == "probabilities":
        values = logs_of(values.ravel(), lambda v: locate(v // values.shape[1])).reshape(
            values.shape
        )
    elif options.plf_scores is None and (values >= 0).all() and (values > LOG_ROUNDING).any():
        raise InputError(
            f"{locate(0)}: no score is negative, so they may not be logs; "
            "say which with --plf-scores probabilities or --plf-scores logs"
        )
    weights = options.weights or {}
    if values.shape[1] == 1 and not (len(values) and dense_name(0, weights) in weights):
        return values[:, 0], None
    options.require_weights(locate(0))
    columns = {dense_name(position, weights): column for position, column in enumerate(values.T)}
    return weighted(columns, {}, locate)


def _named(
    texts: list[str], options: Options, locate: Locate
) -> tuple[Floats, Features | None, Longs]:
    """Return the arcs' scores, which the weights will replace, features and distances."""
    features, dense, distances = named_features(texts, _text, options.weights, locate)
    options.require_weights(locate(0))
    values, owners = features.values, row_of_each(features.offsets)
    if options.plf_scores == "probabilities":
        values[dense] = logs_of(values[dense], lambda value: locate(owners[dense][value]))
    scores, impossible = np.zeros(len(texts)), values == -np.inf
    scores[owners[impossible]], values[impossible] = -np.inf, 0.0
    features.check(locate)
    return scores, features, distances


def _text(literal: str) -> str:
    """Undo the escapes that Python's ``repr`` writes."""
    return _ESCAPE.sub(_unescaped, literal[1:-1]) if "\\" in literal else literal[1:-1]


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else " " if code in "tnr" else code


def cut(source: Source, options: Options) -> Iterator[Cut]:
    """Cut at each line. A blank one is an empty lattice, and only the last earns a warning."""
    lines = enumerate(raw_lines(source), 1)
    current = next(lines, None)
    while current:
        (number, line), current = current, next(lines, None)
        yield Cut(number, (b"()" if current and not line.strip() else line) + b"\n")
