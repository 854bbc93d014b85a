"""Learns how reliable each source is from the corpus alone, with no references.

The first pass groups the sources that may copy each other. The second counts how often each source
contradicts the other groups where they agree. A third, for a rule that weighs words, finds
the words that reliable sources prefer. Workers measure the sentences, and their counts are added
in input order, so the result does not depend on the workers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from networkx.utils import UnionFind

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import warn
from forestmbr.core.jit import kernel
from forestmbr.core.texts import Texts
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.decoding.problem import pose
from forestmbr.decoding.search.voters import Voters
from forestmbr.decoding.search.voting import vote, words_of
from forestmbr.inference.align.slots import EMPTY, align_slots, word_distances
from forestmbr.metrics.splitting import UNSPACED_LETTERS

Pass: TypeAlias = Callable[[Callable[[Candidates], Any]], Iterable[Any]]
"""Applies a function to each sentence's evidence, and gives the results in input order."""

_WORD = re.compile(f"[{UNSPACED_LETTERS}]|[^\\s{UNSPACED_LETTERS}]+")
_CLOSE = 1 / 3  # of the mean distance between a sentence's differing texts
_AGREEMENT_POWER = 4
_PREFERENCE_POWER = 2
# Imagined observations, which keep rare sources and words near the average.
_PRIOR_EDITS, _PRIOR_SLOTS, _PRIOR_USES = 20.0, 40.0, 2.0
_SHOWN = 3
_ERRORS, _TESTS, _COPIED, _WRONG_WORDS, _SHARED, _COUNTS = range(6)


@dataclass(frozen=True, repr=False)
class LearnedWeights:
    """What ``system_weights="auto"`` learned."""

    systems: dict[str, float]
    """Each source's weight, highest first. Their mean is 1."""
    error_rates: dict[str, float]
    """How often each source contradicts the others where they agree."""
    copies: list[list[str]]
    """The groups of sources that copy each other. Each group shares one weight."""
    words: dict[str, float]
    """For the rule word-error, what a vote for each word counts."""

    def __repr__(self) -> str:
        weights = [f"{name!r} {weight:.2f}" for name, weight in self.systems.items()]
        summary = f"the weights of {len(weights):,} sources: {_brief(weights)}"
        if self.copies:
            groups = [f"({_brief(list(map(repr, group)))})" for group in self.copies]
            summary += f"; copies, which share a weight: {_brief(groups)}"
        return summary + (f"; and of {len(self.words):,} words" if self.words else "")


def _brief(items: list[str]) -> str:
    return ", ".join(
        items if len(items) <= 2 * _SHOWN + 1 else [*items[:_SHOWN], "...", *items[-_SHOWN:]]
    )


def learn_weights(each: Pass, *, voting: bool, words: bool) -> LearnedWeights:
    """Weigh each source and, if asked, each word.

    A source weighs the square root of one over its error rate. A heavier one would always win where
    whole texts are compared, as its text also supports itself. For ``voting`` word by word, the
    power goes from 1/4, where errors never coincide and so any two sources that agree are right,
    to 1, where a quarter of the errors are shared.
    """
    groups = _close_groups(each(_close_pairs))
    leaders = {name: group[0] for group in groups for name in group}
    counts = defaultdict[str, Floats](lambda: np.zeros(_COUNTS))
    for sentence in each(partial(_count_errors, leaders)):
        for name, own in sentence:
            counts[name] += own
    if len(counts) < 3:
        warn("fewer than three sources cannot be told apart, so their weights are equal")
    totals = sum(counts.values(), np.zeros(_COUNTS))
    prior = _PRIOR_SLOTS * (totals[_ERRORS] + 1) / (totals[_TESTS] + 2)
    rates = {
        name: float((own[_ERRORS] + prior) / (own[_TESTS] + _PRIOR_SLOTS))
        for name, own in counts.items()
    }
    # Sources can be close because they are right. Copies are those that make the same errors.
    makers = {
        name: max(float(len(group) * counts[name][_COPIED] / max(counts[name][_ERRORS], 1)), 1.0)
        for group in groups
        for name in group
    }
    copies = [group for group in groups if all(makers[name] > 1.5 for name in group)]
    shared = float(totals[_SHARED] / max(totals[_WRONG_WORDS], 1))
    power = min(0.25 + 3 * shared, 1.0) if voting else 0.5
    # Among good translators, the one most like the others is no better, so they count alike.
    floor = 0.0 if voting else 2 * min(rates.values(), default=0.0)
    weights = {
        name: max(rate, floor) ** -power / makers.get(name, 1) for name, rate in rates.items()
    }
    total, ranked = (
        sum(weights.values()),
        sorted(weights, key=lambda name: (-weights[name], rates[name])),
    )
    systems = {name: weights[name] * len(weights) / total for name in ranked}
    learned = LearnedWeights(systems, {name: rates[name] for name in ranked}, copies, {})
    if not words:
        return learned
    uses = each(partial(_count_words, systems, leaders))
    return replace(learned, words=_word_weights(uses, _PREFERENCE_POWER * power))


def _texts(evidence: Candidates) -> Sequence[Sequence[str]]:
    """Return each text's words. In a script without spaces, every character is one."""
    return list(map(_WORD.findall, evidence.texts))


