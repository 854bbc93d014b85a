"""Aligns several texts word by word into slots, where they can vote.

As in ROVER (Fiscus 1997), texts join the alignment one at a time. The most central come first,
and a substitution costs less the more alike the two spellings are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
from forestmbr.core.errors import InputError
from forestmbr.core.jit import kernel
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference.align.distances import edit_distances
from forestmbr.inference.align.stretches import stretches

EMPTY = 0
"""The id of a vote for no word."""

# Just over half of the dearest substitution, so that any two words would rather share a slot.
_GAP = 0.55
_FILL, _SKIP_SLOT, _NEW_SLOT = range(3)
_ROUNDING = 1e-9
_MOST_CELLS = 2**25


@dataclass(frozen=True)
class Slots:
    """Aligned texts. Without its empty votes, column ``i`` of ``votes`` is text ``i``."""

    words: Sequence[str]
    votes: Ints
    """Word ids, with a row for each slot."""
    likeness: Floats
    """For two word ids, the share of characters that need no edit."""

    def shares(self, weights: Floats) -> Floats:
        """Return the weight behind each word id, with a row for each slot."""
        size = len(self.words)
        cells = self.votes + size * np.arange(len(self.votes))[:, None]
        totals = np.bincount(cells.ravel(), np.tile(weights, len(cells)), len(cells) * size)
        return totals.astype(np.float64, copy=False).reshape(-1, size)


def word_distances(texts: Sequence[Sequence[str]], others: Sequence[Sequence[str]]) -> Ints:
    """Return the edit distances in words, with a row for each text and a column for each other."""
    words = Vocabulary[str]()
    rows = [[words[word] for word in text] for text in texts]
    columns = rows if others is texts else [[words[word] for word in text] for text in others]
    return edit_distances(rows, columns)


def align_slots(texts: Sequence[Sequence[str]], weights: Floats) -> Iterator[Slots]:
    """Align texts, given as lists of words, each to the weighted votes of those before it.

    Yields the slots of one stretch after another. Each numbers its words for itself.
    """
    return (_align_stretch(stretch, weights) for stretch in stretches(texts, weights))


def _align_stretch(texts: Sequence[Sequence[str]], weights: Floats) -> Slots:
    vocabulary = Vocabulary([""])
    encoded, words = vocabulary.encode(texts), list(vocabulary)
    if len(words) ** 2 > _MOST_CELLS:
        raise InputError(
            f"the texts have {len(words) - 1:,} distinct words in one passage, too many to align"
        )
    likeness = cdist(words, words, scorer=Levenshtein.normalized_similarity, dtype=np.float64)
    order = np.argsort(word_distances(texts, texts) @ weights, kind="stable")
    return Slots(words, _align(encoded, order, np.array(weights), likeness), likeness)


@kernel
def _align(texts: Sequences, order: Longs, weights: Floats, likeness: Floats) -> Ints:
    size = len(likeness)
    votes = np.zeros((0, len(order)), np.int32)
    costs = np.zeros((0, size))  # of each word in each slot, against the votes so far
    voted = 0.0
    for text in order:
        words = texts.symbols[texts.offsets[text] : texts.offsets[text + 1]]
        sources, fillers = _cheapest_path(costs, words, voted * _GAP)
        new_votes = np.zeros((len(sources), len(order)), np.int32)
        new_costs = np.empty((len(sources), size))
        for slot in range(len(sources)):
            source, word = sources[slot], fillers[slot]
            for other in range(len(order) if source >= 0 else 0):
                new_votes[slot, other] = votes[source, other]
            new_votes[slot, text] = word
            for other in range(size):
                before = costs[source, other] if source >= 0 else voted * _GAP * (other != EMPTY)
                gap = (word == EMPTY) != (other == EMPTY)
                cost = _GAP if gap else 1 - likeness[word, other]
                new_costs[slot, other] = before + weights[text] * cost
        votes, costs, voted = new_votes, new_costs, voted + weights[text]
    return votes


@kernel
def _cheapest_path(costs: Floats, words: Ints, opening: float) -> tuple[Ints, Ints]:
    """Return, for each slot of the longer alignment, the old slot (-1 if none) and the word."""
    moves = np.full((len(costs) + 1, len(words) + 1), _NEW_SLOT, np.uint8)
    row = np.empty(len(words) + 1)
    for place in range(len(row)):
        row[place] = opening * place
    for slot in range(len(costs)):
        diagonal = np.inf
        for place in range(len(row)):
            skip = row[place] + costs[slot, EMPTY]
            fill = diagonal + costs[slot, words[place - 1]] if place else np.inf
            new = row[place - 1] + opening if place else np.inf
            diagonal, row[place] = row[place], min(skip, fill, new)
            tied = row[place] + _ROUNDING
            moves[slot + 1, place] = (
                _SKIP_SLOT if skip <= tied else _FILL if fill <= tied else _NEW_SLOT
            )
    slot, place = len(costs), len(words)
    sources, fillers = np.empty(slot + place, np.int32), np.empty(slot + place, np.int32)
    start = len(sources)
    while slot or place:
        move, start = moves[slot, place], start - 1
        slot, place = slot - (move != _NEW_SLOT), place - (move != _SKIP_SLOT)
        sources[start] = -1 if move == _NEW_SLOT else slot
        fillers[start] = EMPTY if move == _SKIP_SLOT else words[place]
    return sources[start:], fillers[start:]
