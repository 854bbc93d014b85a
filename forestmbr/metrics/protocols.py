"""The families of metric. Each is a similarity S(hypothesis; evidence), higher is better."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias, get_type_hints

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs
from forestmbr.core.errors import InputError, check_choice, check_count
from forestmbr.core.options import Option, bare
from forestmbr.core.texts import Texts
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.occurrences import Occurrences, ngram_totals, number_occurrences
from forestmbr.metrics.overlap import LANES, Overlap
from forestmbr.metrics.splitting import Splitter
from forestmbr.ngrams.changes import Changes

if TYPE_CHECKING:
    from torch import Tensor

    from forestmbr.metrics.pairwise import Placement

MAX_ORDER = 20
_MOST_GROUPS = 32

PairScorer: TypeAlias = Callable[[Longs, Longs], Floats]
"""Given rows and columns, returns the similarity in each cell ``(rows[i], columns[i])``."""


class View(NamedTuple):
    """The n-grams that a metric reads: their symbols and highest order.

    With ``presence``, an n-gram counts once in a text however often it occurs, so its expected
    count is its path posterior.
    """

    splitter: Splitter
    order: int
    presence: bool = False

    def number(self, hypotheses: Texts, evidence: Texts) -> Occurrences:
        """Number the n-gram occurrences of the hypotheses and then of the evidence.

        One object in both roles is there once.
        """
        groups = [hypotheses] if evidence is hypotheses else [hypotheses, evidence]
        return number_occurrences(self.splitter.encode(groups), self.order, presence=self.presence)


class Expected(NamedTuple):
    """Hypotheses beside the average evidence, in one view."""

    occurrences: Occurrences | Changes
    size: int
    """The hypotheses are this many of the first texts of ``occurrences``."""
    counts: Floats
    """The evidence's expected count of each n-gram in ``occurrences.table``."""
    totals: Floats
    """The evidence's expected number of n-grams of each order, those outside the table included."""

    @property
    def hypothesis_totals(self) -> Floats:
        return ngram_totals(np.diff(self.occurrences.offsets[: self.size + 1]), len(self.totals))

    def matches(self, worth: Floats | None = None) -> Floats:
        """For each hypothesis and order, the sum of min(count, expected count) times worth."""
        ngrams = self.occurrences.ngrams
        shares = np.minimum(np.maximum(self.counts[ngrams] - self.occurrences.ranks, 0.0), 1.0)
        return self.occurrences.sums(shares if worth is None else shares * worth[ngrams], self.size)


class Comparison(NamedTuple):
    """What a metric will be asked about one sentence: the arguments of `Metric.tiles`."""

    hypotheses: Texts
    evidence: Texts
    source: str | None


