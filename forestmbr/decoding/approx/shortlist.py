"""Weighing only the hypotheses that a cheap metric ranks best."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from forestmbr.core.errors import InputError, check_count
from forestmbr.metrics.catalog import MetricLike, resolve_metric

if TYPE_CHECKING:
    from forestmbr.core.arrays import Floats
    from forestmbr.core.texts import Texts
    from forestmbr.decoding.problem import Problem
    from forestmbr.metrics.protocols import Metric

ShortlistLike: TypeAlias = str | tuple[MetricLike, int]


class Shortlist(NamedTuple):
    metric: "Metric"
    size: int

    @classmethod
    def of(cls, given: ShortlistLike) -> "Shortlist":
        if isinstance(given, str) and (parts := re.fullmatch(r"(.+):([0-9]+)", given)):
            given = parts[1], int(parts[2])
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError(f"write a shortlist as METRIC:SIZE, such as chrf:16, not {given!r}")
        check_count("a shortlist's size", given[1])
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

        from forestmbr.core.decision import rank

        texts, places = problem.texts.distinct
        rough = np.full(len(texts), -np.inf)
        rough[places[problem.allowed]] = 0.0
        rough += expect(problem.bound(self.metric), texts)
        kept, gains = np.sort(rank(rough)[: self.size]), np.full(len(texts), -np.inf)
        gains[kept] = expect(costly, texts.take(kept))
        return gains
