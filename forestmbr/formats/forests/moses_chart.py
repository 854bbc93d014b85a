"""Moses's chart search graph (``-output-search-graph``, hierarchical)."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from forestmbr.core.arrays import offsets_of
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.sentences import cut_by_id
from forestmbr.formats.scan.source import Cut, Source, quoted

_LEFT = re.compile(r"(\d++) (\d++)(?:->(\d++))? (\S++) ->".replace(" ", r"[ \t]++"))
_RIGHT = re.compile(
    r"nonterm=((?:\d{1,9}-\d{1,9}\s*+)*+):[^\[]*+\[(\d{1,9})\.\.(\d{1,9})\]([\d\s]*+)\[total=([^\]]*+)\]"
)
_UNKNOWN = "|UNK|UNK|UNK"
_MARKERS = ("<s>", "</s>")
_SAME_SENTENCE = re.compile(rb"\n([ \t]*+\d++)[ \t].*+(?:\n\1[ \t].*+)*+")


class _Line:
    """An edge. Its ``target`` has a placeholder at each of the ``slots``, one for each child."""

    def __init__(self, source: Source, number: int, line: str) -> None:
        left = _LEFT.match(line)
        middle = line.rfind("nonterm=")
        right = _RIGHT.match(line, middle)
        target = line[left.end() if left else 0 : middle].rsplit(":", 3)
        if not left or not right or len(target) < 4:
            raise source.error(
                number, f"{quoted(line)} is not a whole line of a chart search graph"
            )
        self.number = number
        self.sentence, self.hypothesis, winner, self.category = left.groups()
        self.head = winner or self.hypothesis
        self.target = split_tokens(target[0])
        pairs = sorted(tuple(map(int, pair.split("-"))) for pair in right[1].split())
        self.slots = [slot for _, slot in pairs]
        self.width = int(right[3]) - int(right[2])
        self.children, self.total = right[4].split(), right[5]
        slots = {slot for slot in self.slots if slot < len(self.target)}
        if not len(slots) == len(self.slots) == len(self.children):
            raise source.error(number, "the nonterminals do not match the children")


def read(source: Source, options: Options) -> Iterator[Forest]:
    lines = (_Line(source, number, line) for number, line in source.lines())
    for id, group in groupby(lines, lambda line: line.sentence):
        yield _forest(source, id, list(group))


def _forest(source: Source, id: str, lines: Sequence[_Line]) -> Forest:
    locate = source.locator([line.number for line in lines])
    totals = parse_numbers([line.total for line in lines], locate).tolist()
    winners = [edge for edge, line in enumerate(lines) if line.head == line.hypothesis]
    nodes = {lines[edge].head: node for node, edge in enumerate(winners)}
    words = Vocabulary[str]()
    rows, scores = [], []
    for edge, line in enumerate(lines):
        for name in (line.head, *line.children):
            if name not in nodes:
                raise InputError(f"{locate(edge)}: unknown hypothesis {quoted(name)}")
        tails = {slot: nodes[name] for slot, name in zip(line.slots, line.children, strict=True)}
        rows.append(
            [
                ~tails[slot] if slot in tails else words[token.removesuffix(_UNKNOWN) or token]
                for slot, token in enumerate(line.target)
                if token not in _MARKERS
            ]
        )
        scores.append(totals[edge] - sum(totals[winners[tail]] for tail in tails.values()))

    widest = max(lines, key=lambda line: line.width)
    if "</s>" not in widest.target:
        raise source.error(lines[-1].number, f"sentence {id} never ends; is the file truncated?")
    goals = sorted({nodes[line.head] for line in lines if line.width == widest.width})
    # Several goals get a root above them.
    joins = [[~goal] for goal in goals] if len(goals) > 1 else []
    return assemble(
        np.array([nodes[line.head] for line in lines] + [len(winners)] * len(joins)),
        offsets_of(list(map(len, rows + joins))),
        np.array([symbol for row in rows + joins for symbol in row], np.int32),
        tuple(words),
        np.array(scores + [0.0] * len(joins)),
        num_nodes=len(winners) + bool(joins),
        root=len(winners) if joins else goals[0],
        labels=[line.category for line in lines] + [None] * len(joins),
        node_names=[lines[edge].head for edge in winners] + ["goal"] * bool(joins),
        id=id,
        locate=locate,
    )


def cut(source: Source, options: Options) -> Iterator[Cut]:
    return cut_by_id(source, _SAME_SENTENCE)
