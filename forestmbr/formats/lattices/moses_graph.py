"""Moses's plain search graph (``-output-search-graph``, phrase-based)."""

import re
from collections.abc import Iterator

import numpy as np

from forestmbr.core.arrays import Bools, Integers, Ints, Longs
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.formats.lattices.arcs import spell_labels
from forestmbr.formats.options import Options
from forestmbr.formats.scan.sentences import cut_at
from forestmbr.formats.scan.source import Cut, Source, quoted
from forestmbr.formats.scan.spans import (
    distinct_spans,
    span_numbers,
    spans_of,
    start_with,
    token_spans,
)

_START = re.compile(
    r"[ \t]*+\d++[ \t]++hyp=(\d{1,15})[ \t]++stack=0(?:[ \t]++(?:forward|fscore)=\S++)*+[ \t\r]*+$",
    re.MULTILINE,
)
# A line's tokens after the sentence's number. Where there is no "recombined=", the rest move up.
_BEFORE_RECOMBINED = ("hyp=", "stack=", "back=", "score=", "transition=")
_KEYS = (*_BEFORE_RECOMBINED, "recombined=", "forward=", "fscore=", "covered=", "out=")
_RECOMBINED = len(_BEFORE_RECOMBINED)
_FIRST_STACK = re.compile(rb"stack=0(?!\S)")
_BEFORE_STACK = re.compile(rb"\n[ \t]*+\d++[ \t]++hyp=\d++[ \t]++")


def read(source: Source, options: Options) -> Iterator[Forest]:
    parts: list[str] = []
    first = source.first_line
    for _, block in source.blocks():
        done = 0
        for mark in re.finditer("stack=0.*", block):
            start = block.rfind("\n", 0, mark.start()) + 1
            if _START.match(block, start):
                text = "".join([*parts, block[done:start]])
                yield from _lattice(source, first, text)
                parts, done, first = [], start, first + text.count("\n")
        parts += block[done:], "\n"
    yield from _lattice(source, first, "".join(parts))


class _Lines:
    """One sentence. Line 0 is its start state, and the others are its arcs."""

    def __init__(self, source: Source, first: int, text: str) -> None:
        self.data = f"\n{text}".encode()
        spans, offsets = token_spans(self.data)
        self.starts, self.ends = spans.T
        filled = np.flatnonzero(np.diff(offsets))
        self.firsts, self.lasts = offsets[filled], offsets[filled + 1] - 1
        self.place = source.locator((filled + first).tolist())

    def text(self, start: int, last: int) -> str:
        return self.data[self.starts[start] : self.ends[last]].decode()

    def arc_place(self, arc: int) -> str:
        return self.place(arc + 1)

    def have(self, key: str, tokens: Integers) -> Bools:
        """Whether each arc's token is on its line and starts with the key."""
        starts = self.starts[np.minimum(tokens, self.lasts[1:])]
        return (tokens <= self.lasts[1:]) & start_with(self.data, starts, key)

    def values(self) -> tuple[dict[str, Ints], Bools]:
        """The spans of each key's values, and which arcs have "recombined="."""
        tokens, spans, whole = self.firsts[1:] + 1, {}, np.ones(len(self.firsts) - 1, bool)
        recombined = self.have(_KEYS[_RECOMBINED], tokens + _RECOMBINED)
        for position, key in enumerate(_KEYS):
            optional = position == _RECOMBINED
            whole &= optional or self.have(key, tokens)
            safe = np.minimum(tokens, self.lasts[1:])
            ends = self.ends[self.lasts[1:] if key == "out=" else safe]
            spans[key] = spans_of(self.starts[safe] + len(key), ends)
            tokens = tokens + (recombined if optional else 1)
        if not whole.all():
            line = int(np.argmin(whole)) + 1
            text = quoted(self.text(self.firsts[line], self.lasts[line]))
            raise InputError(f"{self.place(line)}: {text} is not a whole line of a search graph")
        return spans, recombined


def _lattice(source: Source, first: int, text: str) -> Iterator[Forest]:
    """The lattice of one sentence's lines, unless they are blank."""
    lines = _Lines(source, first, text)
    if not len(lines.firsts):
        return
    if not (start := _START.match(lines.text(lines.firsts[0], lines.lasts[0]))):
        raise InputError(f"{lines.place(0)}: expected a sentence's first line, with stack=0")
    ids, of_line = distinct_spans(
        lines.data, spans_of(lines.starts[lines.firsts], lines.ends[lines.firsts])
    )
    if len(ids) > 1:
        place = lines.place(int(np.argmax(of_line)))
        raise InputError(f"{place}: this line's sentence lacks its first line, with stack=0")
    spans, recombined = lines.values()
    names, sources, targets, finals = _states(lines, int(start[1]), spans, recombined)

    phrases, phrase_ids = distinct_spans(lines.data, spans["out="])
    labels = np.append(phrase_ids, np.full(len(finals), len(phrases)))
    scores = span_numbers(lines.data, spans["transition="], lines.arc_place)
    yield assemble_lattice(
        np.append(sources, finals),
        np.append(targets, np.full(len(finals), FINAL)),
        *spell_labels(labels, [*phrases, ""]),
        np.append(scores, np.zeros(len(finals))),
        num_states=len(names),
        start=names.index(int(start[1])),
        state_names=names,
        id=ids[0],
        locate=lines.arc_place,
    )


def _states(
    lines: _Lines, start: int, spans: dict[str, Ints], recombined: Bools
) -> tuple[list[int], Longs, Longs, Longs]:
    """The hypotheses' numbers, each arc's source and target among them, and the final states."""
    spans["recombined="][~recombined] = spans["hyp="][~recombined]
    numbers = {
        key: span_numbers(lines.data, spans[key], lines.arc_place)
        for key in ("hyp=", "back=", "recombined=", "forward=")
    }
    is_final = numbers["forward="] == -1
    numbers["forward="][is_final] = start
    own = np.append(numbers["hyp="], start)
    known = np.unique(own[(own >= 0) & (own < 1e15) & (own == np.floor(own))])
    states = {}
    for key, column in numbers.items():
        states[key] = np.minimum(np.searchsorted(known, column), len(known) - 1)
        if (unknown := known[states[key]] != column).any():
            arc = int(np.argmax(unknown))
            raise InputError(
                f"{lines.arc_place(arc)}: {key}{column[arc]:.15g} is an unknown hypothesis; "
                "is the file truncated?"
            )
    targets = states["recombined="]
    return known.astype(int).tolist(), states["back="], targets, np.unique(targets[is_final])


def cut(source: Source, options: Options) -> Iterator[Cut]:
    for each in cut_at(source, _first_stacks):
        found = re.match(rb"\s*+(\d++)[ \t]", each.data)
        yield each._replace(id=found[1].decode()) if found else each


def _first_stacks(block: bytes) -> Iterator[int]:
    for mark in _FIRST_STACK.finditer(block):
        start = block.rfind(b"\n", 0, mark.start())
        if _BEFORE_STACK.fullmatch(block, start, mark.start()):
            yield start
