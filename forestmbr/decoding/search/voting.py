"""The rule word-error by spelling: texts are aligned into slots, and vote in each."""

from collections.abc import Mapping, Sequence

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import TIE, Decision
from forestmbr.core.errors import InputError
from forestmbr.core.texts import Texts
from forestmbr.decoding.problem import Problem
from forestmbr.inference.align.slots import EMPTY, Slots, align_slots, word_distances

# What a vote gives to another word in its slot, times the square of their likeness.
_NEAR_SUPPORT = 0.5


def words_of(texts: Texts) -> Sequence[Sequence[str]]:
    return [text.split() for text in texts.strings] if texts.form == "text" else texts.tokens


def vote(problem: Problem, word_weights: Mapping[str, float]) -> Decision:
    """Put the word with the most support in each slot. The evidence must be a list."""
    evidence = problem.evidence
    assert isinstance(evidence, Candidates)
    if evidence.entries.form == "ids":
        raise InputError(f"list {evidence.id}: token ids have no spelling; turn by_spelling off")
    texts, probabilities = problem.distribution
    voters = words_of(texts)
    words, network = list[str](), list[dict[str, float]]([{"": 1.0}])
    # One slot stands for all those between two words: the likeliest to hold a word.
    least = np.inf
    for slots in align_slots(voters, probabilities):
        support = _support(slots, probabilities, word_weights)
        # Of words that tie, the earliest text's wins.
        tied = np.take_along_axis(support, slots.votes, 1) >= support.max(1, keepdims=True) - TIE
        winners = slots.votes[np.arange(len(tied)), tied.argmax(1)]
        for winner, row in zip(winners.tolist(), support, strict=True):
            if winner != EMPTY:
                words.append(slots.words[winner])
                network += _ranked(slots, row), {"": 1.0}
                least = np.inf
            elif row[EMPTY] < least:
                network[-1], least = _ranked(slots, row), row[EMPTY]
    return Decision(
        id=evidence.id,
        rule="word-error",
        hypotheses=[" ".join(words)],
        gains=1 - word_distances([words], voters) @ probabilities,
        approximations=("search",),
        confidences=tuple(slot[word] for slot, word in zip(network[1::2], words, strict=True)),
        confusion_network=tuple(network),
    ).respelled(evidence.spellings)


def _support(slots: Slots, probabilities: Floats, word_weights: Mapping[str, float]) -> Floats:
    """Return a distribution over the words that were voted for, with a row for each slot."""
    weights = np.array([word_weights.get(word, 1.0) for word in slots.words], np.float64)
    for word in np.flatnonzero(~((weights > 0) & (weights < np.inf))).tolist():
        raise InputError(
            f"the weight of {slots.words[word]!r} is {weights[word]}; it must be finite and above 0"
        )
    shares = slots.shares(probabilities)
    near = shares @ slots.likeness**2 - shares
    support: Floats = (shares + _NEAR_SUPPORT * near * (shares > 0)) * weights
    support /= support.sum(1, keepdims=True)
    return support


def _ranked(slots: Slots, support: Floats) -> dict[str, float]:
    present = support.nonzero()[0]
    pairs = zip(present.tolist(), support[present].tolist(), strict=True)
    return {slots.words[word]: share for word, share in sorted(pairs, key=lambda pair: -pair[1])}
