"""What the readers of lattices share: labels that spell words, states, and speech scores."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Ints, Longs, Sequences, take_rows
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.scores import Locate, checked_scores
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.scan.source import Source

MAX_ARCS = 50_000_000

_EMPTY_LABELS = ("<eps>", "<epsilon>", "*EPS*", "!NULL")
_SENTENCE_MARKERS = ("<s>", "</s>", "!ENTER", "!EXIT", "!SENT_START", "!SENT_END")
NOT_WORDS = frozenset(_EMPTY_LABELS + _SENTENCE_MARKERS)


class Arcs(NamedTuple):
    """Columns in the file's order, with its state numbers. A target can be ``FINAL``."""

    sources: Longs
    targets: Longs
    labels: Ints
    lines: Longs


def check_size(count: int, place: str) -> None:
    if count > MAX_ARCS:
        raise InputError(f"{place}: a lattice may have at most {MAX_ARCS:,} arcs and states")


def spell_labels(labels: Integers, texts: Iterable[str]) -> tuple[Sequences, tuple[str, ...]]:
    """Each arc's words, and all the words. Label ``i`` stands for the ``i``-th text."""
    words = Vocabulary[str]()
    spelled = words.encode([split_tokens(text) for text in texts])
    offsets, positions = take_rows(spelled.offsets, labels)
    return Sequences(offsets, spelled.symbols[positions]), tuple(words)


def without_markers(texts: Iterable[str]) -> Iterator[str]:
    return ("" if text in NOT_WORDS else text for text in texts)


def build_lattice(
    source: Source,
    id: str,
    arcs: Arcs,
    texts: Iterable[str],
    scores: Floats,
    features: Features | None = None,
    times: Floats | None = None,
    *,
    start: int,
) -> Forest:
    """Build a lattice from a file's arcs.

    Memory follows the number of arcs, however large the file's state numbers are.
    """
    sources, targets, names = arcs.sources, arcs.targets, None
    num_states = int(max(start, sources.max(initial=0), targets.max(initial=0))) + 1
    if num_states > 2 * len(sources) + 1:
        states = np.unique(np.concatenate([[start], sources, targets[targets != FINAL]]))
        sources, start = np.searchsorted(states, sources), int(np.searchsorted(states, start))
        targets = np.where(targets == FINAL, FINAL, np.searchsorted(states, targets))
        num_states, names = len(states), states.tolist()
    return assemble_lattice(
        sources,
        targets,
        *spell_labels(arcs.labels, without_markers(texts)),
        scores,
        num_states=num_states,
        start=start,
        features=features,
        times=times,
        state_names=names,
        id=id,
        locate=locator(source, arcs.lines),
    )


def empty_lattice(id: str) -> Forest:
    """A lattice without a path, which keeps its place in the output."""
    return Forest.from_arrays([], [0], [], (), id=id)


def locator(source: Source, lines: Integers) -> Locate:
    return lambda arc: source.place(int(lines[arc]))


def weighted(
    columns: Mapping[str, Floats], weights: Mapping[str, float], locate: Locate
) -> tuple[Floats, Features]:
    """Scores and features from a column for each feature. -inf in any makes the arc impossible."""
    values = np.stack([checked_scores(column, locate) for column in columns.values()], axis=1)
    impossible = values == -np.inf
    values[impossible] = 0.0
    arcs, width = values.shape
    offsets, ids = np.arange(arcs + 1) * width, np.tile(np.arange(width, dtype=np.int32), arcs)
    features = Features(tuple(columns), offsets, ids, values.ravel())
    scores = features.dot(weights)
    scores[np.flatnonzero(impossible) // width] = -np.inf
    return scores, features


def logs_of(probabilities: Floats, locate: Locate) -> Floats:
    if (negative := probabilities < 0).any():
        arc = int(np.argmax(negative))
        raise InputError(f"{locate(arc)}: the probability {probabilities[arc]} is negative")
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
