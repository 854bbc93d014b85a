"""The times and confidences of a choice's words, from aligning them with a timed lattice."""

from collections.abc import Sequence

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates, keeping_times
from forestmbr.core.decision import Decision, changed
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.core.timings import shared_evenly
from forestmbr.core.units import split_tokens
from forestmbr.decoding.search.timed_voting import timed_vote
from forestmbr.decoding.search.voters import Voters
from forestmbr.inference.align.expected_errors import Aligner
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import inside_outside
from forestmbr.inference.subwords import join_subwords

_OTHER_WORD = 1e-9
"""How much another word in its slot says of a word's time. It decides only if nothing else does."""
_ONE_FRAME = 0.035  # seconds, in chain models too


def with_times(decision: Decision, lattice: Forest) -> Decision:
    """Give any rule's decision the ``times`` and ``confidences`` of its words.

    The words need not be a path. They are aligned with the whole lattice, as the rule word-error
    does. A word's confidence is the probability that paths have it in its slot, and its time is
    the mean over those paths, moved if need be so that no two words overlap. A word that no path
    has there takes the time of its rivals, or else of the gap between its neighbours.
    """
    check_times([lattice])
    return timed(changed(decision, times=None), lattice)


def check_times(systems: Sequence[Forest | Candidates]) -> None:
    """Refuse evidence that cannot time a choice, and warn if its times seem not to be words'."""
    if any(isinstance(each, Forest) and not each.is_lattice for each in systems):
        raise InputError("word times need lattices, and this is a forest")
    clocks = [(f, f.times) for f in systems if isinstance(f, Forest) and f.times is not None]
    listed = any(getattr(each, "timings", None) is not None for each in systems)
    if not (clocks or listed) and any(map(_has_words, systems)):
        if not all(map(_has_words, systems)):
            raise InputError(
                "one system is empty here, and the others have no word times; --skip-bad goes on"
            )
        raise InputError(
            "the evidence has no word times; they come from CTM, from Kaldi lattices with "
            "transition ids, and from SLF lattices with t= on their nodes"
        )
    ends = [end for _, times in clocks if (end := np.fmax.reduce(times[:, 1], initial=0.0))]
    if ends and max(ends) > 2 * min(ends):
        warn(  # it names no sentence, so that a run shows it once
            "one mixed lattice lasts over twice as long as another, so their mean times are "
            "wrong; if their frame rates differ, give --frame-shift for each"
        )
    for lattice, times in clocks:
        durations, spoken = times[:, 1] - times[:, 0], lattice.graph.word_counts > 0
        endings = slice(lattice.graph.edge_offsets[-2], None)
        inner = durations[: endings.start][spoken[: endings.start]]
        if (
            (durations[endings][~spoken[endings]] > 0).any()
            or (inner == 0).sum() > len(inner) / 10
            or (lattice.units in ("tokens", "text") and (inner < _ONE_FRAME).sum() > len(inner) / 2)
        ):
            warn(
                "some lattices' arcs seem not to start and end with their words, so the times are "
                "wrong; pass Kaldi's lattices through lattice-align-words first"
            )


def timed(decision: Decision, evidence: Forest | Candidates) -> Decision:
    """`with_times`, for evidence that has been checked."""
    if decision.times is not None:
        return decision
    if isinstance(evidence, Candidates) and evidence.timings and decision.text in evidence.texts:
        entry = evidence.texts.index(decision.text)
        found = timed_vote(evidence, {}, Voters(ignore_case=True), entry=entry)
        return changed(decision, times=found.times, confidences=found.confidences)
    if not (words := split_tokens(decision.text)):
        return changed(decision, times=(), confidences=())
    lattice = join_subwords(as_forest(keeping_times(evidence)))
    if (posteriors := inside_outside(lattice)).log_z == -np.inf or lattice.times is None:
        raise InputError("no path of the evidence has word times")
    ids = {word: id for id, word in enumerate(lattice.words)}
    text = np.array([ids.get(word, len(ids)) for word in words], np.int32)
    slots, places, shares = Aligner(posteriors).occurrences(text)
    own = lattice.graph.rhs[lattice.graph.rhs >= 0][places] == text[slots]
    confidences = np.minimum(np.bincount(slots, shares * own, len(text)), 1.0)

    spans = shared_evenly(lattice.times, lattice.graph.word_counts)
    known = ~np.isnan(spans[places, 0])
    slots, places, shares = (c[known] for c in (slots, places, shares * (own + _OTHER_WORD)))
    weights = np.bincount(slots, shares, len(text)).astype(np.float64)
    if not (placed := weights > 0).any():
        raise InputError("none of the chosen words can be aligned with a word that has a time")
    sums = np.stack([np.bincount(slots, shares * side, len(text)) for side in spans[places].T], 1)
    bounds = _rising((sums[placed] / weights[placed, None]).ravel(), weights[placed].repeat(2))
    # On this scale, word i lasts from i to i + 1.
    corners = np.arange(len(text))[:, None] + [0, 1 - 1e-9]
    times = np.interp(corners, corners[placed].ravel(), bounds).round(6)
    return changed(
        decision, times=tuple(map(tuple, times.tolist())), confidences=tuple(confidences.tolist())
    )


def _has_words(evidence: Forest | Candidates) -> bool:
    if isinstance(evidence, Forest):
        return bool((evidence.graph.rhs >= 0).any())
    return any(evidence.texts)


def _rising(values: Floats, weights: Floats) -> Floats:
    """Return the nearest values that never fall, by pooling adjacent violators."""
    means, totals, sizes = list[float](), list[float](), list[int]()
    for mean, total in zip(values.tolist(), weights.tolist(), strict=True):
        size = 1
        while means and means[-1] > mean:
            total += (earlier := totals.pop())
            mean += (means.pop() - mean) * earlier / total
            size += sizes.pop()
        means.append(mean)
        totals.append(total)
        sizes.append(size)
    return np.repeat(means, sizes)
