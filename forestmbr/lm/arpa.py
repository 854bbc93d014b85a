"""ARPA files, as SRILM, KenLM and IRSTLM write them."""

import re
from collections.abc import Iterator
from itertools import pairwise, repeat

import numpy as np

from forestmbr.core.arrays import Ints, Records
from forestmbr.core.errors import InputError
from forestmbr.formats.options import PathLike
from forestmbr.formats.scan.fields import Column, Fields, split_fields
from forestmbr.formats.scan.source import Source, open_source, quoted
from forestmbr.formats.scan.spans import distinct_spans
from forestmbr.lm.backoff import BEGIN, END, BackoffModel, Singles, TrieBuilder

MAX_NGRAMS, MAX_ORDER = 10**9, 32
_MOST_COMMENTS = 1000  # lines before \data\
_BLOCK_BYTES = 2**22  # large, since each block looks up its distinct words
_UNKNOWN, _UNKNOWN_LOG_PROB = ("<unk>", "<UNK>"), -100.0  # as in KenLM
_COUNT = re.compile(r"ngram ([0-9]{1,9}) ?= ?([0-9]{1,18})")


def read_arpa(path: PathLike) -> BackoffModel:
    with open_source(path) as source:
        if source.head.startswith(b"mmap lm "):
            raise InputError(f"{source.name}: this is a KenLM binary; give its ARPA file instead")
        source.chunk_bytes = _BLOCK_BYTES
        return _Reader(source).read()


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._vocabulary = source, dict[str, int]()
        self._runs, self._line = self._split(), 1
        self._heading = ""
        """The line that ended the last section, or nothing at the file's end."""

    def read(self) -> BackoffModel:
        counts, words = self._counts(), self._vocabulary
        _, log_probs, backoffs, *_ = self._ngrams(1, counts)
        for marker in BEGIN, END:
            if marker not in words:
                raise self._source.error(self._line, f"the 1-grams end here without {marker}")
        if words.keys().isdisjoint(_UNKNOWN):
            words[_UNKNOWN[0]] = len(words)
            log_probs = np.append(log_probs, np.float32(_UNKNOWN_LOG_PROB))
            backoffs = np.append(backoffs, np.float32(0))
        builder = TrieBuilder(log_probs, backoffs)
        for order in range(2, len(counts) + 1):
            lines, log_probs, backoffs, *columns = self._ngrams(order, counts)
            if (row := builder.add(columns, log_probs, backoffs)) is not None:
                raise self._listed_twice(lines[row], [list(words)[each[row]] for each in columns])
            del lines, log_probs, backoffs, columns
        self._expect("\\end\\")
        for rows in self._runs:
            raise rows.error(0, "stands after \\end\\")
        unknown = next(words[name] for name in _UNKNOWN if name in words)
        return BackoffModel(builder.build(), words, unknown)

    def _split(self) -> Iterator[Fields]:
        """Yield runs of lines. A heading, which starts with a backslash, is a run of its own."""
        for first, text in self._source.blocks():
            block = split_fields(text, first, self._source.place)
            initials = np.frombuffer(block.data, np.uint8)[block.spans[block.firsts, 0]]
            headings = np.flatnonzero(initials == ord("\\")).tolist()
            cuts = {0, *headings, *(row + 1 for row in headings), len(initials)}
            yield from (block.rows(slice(*ends)) for ends in pairwise(sorted(cuts)))

    def _section(self) -> Iterator[Fields]:
        """Yield the lines up to the next heading."""
        self._heading = ""
        for rows in self._runs:
            self._line = int(rows.lines[-1])
            if (first := " ".join(rows.row(0))).startswith("\\"):
                self._heading = first
                return
            yield rows

    def _expect(self, heading: str) -> None:
        if not self._heading:
            raise self._source.error(self._line, f"{heading} is missing; is the file truncated?")
        if self._heading != heading:
            raise self._source.error(self._line, f"expected {heading}, not {self._heading[:40]}")

    def _counts(self) -> list[int]:
        any(self._line > _MOST_COMMENTS for _ in self._section())
        if self._heading != "\\data\\":
            raise self._source.error(1, "this is no ARPA model, which starts with \\data\\")
        counts: list[int] = []
        for rows in self._section():
            for row in range(len(rows.lines)):
                found, order = _COUNT.fullmatch(" ".join(rows.row(row))), len(counts) + 1
                if not found or int(found[1]) != order:
                    raise rows.error(row, f"is neither 'ngram {order}=COUNT' nor a heading")
                counts.append(int(found[2]))
                if order > MAX_ORDER or sum(counts) > MAX_NGRAMS:
                    limits = f"{MAX_ORDER} orders and {MAX_NGRAMS:,} n-grams"
                    raise rows.error(row, f"is too much: a model may have {limits}")
        if not counts:
            raise self._source.error(self._line, "\\data\\ is followed by no 'ngram 1=COUNT'")
        return counts

    def _ngrams(self, order: int, counts: list[int]) -> list[Records]:
        """Return an order's columns: lines, log probabilities, back-off weights, and each word."""
        self._expect(f"\\{order}-grams:")
        kinds = [np.uint32, np.float32, np.float32, *[np.int32] * order]
        parts: list[list[Records]] = [[np.empty(0, kind)] for kind in kinds]
        for rows in self._section():
            numbers = _numbers(rows, order, highest=order == len(counts))
            words = self._new_words(rows) if order == 1 else self._known_words(rows, order)
            columns = rows.lines.astype(np.uint32), *numbers, *words
            for part, column in zip(parts, columns, strict=True):
                part.append(column)
        if (found := sum(map(len, parts[0]))) != (stated := counts[order - 1]):
            hint = "" if self._heading else "; is the file truncated?"
            cause = f"the {order}-grams end after {found:,}, but {stated:,} are announced{hint}"
            raise self._source.error(self._line, cause)
        return [np.concatenate(parts.pop(0)) for _ in kinds]

    def _new_words(self, rows: Fields) -> list[Ints]:
        words, first = self._vocabulary, len(self._vocabulary)
        for row, word in enumerate(rows.column(1).texts()):
            if words.setdefault(word, first + row) != first + row:
                raise self._listed_twice(rows.lines[row], [word])
        return [np.arange(first, len(words), dtype=np.int32)]

    def _known_words(self, rows: Fields, order: int) -> list[Ints]:
        spans = rows.spans.take((rows.firsts[:, None] + np.arange(1, order + 1)).ravel(), 0)
        texts, places = distinct_spans(rows.data, spans)
        known = np.fromiter(map(self._vocabulary.get, texts, repeat(-1)), np.int32, len(texts))
        if known.min() < 0:
            word = int(np.argmin(known))
            row = int(np.argmax(places == word)) // order
            raise rows.error(row, f"has {quoted(texts[word])}, which is not among the 1-grams")
        return [known[places[column::order]] for column in range(order)]

    def _listed_twice(self, line: int, words: list[str]) -> InputError:
        return self._source.error(line, f"{quoted(' '.join(words))} is listed twice")


def _numbers(rows: Fields, order: int, *, highest: bool) -> tuple[Singles, Singles]:
    """Return the lines' log probabilities and back-off weights."""
    if (wrong := (rows.widths <= order) | (rows.widths > order + 2)).any():
        shape = f"a log probability, {order} word{'s' * (order > 1)} and perhaps a back-off weight"
        raise rows.error(int(np.argmax(wrong)), f"is not {shape}")
    log_probs, backoffs = _singles(rows.column(0)), np.zeros(len(rows.lines), np.float32)
    weighted = np.flatnonzero(rows.widths > order + 1)
    backoffs[weighted] = _singles(rows.rows(weighted).column(order + 1))
    for legal, cause in (
        (log_probs <= 0, "has a log probability that is not 0 or less"),
        (np.isfinite(backoffs), "has a back-off weight that is not finite"),
        ((backoffs == 0) | (not highest), "has a back-off weight, but is of the highest order"),
    ):
        if not legal.all():
            raise rows.error(int(np.argmin(legal)), cause)
    return log_probs, backoffs


def _singles(column: Column) -> Singles:
    with np.errstate(over="ignore"):
        return column.numbers().astype(np.float32)