def _close_pairs(evidence: Candidates) -> tuple[list[str], list[tuple[str, str]], float]:
    """Return the sources, the pairs that nearly agree, and how far apart texts usually are."""
    names, texts = evidence.systems or (), _texts(evidence)
    # A source with several texts is compared by its first.
    firsts = dict(zip(names[::-1], texts[::-1], strict=True))
    sources = sorted(firsts)
    texts = [firsts[name] for name in sources]
    distances = word_distances(texts, texts)
    if not distances.any():
        return [], [], 0.0
    spread = float(distances.sum() / np.count_nonzero(distances))
    close = np.argwhere(distances <= _CLOSE * spread).tolist()
    return sources, [(sources[i], sources[j]) for i, j in close if i < j], spread


def _close_groups(
    sentences: Iterable[tuple[list[str], list[tuple[str, str]], float]],
) -> list[list[str]]:
    """Group sources that nearly agree most of the time, counting contested sentences most."""
    totals = defaultdict[str, float](float)
    together = defaultdict[tuple[str, str], float](float)

    def share(pair: tuple[str, str]) -> float:
        return together[pair] / (max(totals[pair[0]], totals[pair[1]]) + _PRIOR_EDITS)

    room = 0
    for sources, pairs, spread in sentences:
        for name in sources:
            totals[name] += spread
        for pair in pairs:
            together[pair] += spread
        if len(together) > room:
            # Forget chance meetings, which would otherwise pile up with the sentences.
            for pair in [p for p, sum_ in together.items() if 10 * sum_ < totals[p[0]]]:
                del together[pair]
            room = 2 * len(together) + 4096

    groups: UnionFind[str] = UnionFind()
    remaining = len(totals)
    for pair in sorted(together, key=share, reverse=True):
        # Nothing could tell which of only two groups is right, so three always remain.
        if share(pair) > 0.5 and remaining > 3 and groups[pair[0]] != groups[pair[1]]:
            groups.union(*pair)
            remaining -= 1
    return sorted(sorted(group) for group in groups.to_sets() if len(group) > 1)


def _independent_votes(leaders: Mapping[str, str], evidence: Candidates) -> tuple[Ints, Floats]:
    """Return each text's group, and its share when every group has an equal vote."""
    names = [leaders.get(name, name) for name in evidence.systems or ()]
    groups = Vocabulary[str]().encode([names]).symbols
    probabilities = evidence.probabilities
    totals = np.bincount(groups, probabilities)
    shares = probabilities / np.where(totals > 0, totals, 1)[groups]
    return groups, shares / max(int(np.count_nonzero(totals)), 1)


def _count_errors(leaders: Mapping[str, str], evidence: Candidates) -> list[tuple[str, Floats]]:
    """Return each text's source, with its column of `_contradictions`."""
    if not (names := evidence.systems):
        return []
    groups, shares = _independent_votes(leaders, evidence)
    slots = align_slots(_texts(evidence), shares)
    counts = _contradictions(slots.votes, groups, shares, len(slots.words))
    # The texts of a source count as one between them.
    counts *= _independent_votes({}, evidence)[1] * len(set(names))
    return list(zip(names, counts.T, strict=True))


@kernel
def _contradictions(votes: Ints, groups: Ints, shares: Floats, words: int) -> Floats:
    """Test each text against the other groups' vote, the more so the closer that is to unanimous.

    Where the others disagree, a good source is often right against the majority. A text's column
    has its errors and its tests; its errors again, times the share of its group that made them;
    and its wrong words, with those of them that another group wrote too.
    """
    counts, support, inside = np.zeros((_COUNTS, len(groups))), np.zeros(words), np.zeros(words)
    for slot in votes:
        for group in range(groups.max() + 1):
            total = top = own = 0.0
            for text, word in enumerate(slot):
                if groups[text] == group:
                    inside[word] += shares[text]
                    own += shares[text]
                else:
                    support[word] += shares[text]
                    total, top = total + shares[text], max(top, support[word])
            for text, word in enumerate(slot):
                if groups[text] == group and total > 0 and own > 0:
                    agreement, wrong = (top / total) ** _AGREEMENT_POWER, support[word] < top - 1e-9
                    counts[_ERRORS, text] += agreement * wrong
                    counts[_TESTS, text] += agreement * (wrong or word != EMPTY)
                    counts[_COPIED, text] += agreement * wrong * inside[word] / own
                    if wrong and word != EMPTY:
                        counts[_WRONG_WORDS, text] += 1
                        counts[_SHARED, text] += support[word] > 0
            for word in slot:
                support[word] = inside[word] = 0.0
    return counts


def _count_words(
    systems: Mapping[str, float], leaders: Mapping[str, str], evidence: Candidates
) -> tuple[list[str], dict[str, float]]:
    """Return the words that the weighted vote chooses, and how often each word was written."""
    problem, uses = (
        pose(evidence.with_system_weights(systems), None, k=1),
        defaultdict[str, float](float),
    )
    if problem.empty:
        return [], {}
    shares = _independent_votes(leaders, evidence)[1].tolist()
    for text, share in zip(words_of(evidence.entries), shares, strict=True):
        for word in text:
            uses[word] += share
    (chosen,) = words_of(Texts([vote(problem, {}, Voters()).text], evidence.entries.form))
    return list(chosen), uses


def _word_weights(
    sentences: Iterable[tuple[list[str], dict[str, float]]], power: float
) -> dict[str, float]:
    """Favour the words that are chosen more often than they are written.

    Those are words that careless sources miss. Misspellings and stock mishearings are the opposite.
    """
    chosen, written = Counter[str](), defaultdict[str, float](float)
    for words, uses in sentences:
        chosen.update(words)
        for word, share in uses.items():
            written[word] += share
    return {
        word: ((chosen[word] + _PRIOR_USES) / (uses + _PRIOR_USES)) ** power
        for word, uses in written.items()
    }