class Metric(ABC):
    """A similarity that is known for pairs of texts only, as TER and neural metrics are.

    A metric with options is a frozen dataclass, whose fields are those options.
    """

    @classmethod
    def parse(cls, name: str, text: str) -> Self:
        """Make the metric from options such as ``tokenize=zh,lowercase=true``."""
        kinds, options = get_type_hints(cls), {}
        for key, value in split_options(name, text).items():
            check_choice(f"an option of {name}", key, kinds)
            options[key] = Option(name=key, kind=bare(kinds[key])).parse(value)
        return cls(**options)

    @property
    def uses_torch(self) -> bool:
        """Whether it runs on torch. If so, a run defaults to one process, to load one model."""
        return False

    @property
    def uses_device(self) -> bool:
        """Whether it can run on a torch device that the user names."""
        # Counting terms go there only all together, as one `MatchMetric`.
        return any(t.uses_device and not isinstance(t, MatchMetric) for t in self._parts)

    def on(self, placement: Placement | None) -> Metric:
        """Return the metric with its model on a device, if it has a model."""
        return self.with_terms(lambda term: term.on(placement)) if self._parts else self

    @property
    def needs_source(self) -> bool:
        return any(term.needs_source for term in self._parts)

    def check_source(self, source: str | None) -> None:
        if source is None and self.needs_source:
            raise InputError(
                f"{self.name} needs the source text: give --source FILE or a field 'source' in "
                "each record, or source= in Python"
            )

    @property
    def looks_ahead(self) -> bool:
        """Whether it is quicker over several sentences at once. If so, a run calls `prepare`."""
        return any(term.looks_ahead for term in self._parts)

    def prepare(self, comparisons: Sequence[Comparison]) -> None:
        """Do in one go, and keep, work that the next sentences need. No answer depends on it."""
        for term in self._parts:
            term.prepare(comparisons)

    @property
    def files(self) -> Sequence[str]:
        """The files that it was loaded from, which a run must not overwrite."""
        return ()

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def terms(self) -> Sequence[Metric]:
        """The metrics that it adds up, or else itself."""
        return (self,)

    @property
    def _parts(self) -> list[Metric]:
        return [term for term in self.terms if term is not self]

    def with_terms(self, change: Callable[[Metric], Metric]) -> Metric:
        """Return the metric with each of its `terms` changed."""
        return change(self)

    def __mul__(self, weight: float) -> Metric:
        from forestmbr.metrics.sums import weighted_sum

        if not isinstance(weight, Real):
            return NotImplemented
        return weighted_sum([(weight, self)])

    def __add__(self, other: MetricLike) -> Metric:
        """The sum with a metric, or with a name or a function, as in ``0.5 * BLEU() + "chrf"``."""
        from forestmbr.metrics.sums import weighted_sum

        return weighted_sum([(1.0, self), (1.0, resolve_metric(other))])

    def __radd__(self, other: MetricLike | Literal[0]) -> Metric:
        return self if other == 0 else resolve_metric(other) + self  # sum() starts from 0

    __rmul__ = __mul__

    @abstractmethod
    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        """Blocks that cover the matrix of similarities. Neither side is empty or has repeats."""

    def expected_gains(
        self, hypotheses: Texts, evidence: Texts, probabilities: Floats, source: str | None
    ) -> Floats:
        """Return the matrix times the probabilities, without holding the whole matrix.

        A metric overrides this if it can do without the matrix.
        """
        gains = np.zeros(len(hypotheses))
        for rows, columns, values in self.tiles(hypotheses, evidence, source):
            gains[rows] += values @ probabilities[columns]
        return gains

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        """Return a function that scores a list of the matrix's cells, and no others.

        A budget of calls uses it a few times a sentence, each time for distinct cells. A metric
        that encodes its texts overrides this, to encode them once.
        """

        def score(rows: Longs, columns: Longs) -> Floats:
            values = np.empty(len(rows))
            for cells in _rectangles(rows, columns):
                own, others = hypotheses.take(rows[cells[:, 0]]), evidence.take(columns[cells[0]])
                for tile in self.tiles(own, others, source):
                    values[cells[tile.rows, tile.columns]] = tile.values
            return values

        return score


class QualityMetric(Metric):
    """S(e; e') is a score of e alone, such as a reward or an estimate of quality.

    MBR under it is reranking. As a term of a sum, it adds its score to each expected gain.
    """

    @abstractmethod
    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        """Return a finite score for each hypothesis. They are distinct, and at least one."""

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        values = np.repeat(self.scores(hypotheses, source)[:, None], len(evidence), axis=1)
        yield Tile(slice(0, len(hypotheses)), slice(0, len(evidence)), values)

    def expected_gains(
        self, hypotheses: Texts, evidence: Texts, probabilities: Floats, source: str | None
    ) -> Floats:
        return self.scores(hypotheses, source)

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        scores = self.scores(hypotheses, source)
        return lambda rows, _: scores[rows]


class FeatureMetric(Metric):
    """S(e; features of e'). Consensus puts expected features in their place."""

    @property
    @abstractmethod
    def views(self) -> Sequence[View]: ...

    @abstractmethod
    def against(self, expected: Sequence[Expected]) -> Floats:
        """Each hypothesis's similarity to the average evidence, given in each of the views."""


class LinearMetric(FeatureMetric):
    """S is linear in the features of e', so that consensus is exact MBR."""


