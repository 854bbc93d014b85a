"""Exact edit distances between texts of symbol ids."""

from array import array
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from forestmbr.core.arrays import Ints

_LONG = 1000


def edit_distances(texts: Sequence[list[int]], others: Sequence[list[int]]) -> Ints:
    """Return a row for each text. Given one list twice, half of the matrix is computed."""
    if sum(map(len, others)) <= _LONG * len(others):
        distances: Ints = cdist(texts, others, scorer=Levenshtein.distance, dtype=np.int32)
        return distances
    # Given a hint, rapidfuzz doubles a band until it holds the distance; its cdist does not.
    columns, hint = [array("I", other) for other in others], 0
    distances = np.zeros((len(texts), len(others)), np.int32)
    for row, text in enumerate(array("I", text) for text in texts):
        for column in range(row if texts is others else len(others)):
            distances[row, column] = found = Levenshtein.distance(
                text, columns[column], score_hint=hint + hint // 4
            )
            hint = max(found, hint - hint // 8)
    return distances + distances.T if texts is others else distances
