"""The AT&T layout of OpenFst and Kaldi: a line for each arc or final state, and symbol tables."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from forestmbr.core.arrays import Floats, Longs, row_of_each
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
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
    spell_labels,
    without_markers,
)
from forestmbr.formats.lattices.batch import assemble_batch
from forestmbr.formats.lattices.frames import arc_times
from forestmbr.formats.options import PathLike
from forestmbr.formats.scan.fields import Column, Fields, split_fields
from forestmbr.formats.scan.source import Source, is_regular, open_source, quoted

BINARY_MAGIC = b"\xd6\xfd\xb2\x7e"


class SymbolTable:
    """Lines of ``symbol number``. Number 0 is the empty label, whatever its symbol."""

    def __init__(self, path: PathLike) -> None:
        self.by_number: dict[str, str] = {}
        self.by_symbol: dict[str, str] = {}
        with open_source(path) as source:
            self.name = source.name
            for first, text in source.blocks():
                self._add(split_fields(text, first, source.place))
        if not self.by_number:
            raise InputError(f"{self.name}: there are no symbols in this file")

    def _add(self, fields: Fields) -> None:
        if (fields.widths != 2).any():
            raise fields.error(int(np.argmax(fields.widths != 2)), "is not a symbol and a number")
        symbols, numbers = fields.column(0).texts(), fields.column(1).indices().tolist()
        for row, (symbol, number) in enumerate(zip(symbols, numbers, strict=True)):
            word = self.by_symbol[symbol] = symbol if number else ""
            if self.by_number.setdefault(str(number), word) != word:
                raise fields.error(row, "repeats the number of another symbol")


def symbol_table(path: PathLike) -> SymbolTable:
    """Read a symbol table.

    The last one is kept, because many lattices that are read one by one may share it.
    """
    if not is_regular(path):
        return SymbolTable(path)
    status = Path(path).stat()
    return _kept_table(os.fspath(path), status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _kept_table(path: str, *version: int) -> SymbolTable:
    return SymbolTable(path)


def is_number(label: str) -> bool:
    return label.isascii() and label.isdigit()


def are_numbered(labels: Iterable[str]) -> bool:
    """Return whether labels are numbers, and not words. k2 adds -1, which is empty like 0."""
    return all(is_number(label) or label == "-1" for label in labels)


def is_acceptor(fields: Fields) -> bool | None:
    """What the first line of three or five fields shows. One of four could be either kind."""
    telling = fields.widths[(fields.widths == 3) | (fields.widths == 5)]
    return bool(telling[0] == 3) if len(telling) else None


class Machine:
    """One automaton, or several in a row, collected a run of lines at a time."""

    def __init__(
        self, source: Source, parse_costs: Callable[[Column], Floats], frame_shift: float = 0.0
    ) -> None:
        """With a frame shift, the automata are Kaldi's, and the last cost counts frames."""
        self._source, self._parse_costs, self._frame_shift = source, parse_costs, frame_shift
        self._arcs_are_frames = False
        self._labels = Vocabulary([""])
        self._parts: list[Arcs] = []
        self._costs: list[Floats] = []
        self._size = 0

    def add(self, fields: Fields, *, acceptor: bool) -> None:
        width = 3 if acceptor else 4  # of an arc without its cost
        is_arc = fields.widths > 2
        spare = fields.widths - np.where(is_arc, width, 1)
        if (wrong := (spare < 0) | (spare > 1)).any():
            kind = "an acceptor" if acceptor else "a transducer"
            cause = f"is not an arc of {kind}, which has {width} fields and then perhaps a cost"
            raise fields.error(int(np.argmax(wrong)), cause)
        self._size += len(spare)
        check_size(self._size, fields.locate(0))
        arcs, costly = fields.rows(np.flatnonzero(is_arc)), fields.rows(np.flatnonzero(spare))
        sources = fields.column(0).indices()
        targets, labels = np.full(len(spare), FINAL), np.zeros(len(spare), np.int32)
        targets[is_arc] = arcs.column(1).indices()
        labels[is_arc] = arcs.column(width - 1).ids_in(self._labels)
        given = self._parse_costs(costly.column(costly.widths - 1))
        costs = np.zeros((len(spare), *given.shape[1:]))
        costs[spare > 0] = given
        if self._frame_shift and not acceptor:
            self._arcs_are_frames = True
            initials = np.frombuffer(fields.data, np.uint8)[arcs.column(2).spans[:, 0]]
            costs[is_arc, -1] = (initials > ord("0")) & (initials <= ord("9"))
        self._parts.append(Arcs(sources, targets, labels, fields.lines))
        self._costs.append(costs)

    def build(
        self,
        ids: Mapping[int, str],
        symbols: SymbolTable | None,
        score: Callable[[Floats, Locate], tuple[Floats, Features | None]],
    ) -> list[Forest]:
        """A lattice for each id, which is listed under the number of the line before its own."""
        names = list(ids.values())
        if not self._parts:
            return list(map(empty_lattice, names))
        arcs = Arcs(*map(np.concatenate, zip(*self._parts, strict=True)))
        locate = locator(self._source, arcs.lines)
        costs = np.concatenate(self._costs)
        scores, features = score(costs, locate)
        texts = self._texts(arcs, symbols, locate)
        bounds = np.append(np.searchsorted(arcs.lines, list(ids)), len(scores))
        owners = row_of_each(bounds).astype(np.int64)
        sources, targets, firsts = _number_states(arcs, owners, len(names))
        is_final = arcs.targets == FINAL
        finals = np.flatnonzero(is_final)[::-1]
        # As in fstcompile, a state's last final line replaces its earlier ones.
        scores[np.delete(finals, np.unique(sources[finals], return_index=True)[1])] = -np.inf
        loose = ~is_final & (np.bincount(sources, minlength=firsts[-1])[targets] == 0)
        times = None
        if self._frame_shift:
            continues = np.zeros(len(costs), np.bool_)
            if self._arcs_are_frames:  # a word's label and its costs are on its first frame
                is_silent = np.array([not text for text in without_markers(texts)])
                continues = is_silent[arcs.labels] & (costs[:, 0] == 0) & (costs[:, 1] == 0)
            ends, frames = np.where(is_final, FINAL, targets), costs[:, -1].astype(np.int64)
            times = arc_times(sources, ends, frames, continues, bounds, self._frame_shift, locate)

        if len(names) == 1:
            start = int(arcs.sources[0])
            _warn_of_restart(arcs, locate)
            lattices = [
                build_lattice(
                    self._source, names[0], arcs, texts, scores, features, times, start=start
                )
            ]
        else:
            sizes, sources = np.diff(firsts), sources - firsts[owners]
            lattices = assemble_batch(
                owners,
                sources,
                np.where(is_final, sizes[owners], targets - firsts[owners]),
                *spell_labels(arcs.labels, without_markers(texts)),
                scores,
                features,
                times,
                starts=sources.take(bounds[:-1], mode="clip"),
                sizes=sizes + (sizes > 0),
                ids=names,
                locate=locate,
            )
        if loose.any():
            arc = int(np.argmax(loose))
            warn(
                f"{locate(arc)}: state {arcs.targets[arc]} has no arc and is not final; "
                "is the file truncated?"
            )
        return lattices

    def _texts(self, arcs: Arcs, symbols: SymbolTable | None, locate: Locate) -> list[str]:
        """Return each label's text.

        Labels are numbers if all of them are; among words, a numeral is a word too.
        """
        labels = list(self._labels)[1:]
        numbered = all(map(is_number, labels)) if self._frame_shift else are_numbered(labels)
        numbers = ["" if label == "-1" else label.lstrip("0") for label in labels]
        if symbols is None:
            return ["", *(numbers if numbered else labels)]
        texts = list(map(symbols.by_symbol.get, labels))
        if numbered:
            by_number = [symbols.by_number.get(number) if number else "" for number in numbers]
            if None not in by_number or None in texts:
                texts = by_number
        if None in texts:
            label = texts.index(None)
            place = locate(int(np.argmax(arcs.labels == label + 1)))
            raise InputError(f"{place}: the label {quoted(labels[label])} is not in {symbols.name}")
        return ["", *(text or "" for text in texts)]


def _warn_of_restart(arcs: Arcs, locate: Locate) -> None:
    """Warn if a second lattice seems to start among the arcs.

    ``fstprint`` is done with the start state before any other state's final line.
    """
    leaves_start, is_final = arcs.sources == arcs.sources[0], arcs.targets == FINAL
    if (again := (is_final & ~leaves_start)[:-1] & (leaves_start & ~is_final)[1:]).any():
        warn(
            f"{locate(int(np.argmax(again)) + 1)}: another lattice seems to start here, but all "
            "is read as one; give each lattice its own file"
        )


def _number_states(arcs: Arcs, owners: Longs, count: int) -> tuple[Longs, Longs, Longs]:
    """Sources and targets, numbered through all the automata, and the first number of each."""
    states = np.stack([arcs.sources, np.where(arcs.targets == FINAL, arcs.sources, arcs.targets)])
    if states.max() >= states.size:
        states = np.unique_inverse(states)[1]
    if count == 1:
        return states[0], states[1], np.array([0, states.max() + 1])
    keys, (sources, targets) = np.unique_inverse(owners * states.size + states)
    return sources, targets, np.searchsorted(keys, np.arange(count + 1) * states.size)
