"""A lattice as Kaldi and HTK hold it: a word a link, two scores, and a time for each state."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.forest import Forest

_ROUNDING = 1e-9


class Link(NamedTuple):
    source: int
    target: int
    word: str | None
    acoustic: float = 0.0
    lm: float = 0.0


class Links(NamedTuple):
    """Links by source. They lead to higher states, from 0 to the last."""

    links: list[Link]
    num_states: int
    times: list[float] | None
    acoustic_scale: float
    """A link's score is this times ``acoustic``, plus ``lm``."""


def as_links(lattice: Forest, note: Callable[[str], None]) -> Links:
    """Lay out a lattice that has a path. ``note`` is told of whatever is lost."""
    graph, spans = lattice.graph, lattice.times
    if spans is not None and np.isnan(spans[graph.word_counts > 0]).any():
        note("only some words have times, so none are written")
        spans = None
    scale, acoustic, lm = _two_scores(lattice, note)
    rhs, scores = graph.rhs.tolist(), np.stack([acoustic, lm], axis=1).tolist()
    rows = [rhs[start:end] for start, end in pairwise(graph.rhs_offsets.tolist())]
    edge_times = [(math.nan, math.nan)] * len(rows) if spans is None else spans.tolist()
    links, states, times = list[Link](), list[int](), [0.0]
    for first, stop in pairwise(graph.edge_offsets.tolist()):
        edges = range(first, stop)
        sources = [states[~rows[e][0]] if rows[e] and rows[e][0] < 0 else 0 for e in edges]
        # The NaN of an edge without a time never wins, as it comes second.
        now = max(max(times[s], edge_times[e][1]) for s, e in zip(sources, edges, strict=True))
        entering = []
        for source, edge in zip(sources, edges, strict=True):
            words = [lattice.words[word] for word in rows[edge] if word >= 0]
            start, end = edge_times[edge]
            if words and start < times[source] - _ROUNDING:
                note("some words start before the one before them ends, and are cut short")
            *inner, (last, _) = _steps(words, start, end, times[source], now)
            own = scores[edge]
            for word, time in inner:
                links.append(Link(source, len(times), word, *own))
                source, own = len(times), [0.0, 0.0]
                times.append(time)
            entering.append((source, last, own))
        links += (Link(source, len(times), word, *own) for source, word, own in entering)
        states.append(len(times))
        times.append(now)
    links.sort(key=lambda link: link.source)

    idle = 0  # the empty links that readers put before the start would pile up
    while idle + 1 < len(links) and links[idle + 1].source > idle and not times[idle + 1]:
        if links[idle] != Link(idle, idle + 1, None):
            break
        idle += 1
    links = [Link(each.source - idle, each.target - idle, *each[2:]) for each in links[idle:]]
    return Links(links, len(times) - idle, None if spans is None else times[idle:], scale)


def _steps(
    words: list[str], start: float, end: float, before: float, after: float
) -> list[tuple[str | None, float]]:
    """Return an edge's words, each with its end. Silences fill the time between its two states."""
    if not words or math.isnan(start):
        return [(word, after) for word in words] or [(None, after)]
    start, end = max(start, before), max(end, before)
    steps: list[tuple[str | None, float]] = [(None, start)] if start > before + _ROUNDING else []
    steps += ((word, start + (end - start) * n / len(words)) for n, word in enumerate(words, 1))
    return [*steps, (None, after)] if end < after - _ROUNDING else steps


def _two_scores(lattice: Forest, note: Callable[[str], None]) -> tuple[float, Floats, Floats]:
    """Return the acoustic scale, the unscaled acoustic scores, and all the rest of each score."""
    features, scores = lattice.features, lattice.scores
    if features is None:
        return 1.0, np.zeros(len(scores)), scores
    if others := [name for name in features.names if name not in ("acoustic", "lm")]:
        note(f"only the features acoustic and lm are written, so {others[0]} is not")
    acoustic, lm = (features.dot({name: 1.0}) for name in ("acoustic", "lm"))
    possible = scores > -np.inf
    # A forest does not keep its weights, but its scores show them.
    scale = _weight(acoustic[possible], (scores - lm)[possible], [])
    if np.allclose((scale * acoustic + lm)[possible], scores[possible], _ROUNDING, _ROUNDING):
        return scale, acoustic, np.where(possible, lm, -np.inf)
    note("the scores are not a multiple of acoustic plus lm, so lm is written with all the rest")
    lengths = lattice.graph.word_counts.astype(np.float64)
    rest = [lm, lengths, *(features.dot({name: 1.0}) for name in others[:20])]
    heard = possible & (acoustic != 0)
    scale = _weight(acoustic[heard], scores[heard], [column[heard] for column in rest])
    return scale, acoustic, scores - scale * acoustic


def _weight(acoustic: Floats, scores: Floats, others: list[Floats]) -> float:
    if not acoustic.any():
        return 1.0
    weights = np.linalg.lstsq(np.stack([acoustic, *others], axis=1), scores)[0]
    return round(float(weights[0]), 12) + 0.0
