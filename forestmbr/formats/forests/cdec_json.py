"""cdec's JSON forest, which it wrote until October 2014."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Ints, Longs, Sequences, offsets_of, row_of_each
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest
from forestmbr.core.graph import MAX_ITEMS
from forestmbr.core.scores import Locate
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.forests.cdec_rules import Rules, cdec_forest
from forestmbr.formats.forests.cdec_scan import (
    EDGES,
    FEATS,
    FEATURES,
    IN_EDGES,
    RULE,
    RULES,
    TAIL,
    scan,
)
from forestmbr.formats.options import Options
from forestmbr.formats.scan.json_values import parse_json
from forestmbr.formats.scan.numbers import parse_number
from forestmbr.formats.scan.source import Source, quoted
from forestmbr.formats.scan.spans import distinct_spans

_SLOT = re.compile(r"\[(?:[^\[\],]+,)?([1-9][0-9]{0,2})\]")
_SEPARATOR = re.compile(r"\|\|\|(?<=[ \t]...)(?![^ \t])")
_FEATURES = re.compile(r"[ \t]*+(?:[^ \t]*=|[-+.0-9]|$)")
_ALIGNMENT = re.compile(r"[-0-9 \t]*+")


class _Column(NamedTuple):
    """One key's values. Where there is a string, the number is its position in the strings."""

    numbers: Floats
    is_string: Integers

    def every_other(self, first: int) -> "_Column":
        return _Column(self.numbers[first::2], self.is_string[first::2])

    def integers(self, what: str, locate: Locate, *, strings: bool = False) -> Ints:
        with np.errstate(invalid="ignore"):
            whole = self.numbers.astype(np.int32)
        wrong = (whole != self.numbers) | (whole < 0)
        if not strings:
            wrong |= self.is_string != 0
        if wrong.any():
            place = locate(int(np.argmax(wrong)))
            raise InputError(f"{place}: {what} must be a whole number from 0 to {MAX_ITEMS:,}")
        return whole


class _Document:
    """The scanned file, with its strings and long numbers parsed."""

    def __init__(self, data: bytes) -> None:
        self._keys, self._values, spans, objects = scan(data)
        self.strings, ids = distinct_spans(data, spans)
        are_strings = np.array([text[0] == '"' for text in self.strings], np.uint8)
        numbers = np.arange(len(self.strings), dtype=np.float64)
        for number, text in enumerate(self.strings):
            if text[0] != '"':
                numbers[number] = parse_number(text, "among the values")
            elif "\\" in text:
                self.strings[number] = parse_json(text, quoted(text))
            else:
                self.strings[number] = text[1:-1]
        pending = np.flatnonzero(np.isnan(self._values))
        self._values[pending] = numbers[ids]
        self._is_string = np.zeros(len(self._values), np.uint8)
        self._is_string[pending] = are_strings[ids]
        self.edges, self.nodes = objects[objects[:, -1] == EDGES], objects[objects[:, -1] != EDGES]

    def column(self, key: int) -> _Column:
        chosen = np.flatnonzero(self._keys == key)
        return _Column(self._values[chosen], self._is_string[chosen])

    def offsets(self, key: int) -> Longs:
        """Where each edge's values start in a column; for IN_EDGES, each node's."""
        return np.append(0, (self.nodes if key == IN_EDGES else self.edges)[:, key])

    def locator(self, key: int, step: int = 1) -> Locate:
        noun = "node" if key == IN_EDGES else "edge"
        return lambda item: f"{noun} {row_of_each(self.offsets(key))[item * step]}"

    def texts(self, column: _Column, what: str) -> list[str]:
        if not column.is_string.all():
            raise InputError(f"{what} must be a string")
        return [self.strings[number] for number in column.numbers.astype(np.int32).tolist()]


def read(source: Source, options: Options) -> Iterator[Forest]:
    yield _forest(source, options)


def _forest(source: Source, options: Options) -> Forest:
    document = _Document(source.whole().removeprefix(BOM_UTF8))
    tail_ids = document.column(TAIL).integers("a tail", document.locator(TAIL))
    tails = Sequences(document.offsets(TAIL), tail_ids)
    rules, rule_ids = _rules(document, tails.lengths, source.name)
    heads, features, num_nodes = _heads(document), _features(document), len(document.nodes)
    del document  # it is larger than the forest
    return cdec_forest(
        source,
        options,
        num_nodes=num_nodes,
        heads=heads,
        tails=tails,
        rules=rules,
        rule_ids=rule_ids,
        features=features,
    )


def _heads(document: _Document) -> Ints:
    locate, num_edges = document.locator(IN_EDGES), len(document.edges)
    edges = document.column(IN_EDGES).integers("an incoming edge", locate)
    if (unknown := edges >= num_edges).any():
        item = int(np.argmax(unknown))
        raise InputError(f"{locate(item)}: unknown incoming edge, number {edges[item]}")
    uses = np.bincount(edges, minlength=num_edges)
    if (uses != 1).any():
        edge = np.argmax(uses != 1)
        raise InputError(f"edge {edge}: {uses[edge]} nodes list it in in_edges; exactly one must")
    heads = np.empty(num_edges, np.int32)
    heads[edges] = row_of_each(document.offsets(IN_EDGES))
    return heads


