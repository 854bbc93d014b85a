"""Aligns several texts word by word into slots, where they can vote.

As in ROVER (Fiscus 1997), texts join the alignment one at a time. The most central come first.
A word costs less in a slot the nearer it is to the words there, in spelling and in time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs
from forestmbr.core.errors import InputError
from forestmbr.core.jit import kernel
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference.align.distances import edit_distances
from forestmbr.inference.align.spelling import Measured, distance, likeness, measured, spelled
from forestmbr.inference.align.stretches import stretches

EMPTY = 0
"""The id of a vote for no word."""

# Just over half of the dearest substitution, so that any two words would rather share a slot.
_GAP = 0.55
# What a word pays for lying so many seconds from a slot, or more. Clocks can be wrong, so equal
# words would still rather share the slot.
_FAR_COST, _FAR = 0.3, 1.0
_FILL, _SKIP_SLOT, _NEW_SLOT = range(3)
_ROUNDING = 1e-9
_MOST_WORDS = 5792  # distinct ones in a stretch, whose table then takes 256 MiB


@dataclass(frozen=True)
class Slots:
    """Aligned texts. Without its empty votes, column ``i`` of ``votes`` is text ``i``."""

    words: Sequence[str]
    votes: Ints
    """Word ids, with a row for each slot."""
    spellings: Measured

    @property
    def places(self) -> Longs:
        """Where each vote is among the words of all texts, or -1 if it is empty."""
        spoken = self.votes.T != EMPTY
        return np.where(spoken, spoken.cumsum().reshape(spoken.shape) - 1, -1).T


def word_distances(texts: Sequence[Sequence[str]], others: Sequence[Sequence[str]]) -> Ints:
    """Return the edit distances in words, with a row for each text and a column for each other."""
    words = Vocabulary[str]()
    rows = [[words[word] for word in text] for text in texts]
    columns = rows if others is texts else [[words[word] for word in text] for text in others]
    return edit_distances(rows, columns)


def align_slots(
    texts: Sequence[Sequence[str]], weights: Floats, spans: Floats | None = None
) -> Slots:
    """Align texts, given as lists of words, each to the weighted votes of those before it.

    ``spans`` has the start and end of every word, text after text. Each text's starts never fall.
    """
    vocabulary = Vocabulary([""])
    encoded, words = vocabulary.encode(texts), list(vocabulary)
    middles = np.zeros(len(encoded.symbols)) if spans is None else (spans[:, 0] + spans[:, 1]) / 2
    bounds, spellings = stretches(encoded, weights, spans), spelled(words)
    whole = measured(encoded, len(words))
    votes, crowd = _align_all(whole, middles, bounds, np.array(weights), spellings)
    if crowd:
        raise InputError(
            f"the texts have {crowd:,} distinct words in one passage, too many to align"
        )
    return Slots(words, votes, spellings)


@kernel
def _align_all(
    texts: Measured, middles: Floats, bounds: Longs, weights: Floats, spellings: Measured
) -> tuple[Ints, int]:
    """Align each stretch. Returns the votes and 0, or else the distinct words of a crowded one."""
    votes, filled = np.empty((len(middles), len(weights)), np.int32), 0
    # A stretch numbers its words for itself.
    own, numbers = np.empty(len(middles), np.int32), np.zeros(len(texts.masks), np.int32)
    words = np.zeros(len(numbers), np.int32)
    for stretch in range(len(bounds) - 1):
        starts, stops, size = bounds[stretch], bounds[stretch + 1], 1
        for text in range(len(weights)):
            for place in range(starts[text], stops[text]):
                symbol = texts.symbols[place]
                if not numbers[symbol]:
                    numbers[symbol], words[size] = size, symbol
                    size += 1
                own[place] = numbers[symbol]
        if size > _MOST_WORDS:
            return votes, size - 1
        unlike = np.empty((size, size))
        for word in range(size):
            numbers[words[word]], unlike[word, word] = 0, 0.0
            for other in range(word):
                cost = 1 - likeness(spellings, words[word], words[other]) if other else _GAP
                unlike[word, other] = unlike[other, word] = cost
        order = _central_first(texts, starts, stops, weights)
        for slot in _align(own, middles, starts, stops, order, weights, unlike):
            for text in range(len(slot)):
                votes[filled, text] = words[slot[text]]
            filled += 1
    return votes[:filled], 0


@kernel
def _central_first(texts: Measured, starts: Longs, stops: Longs, weights: Floats) -> Ints:
    """Order the texts by their expected errors. Ties keep their order."""
    risks, order = np.zeros(len(weights)), np.empty(len(weights), np.int32)
    for text in range(len(weights)):
        for other in range(text):
            errors = distance(texts, starts[text], stops[text], starts[other], stops[other])
            risks[text] += weights[other] * errors
            risks[other] += weights[text] * errors
    for text in range(len(weights)):
        rank = text
        while rank and risks[order[rank - 1]] > risks[text] + _ROUNDING:
            order[rank], rank = order[rank - 1], rank - 1
        order[rank] = text
    return order


@kernel
def _align(
    symbols: Ints,
    middles: Floats,
    starts: Longs,
    stops: Longs,
    order: Ints,
    weights: Floats,
    unlike: Floats,
) -> Ints:
    size = len(unlike)
    votes = np.zeros((0, len(order)), np.int32)
    costs = np.zeros((0, size))  # of each word in each slot, against the votes so far
    clocks = np.zeros(
        (0, 2)
    )  # the weight of each slot's words, and the weighted sum of their times
    voted = 0.0
    for text in order:
        words, times = symbols[starts[text] : stops[text]], middles[starts[text] : stops[text]]
        sources, places = _cheapest_path(costs, clocks, words, times, voted * _GAP)
        new_votes = np.zeros((len(sources), len(order)), np.int32)
        new_costs, new_clocks = np.empty((len(sources), size)), np.zeros((len(sources), 2))
        for slot in range(len(sources)):
            source, place, weight = sources[slot], places[slot], weights[text]
            if source >= 0:
                new_clocks[slot, 0], new_clocks[slot, 1] = clocks[source, 0], clocks[source, 1]
                for other in range(len(order)):
                    new_votes[slot, other] = votes[source, other]
            if place >= 0:
                new_votes[slot, text] = words[place]
                new_clocks[slot, 0] += weight
                new_clocks[slot, 1] += weight * times[place]
            word = new_votes[slot, text]
            for other in range(size):
                before = costs[source, other] if source >= 0 else voted * unlike[EMPTY, other]
                new_costs[slot, other] = before + weight * unlike[word, other]
        votes, costs, clocks, voted = new_votes, new_costs, new_clocks, voted + weights[text]
    return votes


@kernel
def _cheapest_path(
    costs: Floats, clocks: Floats, words: Ints, times: Floats, opening: float
) -> tuple[Ints, Ints]:
    """Return, for each slot of the longer alignment, its old slot and its word's place, or -1."""
    moves = np.full((len(costs) + 1, len(words) + 1), _NEW_SLOT, np.uint8)
    row = np.empty(len(words) + 1)
    for place in range(len(row)):
        row[place] = opening * place
    for slot in range(len(costs)):
        diagonal, spoken = np.inf, clocks[slot, 0]
        time, rate = clocks[slot, 1] / spoken if spoken else 0.0, spoken * _FAR_COST / _FAR
        for place in range(len(row)):
            skip = row[place] + costs[slot, EMPTY]
            fill = new = np.inf
            if place:
                apart = min(abs(times[place - 1] - time), _FAR)
                fill = diagonal + costs[slot, words[place - 1]] + rate * apart
                new = row[place - 1] + opening
            diagonal, row[place] = row[place], min(skip, fill, new)
            tied = row[place] + _ROUNDING
            moves[slot + 1, place] = (
                _SKIP_SLOT if skip <= tied else _FILL if fill <= tied else _NEW_SLOT
            )
    slot, place = len(costs), len(words)
    sources, places = np.empty(slot + place, np.int32), np.empty(slot + place, np.int32)
    start = len(sources)
    while slot or place:
        move, start = moves[slot, place], start - 1
        slot, place = slot - (move != _NEW_SLOT), place - (move != _SKIP_SLOT)
        sources[start] = -1 if move == _NEW_SLOT else slot
        places[start] = -1 if move == _SKIP_SLOT else place
    return sources[start:], places[start:]
