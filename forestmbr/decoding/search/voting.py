"""The rule word-error by spelling: texts are aligned into slots, and vote in each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import TIE, Decision
from forestmbr.core.errors import InputError
from forestmbr.core.jit import kernel
from forestmbr.core.texts import Texts
from forestmbr.decoding.problem import Problem
from forestmbr.decoding.search.voters import Voters, as_most_wrote
from forestmbr.inference.align.slots import EMPTY, Slots, align_slots, word_distances
from forestmbr.inference.align.spelling import Measured, likeness

# What a vote gives to another word in its slot, times the square of their likeness.
_NEAR_SUPPORT = 0.5


def words_of(texts: Texts) -> Sequence[Sequence[str]]:
    return [text.split() for text in texts.strings] if texts.form == "text" else texts.tokens


def vote(problem: Problem, word_weights: Mapping[str, float], voters: Voters) -> Decision:
    """Put the word with the most support in each slot. The evidence must be a list."""
    evidence = problem.evidence
    assert isinstance(evidence, Candidates)
    if evidence.entries.form == "ids":
        raise InputError(f"list {evidence.id}: token ids have no spelling; turn by_spelling off")
    texts, probabilities = problem.distribution
    written = folded = list(map(voters.of_words, words_of(texts)))
    if voters.fold:
        folded = [list(map(voters.folded, text)) for text in written]
    if voters.ignore_case:
        word_weights = {word.lower(): weight for word, weight in word_weights.items()}
    slots = align_slots(folded, probabilities)
    support = support_of(slots, np.tile(probabilities, (len(slots.votes), 1)), word_weights)
    winners = winners_of(slots, support)
    words = [slots.words[word] for word in winners[winners != EMPTY].tolist()]
    network = network_of(slots, support, winners)
    symbols = words
    if voters.fold:
        symbols = as_most_wrote(words, _backing(slots, winners, written, probabilities))
    return Decision(
        id=evidence.id,
        rule="word-error",
        hypotheses=[voters.text(symbols)],
        gains=1 - word_distances([words], folded) @ probabilities,
        approximations=("search",),
        confidences=tuple(slot[word] for slot, word in zip(network[1::2], words, strict=True)),
        confusion_network=network,
    ).respelled(evidence.spellings)


def _backing(
    slots: Slots, winners: Ints, written: Sequence[Sequence[str]], probabilities: Floats
) -> Iterator[tuple[int, str, float]]:
    """Return the votes for the chosen words: which word each is for, its form and its weight."""
    spoken, forms = winners != EMPTY, list(chain.from_iterable(written))
    words, texts = (slots.votes == winners[:, None])[spoken].nonzero()
    own = (forms[place] for place in slots.places[spoken][words, texts].tolist())
    return zip(words.tolist(), own, probabilities[texts].tolist(), strict=True)


def support_of(slots: Slots, strengths: Floats, word_weights: Mapping[str, float]) -> Floats:
    """Return a distribution for each slot. A word's share is at the first text to vote for it."""
    support = _tally(slots.votes, strengths, slots.spellings)
    if word_weights:
        weights = np.array([word_weights.get(word, 1.0) for word in slots.words], np.float64)
        for word in np.flatnonzero(~((weights > 0) & (weights < np.inf))).tolist():
            raise InputError(
                f"the weight of {slots.words[word]!r} is {weights[word]}; "
                "it must be finite and above 0"
            )
        support *= weights[slots.votes]
    support /= support.sum(1, keepdims=True)
    return support


@kernel
def _tally(votes: Ints, strengths: Floats, spellings: Measured) -> Floats:
    support, firsts = np.zeros(votes.shape), np.empty(votes.shape[1], np.int64)
    shares = np.zeros(len(spellings.offsets))
    for slot, words in enumerate(votes):
        distinct = 0
        for text, word in enumerate(words):
            if not shares[word]:
                firsts[distinct], distinct = text, distinct + 1
            shares[word] += strengths[slot, text]
        for text in firsts[:distinct]:
            near = 0.0
            for other in firsts[:distinct]:
                if other != text:
                    alike = likeness(spellings, words[text], words[other])
                    near += shares[words[other]] * alike * alike
            support[slot, text] = shares[words[text]] + _NEAR_SUPPORT * near
        for word in words:
            shares[word] = 0.0
    return support


def winners_of(slots: Slots, support: Floats) -> Ints:
    """Of words that tie, the earliest text's wins."""
    tied = support >= support.max(1, keepdims=True) - TIE
    winners: Ints = slots.votes[np.arange(len(tied)), tied.argmax(1)]
    return winners


def network_of(slots: Slots, support: Floats, winners: Ints) -> tuple[dict[str, float], ...]:
    """One slot stands for all those between two words: the likeliest to hold a word."""
    spoken, names = winners != EMPTY, slots.words
    network: list[dict[str, float]] = [{"": 1.0}] * (2 * np.count_nonzero(spoken) + 1)
    network[1::2] = [{names[word]: 1.0} for word in winners[spoken].tolist()]
    network[::2] = map(dict, network[::2])
    (split,) = (support.max(1) < 1).nonzero()
    shares, words = support[split], slots.votes[split]
    positions = (2 * spoken.cumsum() - spoken)[split]
    # Of slots with one position, the last to be written stays.
    order = np.lexsort((split, (shares * (words == EMPTY)).sum(1).round(9)))[::-1]
    ranks = order[:, None], (-shares[order]).argsort(1, kind="stable")
    rows = zip(
        positions[order].tolist(), words[ranks].tolist(), shares[ranks].tolist(), strict=True
    )
    for position, ids, row in rows:
        network[position] = {names[id]: share for id, share in zip(ids, row, strict=True) if share}
    return tuple(network)