def _features(document: _Document) -> Features:
    offsets, locate = document.offsets(FEATS), document.locator(FEATS, 2)
    if (offsets & 1).any():
        raise InputError(f"edge {np.argmax(offsets & 1) - 1}: feats must alternate keys and values")
    listed = document.texts(document.column(FEATURES), "a feature's name")
    column = document.column(FEATS)
    keys, values = column.every_other(0), column.every_other(1)
    if values.is_string.any():
        raise InputError(
            f"{locate(int(np.argmax(values.is_string)))}: a feature's value is a string"
        )
    ids, named = keys.integers("a feature's key", locate, strings=True), keys.is_string != 0
    if (unknown := (ids >= len(listed)) & ~named).any():
        item = int(np.argmax(unknown))
        raise InputError(f"{locate(item)}: unknown feature, number {ids[item]}")
    used, positions = np.unique(ids[named], return_inverse=True)
    ids[named] = len(listed) + positions
    names = Vocabulary[str]()
    merged = names.encode([listed, [document.strings[i] for i in used.tolist()]]).symbols
    if len(names) < len(merged):
        ids = merged[ids]
    return Features(tuple(names), offsets // 2, ids, np.ascontiguousarray(values.numbers))


def _rules(document: _Document, arities: Longs, name: str) -> tuple[Rules, Integers]:
    """The rules in use, and each edge's position among them."""
    counts = np.diff(document.offsets(RULE))
    if not counts.any():
        if len(counts):
            warn(f"{name}: the forest was written without its rules, so it has no words")
        offsets = offsets_of(arities)
        slots = np.arange(offsets[-1]) - np.repeat(offsets[:-1], arities)
        targets = Sequences(offsets, ~slots.astype(np.int32))
        return Rules([None] * len(counts), targets, ()), np.arange(len(counts))
    if (counts != 1).any():
        raise InputError(f"edge {np.argmax(counts != 1)}: it must have one rule")

    strings = _rule_strings(document)
    arity_of = np.full(len(document.strings), -1)
    arity_of[strings] = arities
    used = np.flatnonzero(arity_of >= 0)
    categories, symbols, lengths, words = [], [], [], Vocabulary[str]()
    for string, arity in zip(used.tolist(), arity_of[used].tolist(), strict=True):
        category, target = _parse_rule(document.strings[string], arity, words)
        categories.append(category)
        symbols += target
        lengths.append(len(target))
    targets = Sequences(offsets_of(lengths), np.array(symbols, np.int32))
    return Rules(categories, targets, tuple(words)), (np.cumsum(arity_of >= 0) - 1)[strings]


def _rule_strings(document: _Document) -> Ints:
    """The position of each edge's rule among the strings."""
    table = document.column(RULES)
    ids, texts = table.every_other(0), table.every_other(1)
    if len(table.numbers) % 2 or not texts.is_string.all():
        raise InputError("rules must alternate ids and strings")
    known = ids.integers("a rule's id", lambda _: "rules")
    order = np.argsort(known, kind="stable")
    column = document.column(RULE)
    strings = column.integers("a rule's id", "edge {}".format, strings=True)
    by_id = np.flatnonzero(column.is_string == 0)
    found = np.searchsorted(known[order], strings[by_id])
    if (unknown := np.append(known[order], -1)[found] != strings[by_id]).any():
        edge = by_id[np.argmax(unknown)]
        raise InputError(f"edge {edge}: unknown rule, number {strings[edge]}")
    strings[by_id] = texts.numbers[order][found]
    return strings


def _parse_rule(rule: str, arity: int, words: Vocabulary[str]) -> tuple[str, list[int]]:
    """A rule's category and target side. Past the edge's tails, ``[k]`` can only be a word."""
    fields = _SEPARATOR.split(rule)
    if len(fields) < 3:
        raise InputError(f"the rule {quoted(rule)} lacks a target side")
    _, source, words_and_slots, features, alignment, *surplus = fields + [""] * (5 - len(fields))
    shifted = len(fields) > 3 and not source.strip(" ")
    if surplus or shifted or not (_FEATURES.match(features) and _ALIGNMENT.fullmatch(alignment)):
        raise InputError(f"the rule {quoted(rule)} has the word '|||', which cdec cannot escape")
    target = []
    for token in split_tokens(words_and_slots):
        slot = _SLOT.fullmatch(token) if token[0] == "[" else None
        if not slot or int(slot[1]) > arity:
            target.append(words[token])
        elif -int(slot[1]) in target:
            raise InputError(f"the rule {quoted(rule)} has a word {token!r} that looks like a tail")
        else:
            target.append(-int(slot[1]))
    return fields[0].strip(" []"), target
