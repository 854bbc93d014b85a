"""HTK's Standard Lattice Format, as HTK, PocketSphinx, Sphinx4 and SRILM write it."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from forestmbr.core.arrays import Floats, Longs, Records
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
from forestmbr.core.forest import LATEST, Forest
from forestmbr.core.lattice import FINAL
from forestmbr.core.scores import Locate, checked_scores
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.keys import Key
from forestmbr.formats.lattices.arcs import (
    Arcs,
    build_lattice,
    check_size,
    empty_lattice,
    locator,
    logs_of,
    weighted,
)
from forestmbr.formats.lattices.slf_fields import NamedFields, unescaped
from forestmbr.formats.lattices.slf_writer import write as write
from forestmbr.formats.lattices.speech_scales import is_unscaled, speech_weights
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_index, parse_number
from forestmbr.formats.scan.sentences import cut_at
from forestmbr.formats.scan.source import Cut, Source, quoted

# Scores that join the feature lm, as they join Kaldi's graph cost, with their scales' names.
_OTHER_SCORES = {"r": "prscale", "n": "ngscale", "ds": "duscale"} | {
    f"x{digit}": f"x{digit}scale" for digit in range(1, 10)
}
_SCORES = ["a", "l", "p", *_OTHER_SCORES]
_LEAST_POSTERIOR = 1e-30  # PocketSphinx rounds small posteriors to 0, and features are finite
_SPHINX_BASE = 1.0001
_SLACK = 0.1  # seconds; Sphinx4 merges nodes, after which a link may run a few frames backwards
_ABSENT = -1

Columns = dict[str, Records]
"""By field name. A missing word is ``_ABSENT``, and a missing score NaN."""
_LINKS_OR_HEADER = re.compile(rb"(?:\n[ \t]*+J=.*+)++|\n[ \t]*+(?!I=)(\w++=[^#\n]*+)")
_ONCE_A_LATTICE = re.compile(rb"(?<!\S)(V(?=ERSION=|=)|U(?=TTERANCE=|=)|N(?=ODES=|=))")


def read(source: Source, options: Options) -> Iterator[Forest]:
    lattice, count = _Lattice(source, options, set()), source.first_sentence
    for first, text in source.blocks():
        block = NamedFields(source, first, text)
        nodes, links = block.opening_with("I"), block.opening_with("J")
        size = len(block.fields.lines)
        headers = np.delete(np.arange(size), np.append(nodes, links)).tolist()
        for header, end in pairwise([-1, *headers, size]):
            if header >= 0:
                fields = block.row(header)
                if lattice.is_ended_by(fields):
                    yield lattice.build(count)
                    lattice, count = _Lattice(source, options, lattice.warnings), count + 1
                lattice.add_header(fields, int(block.fields.lines[header]))
            for kind, rows in (("I", nodes), ("J", links)) if header + 1 < end else ():
                lattice.add_rows(kind, block, rows[slice(*np.searchsorted(rows, [header, end]))])
    yield lattice.build(count)


class _Lattice:
    def __init__(self, source: Source, options: Options, warnings: set[str]) -> None:
        self._source, self._options, self.warnings = source, options, warnings
        self._header: dict[str, tuple[str, int]] = {}
        self._parts: dict[str, list[Columns]] = {"I": [], "J": []}
        self._counts = {"I": 0, "J": 0}
        self._labels = Vocabulary([""])

    def is_ended_by(self, header: dict[str, str]) -> bool:
        has_body = any(self._counts.values())
        if has_body and self._counts == {"I": self._index("N"), "J": self._index("L")}:
            return True
        return any(name in self._header for name in header if name in ("V", "U", "N"))

    def add_header(self, header: dict[str, str], line: int) -> None:
        if "S" in header:
            raise self._source.error(line, "sub-lattices are not supported; expand them first")
        self._header |= {name: (value, line) for name, value in header.items()}

    def add_rows(self, kind: str, block: NamedFields, rows: Longs) -> None:
        if not len(rows):
            return
        fields = block.fields.rows(rows)
        self._counts[kind] += len(rows)
        check_size(self._counts[kind], fields.locate(0))
        ends = ["I"] if kind == "I" else ["S", "E"]
        found = block.columns(rows, [*ends, "W", *_SCORES, *"t" * (kind == "I")])
        part: Columns = {"line": fields.lines, "W": np.full(len(rows), _ABSENT, np.int32)}
        for name in ends:
            having, column = found.pop(name, (rows[:0], None))
            if column is None or len(having) < len(rows):
                row = np.delete(np.arange(len(rows)), having)[0]
                raise InputError(f"{fields.locate(row)}: the link lacks {name}=")
            part[name] = column.indices()
        for name, (having, column) in found.items():
            if name == "W":
                part[name][having] = column.ids_in(self._labels)
            else:
                part[name] = np.full(len(rows), np.nan)
                own = column.numbers()
                part[name][having] = own if name == "t" else checked_scores(own, column.locate)
        self._parts[kind].append(part)

    def build(self, count: int) -> Forest:
        id = self._source.id + (f"-{count}" if count else "")
        if "U" in self._header:
            id = self._text(*self._header["U"])
        self._check_counts(id)
        if not any(self._counts.values()):
            return empty_lattice(id)
        nodes, links = self._columns("I", "I"), self._columns("J", "S", "E")
        names, firsts = np.unique(nodes["I"], return_index=True)
        if len(names) < len(nodes["I"]):
            row = np.delete(np.arange(len(nodes["I"])), firsts)[0]
            raise self._source.error(nodes["line"][row], f"node {nodes['I'][row]} is defined twice")
        for side in "SE":
            if (unknown := ~np.isin(links[side], names)).any():
                row = np.argmax(unknown)
                cause = f"{side}={links[side][row]} is an unknown node"
                raise self._source.error(links["line"][row], cause)
        start = self._terminal("start", names, links["S"], links["E"], id)
        end = self._terminal("end", names, links["E"], links["S"], id)

        # A link takes what it lacks from its end node. One more arc enters the start node, which
        # can have a word too, and the last leaves the end node.
        entered = firsts[np.searchsorted(names, np.append(links["E"], start))]
        merged: Columns = {}
        for name in ["W", *(name for name in _SCORES if name in nodes or name in links)]:
            absent = _ABSENT if name == "W" else np.nan
            own = np.append(links.get(name, np.full(len(links["E"]), absent)), absent)
            if name in nodes and name != "p":
                own = np.where((own == absent) | np.isnan(own), nodes[name][entered], own)
            merged[name] = np.append(own, absent)
        times = None
        if "t" in nodes:
            left = firsts[np.searchsorted(names, np.append(links["S"], [start, end]))]
            spans = np.stack([nodes["t"][left], nodes["t"][np.append(entered, left[-1])]], axis=1)
            times = self._times(spans, links["line"])
            if self._words_start_at_nodes(nodes["W"][left[-2]]):
                own = np.append(links["W"], [0, _ABSENT])
                merged["W"] = np.where(own == _ABSENT, nodes["W"][left], own)
        before = int(names[-1]) + 1
        arcs = Arcs(
            np.append(links["S"], [before, end]),
            np.append(links["E"], [start, FINAL]),
            np.maximum(merged.pop("W"), 0),
            np.append(links["line"], nodes["line"][[entered[-1]] * 2]),
        )
        lines = np.zeros(len(self._labels), np.int64)
        for columns in nodes, links:
            lines[np.maximum(columns["W"], 0)] = columns["line"]
        texts = map(self._text, self._labels, lines.tolist())
        scores, features = self._scores(merged, arcs.sources, locator(self._source, arcs.lines))
        return build_lattice(self._source, id, arcs, texts, scores, features, times, start=before)

    def _times(self, spans: Floats, lines: Longs) -> Floats | None:
        """Return the arcs' times in seconds, unless none passes or they make no sense."""
        spans *= self._number("tscale", 1.0)
        starts, ends = spans.T
        spans[np.isnan(starts) | np.isnan(ends)] = np.nan
        if (wrong := (starts < 0) | (ends < starts - _SLACK) | (spans > LATEST).any(1)).any():
            line = lines[min(int(np.argmax(wrong)), len(lines) - 1)] if len(lines) else 1
            warn(
                f"{self._source.place(int(line))}: time runs backwards or is out of range, "
                "so the lattice gets no word times"
            )
            return None
        np.maximum(starts, ends, out=ends)
        return spans if (ends > starts).any() else None

    def _words_start_at_nodes(self, first_label: int) -> bool:
        """HTK's node has the time at which its word ends, and Sphinx's that at which it starts.

        PocketSphinx is known by its start node's word, and Sphinx4 by its base of logarithms.
        """
        if self._options.node_times is not None:
            return self._options.node_times == "starts"
        opens = "!SENT_START" in self._labels and self._labels["!SENT_START"] == first_label
        return "start" in self._header and (opens or self._number("base", 1.0) == _SPHINX_BASE)

    def _check_counts(self, id: str) -> None:
        for name, kind, what in ("N", "I", "nodes"), ("L", "J", "links"):
            if name not in self._header:
                raise InputError(f"lattice {quoted(id)} lacks {name}=, its number of {what}")
            if (stated := self._index(name)) != self._counts[kind]:
                raise self._source.error(
                    self._header[name][1],
                    f"{stated} {what} are announced, but {self._counts[kind]} follow; "
                    "is the file truncated?",
                )

    def _columns(self, kind: str, *ends: str) -> Columns:
        parts = self._parts[kind] or [dict.fromkeys(["line", "W", *ends], np.empty(0, np.int32))]
        return {
            name: np.concatenate(
                [p[name] if name in p else np.full(len(p["line"]), np.nan) for p in parts]
            )
            for name in set().union(*parts)
        }

    def _terminal(self, name: str, nodes: Longs, near: Longs, far: Longs, id: str) -> int:
        """The start or end node: the header's, or the only one that no link has at its far end."""
        if (node := self._index(name)) is not None:
            if node not in nodes:
                raise self._source.error(self._header[name][1], f"{name}={node} is an unknown node")
            return node
        found = np.unique(near[~np.isin(near, far)]) if len(near) else nodes
        if len(found) != 1:
            raise InputError(
                f"lattice {quoted(id)} has {len(found)} nodes that could be its {name}; "
                f"name one in the header with {name}="
            )
        return int(found[0])

    def _scores(self, columns: Columns, sources: Longs, locate: Locate) -> tuple[Floats, Features]:
        """HTK's score divided by ``lmscale``, which gives usable posteriors."""
        options, lm_scale = self._options, self._number("lmscale", 1.0)
        divisor = lm_scale or 1.0
        if divisor != 1 and options.lm_scale is not None and options.acoustic_scale is None:
            raise self._source.error(
                self._header["lmscale"][1],
                "--lm-scale could replace this lmscale or multiply it; give --acoustic-scale too "
                f"(HTK's lmscale={divisor:g} is --acoustic-scale {1 / divisor:.4g} --lm-scale 1)",
            )
        posteriors = columns.pop("p", None)
        logs = {name: self._natural_logs(column, locate) for name, column in columns.items()}
        features = {name: logs.get(name[0], np.zeros(len(sources))) for name in ("acoustic", "lm")}
        for name, scale in _OTHER_SCORES.items():
            if name in logs and (weight := self._number(scale, float(name == "r")) / divisor):
                with np.errstate(over="ignore", invalid="ignore"):
                    features["lm"] = features["lm"] + weight * logs[name]
        if posteriors is not None:
            mass, states = np.fmax(posteriors, _LEAST_POSTERIOR), np.unique_inverse(sources)[1]
            features["posterior"] = np.log(mass / np.bincount(states, mass)[states])

        if is_unscaled(options) and "a" in logs and not {"lmscale", "acscale"} & set(self._header):
            hint = "" if posteriors is None else ", or --weights with the line 'posterior 1'"
            self._warn(
                "the lattice states no scales, so one path may take all the probability; "
                f"give --acoustic-scale (0.05 suits PocketSphinx){hint}"
            )
        if (reward := self._number("wdpenalty", 0.0) / divisor) and not options.word_reward:
            flag = f"--word-reward {reward * options.scale:.6g}"
            self._warn(f"the lattice's wdpenalty is not applied; {flag} applies it")
        acoustic = self._number("acscale", 1.0) / divisor
        weights = speech_weights(options, acoustic=acoustic, lm=lm_scale / divisor)
        return weighted(features, weights, locate)

    def _natural_logs(self, column: Floats, locate: Locate) -> Floats:
        """Convert scores from the header's base to natural logs.

        Base 0 stands for plain probabilities, and base 1 for natural logs.
        """
        base = self._number("base", 1.0)
        if base < 0:
            raise self._source.error(self._header["base"][1], "base= must not be negative")
        if base == 0:
            return logs_of(np.where(np.isnan(column), 1.0, column), locate)
        with np.errstate(over="ignore"):
            return np.where(np.isnan(column), 0.0, column) * (math.log(base) or 1.0)

    def _index(self, name: str) -> int | None:
        if name not in self._header:
            return None
        value, line = self._header[name]
        return parse_index(value, self._source.place(line))

    def _number(self, name: str, default: float) -> float:
        if name not in self._header:
            return default
        value, line = self._header[name]
        if not math.isfinite(number := parse_number(value, self._source.place(line))):
            raise self._source.error(line, f"{name}= must be finite")
        return number

    def _text(self, value: str, line: int) -> str:
        if (text := unescaped(value)) is None:
            raise self._source.error(line, f"the escapes in {quoted(value)} do not spell UTF-8")
        return text

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.add(message)
            warn(message)


def cut(source: Source, options: Options) -> Iterator[Cut]:
    """Cut the file into lattices.

    A lattice starts at a header line that follows links, or that repeats a field.
    """
    linked, seen = False, set[bytes]()

    def starts(block: bytes) -> Iterator[int]:
        nonlocal linked
        for found in _LINKS_OR_HEADER.finditer(block):
            if found[1] is not None:
                names = _ONCE_A_LATTICE.findall(found[1])
                if linked or not seen.isdisjoint(names):
                    seen.clear()
                    yield found.start()
                seen.update(names)
            linked = found[1] is None

    return cut_at(source, starts)


def key(source: Source, options: Options) -> Key | None:
    """Return the utterance's name or, for a file's first lattice, the file's."""
    for number, line in source.lines():
        if line.startswith(("I=", "J=")):
            break
        header = NamedFields(source, number, line) if "U" in line and line[0] != "#" else None
        if name := header and unescaped(header.row(0).get("U", "")):
            return Key(name)
    return None if source.first_sentence else Key.of_id(source.id, "file")
