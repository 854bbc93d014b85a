"""Numbering of words."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from forestmbr.core.arrays import Sequences, offsets_of

Word = TypeVar("Word", bound=Hashable)


class Vocabulary(dict[Word, int]):
    """A mapping from words to ids, which gives a new word the next id.

    Iteration is in order of id.
    """

    def __init__(self, words: Iterable[Word] = ()) -> None:
        super().__init__((word, number) for number, word in enumerate(words))

    def __missing__(self, word: Word) -> int:
        number = self[word] = len(self)
        return number

    def encode(self, texts: Sequence[Sequence[Word]]) -> Sequences:
        offsets = offsets_of(list(map(len, texts)))
        ids = map(self.__getitem__, chain.from_iterable(texts))
        return Sequences(offsets, np.fromiter(ids, np.int32, offsets[-1]))
