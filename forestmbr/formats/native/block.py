"""One sentence of the native text format, as columns."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Integers, Ints, Longs, Sequences, offsets_of
from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.features import Features
from forestmbr.core.kinds import Kind
from forestmbr.core.units import UNITS
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.native.syntax import ARROW, BAR, BULLET, unescaped
from forestmbr.formats.options import Options
from forestmbr.formats.scan.source import Source, quoted
from forestmbr.formats.scan.spans import (
    distinct_spans,
    last_equals_signs,
    span_numbers,
    spans_of,
    start_with,
    token_spans,
)

SETTINGS = {
    "forest": ("units", "root"),
    "lattice": ("units", "start"),
    "list": ("units", "kind", "source", "fields"),
}
_CHOICES = {"units": UNITS, "kind": get_args(Kind)}
_SHAPES = {
    "forest": "NODE -> WORDS AND [NODES] | SCORE",
    "lattice": "STATE -> STATE WORDS | SCORE, final STATE | SCORE",
    "list": "* WORDS | SCORE",
}
_OF_EDGES = "@label=", "@start=", "@end="
_ATTRIBUTES = {"forest": _OF_EDGES, "lattice": _OF_EDGES, "list": ("@count=", "@length=")}


class Block:
    """One sentence's lines, split into tokens, which are known by position.

    Its items are its edges, arcs, final states or entries.
    """

    def __init__(
        self, source: Source, line: int, type: str, numbers: Sequence[int], lines: Sequence[str]
    ) -> None:
        self.source, self.line, self.type = source, line, type
        self._data = "\n".join(["", *lines, ""]).encode()
        spans, self._offsets = token_spans(self._data)
        self._starts, self._ends = spans.T
        self._numbers = numbers

        firsts, ends = self._offsets[:-1], self._offsets[1:]
        bars = np.append(np.flatnonzero(self._equal(np.arange(len(spans)), BAR)), len(spans))
        bars = np.minimum(bars[np.searchsorted(bars, firsts)], ends)
        has_arrow = (bars > firsts + 1) & self._equal(np.minimum(firsts + 1, ends - 1), ARROW)
        is_final = np.zeros(len(lines), bool)
        if type == "list":
            is_item, bodies = self._equal(firsts, BULLET), firsts + 1
        elif type == "forest":
            is_item, bodies = has_arrow, firsts + 2
        else:
            is_final = ~has_arrow & (bars == firsts + 2) & self._equal(firsts, "final")
            is_item, bodies = is_final | (has_arrow & (bars > firsts + 2)), firsts + 3 - is_final

        self.settings: dict[str, tuple[int, str]] = {}
        for row in np.flatnonzero(~is_item).tolist():
            self._add_setting(numbers[row], [self._text(t) for t in range(firsts[row], ends[row])])
        self.size = int(is_item.sum())
        self.is_final: Bools = is_final[is_item]
        self.subjects: Longs = (firsts + is_final)[is_item]
        """The token that names each item's head, source state or final state."""
        self.targets: Longs = bodies[is_item] - 1
        self._bodies = _ranges(bodies[is_item], bars[is_item])
        self._sort_values(*_ranges(np.minimum(bars + 1, ends)[is_item], ends[is_item]))

    def place(self, item: int) -> str:
        return self._token_place(self.subjects[item])

    def setting(self, name: str, default: Any = None) -> Any:
        return self.settings[name][1] if name in self.settings else default

    def names(self, tokens: Longs, names: Vocabulary[str]) -> Ints:
        """Number the nodes or states that these tokens name."""
        texts, ids = self._strings(self._starts[tokens], self._ends[tokens], tokens)
        return names.encode([texts]).symbols[ids]

    def bodies(self) -> tuple[Sequences, list[tuple[str, str]]]:
        """The items' words and tails by number. Each distinct token comes with its first place."""
        offsets, tokens = self._bodies
        texts, ids = distinct_spans(self._data, spans_of(self._starts[tokens], self._ends[tokens]))
        rows = np.searchsorted(self._offsets, tokens[_first_uses(ids)], side="right") - 1
        places = [self.source.place(self._numbers[row]) for row in rows.tolist()]
        return Sequences(offsets, ids), list(zip(texts, places, strict=True))

    def count(self, key: str) -> int:
        """How many values there are of one kind: "score", "feature", or an attribute's key."""
        return len(self._values[key][0])

    def numbers(self, key: str, default: float) -> Floats:
        (items, tokens), column = self._values[key], np.full(self.size, default)
        column[items] = self._parse(self._starts[tokens] + len(key) * (key != "score"), tokens)
        return column

    def times(self) -> Floats | None:
        if not self.count("@start=") and not self.count("@end="):
            return None
        return np.stack([self.numbers(key, np.nan) for key in ("@start=", "@end=")], axis=1)

    def labels(self) -> list[str | None] | None:
        items, tokens = self._values["@label="]
        if not len(items):
            return None
        texts, ids = self._strings(
            self._starts[tokens] + len("@label="), self._ends[tokens], tokens
        )
        column = np.full(self.size, None, object)
        column[items] = np.array(texts, object)[ids]
        return list(column)

    def features(self, options: Options) -> Features | None:
        items, tokens = self._values["feature"]
        if not len(items):
            return None
        if not self.count("score"):
            options.require_weights(self.place(items[0]))
        texts, ids = self._strings(self._starts[tokens], self._signs[tokens], tokens)
        names = Vocabulary[str]()
        ids = names.encode([texts]).symbols[ids]
        offsets = offsets_of(np.bincount(items, minlength=self.size))
        return Features(tuple(names), offsets, ids, self._parse(self._signs[tokens] + 1, tokens))

    def chosen(self, setting: str, names: Vocabulary[str], candidates: Sequence[int]) -> int:
        """The root or the start: the node that is named, or else the only one that could be."""
        if setting in self.settings:
            number, name = self.settings[setting]
            if name not in names:
                raise self.source.error(number, f"the {setting} {quoted(name)} is never defined")
            return names[name]
        if len(candidates) == 1:
            return candidates[0]
        listed = list(names)
        found = " or ".join(quoted(listed[node]) for node in candidates[:3])
        cause = f"the {setting} could be {found}" if found else "there is a cycle"
        raise self.source.error(self.line, f"{cause}; say which node it is with '{setting} NAME'")

    def _add_setting(self, number: int, tokens: list[str]) -> None:
        if len(tokens) != 2 or tokens[0] not in SETTINGS[self.type]:
            settings = ", ".join(f"{name} VALUE" for name in SETTINGS[self.type])
            raise self.source.error(number, f"expected {_SHAPES[self.type]}, {settings} or end")
        if tokens[0] in self.settings:
            raise self.source.error(number, f"{tokens[0]} is set a second time")
        name, place = tokens[0], self.source.place(number)
        self.settings[name] = number, unescaped(tokens[1], place)
        if name in _CHOICES:
            check_choice(f"{place}: {name}", self.setting(name), _CHOICES[name])

    def _sort_values(self, offsets: Longs, tokens: Longs) -> None:
        """Find the items and tokens of each kind of value."""
        self._signs = last_equals_signs(self._data, spans_of(self._starts, self._ends))
        items = np.repeat(np.arange(self.size), np.diff(offsets))
        starts, ends, signs = self._starts[tokens], self._ends[tokens], self._signs[tokens]
        is_pair = (signs > starts) & (signs < ends - 1)
        kinds = {
            "score": (signs < starts) & (np.arange(len(tokens)) == offsets[items]),
            "feature": is_pair & ~start_with(self._data, starts, "@"),
        }
        for key in _ATTRIBUTES[self.type]:
            kinds[key] = start_with(self._data, starts, key) & (ends - starts > len(key))
        if not (known := np.any(list(kinds.values()), axis=0)).all():
            token, keys = tokens[np.argmin(known)], "VALUE, ".join(_ATTRIBUTES[self.type])
            raise InputError(
                f"{self._token_place(token)}: after the score, expected {keys}VALUE "
                f"or FEATURE=VALUE, not {quoted(self._text(token))}"
            )
        self._values = {key: (items[chosen], tokens[chosen]) for key, chosen in kinds.items()}

    def _equal(self, tokens: Integers, text: str) -> Bools:
        starts = self._starts[tokens]
        equal: Bools = self._ends[tokens] - starts == len(text)
        equal[equal] = start_with(self._data, starts[equal], text)
        return equal

    def _text(self, token: int) -> str:
        return self._data[self._starts[token] : self._ends[token]].decode()

    def _token_place(self, token: int) -> str:
        row = int(np.searchsorted(self._offsets, token, side="right")) - 1
        return self.source.place(self._numbers[row])

    def _strings(self, starts: Longs, ends: Longs, tokens: Longs) -> tuple[list[str], Ints]:
        """The strings that these parts of the tokens spell, and each part's position among them."""
        texts, ids = distinct_spans(self._data, spans_of(starts, ends))
        first_uses = tokens[_first_uses(ids)]
        for id in [id for id, text in enumerate(texts) if text[0] == '"']:
            texts[id] = unescaped(texts[id], self._token_place(first_uses[id]))
        return texts, ids

    def _parse(self, starts: Longs, tokens: Longs) -> Floats:
        spans = spans_of(starts, self._ends[tokens])
        return span_numbers(self._data, spans, lambda item: self._token_place(tokens[item]))


def _ranges(starts: Longs, ends: Longs) -> tuple[Longs, Longs]:
    """The offsets and the values of a ragged array whose rows count from a start to an end."""
    offsets = offsets_of(ends - starts)
    return offsets, np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])


def _first_uses(ids: Ints) -> Longs:
    """Where each id first occurs, for ids that were given in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(ids), prepend=-1))
