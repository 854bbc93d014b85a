"""NIST's CTM: rows of ``recording channel start duration word [confidence [type [speaker]]]``.

A channel of a recording is a sentence. Its rows may stand anywhere, so a file is read whole.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.timings import Timings
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.options import Options
from forestmbr.formats.scan.fields import Column, Fields, split_fields
from forestmbr.formats.scan.source import Source, quoted
from forestmbr.formats.scan.spans import start_with

Key: TypeAlias = tuple[str, str]
"""A recording and a channel."""

FINAL_WORDS = "CTM holds final words, so --units does not apply"

_RECORDING, _CHANNEL, _START, _DURATION, _WORD, _CONFIDENCE = range(6)
_MOST_FIELDS = 8
_LATEST = 1e10  # seconds, so that times since 1970 fit
_ROUNDED_ONE = 1.01  # summed posteriors can pass 1
_NO_WORDS = "@", "<eps>"
_BEGIN, _NEXT, _END = "<ALT_BEGIN>", "<ALT>", "<ALT_END>"


class Transcript(NamedTuple):
    """What one system heard on one channel, in order of time."""

    text: str = ""
    spans: Floats = np.zeros((0, 2))
    confidences: Floats = np.zeros(0)


def read(source: Source, options: Options) -> Iterator[Candidates]:
    if options.units not in (None, "tokens"):
        raise InputError(FINAL_WORDS)
    transcripts = read_transcripts(source)
    for key, id in sentence_ids(list(transcripts)).items():
        yield as_list([transcripts[key]], key, id)


def sentence_ids(keys: Sequence[Key]) -> Mapping[Key, str]:
    """An id is the recording's name. If that has several channels, it ends as Kaldi's, in -A."""
    channels = Counter(recording for recording, _ in keys)
    return {key: key[0] if channels[key[0]] == 1 else "-".join(key) for key in keys}


def as_list(transcripts: Sequence[Transcript], key: Key, id: str) -> Candidates:
    texts, spans, confidences = zip(*transcripts, strict=True)
    listed = Candidates(texts, units="tokens", id=id)
    listed.timings = Timings(np.concatenate(spans), np.concatenate(confidences), *key)
    return listed


def read_transcripts(source: Source) -> dict[Key, Transcript]:
    """Return a file's transcripts, in the order in which they first appear."""
    reader = _Reader(source)
    blocks = [reader.columns(split_fields(text, n, source.place)) for n, text in source.blocks()]
    reader.finish()
    if not reader.keys:
        return {}
    keys, words, spans, confidences = map(np.concatenate, zip(*blocks, strict=True))
    if reader.improbable or not np.nansum(confidences):  # rover writes 0 for "unknown"
        confidences[:] = np.nan
    order = np.lexsort((spans[:, 0], keys))
    spelled = np.array(list(reader.words), object)[words[order]].tolist()
    spans, confidences = spans[order], np.minimum(confidences[order], 1.0)
    bounds = keys[order].searchsorted(np.arange(len(reader.keys) + 1)).tolist()
    return {
        key: Transcript(" ".join(spelled[a:b]), spans[a:b], confidences[a:b])
        for key, (a, b) in zip(reader.keys, pairwise(bounds), strict=True)
    }


