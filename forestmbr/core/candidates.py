"""A weighted list of texts."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from forestmbr.core.arrays import Bools, Floats, frozen
from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.kinds import Kind, Weighting
from forestmbr.core.origin import Origin
from forestmbr.core.scores import check_finite, checked_scores, scale_scores, softmax
from forestmbr.core.texts import TextsLike, as_texts, on_host
from forestmbr.core.timings import Timings
from forestmbr.core.units import UNITS, Units
from forestmbr.core.vocabulary import Vocabulary

_KINDS, _WEIGHTINGS = get_args(Kind), get_args(Weighting)


class Candidates:
    """Texts, as strings, token lists or token ids, with their scores or counts.

    ``kind`` says what equal texts mean. ``samples`` add their counts, and their scores are not
    used unless a rule is asked to. ``derivations``, the default where there are scores, add their
    probabilities. Of ``distinct`` strings only the best-scored copy counts.

    Strings are raw text unless ``units="tokens"``; token lists are tokens. Ids may be lists, or
    an array or tensor padded with ``pad_id``. ``lengths`` are the model's token counts, for
    average log probabilities. ``fields`` pass through to the output. ``systems`` names each
    text's source, such as a model or a transcriber, and is kept among them.
    """

    origin: Origin | None = None  # set by the readers of records
    # Set by rescoring.
    approximations: tuple[str, ...] = ()
    ruled_out: Bools | None = None  # whatever the features' weights
    timings: Timings | None = None  # set by the reader of CTM

    def __init__(
        self,
        texts: TextsLike,
        *,
        scores: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        kind: Kind | None = None,
        units: Units | None = None,
        pad_id: int | None = None,
        lengths: ArrayLike | None = None,
        features: Sequence[Mapping[str, float]] | None = None,
        source: str | None = None,
        fields: Mapping[str, Any] | None = None,
        id: str = "0",
        systems: Sequence[str] | None = None,
    ) -> None:
        self.id = str(id)
        self.kind: Kind = kind or ("samples" if scores is None else "derivations")
        check_choice("kind", self.kind, _KINDS)
        check_choice("units", units or "text", UNITS)
        if units in (None, "tokens"):
            self.entries = self._symbols = as_texts(texts, units=units, pad_id=pad_id)
        else:
            self._symbols = as_texts(texts, pad_id=pad_id)
            if self._symbols.form == "ids":
                raise InputError(f"list {self.id}: token ids cannot be in the units {units!r}")
            self.entries = as_texts(self._symbols.items, units=units)
        self.units: Units = units or ("text" if self.entries.form == "text" else "tokens")
        self.scores = (
            None if scores is None else checked_scores(self._column("scores", scores), self._place)
        )
        self.counts = None if counts is None else self._amounts("count", counts)
        self.lengths = None if lengths is None else self._amounts("length", lengths)
        self.features = None if features is None else Features.from_rows(features)
        if self.features is not None:
            self._check_size("rows of features", len(self.features))
        self.source = source
        self.fields = dict(fields or {})
        if systems is not None:
            self.fields["systems"] = [] if isinstance(systems, str) else list(map(str, systems))
            self._check_size("systems", len(self.fields["systems"]))
        if self.kind != "samples" and self.scores is None:
            raise InputError(f"candidates of kind {self.kind!r} need scores")

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<Candidates {self.id!r}: {len(self):,} {self.kind}>"

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(self.entries.strings)

    @cached_property
    def tokens(self) -> tuple[tuple[str, ...], ...]:
        """Each text's symbols: as given, or else the runs between spaces."""
        return tuple(map(tuple, self._symbols.tokens))

    @property
    def systems(self) -> tuple[str, ...] | None:
        """Each text's source, if the field ``systems`` has a name or a whole number for each."""
        names = self.fields.get("systems")
        if not isinstance(names, list | tuple) or len(names) != len(self):
            return None
        return tuple(map(str, names)) if set(map(type, names)) <= {str, int} else None

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The raw texts whose spacing a forest would lose, by how the forest spells them."""
        if self.units != "text":
            return {}
        first = dict(zip(map(" ".join, self.tokens[::-1]), self.texts[::-1], strict=True))
        return {spaced: text for spaced, text in first.items() if spaced != text}

    @property
    def probabilities(self) -> Floats:
        """Each entry's share of the evidence. All are zero if no entry is possible."""
        return softmax(self.log_weights())

    @property
    def allowed(self) -> Bools:
        """Which entries may be chosen: not those that the model rules out, unless it does all."""
        if self.scores is not None and self.kind != "samples":
            possible: Bools = self.scores > -np.inf
            if possible.any():
                return possible
        return np.ones(len(self), np.bool_)

    def log_weights(self, weighting: Weighting | None = None) -> Floats:
        """Each entry's unnormalised log share of the evidence.

        ``uniform`` treats all entries alike. ``counts``, the default for samples, ignores scores.
        ``scores``, the default otherwise, adds them, and ``average`` adds them per token.
        """
        weighting = weighting or ("counts" if self.kind == "samples" else "scores")
        check_choice("weighting", weighting, _WEIGHTINGS)
        weights = np.zeros(len(self))
        if weighting != "uniform" and self.counts is not None:
            with np.errstate(divide="ignore"):
                weights += np.log(self.counts)
        if weighting in ("scores", "average"):
            if self.scores is None:
                raise InputError(f"list {self.id} has no scores for the weighting {weighting!r}")
            weights += self.scores / self._divisors() if weighting == "average" else self.scores
        if self.kind == "distinct":
            best_first = np.argsort(-weights, kind="stable")
            _, firsts = np.unique(self.entries.distinct[1][best_first], return_index=True)
            weights[np.delete(best_first, firsts)] = -np.inf
        return weights

    def scaled(self, scale: float) -> Candidates:
        """Multiply every score."""
        if self.scores is None or scale == 1:
            return self
        return self._rescored(scale_scores(self.scores, scale))

    def with_word_reward(self, reward: float) -> Candidates:
        """Add to the score for every word."""
        check_finite("the word reward", reward)
        if self.scores is None or not reward:
            return self
        return self._rescored(self.scores + reward * np.array([len(t) for t in self.tokens]))

    def with_weights(self, weights: Mapping[str, float]) -> Candidates:
        """Score each entry by its features alone. A missing weight counts as zero."""
        if self.features is None:
            raise InputError(f"list {self.id} has no features to weight")
        scores = self.features.dot(weights)
        if self.ruled_out is not None:
            scores[self.ruled_out] = -np.inf
        return self._rescored(scores)

    def with_texts(self, texts: Sequence[str]) -> Candidates:
        """Put other whole texts in the entries' places. All else about them stays."""
        units: Units = "tokens" if self.units == "tokens" else "text"
        fresh = Candidates(texts, units=units)
        self._check_size("new texts", len(fresh))
        spelled = "entries", "_symbols", "units", "texts", "tokens", "spellings"
        vars(fresh).update({key: value for key, value in vars(self).items() if key not in spelled})
        return fresh

    def with_counts(self, counts: ArrayLike) -> Candidates:
        """Let each entry count this many times."""
        counted = copy.copy(self)
        counted.counts = self._amounts("count", counts)
        return counted

    def with_system_weights(self, weights: Mapping[str, float]) -> Candidates:
        """Multiply each entry's count by the weight of its source. A missing weight counts as 1."""
        if (systems := self.systems) is None:
            raise InputError(
                f"list {self.id} names no sources: 'systems' must have a name for each text"
            )
        if not isinstance(next(iter(weights), ""), str):  # numbered sources are named by strings
            weights = {str(name): weight for name, weight in weights.items()}
        factors = np.array([weights.get(name, 1.0) for name in systems], np.float64)
        return self.with_counts(factors if self.counts is None else factors * self.counts)

    def to_forest(self) -> Forest:
        """The same distribution as a forest of one node, whose edge ``i`` is entry ``i``."""
        words = Vocabulary[str]()
        offsets, symbols = words.encode(self.tokens)
        return assemble(
            np.zeros(len(self), np.int32),
            offsets,
            symbols,
            tuple(words),
            self.log_weights(),
            num_nodes=1,
            features=self.features,
            units=self.units,
            id=self.id,
            approximations=self.approximations,
        )

    def _divisors(self) -> Floats:
        lengths = list(map(len, self.tokens)) if self.lengths is None else self.lengths
        divisors: Floats = np.maximum(lengths, 1.0)
        return divisors

    def _rescored(self, scores: Floats) -> Candidates:
        rescored = copy.copy(self)
        rescored.scores = checked_scores(scores, self._place)
        return rescored

    def _place(self, entry: int) -> str:
        return f"list {self.id}, candidate {entry}"

    def _column(self, name: str, values: ArrayLike) -> Floats:
        if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
            values = list(map(on_host, values))
        rule = f"list {self.id}: {name} must be one number for each text"
        try:
            column = np.array(on_host(values), np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{rule}: {error}") from None
        if column.ndim != 1:
            raise InputError(f"{rule}, but they have the shape {column.shape}")
        self._check_size(name, len(column))
        return frozen(column, np.float64)

    def _check_size(self, name: str, size: int) -> None:
        if size != len(self):
            raise InputError(f"list {self.id} has {len(self)} texts, but {size} {name}")

    def _amounts(self, name: str, values: ArrayLike) -> Floats:
        column = self._column(f"{name}s", values)
        legal = np.isfinite(column) & (column >= 0)
        if not legal.all():
            entry = int(np.argmin(legal))
            raise InputError(
                f"{self._place(entry)}: the {name} is {column[entry]}; "
                "it must be finite and not negative"
            )
        return column


def keeping_times(item: Forest | Candidates) -> Forest | Candidates:
    """Return a list whose words have times as a lattice, since `to_forest` would lose them."""
    if not isinstance(item, Candidates) or item.timings is None:
        return item
    return item.timings.lattice(item.tokens, item.log_weights(), item.id)
