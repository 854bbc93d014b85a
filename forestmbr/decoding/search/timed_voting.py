"""The vote by spelling among texts whose words have times and confidences, as in CTM."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, compress

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Records
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import TIE, Decision
from forestmbr.core.texts import Texts
from forestmbr.core.timings import shared_evenly
from forestmbr.decoding.search.voters import Voters, as_most_wrote
from forestmbr.decoding.search.voting import network_of, support_of, winners_of
from forestmbr.inference.align.slots import EMPTY, align_slots

_UNSTATED = 0.9
"""The confidence of a word that has none."""
_SILENCE = 0.7
"""What a vote for no word counts, beside a word of the mean confidence."""
_VOTERS_POWER, _SHARE_POWER = 1.5, 4.5
"""A winner's odds grow with the number of voters and its share of the support. Fitted to speech."""
_LEAST = 0.005
"""No word is surer than this from 0 or 1, since one such mistake would ruin the cross entropy."""


def timed_vote(
    evidence: Candidates,
    word_weights: Mapping[str, float],
    voters: Voters,
    power: float = 1.0,
    entry: int | None = None,
) -> Decision:
    """Put the word with the most support in each slot or, given an ``entry``, that text's word.

    The risk is the weight that the slots give to other words.
    """
    assert evidence.timings is not None
    weights = _without_dropouts(evidence.probabilities, np.array([not t for t in evidence.texts]))
    voting = (weights > 0) | (np.arange(len(weights)) == entry)
    weights = weights[voting].clip(TIE)
    written, spans, confidences = _ballots(evidence, voting, voters.by_character)
    folded = written
    if voters.ignore_case:
        folded = Texts([" ".join(text).lower() for text in written], "tokens").tokens
        word_weights = {word.lower(): weight for word, weight in word_weights.items()}

    slots = align_slots(folded, weights, spans)
    places = slots.places
    support = support_of(slots, weights * _strengths(confidences, power)[places], word_weights)
    winners = winners_of(slots, support) if entry is None else slots.votes[:, voting[:entry].sum()]
    agreed, spoken = slots.votes == winners[:, None], winners != EMPTY
    places, backers = places[spoken], weights * agreed[spoken]

    if (confidences == 1).all():  # what systems without confidences write
        confidences[:] = _UNSTATED
    chances = _chances((support * agreed).sum(1)[spoken], weights, backers, confidences[places])
    forms = np.array(list(chain.from_iterable(written)), object)[places]
    return Decision(
        id=evidence.id,
        rule="word-error",
        hypotheses=[" ".join(_spellings(forms, backers))],
        gains=np.array([1 - (~agreed).sum(0) @ weights]),
        approximations=("search",),
        confidences=tuple(chances.tolist()),
        confusion_network=partial(network_of, slots, support, winners),
        times=tuple(zip(*_mean_spans(spans[places], backers), strict=True)),
        recording=evidence.timings.recording,
        channel=evidence.timings.channel,
    )


def _ballots(
    evidence: Candidates, voting: Bools, by_character: bool
) -> tuple[Sequence[Sequence[str]], Floats, Floats]:
    """Return the symbols of the voting texts, and their spans and confidences."""
    assert evidence.timings is not None
    texts = evidence.entries.tokens
    kept, texts = voting.repeat(list(map(len, texts))), list(compress(texts, voting))
    spans = evidence.timings.spans[kept]
    confidences = np.nan_to_num(evidence.timings.confidences[kept], nan=_UNSTATED)
    if not by_character:
        return texts, spans, confidences
    sizes = np.fromiter(map(len, chain.from_iterable(texts)), np.int64)
    spans = shared_evenly(spans, sizes)
    for own in np.split(spans, np.cumsum([sum(map(len, text)) for text in texts])):
        own[:] = np.maximum.accumulate(own)  # words may overlap
    return [list("".join(text)) for text in texts], spans, confidences.repeat(sizes)


def _spellings(forms: Records, backers: Floats) -> list[str]:
    """Write each winner as most of its votes do, or else as the earliest."""
    words = forms[np.arange(len(forms)), backers.argmax(1)]
    (mixed,) = ((forms != words[:, None]) & (backers > 0)).any(1).nonzero()
    rows, texts = backers[mixed].nonzero()
    weights = backers[mixed][rows, texts] * (1 - 1e-6 * texts)
    votes = zip(rows.tolist(), forms[mixed][rows, texts], weights.tolist(), strict=True)
    words[mixed] = as_most_wrote(words[mixed].tolist(), votes)
    return list(words)


def _without_dropouts(weights: Floats, silent: Bools) -> Floats:
    """A system with no word at all has probably failed, and abstains, unless most have none."""
    if weights[silent].sum() > 0.5 + TIE:
        return weights
    heard: Floats = weights * ~silent / weights[~silent].sum()
    return heard


def _strengths(confidences: Floats, power: float) -> Floats:
    """Return what each word's vote counts, and last what a vote for no word does."""
    usual = confidences.mean() if len(confidences) else _UNSTATED
    # The surprise if it were wrong, but neither 0 nor infinite.
    strengths: Floats = (0.05 - np.log1p(-0.95 * np.append(confidences, usual))) ** power
    strengths[-1] *= _SILENCE
    return strengths


def _mean_spans(spans: Floats, backers: Floats) -> list[list[float]]:
    """Return the starts and the ends of the winners: their voters' means, without overlaps."""
    starts, ends = np.einsum("wt,wts->sw", backers, spans) / backers.sum(1)
    starts = (np.maximum.accumulate(starts) + np.minimum.accumulate(starts[::-1])[::-1]) / 2
    ends[:-1] = np.minimum(ends[:-1], starts[1:])
    return [starts.round(6).tolist(), np.maximum(starts, ends).round(6).tolist()]


def _chances(shares: Floats, weights: Floats, backers: Floats, confidences: Floats) -> Floats:
    """Return how likely each winner is right: its voters' odds, moved by how the vote went."""
    stated = confidences.clip(_LEAST, 1 - _LEAST)
    odds = np.exp((backers * np.log(stated / (1 - stated))).sum(1) / backers.sum(1))
    odds *= (weights @ weights) ** -_VOTERS_POWER * shares**_SHARE_POWER
    chances: Floats = (odds / (1 + odds)).clip(_LEAST, 1 - _LEAST)
    return chances
