"""What a beam search computed: a tree of hypotheses, each a parent and one more token."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from forestmbr.core.arrays import Bools, Floats, Ints, frozen
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, check_choice, check_count
from forestmbr.core.scores import check_finite, checked_scores
from forestmbr.core.spaces import tidied
from forestmbr.core.units import UNITS, Units, spell

START = -1
"""The parent of a hypothesis of one token."""

FATES = ("kept", "discarded", "finished", "completed")
KEPT, DISCARDED, FINISHED, COMPLETED = range(4)


def spelled(symbols: Iterable[str | None], units: Units, tidy_spaces: bool) -> str:
    """The text of some tokens' symbols. Those of special tokens are empty."""
    text = spell(filter(None, symbols), units)
    return tidied(text) if tidy_spaces else text


class BeamHistory:
    """The hypotheses of one beam search. Parents come before their children.

    Hypothesis ``h`` extends ``parents[h]`` (-1 for the start) by ``tokens[h]``, whose log
    probability is ``log_probs[h]``. ``fates[h]`` indexes `FATES`: the search ``kept`` it,
    ``discarded`` it, or counted it as ``finished``; a ``completed`` one is a whole output too, but
    ranked too low for that, or was reached by the later stage.

    ``symbols`` spells each token in ``units``, and a special token as "". ``tidy_spaces`` says
    that the tokeniser then removes the space before punctuation. The search ranked its finished
    hypotheses by log probability over length to the power ``length_penalty``.
    """

    FATES = FATES

    def __init__(
        self,
        *,
        parents: ArrayLike,
        tokens: ArrayLike,
        log_probs: ArrayLike,
        fates: ArrayLike,
        symbols: Mapping[int, str],
        beam: int,
        units: Units = "tokens",
        tidy_spaces: bool = False,
        length_penalty: float = 1.0,
        id: str = "0",
    ) -> None:
        self.id = str(id)
        check_count("the beam", beam)
        check_choice("units", units, UNITS)
        check_finite("the length penalty", length_penalty)
        self.beam, self.units, self.length_penalty = int(beam), units, float(length_penalty)
        self.tidy_spaces = bool(tidy_spaces)
        if (values := np.array(log_probs, np.float64)).ndim != 1:
            raise InputError(f"history {self.id}: log_probs must be a flat array")
        self.log_probs, size = checked_scores(values, self._place), values.size
        self.parents = self._column("parent", parents, START, np.arange(size))
        self.tokens = self._column("token", tokens, 0, 2**31)
        self.fates = self._column("fate", fates, 0, len(FATES))
        if (overrun := (self.parents != START) & self.is_whole[self.parents]).any():
            raise InputError(f"{self._place(int(np.argmax(overrun)))}: its parent has ended")
        self.symbols = {}
        for token in np.unique(self.tokens).tolist():
            if not isinstance(symbols.get(token), str):
                raise InputError(f"history {self.id}: token {token} has no symbol")
            self.symbols[token] = symbols[token]

    def __len__(self) -> int:
        return len(self.parents)

    def __repr__(self) -> str:
        return f"<BeamHistory {self.id!r}: beam {self.beam}, {len(self):,} hypotheses>"

    @cached_property
    def lengths(self) -> Ints:
        """Each hypothesis's number of tokens, which is its step. A prompt does not count."""
        return frozen(self._summed(np.ones(len(self))), np.int32)

    @cached_property
    def scores(self) -> Floats:
        """Each hypothesis's log probability."""
        return frozen(self._summed(self.log_probs), np.float64)

    @property
    def is_whole(self) -> Bools:
        return self.fates >= FINISHED

    @property
    def is_dead_end(self) -> Bools:
        return ~self.is_whole & np.isin(np.arange(len(self)), self.parents, invert=True)

    def prefix(self, hypothesis: int) -> tuple[int, ...]:
        """A hypothesis's tokens."""
        parents, tokens = self._links
        backwards = []
        while hypothesis != START:
            backwards.append(tokens[hypothesis])
            hypothesis = parents[hypothesis]
        return tuple(reversed(backwards))

    def text(self, hypothesis: int) -> str:
        """A hypothesis's text, without special tokens."""
        return spelled(map(self.symbols.get, self.prefix(hypothesis)), self.units, self.tidy_spaces)

    def best_finished(self) -> list[int]:
        """The hypotheses that the search returns: up to ``beam`` of them, best first."""
        finished = np.flatnonzero(self.fates == FINISHED)
        ranked = self.scores[finished] / self.lengths[finished] ** self.length_penalty
        best: list[int] = finished[np.argsort(-ranked, kind="stable")[: self.beam]].tolist()
        return best

    def candidates(self, hypotheses: Sequence[int] | None = None) -> Candidates:
        """Texts with their log probabilities and lengths: by default, those the search returns."""
        chosen = self.best_finished() if hypotheses is None else list(hypotheses)
        return Candidates(
            [self.text(hypothesis) for hypothesis in chosen],
            scores=self.scores[chosen],
            lengths=self.lengths[chosen],
            units="tokens" if self.units == "tokens" else "text",
            id=self.id,
        )

    @cached_property
    def _links(self) -> tuple[list[int], list[int]]:
        return self.parents.tolist(), self.tokens.tolist()

    def _summed(self, values: Floats) -> list[float]:
        sums = [*values.tolist(), 0.0]  # the last stands for START
        for hypothesis, parent in enumerate(self._links[0]):
            sums[hypothesis] += sums[parent]
        return sums[:-1]

    def _place(self, hypothesis: int) -> str:
        return f"history {self.id}, hypothesis {hypothesis}"

    def _column(self, name: str, values: ArrayLike, least: int, bound: ArrayLike) -> Ints:
        column = np.array(values)
        if column.shape != self.log_probs.shape or (column.size and column.dtype.kind not in "iu"):
            raise InputError(f"history {self.id}: {name}s must be {self.log_probs.size} integers")
        if (illegal := (column < least) | (column >= np.asarray(bound))).any():
            hypothesis = int(np.argmax(illegal))
            raise InputError(f"{self._place(hypothesis)}: unknown {name} {column[hypothesis]}")
        return frozen(column, np.int32)