class MatchMetric(FeatureMetric):
    """A function of clipped matches and numbers of n-grams, which a GPU can also compute.

    The orders of all views stand side by side, along the axis ``n``.
    """

    @property
    def uses_device(self) -> bool:
        return True

    @abstractmethod
    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        """Similarities (h, e) from matches (h, n, e) and totals (h, n) and (n, e)."""

    @abstractmethod
    def from_match_tensors(
        self, matches: Iterator[Tensor], hypothesis_totals: Tensor, evidence_totals: Tensor
    ) -> Tensor:
        """Similarities from n tensors of matches, which stay as they are, and totals (n, ...).

        The totals broadcast against the matches, whose rows may be either side.
        """

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        for rows, columns, statistics in self.overlap(hypotheses, evidence).tiles():
            yield Tile(rows, columns, self.from_matches(*statistics))

    def overlap(self, hypotheses: Texts, evidence: Texts) -> Overlap:
        numbered = [view.number(hypotheses, evidence) for view in self.views]
        return Overlap(numbered, len(hypotheses), len(evidence))

    @property
    def concave(self) -> bool:
        """Whether Jensen's inequality holds for it, so that `upper_bounds` may be used."""
        return False

    def upper_bounds(self, overlap: Overlap, probabilities: Floats) -> Floats:
        """Return, in linear time, a number that each hypothesis's expected gain cannot exceed.

        Evidence of one length counts through its mean matches. That is a bound if the metric is
        concave in the matches, and does not rise with the evidence's totals.
        """
        totals, bounds = overlap.evidence_totals, np.zeros(overlap.height)
        groups = _by_length(totals[0], probabilities)
        masses = np.bincount(groups, probabilities)
        shares = probabilities / masses[groups]
        least = np.full((len(totals), len(masses)), np.inf)
        for row, own in zip(least, totals, strict=True):
            np.minimum.at(row, groups, own)
        for first in range(0, len(masses), LANES):
            block = slice(first, first + LANES)
            columns = np.flatnonzero(groups // LANES == first // LANES)
            weights = np.zeros((len(columns), len(totals), len(masses[block])))
            weights[np.arange(len(columns)), :, groups[columns] - first] = shares[columns, None]
            means = np.ascontiguousarray(overlap.weighted_matches(columns, weights))
            scores = self.from_matches(means, overlap.hypothesis_totals, least[:, block].copy())
            bounds += scores @ masses[block]
        return bounds

    def against(self, expected: Sequence[Expected]) -> Floats:
        matches = np.hstack([view.matches() for view in expected])
        totals = np.hstack([view.hypothesis_totals for view in expected])
        evidence_totals = np.concatenate([view.totals for view in expected])
        gains = self.from_matches(matches[:, :, None], totals, evidence_totals[:, None])
        return gains[:, 0]


def _by_length(lengths: Floats, probabilities: Floats) -> Longs:
    """Group texts by length. Rare lengths that are neighbours share a group, so groups are few."""
    places = np.unique(lengths, return_inverse=True)[1]
    masses = np.bincount(places, probabilities)
    steps = np.floor((np.cumsum(masses) - masses / 2) * _MOST_GROUPS)
    groups: Longs = np.unique(steps, return_inverse=True)[1][places]
    return groups


def _rectangles(rows: Longs, columns: Longs) -> Iterator[Longs]:
    """Arrange the positions of cells in full rectangles: of the rows that share their columns."""
    order = np.lexsort((columns, rows))
    alike: dict[bytes, list[Longs]] = {}
    for cells in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1) if len(rows) else ():
        alike.setdefault(columns[cells].tobytes(), []).append(cells)
    return map(np.array, alike.values())


def split_options(name: str, text: str) -> dict[str, str]:
    """Split the options that follow a metric's name, such as ``tokenize=zh,lowercase=true``."""
    options: dict[str, str] = {}
    for setting in re.split("[:,]", text) if text else ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"write an option of {name} as NAME=VALUE, not {setting!r}")
        if options.setdefault(key.replace("-", "_"), value) != value:
            raise InputError(f"the option {key} of {name} is given twice, with different values")
    return options


def check_order(name: str, order: int, *, least: int = 1) -> None:
    check_count(name, order, least=least)
    if order > MAX_ORDER:
        raise InputError(f"{name} may be at most {MAX_ORDER}, not {order}")
