"""OpenFst's text format, as ``fstprint`` writes it and ``fstcompile`` reads it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.lattices.arcs import NOT_WORDS, check_size
from forestmbr.formats.lattices.att import (
    BINARY_MAGIC,
    Machine,
    are_numbered,
    is_acceptor,
    is_number,
    symbol_table,
)
from forestmbr.formats.options import Options
from forestmbr.formats.scan.fields import Column, Fields, split_fields
from forestmbr.formats.scan.source import Source, quoted

_COST = re.compile(r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|Infinity|inf)")
_LABEL_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_UNWRITABLE = re.compile(r"[ \t\r\n\0\ud800-\udfff]")
_MAX_WORD_BYTES = 4000  # a word stands twice on a line, and fstcompile reads 8,096 bytes of one


def read(source: Source, options: Options) -> Iterator[Forest]:
    if source.head.startswith(BINARY_MAGIC):
        raise InputError(f"{source.name}: this is a binary FST; turn it into text with fstprint")
    symbols = None if options.symbols is None else symbol_table(options.symbols)
    machine, acceptor = Machine(source, Column.numbers), options.acceptor
    waiting: list[Fields] = []
    for first, text in source.blocks():
        fields = split_fields(text, first, source.place)
        if len(fields.lines):
            waiting.append(fields)
            check_size(sum(len(block.lines) for block in waiting), fields.locate(0))
            acceptor = _settle(fields) if acceptor is None else acceptor
        while waiting and acceptor is not None:
            machine.add(waiting.pop(0), acceptor=acceptor)
    for fields in waiting:
        if (fields.widths == 4).any():
            raise fields.error(
                int(np.argmax(fields.widths == 4)),
                "could end in a cost or in an output label; say which with --acceptor or "
                "--transducer",
            )
        machine.add(fields, acceptor=False)
    yield from machine.build({0: source.id}, symbols, lambda costs, _: (0.0 - costs, None))


def _settle(fields: Fields) -> bool | None:
    """Whether this is an acceptor. Fourth fields that are all whole numbers leave that open."""
    if (acceptor := is_acceptor(fields)) is not None:
        return acceptor
    fourths = set(fields.rows(np.flatnonzero(fields.widths == 4)).column(3).texts())
    return None if all(map(is_number, fourths)) else all(map(_COST.fullmatch, fourths))


def write(
    items: Iterable[Forest | Candidates], stream: IO[bytes], symbols: Vocabulary[str] | None = None
) -> None:
    """A transducer with every cost given, so that its five fields cannot be misread.

    Its words are added to ``symbols``. Without that table, words that are all label numbers get
    the empty label 0, so that ``fstcompile`` needs no table either.
    """
    for item in items:
        lattice, words = writable_lattice(item, "openfst")
        numbered = symbols is None and are_label_numbers(words)
        stream.write("".join(_lines(lattice, words, "0" if numbered else "<eps>")).encode())
        if symbols is not None:
            symbols.encode([words])


def write_symbols(symbols: Vocabulary[str], stream: IO[bytes]) -> None:
    for number, symbol in enumerate(["<eps>", *symbols]):
        stream.write(f"{symbol}\t{number}\n".encode())


def are_label_numbers(words: Iterable[str]) -> bool:
    return all(map(_LABEL_NUMBER.fullmatch, words))


def writable_lattice(item: Forest | Candidates, format: str) -> tuple[Forest, list[str]]:
    """Return the item as a lattice, with the words that it uses, if a format can hold them."""
    lattice = item if isinstance(item, Forest) else item.to_forest()
    if not lattice.is_lattice:
        name = "OpenFst text" if format == "openfst" else f"the format {format}"
        raise InputError(
            f"sentence {lattice.id} is a forest, and {name} holds only lattices; "
            "write the format hypergraph instead"
        )
    rhs = lattice.graph.rhs
    words = [lattice.words[word] for word in np.unique(rhs[rhs >= 0])]
    for word in words:
        if word in NOT_WORDS or _UNWRITABLE.search(word) or len(word.encode()) > _MAX_WORD_BYTES:
            raise InputError(
                f"sentence {lattice.id}: the format {format} cannot carry the word {quoted(word)}"
            )
    return lattice, words


def _lines(lattice: Forest, words: list[str], empty: str) -> list[str]:
    """Lines in order of source state, since the first must leave the start, which is state 0."""
    if not lattice.num_edges:
        return ["0\tInfinity\n"]
    graph = lattice.graph
    rhs, costs = graph.rhs.tolist(), (0.0 - lattice.scores).tolist()
    rows = [rhs[start:end] for start, end in pairwise(graph.rhs_offsets.tolist())]
    has_tail = [bool(row) and row[0] < 0 for row in rows]
    # Numerals need an <eps> before them, to show that they are words and not label numbers.
    start = int(empty != "0" and (are_numbered(words) or "-1" in words))
    is_start = not rows[0] and not costs[0] and has_tail.count(False) == 1  # of node 0
    shift = start + (not is_start)
    root = lattice.num_nodes - 1 + shift
    endings = Counter(row[0] for row in rows[graph.edge_offsets[-2] :] if len(row) == 1)

    states: list[list[str]] = [[] for _ in range(root + 1)]
    states[0] += [f"0\t1\t{empty}\t{empty}\t0\n"] * start
    finals = {root: "0"} if root == start else {}
    for edge, head in list(enumerate((graph.heads + shift).tolist()))[is_start:]:
        row, cost = rows[edge], repr(costs[edge]).replace("inf", "Infinity")
        state, phrase = (~row[0] + shift, row[1:]) if has_tail[edge] else (start, row)
        if head == root and has_tail[edge] and not phrase and endings[row[0]] == 1:
            finals[state] = cost
            continue
        if head == root:
            finals[root] = "0"
        labels = [lattice.words[word] for word in phrase] or [empty]
        targets = [*range(len(states), len(states) + len(labels) - 1), head]
        states += [[] for _ in labels[1:]]
        for label, target in zip(labels, targets, strict=True):
            states[state].append(f"{state}\t{target}\t{label}\t{label}\t{cost}\n")
            state, cost = target, "0"
    for state, cost in finals.items():
        states[state].append(f"{state}\t{cost}\n")
    return [line for lines in states for line in lines]
