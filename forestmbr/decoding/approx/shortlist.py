"""Weighing only the texts that another metric ranks best."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from forestmbr.core.errors import InputError, check_count
from forestmbr.metrics.catalog import MetricLike, resolve_metric

if TYPE_CHECKING:
    from forestmbr.core.arrays import Bools, Floats, Longs
    from forestmbr.core.texts import Texts
    from forestmbr.decoding.problem import Problem
    from forestmbr.metrics.pairwise import Placement
    from forestmbr.metrics.protocols import Metric

ShortlistLike: TypeAlias = str | tuple[MetricLike, int]


class Shortlist(NamedTuple):
    metric: "Metric"
    size: int

    @classmethod
    def of(cls, given: ShortlistLike) -> Self:
        what = cls.__name__.lower()
        if isinstance(given, str) and (parts := re.fullmatch(r"(.+):([0-9]+)", given)):
            given = parts[1], int(parts[2])
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError(f"write a {what} as METRIC:SIZE, such as chrf:16, not {given!r}")
        check_count(f"a {what}'s size", given[1])
        return cls(resolve_metric(given[0]), given[1])

    @property
    def uses_torch(self) -> bool:
        return self.metric.uses_torch

    @property
    def files(self) -> Sequence[str]:
        return self.metric.files

    def gains(
        self, problem: "Problem", costly: "Metric", expect: "Callable[[Metric, Texts], Floats]"
    ) -> "Floats":
        """Return each distinct hypothesis's gain by the costly metric, or -inf if it is cut."""
        import numpy as np

        texts, kept = problem.texts.distinct[0], self.kept(problem, expect)
        gains = np.full(len(texts), -np.inf)
        gains[kept] = expect(costly, texts.take(kept))
        return gains

    def kept(self, problem: "Problem", expect: "Callable[[Metric, Texts], Floats]") -> "Longs":
        """Return the places of the best among the distinct hypotheses, in their order."""
        import numpy as np

        from forestmbr.core.decision import rank

        texts, places = problem.texts.distinct
        rough = np.full(len(texts), -np.inf)
        rough[places[problem.allowed]] = 0.0
        rough += expect(problem.bound(self.metric), texts)
        return np.sort(rank(rough)[: self.size])


class Filter(Shortlist):
    """Cuts the evidence as well as the hypotheses, so that poor texts have no say either."""

    def applied(
        self, problem: "Problem", source: str | None, placement: "Placement | None"
    ) -> "Problem":
        """Return the problem with the best distinct texts of each side."""
        import numpy as np

        from forestmbr.core.decision import rank
        from forestmbr.metrics.pairwise import expected_gains

        def best(texts: "Texts", possible: "Bools", side: "Problem") -> "Bools":
            distinct, places = texts.distinct
            left, metric = np.unique(places[possible]), side.bound(self.metric)
            if len(left) > self.size:
                scored = metric, distinct.take(left), *problem.distribution
                scores = expected_gains(*scored, source=source, placement=placement)
                left = left[rank(scores)[: self.size]]
            return np.isin(places, left)

        evidence: Any = problem.evidence
        own = others = best(problem.texts, problem.allowed, problem)
        # Not by `distribution`: a text whose share is too small for a float may be all that stays.
        possible = evidence.log_weights(problem.weighting) > -np.inf
        if problem.hypotheses is not evidence or not possible[own].all():
            others = best(evidence.entries, possible, replace(problem, hypotheses=evidence))
        return replace(problem, kept=(own, others))
