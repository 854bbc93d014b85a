"""Between n-grams as words and n-grams as ids."""

from collections.abc import Iterable, Sequence

import numpy as np

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.ngrams.table import NgramTable, number_ngrams

Ngram = tuple[str, ...]
Request = Iterable[str | Sequence[str]]
"""N-grams, each as words or as a string to split at its spaces."""


class NgramValues(dict[Ngram, float]):
    """A number for each tuple of words. ``["a", "b"]`` and ``["a b"]`` agree; the absent give 0."""

    def __missing__(self, key: object) -> float:
        return self.get(tuple(split_tokens(key)), 0.0) if isinstance(key, str) else 0.0


def name_all(table: NgramTable, words: Sequence[str]) -> list[Ngram]:
    names: list[Ngram] = [()]
    columns = table.prefixes[1 : table.size].tolist(), table.last_symbols[1 : table.size].tolist()
    for prefix, symbol in zip(*columns, strict=True):
        names.append((*names[prefix], words[symbol]))
    return names


def named_values(
    table: NgramTable, words: Sequence[str], values: Floats, threshold: float
) -> NgramValues:
    """The n-grams whose value is positive and at least the threshold, largest first."""
    ids = np.flatnonzero((values > 0) & (values >= threshold))
    ids = ids[np.argsort(-values[ids], kind="stable")]
    spelled, names = np.array(words, object), np.empty(len(ids), object)
    for order in np.unique(table.orders[ids]).tolist():
        rows = np.flatnonzero(table.orders[ids] == order)
        columns = spelled[table.spell(ids[rows], order).T].tolist()
        names[rows] = np.fromiter(zip(*columns, strict=True), object, len(rows))
    return NgramValues(zip(names.tolist(), values[ids].tolist(), strict=True))


def number_request(forest: Forest, request: Request) -> tuple[NgramTable, list[Ngram], Ints]:
    """A table of the requested n-grams and their substrings, and each one's words and id."""
    if isinstance(request, str):
        raise InputError("ngrams is a list of n-grams, not one string")
    names = [tuple(split_tokens(item) if isinstance(item, str) else item) for item in request]
    if not all(names):
        raise InputError("an n-gram needs at least one word")
    texts = Vocabulary(forest.words).encode(names)
    table, ids = number_ngrams(texts, max(map(len, names), default=1))
    return table, names, ids[texts.lengths - 1, texts.offsets[:-1]]
