"""Features in text files: ``name=value`` pairs, one field of them for each edge or entry."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from forestmbr.core.arrays import Bools, Ints, Longs, offsets_of
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.scores import Locate
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.scan.source import quoted
from forestmbr.formats.scan.spans import (
    distinct_spans,
    last_equals_signs,
    line_spans,
    span_numbers,
    spans_of,
    tokens_within,
)


def parse_features(fields: Sequence[str], locate: Locate) -> Features:
    """A row for each field of cdec's ``a=1 b=2`` or Moses's ``a= 1 b= 2 3`` (once ``a: 1``).

    Several values under one name become ``b_1``, ``b_2``, as Moses names them in hypergraphs, and
    a label that returns goes on counting. The values are not yet known to be finite.
    """
    data = "\n".join(["", *fields, ""]).encode()
    return span_features(data, line_spans(data), locate)


def span_features(data: bytes, fields: Ints, locate: Locate) -> Features:
    """`parse_features` of spans."""
    raw = np.frombuffer(data, np.uint8)
    spans, rows = tokens_within(data, fields)
    starts, ends = spans.T

    def place(token: int) -> str:
        return locate(int(np.searchsorted(rows, token, side="right")) - 1)

    # A token is a name, a value or both, and its last sign divides them.
    signs, lasts = last_equals_signs(data, spans), ends - 1
    signs = np.where(raw.take(lasts) == ord(":"), lasts, signs)
    if ((starts < signs) & (signs < lasts)).all():  # the usual case: each token is both
        names, ids = distinct_spans(data, spans_of(starts, signs))
        values = span_numbers(data, spans_of(signs + 1, ends), place)
        return Features(tuple(names), rows, ids, values)
    is_named, value_starts = signs >= starts, np.maximum(signs + 1, starts)
    has_value = value_starts < ends
    named, valued = np.flatnonzero(is_named), np.flatnonzero(has_value)
    before = offsets_of(has_value)
    sizes = np.diff(before[named], append=len(valued))
    openers = rows[:-1][np.diff(rows) > 0]
    wrong = np.append(openers[~is_named[openers]], named[(sizes == 0) | (signs == starts)[named]])
    if len(wrong):
        text = quoted(data[slice(*spans[wrong.min()])].decode())
        raise InputError(f"{place(int(wrong.min()))}: expected name=value, not {text}")

    names, ids = distinct_spans(data, spans_of(starts[named], signs[named]))
    owners = np.searchsorted(rows, named, side="right")
    earlier, totals = _continued(owners * len(names) + ids, sizes, ~has_value[named])
    if (radix := int(totals.max(initial=0)) + 1) > 2:
        ranks = np.arange(1, len(valued) + 1) - np.repeat(before[named] - earlier, sizes)
        codes = np.repeat(ids, sizes) * np.int64(radix) + ranks * np.repeat(totals > 1, sizes)
        codes, positions = np.unique(codes, return_inverse=True)
        pairs = (divmod(code, radix) for code in codes.tolist())
        numbered = [f"{names[id]}_{rank}" if rank else names[id] for id, rank in pairs]
        distinct = Vocabulary[str]()
        ids, names = distinct.encode([numbered]).symbols[positions], list(distinct)
    value_spans = spans_of(value_starts[valued], ends[valued])
    values = span_numbers(data, value_spans, lambda entry: place(int(valued[entry])))
    return Features(tuple(names), before[rows], ids, values)


def _continued(keys: Longs, sizes: Longs, is_label: Bools) -> tuple[Longs, Longs]:
    """Return how many values the labels with each one's key have before it, and in all."""
    earlier, totals = np.zeros_like(sizes), sizes.copy()
    labels = np.flatnonzero(is_label)
    labels = labels[np.argsort(keys[labels], kind="stable")]
    if not (opens := np.diff(keys[labels], prepend=-1) > 0).all():
        counted, firsts, groups = offsets_of(sizes[labels]), np.flatnonzero(opens), opens.cumsum()
        earlier[labels] = counted[:-1] - counted[firsts][groups - 1]
        totals[labels] = np.add.reduceat(sizes[labels], firsts)[groups - 1]
    return earlier, totals


def feature_fields(features: Features | None, rows: int, names: Sequence[str]) -> Iterator[str]:
    """Each row's pairs, at full precision, under these spellings of the names."""
    if features is None:
        yield from repeat("", rows)
        return
    entries = zip(features.ids.tolist(), features.values.tolist(), strict=True)
    pairs = [f"{names[id]}={value!r}" for id, value in entries]
    offsets = features.offsets.tolist()
    for row in range(rows):
        yield " ".join(pairs[offsets[row] : offsets[row + 1]])


def check_feature_name(name: str, format: str) -> None:
    if split_tokens(name) != [name] or "|||" in name:
        raise InputError(f"the format {format} cannot carry the feature name {quoted(name)}")
