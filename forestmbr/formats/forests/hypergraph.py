"""The text hypergraph of cdec (``--show_target_graph``) and of Moses.

Moses adds comment lines and a third field, and writes the sentence markers as words.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

import numpy as np

from forestmbr.core.arrays import Bytes, Floats, Ints, Longs, offsets_of, row_of_each
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.options import Options
from forestmbr.formats.scan.feature_fields import check_feature_name, feature_fields, span_features
from forestmbr.formats.scan.numbers import parse_index
from forestmbr.formats.scan.source import BLANKS, Source, quoted
from forestmbr.formats.scan.spans import (
    distinct_spans,
    is_blank,
    line_spans,
    short_index,
    tokens_within,
)

SCORE = "forestmbr_score"
"""The format has features only, so scores travel as one, which other tools weight by zero."""

_TAIL = re.compile(r"\[([0-9]+)\]")
_MOSES_MARKERS = ("<s>", "</s>")
_HEADER = re.compile(rb"(?:[ \t\r\n]++|#.*+)*+(.+)")
_BAR, _HASH = b"|#"
_EDGE, _SKIPPED = -1, -2


def read(source: Source, options: Options) -> Iterator[Forest]:
    data = source.whole_text()
    degrees, numbers, sides = _edge_lines(source, data)
    locate = source.locator(numbers)
    line = data[slice(*sides[0])].decode() if len(sides) else ""
    by_moses = b"source-covered" in source.head.lstrip().partition(b"\n")[0] or (
        line.count("|||") > 1 and line.rpartition("|||")[2].strip().isdigit()
    )
    for _ in range(2 if by_moses else 1):
        fields = np.empty_like(sides)
        if (edge := _split_off_fields(np.frombuffer(data, np.uint8), sides, fields)) >= 0:
            raise InputError(f"{locate(edge)}: this edge lacks a field after |||")

    spans, offsets = tokens_within(data, sides)
    tokens, ids = distinct_spans(data, spans)
    words = Vocabulary[str]()
    tails = map(_TAIL.fullmatch, tokens)
    meanings = [~int(t[1][:9]) if t else words[w] for w, t in zip(tokens, tails, strict=True)]
    rhs = np.array(meanings, np.int32)[ids]
    heads = row_of_each(offsets_of(degrees))
    if (unknown := ~rhs >= np.repeat(heads, np.diff(offsets))).any():
        position = int(np.argmax(unknown))
        raise source.error(
            int(numbers[row_of_each(offsets)[position]]),
            f"unknown tail {quoted(tokens[ids[position]])}; "
            "a tail must be an earlier node, and a word cannot look like one",
        )
    if by_moses:
        kept = ~np.isin(rhs, [words[marker] for marker in _MOSES_MARKERS if marker in words])
        offsets, rhs = offsets_of(kept)[offsets], rhs[kept]
    features = span_features(data, fields, locate)
    if features.names and SCORE not in features.names:
        options.require_weights(source.name)
    scores, features = _split_off_scores(features)
    yield assemble(
        heads,
        offsets,
        rhs,
        tuple(words),
        scores,
        num_nodes=max(len(degrees), 1),
        features=features,
        id=source.id,
        locate=locate,
    )


def _edge_lines(source: Source, data: bytes) -> tuple[Longs, Longs, Ints]:
    """Each node's number of edges; and each edge's line number and span."""
    opening = _HEADER.match(data)
    header = opening[1].rstrip(BLANKS.encode()).decode() if opening else ""
    first = source.first_line + data.count(b"\n", 0, opening.start(1)) if opening else 1
    if not opening or len(sizes := split_tokens(header)) != 2:
        raise source.error(first, f"expected the numbers of nodes and edges, not {quoted(header)}")
    num_nodes, num_edges = (parse_index(size, source.place(first)) for size in sizes)
    lines = line_spans(data)[first - source.first_line :]
    roles = np.empty(len(lines), np.int64)
    stop, due = _find_roles(np.frombuffer(data, np.uint8), lines, num_nodes, roles)
    degrees = roles[:stop][roles[:stop] >= 0]
    if stop < len(lines):
        number = first + 1 + stop
        if len(degrees) == num_nodes:
            raise source.error(number, f"the {num_nodes:,} nodes that line {first} counts are over")
        parse_index(data[slice(*lines[stop])].decode(), source.place(number))  # which refuses it
    edges = np.flatnonzero(roles == _EDGE)
    if (len(degrees), len(edges), due) != (num_nodes, num_edges, 0):
        raise source.error(
            first,
            f"this counts {num_nodes:,} nodes and {num_edges:,} edges, but there are "
            f"{len(degrees):,} and {len(edges):,}; is the file truncated?",
        )
    return degrees, edges + (first + 1), lines.take(edges, 0)


@inplace_kernel
def _find_roles(data: Bytes, lines: Ints, num_nodes: int, roles: Longs) -> tuple[int, int]:
    """Strip each line, and note whether it is an edge, is skipped, or counts a node's edges.

    Returns how many lines come before any wrong one, and how many edges are then due.
    """
    due = 0
    for line in range(len(lines)):
        start, end = wide(lines[line, 0]), wide(lines[line, 1])
        while start < end and is_blank(data, start):
            start += 1
        while start < end and is_blank(data, end - 1):
            end -= 1
        lines[line, 0], lines[line, 1] = start, end
        # A line that starts with # is a comment only where no edge is due.
        if start == end or (not due and data[start] == _HASH):
            roles[line] = _SKIPPED
        elif due:
            roles[line], due = _EDGE, due - 1
        else:
            roles[line] = due = short_index(data, start, end)
            num_nodes -= 1
            if due < 0 or num_nodes < 0:
                return line, 0
    return len(lines), due


@inplace_kernel
def _split_off_fields(data: Bytes, sides: Ints, fields: Ints) -> int:
    """Move what follows each side's last ||| to ``fields``. Returns -1, or an edge without bars.

    Counting fields from the right lets ||| be a word.
    """
    for edge in range(len(sides)):
        bars, start = sides[edge, 1] - 3, sides[edge, 0]
        while bars >= start:
            if data[np.uint32(bars)] != _BAR:
                bars -= 3  # since no ||| can cover this byte
            elif data[bars + 1] == _BAR and data[bars + 2] == _BAR:
                break
            else:
                bars -= 1
        if bars < start:
            return edge
        fields[edge, 0], fields[edge, 1] = bars + 3, sides[edge, 1]
        sides[edge, 1] = bars
    return -1


def _split_off_scores(features: Features) -> tuple[Floats, Features]:
    scores = np.zeros(len(features))
    if SCORE not in features.names:
        return scores, features
    id = features.names.index(SCORE)
    others = features.ids != id
    scores[row_of_each(features.offsets)[~others]] = features.values[~others]
    return scores, Features(
        features.names[:id] + features.names[id + 1 :],
        offsets_of(others)[features.offsets],
        (features.ids - (features.ids > id))[others],
        features.values[others],
    )


def write(items: Iterable[Forest | Candidates], stream: IO[bytes]) -> None:
    """Write cdec's dialect."""
    for item in items:
        lines = _lines(item if isinstance(item, Forest) else item.to_forest())
        stream.write("\n".join([*lines, ""]).encode())


def _lines(forest: Forest) -> Iterator[str]:
    if not forest.num_edges:  # without any edge, the file could not be told from an FST
        yield from ("1 1", "1", f"||| {SCORE}=-inf")
        return
    graph, names = forest.graph, forest.features.names if forest.features else ()
    for name in names:
        check_feature_name(name, "hypergraph")
    for id in np.unique(graph.rhs[graph.rhs >= 0]).tolist():
        word = forest.words[id]
        if _TAIL.fullmatch(word) or split_tokens(word) != [word]:
            raise InputError(f"the format hypergraph cannot carry the word {quoted(word)}")
    tokens = [f"[{~id}]" if id < 0 else forest.words[id] for id in graph.rhs.tolist()]
    fields = feature_fields(forest.features, forest.num_edges, names)
    offsets, edges = graph.rhs_offsets.tolist(), enumerate(forest.scores.tolist())
    yield f"{forest.num_nodes} {forest.num_edges}"
    for degree in np.diff(graph.edge_offsets).tolist():
        yield str(degree)
        for edge, score in islice(edges, degree):
            words = tokens[offsets[edge] : offsets[edge + 1]]
            yield " ".join([*words, "|||", *filter(None, [next(fields)]), f"{SCORE}={score!r}"])
