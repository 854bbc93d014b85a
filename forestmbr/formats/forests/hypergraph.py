"""The text hypergraph of cdec (``--show_target_graph``) and of Moses.

Moses adds comment lines and a third field, and writes the sentence markers as words.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import IO

import numpy as np

from forestmbr.core.arrays import Floats, offsets_of, row_of_each
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.scores import Locate
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.options import Options
from forestmbr.formats.scan.feature_fields import check_feature_name, feature_fields, parse_features
from forestmbr.formats.scan.numbers import parse_index
from forestmbr.formats.scan.source import Source, quoted
from forestmbr.formats.scan.spans import numbered_tokens

SCORE = "forestmbr_score"
"""The format has features only, so scores travel as one, which other tools weight by zero."""

_TAIL = re.compile(r"\[([0-9]+)\]")
_MOSES_MARKERS = ("<s>", "</s>")


def read(source: Source, options: Options) -> Iterator[Forest]:
    degrees, numbers, lines = _edge_lines(source)
    locate = source.locator(numbers)
    by_moses = b"source-covered" in source.head.lstrip().partition(b"\n")[0] or any(
        line.count("|||") > 1 and line.rpartition("|||")[2].strip().isdigit() for line in lines[:1]
    )
    sides, fields = _split_at_last_bars(lines, locate)
    if by_moses:
        sides, fields = _split_at_last_bars(sides, locate)

    (offsets, ids), tokens = numbered_tokens(sides)
    words = Vocabulary[str]()
    tails = map(_TAIL.fullmatch, tokens)
    meanings = [~int(t[1][:9]) if t else words[w] for w, t in zip(tokens, tails, strict=True)]
    rhs = np.array(meanings, np.int32)[ids]
    heads = row_of_each(offsets_of(degrees))
    if (unknown := ~rhs >= np.repeat(heads, np.diff(offsets))).any():
        position = int(np.argmax(unknown))
        raise source.error(
            numbers[row_of_each(offsets)[position]],
            f"unknown tail {quoted(tokens[ids[position]])}; "
            "a tail must be an earlier node, and a word cannot look like one",
        )
    if by_moses:
        kept = ~np.isin(rhs, [words[marker] for marker in _MOSES_MARKERS if marker in words])
        offsets, rhs = offsets_of(kept)[offsets], rhs[kept]
    features = parse_features(fields, locate)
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


def _split_at_last_bars(lines: list[str], locate: Locate) -> tuple[list[str], list[str]]:
    """Split each line at its last |||. Counting fields from the right lets ||| be a word."""
    parts = list(chain.from_iterable(map(str.rpartition, lines, repeat("|||"))))
    if "" in (bars := parts[1::3]):
        raise InputError(f"{locate(bars.index(''))}: this edge lacks a field after |||")
    return parts[::3], parts[2::3]


def _edge_lines(source: Source) -> tuple[list[int], list[int], list[str]]:
    """Each node's number of edges; and each edge's line number and line."""
    remaining = source.lines()
    # A line that starts with # is a comment only where no edge is due.
    counts = ((number, line) for number, line in remaining if line[0] != "#")
    first, header = next(counts, (1, ""))
    if len(sizes := split_tokens(header)) != 2:
        raise source.error(first, f"expected the numbers of nodes and edges, not {quoted(header)}")
    num_nodes, num_edges = (parse_index(size, source.place(first)) for size in sizes)
    degrees: list[int] = []
    edges: dict[int, str] = {}
    for number, line in counts:
        if len(degrees) == num_nodes:
            raise source.error(number, f"the {num_nodes:,} nodes that line {first} counts are over")
        degrees.append(parse_index(line, source.place(number)))
        edges.update(islice(remaining, degrees[-1]))
    if (len(degrees), len(edges), sum(degrees)) != (num_nodes, num_edges, num_edges):
        raise source.error(
            first,
            f"this counts {num_nodes:,} nodes and {num_edges:,} edges, but there are "
            f"{len(degrees):,} and {len(edges):,}; is the file truncated?",
        )
    return degrees, list(edges), list(edges.values())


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
