"""Following a batch of beam searches from the outside, a step at a time.

Arrays have a row for each sentence. Working on all at once keeps pace with a model on a GPU.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Bools, Longs
from forestmbr.core.history import COMPLETED, DISCARDED, FINISHED, KEPT, START, BeamHistory
from forestmbr.nmt.returned import ROUNDING, unfollowed
from forestmbr.nmt.spelling import Spelling

Scores: TypeAlias = NDArray[np.float32]
"""Summed in the search's own precision, so that close calls agree."""

NO_SLOT = -1
_LEAST_SCORE = -1e8  # the search fills its beam with rows at -1e9


@dataclass(frozen=True)
class SearchSettings:
    """Those of transformers' generation settings that decide a hypothesis's fate."""

    beam: int
    discarded: int
    end_tokens: frozenset[int]
    length_penalty: float
    early_stopping: bool | str
    max_steps: int


class Ranking(NamedTuple):
    """A step's best continuations: those that the search showed, in its order, and then others."""

    slots: Longs  # of their parents in the beam
    tokens: Longs
    log_probs: Scores
    shown: Longs  # the whole prefixes of the first ones
    stopped: Bools  # likewise: by a criterion other than the end tokens and the length limit


def slots_of(prefixes: Longs, beams: Longs) -> Longs:
    """The first slot of its sentence's beam that holds each prefix."""
    equal = (prefixes[:, :, None] == beams[:, None]).all(-1)
    return np.where(equal.any(-1), equal.argmax(-1), NO_SLOT)


class WatchedSearches:
    """Follows a batch of beam searches, and records each hypothesis's fate.

    Ties fall in no fixed order, so the search itself is asked which hypotheses it kept.
    """

    def __init__(self, settings: SearchSettings, sentences: int) -> None:
        self.settings = settings
        shape = sentences, settings.beam
        self._live = np.full(shape, START)  # the hypothesis in each slot
        self._totals = np.full(shape, -np.inf, np.float32)
        self._totals[:, 0] = 0
        self._finished = np.full(shape, -np.inf, np.float32)  # the best B, worst first
        self._sizes = np.zeros((sentences, 1), np.int64)
        self._hypotheses: list[tuple[Longs, Longs, Longs, Scores, Longs]] = []
        self._pending: Ranking | None = None
        self.steps = 0

    def begin_step(self, beams: Longs) -> Scores:
        """The score in each slot; -inf for copies, fillers and a search that is over."""
        self._settle(beams)
        return self._totals

    def end_step(self, ranking: Ranking) -> None:
        self.steps += 1
        self._pending = ranking

    def histories(self, spelling: Spelling) -> list[BeamHistory]:
        self._settle(None)
        sentences, *columns = map(np.concatenate, zip(*self._hypotheses, strict=True))
        order, ends = np.argsort(sentences, kind="stable"), self._sizes.cumsum()[:-1]
        symbols = spelling.symbols(np.unique(columns[1]).tolist())
        parts = zip(*(np.split(column[order], ends) for column in columns), strict=True)
        return [
            BeamHistory(
                parents=parents,
                tokens=tokens,
                log_probs=log_probs,
                fates=fates,
                symbols=symbols,
                beam=self.settings.beam,
                units=spelling.units,
                tidy_spaces=spelling.tidy_spaces,
                length_penalty=self.settings.length_penalty,
            )
            for parents, tokens, log_probs, fates in parts
        ]

    def _settle(self, beams: Longs | None) -> None:
        """Give the last step's continuations their fates. After the last step there is no beam."""
        if self._pending is None:
            return
        (slots, tokens, log_probs, shown, stopped), self._pending = self._pending, None
        settings, rows = self.settings, np.arange(len(slots))[:, None]
        scores = self._totals[rows, slots] + log_probs
        real = (slots != NO_SLOT) & (scores > -np.inf) & _are_first(slots, tokens, settings.beam)
        ends = np.isin(tokens, list(settings.end_tokens))
        ends[:, : stopped.shape[1]] |= stopped
        _check_greed(np.where(real, scores, -np.inf))
        over = self._would_stop(np.where(real, scores, -np.inf), ends)
        # A search that ends with hope left has run out of length or time, and returns what it has.
        cut = (self.steps >= settings.max_steps) | ((beams is None) & ~over)

        new_slots = np.full(slots.shape, NO_SLOT)
        if beams is not None:
            new_slots[:, : shown.shape[1]] = slots_of(shown, beams)
        finished = real & (ends | cut) & (np.arange(slots.shape[1]) < settings.beam)
        kept = real & ~ends & ~over & ~cut & (new_slots != NO_SLOT)
        dropped = real & ~finished & ~kept
        room = settings.discarded + settings.beam * (over & ~cut)
        discarded = dropped & ~ends
        stored = finished | kept | (dropped & (discarded.cumsum(1) - discarded < room))
        fates = np.where(ends, COMPLETED, DISCARDED)
        fates[finished], fates[kept] = FINISHED, KEPT

        columns = self._live[rows, slots], tokens, log_probs, fates
        self._hypotheses.append((stored.nonzero()[0], *(column[stored] for column in columns)))
        numbers = self._sizes + stored.cumsum(1) - 1
        self._sizes = numbers[:, -1:] + 1
        places = kept.nonzero()[0], new_slots[kept]
        self._totals = np.full_like(self._totals, -np.inf)
        self._live[places], self._totals[places] = numbers[kept], scores[kept]

    def _would_stop(self, scores: Scores, ends: Bools) -> Bools:
        """A column: whether each search would stop here if it were alone in its batch."""
        settings, beam = self.settings, self.settings.beam
        norm = np.float32(self.steps**settings.length_penalty)
        new = np.where(ends, scores / norm, -np.inf)[:, :beam]
        self._finished = np.sort(np.hstack([self._finished, new]))[:, -beam:]
        worst = self._finished[:, :1]
        if settings.early_stopping is True or beam == 1:
            worst = np.where(worst > -np.inf, np.inf, worst)
        if settings.early_stopping == "never" and settings.length_penalty > 0:
            norm = np.float32(settings.max_steps**settings.length_penalty)
        hopeless: Bools = np.where(ends, -np.inf, scores).max(1, keepdims=True) / norm <= worst
        return hopeless


def _check_greed(scores: Scores) -> None:
    """Every search shows its best continuation first, and a sampler sooner or later does not."""
    best = scores.max(1)
    if ((best > _LEAST_SCORE) & (scores[:, 0] < best - ROUNDING * (1 + abs(best)))).any():
        raise unfollowed("it passed over its best continuation, as sampling does")


def _are_first(slots: Longs, tokens: Longs, beam: int) -> Bools:
    """Whether each continuation stands in its row for the first time."""
    keys = (tokens * len(slots) + np.arange(len(slots))[:, None]) * (beam + 1) + slots
    first = np.zeros(keys.shape, bool)
    first.flat[np.unique(keys, return_index=True)[1]] = True
    return first