class _Reader:
    """Turns blocks of rows into columns, and remembers what spans blocks."""

    def __init__(self, source: Source) -> None:
        self._source, self.keys, self.words = source, Vocabulary[Key](), Vocabulary(_NO_WORDS)
        self.improbable = False
        self._warnings: dict[str, int] = {}  # with the first line of each
        self._begun, self._passing = 0, False
        """The line of an unfinished alternation, and whether its first alternative is over."""

    def columns(self, rows: Fields) -> tuple[Longs, Ints, Floats, Floats]:
        """Return the key, word, span and confidence of each row that holds a word."""
        rows = rows.rows(np.flatnonzero(~_begins(rows.column(0), ";")))
        for row in np.flatnonzero((rows.widths <= _WORD) | (rows.widths > _MOST_FIELDS))[:1]:
            raise rows.error(
                row,
                f"has {rows.widths[row]} fields, but CTM has recording, channel, start, duration "
                "and word, and then at most confidence, type and speaker",
            )
        self._note(
            rows.lines[rows.widths > _CONFIDENCE + 1], "fields after the confidence are not kept"
        )
        rows = rows.rows(np.flatnonzero(self._first_alternatives(rows)))
        keys, words = self._keys(rows), rows.column(_WORD).ids_in(self.words)
        spoken = np.flatnonzero(words >= len(_NO_WORDS))
        rows = rows.rows(spoken)
        starts = _seconds(rows.column(_START), "start")
        spans = np.stack([starts, starts + _seconds(rows.column(_DURATION), "duration")], 1)
        return keys[spoken], words[spoken], spans, self._confidences(rows)

    def finish(self) -> None:
        if self._begun:
            raise self._source.error(self._begun, f"this {_BEGIN} has no {_END}")
        for message, line in self._warnings.items():
            warn(f"{self._source.place(line)}: {message}")

    def _note(self, lines: Longs, message: str) -> None:
        if len(lines):
            self._warnings.setdefault(message, int(lines[0]))

    def _keys(self, rows: Fields) -> Longs:
        names = Vocabulary[str]()
        recordings, channels = (rows.column(n).ids_in(names) for n in (_RECORDING, _CHANNEL))
        changes = np.flatnonzero(np.diff(recordings, prepend=-1) | np.diff(channels, prepend=-1))
        spelled = np.array(list(names), object)
        runs = zip(spelled[recordings[changes]], spelled[channels[changes]], strict=True)
        ids = np.fromiter(map(self.keys.__getitem__, runs), np.int64)
        return ids.repeat(np.diff(changes, append=len(recordings)))

    def _first_alternatives(self, rows: Fields) -> Bools:
        """Return which rows are neither the tags of an alternation nor its later alternatives."""
        words, kept, after = rows.column(_WORD), np.ones(len(rows.lines), np.bool_), 0
        suspects = np.flatnonzero(_begins(words, "<ALT") | _begins(words, "<alt")).tolist()
        for row in suspects:
            if (tag := words.text(row).upper()) not in (_BEGIN, _NEXT, _END):
                continue
            if tag == _BEGIN and self._begun:
                raise rows.error(row, f"is inside the alternation of line {self._begun}")
            if tag != _BEGIN and not self._begun:
                raise rows.error(row, f"has no {_BEGIN} before it")
            kept[after if self._passing else row : row + 1], after = False, row
            self._begun = 0 if tag == _END else self._begun or int(rows.lines[row])
            self._passing = tag == _NEXT
            self._note(rows.lines[row:], "of each alternation, only the first reading is used")
        kept[after:] &= not self._passing
        return kept

    def _confidences(self, rows: Fields) -> Floats:
        confidences = np.full(len(rows.lines), np.nan)
        (given,) = np.nonzero(rows.widths > _CONFIDENCE)
        column = rows.rows(given).column(_CONFIDENCE)
        absent = (_begins(column, "NA") | _begins(column, "na")) & (
            np.diff(column.spans)[:, 0] == 2
        )
        given = given[~absent]
        values = confidences[given] = _numbers(rows.rows(given).column(_CONFIDENCE), "confidence")
        odd = rows.lines[given[(values < 0) | (values > _ROUNDED_ONE)]]
        self._note(odd, "this confidence is no probability, so none of this file's are used")
        self.improbable |= len(odd) > 0
        return confidences


def _begins(column: Column, prefix: str) -> Bools:
    return start_with(column.data, column.spans[:, 0], prefix)


def _numbers(column: Column, name: str) -> Floats:
    try:
        return column.numbers()
    except InputError as error:
        raise InputError(f"{error}, as the {name} must be") from None


def _seconds(column: Column, name: str) -> Floats:
    values = _numbers(column, name)
    for row in np.flatnonzero(~((values >= 0) & (values <= _LATEST)))[:1]:
        raise InputError(
            f"{column.locate(row)}: the {name} is {quoted(column.text(row))}; "
            f"it must be from 0 to {_LATEST:g} seconds"
        )
    return values
