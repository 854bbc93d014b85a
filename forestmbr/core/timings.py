"""When the words of a list were spoken."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Sequences, row_of_each, spread
from forestmbr.core.forest import Forest
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.vocabulary import Vocabulary


class Timings(NamedTuple):
    """A row for each word of each text, text after text. Within a text, starts never fall."""

    spans: Floats
    """Starts and ends, in seconds."""
    confidences: Floats
    """Probabilities, or NaN."""
    recording: str
    channel: str

    def lattice(self, texts: Sequence[Sequence[str]], scores: Floats, id: str) -> Forest:
        """Return a path for each text, with a timed arc for each word."""
        words = Vocabulary[str]()
        offsets, symbols = words.encode(texts)
        size, filled = len(symbols), offsets[1:] > offsets[:-1]
        # Word i leads to state i + 1, and a last arc, without a word, ends each path.
        sources = np.where(np.diff(row_of_each(offsets), prepend=-1), 0, np.arange(size))
        return assemble_lattice(
            np.append(sources, offsets[1:] * filled),
            np.append(np.arange(1, size + 1), np.full(len(texts), FINAL)),
            Sequences(np.arange(size + len(texts) + 1).clip(max=size), symbols),
            tuple(words),
            np.append(np.zeros(size), scores),
            num_states=size + 1,
            start=0,
            times=np.append(self.spans, np.full((len(texts), 2), np.nan), 0),
            id=id,
        )


def shared_evenly(spans: Floats, counts: Integers) -> Floats:
    """Cut each span into so many equal parts, as for the words of an edge."""
    ranks = spread(np.zeros_like(counts), counts)[1]
    starts, ends = spans.repeat(counts, 0).T
    parts: Floats = starts + (ends - starts) * [ranks, ranks + 1] / counts.repeat(counts)
    return parts.T
