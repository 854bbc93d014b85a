"""Long texts that differ from one base text in a few places, without spelling each out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Integers, Ints, Longs, Sequences, offsets_of, spread


class Variants(NamedTuple):
    """Text ``i`` joins the spans ``symbols[starts[s]:ends[s]]`` from ``s = offsets[i]`` on.

    ``symbols`` begins with the base. A text's spans of the base are in order and do not overlap.
    """

    symbols: Ints
    base_length: int
    offsets: Longs
    starts: Longs
    ends: Longs

    @classmethod
    def of_pieces(cls, texts: Sequences, pieces: Sequences, base_length: int) -> Variants:
        """From texts whose symbols stand for pieces. The first pieces spell the base."""
        starts, ends = pieces.offsets[texts.symbols], pieces.offsets[texts.symbols + 1]
        breaks = np.ones(len(starts) + 1, np.bool_)
        breaks[1:-1] = starts[1:] != ends[:-1]
        breaks[texts.offsets] = True
        offsets = np.searchsorted(np.flatnonzero(breaks), texts.offsets)
        return cls(pieces.symbols, base_length, offsets, starts[breaks[:-1]], ends[breaks[1:]])

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Longs:
        return np.diff(offsets_of(self.ends - self.starts)[self.offsets])

    def row(self, text: int) -> Ints:
        spans = slice(self.offsets[text], self.offsets[text + 1])
        bounds = zip(self.starts[spans].tolist(), self.ends[spans].tolist(), strict=True)
        return np.concatenate([self.symbols[start:end] for start, end in bounds])

    def spelled(self) -> Sequences:
        texts = Sequences(offsets := offsets_of(self.lengths), np.empty(offsets[-1], np.int32))
        for text in range(self.size):
            texts.row(text)[:] = self.row(text)
        return texts

    def extended(self, texts: Sequence[Ints]) -> Variants:
        """These and some more texts, which share nothing with the base."""
        bounds = len(self.symbols) + offsets_of(list(map(len, texts)))
        return self._replace(
            symbols=np.concatenate([self.symbols, *texts]),
            offsets=np.append(self.offsets, self.offsets[-1] + 1 + np.arange(len(texts))),
            starts=np.append(self.starts, bounds[:-1]),
            ends=np.append(self.ends, bounds[1:]),
        )

    def margins(self, margin: int) -> list[Ints]:
        """The stretches that `abridged` keeps on either side of what it cuts."""
        lows, highs = self._middles(margin)
        starts = np.union1d(lows[lows < highs] - margin, highs[lows < highs])
        return [self.symbols[start : start + margin] for start in starts.tolist()]

    def abridged(self, margin: int) -> Sequences:
        """The base, and then a short pair for each text: itself and the base, cut alike.

        What the two share is cut down to a margin at either end. So their counts of n-grams, up to
        the order ``margin + 1``, differ just as those of the whole texts do.
        """
        lows, highs = self._middles(margin)
        own = np.column_stack([self.starts, lows, highs, self.ends]).reshape(-1, 2)
        cut = lows < highs
        cuts = offsets_of(cut)[self.offsets]
        base = np.insert(
            np.column_stack([lows[cut], highs[cut]]).ravel(),
            np.repeat(2 * cuts, 2)[1:-1],
            np.tile([0, self.base_length], self.size),
        ).reshape(-1, 2)
        texts = np.arange(self.size)
        owners = np.concatenate(
            [
                [0],
                (2 * texts + 1).repeat(2 * np.diff(self.offsets)),
                (2 * texts + 2).repeat(np.diff(cuts) + 1),
            ]
        )
        spans = np.vstack([[0, self.base_length], own, base])[np.argsort(owners, kind="stable")]
        offsets, places = spread(spans[:, 0], spans[:, 1] - spans[:, 0])
        return Sequences(offsets[offsets_of(np.bincount(owners))], self.symbols[places])

    def _middles(self, margin: int) -> tuple[Integers, Integers]:
        """Where each span's part of the base starts and ends, without the margins."""
        lows = np.minimum(self.starts + margin, self.ends)
        return lows, np.maximum(np.minimum(self.ends, self.base_length) - margin, lows)
