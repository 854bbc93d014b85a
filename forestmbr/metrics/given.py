"""Scores that come with the input, such as a reward model's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.texts import Texts, on_host
from forestmbr.metrics.protocols import Metric, QualityMetric


class Field(QualityMetric):
    """Each hypothesis's number in a field of its list. A rule looks the numbers up, by `of`."""

    def __init__(self, field: str) -> None:
        self.field = field

    @classmethod
    def parse(cls, name: str, text: str) -> Self:
        return cls(text)

    @property
    def name(self) -> str:
        return f"field:{self.field}"

    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        raise InputError(f"{self.name} scores only the texts of a list, under the rule mbr")

    def of(self, listed: Candidates) -> Metric:
        """Return the list's scores. Equal texts share the highest of theirs."""
        if self.field not in listed.fields:
            found = ", ".join(map(repr, list(listed.fields)[:10])) or "none"
            raise InputError(f"there is no field {self.field!r} to score by (found {found})")
        values = on_host(listed.fields[self.field])
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, list | tuple) or len(values) != len(listed):
            raise InputError(f"{self.field!r} must have a number for each of {len(listed)} texts")
        best: dict[str, float] = {}
        for place, (text, value) in enumerate(zip(listed.texts, values, strict=True)):
            if not math.isfinite(score := _number(value)):
                raise InputError(f"{self.field!r} is {value!r} for candidate {place}, not a number")
            best[text] = max(score, best.get(text, score))
        return _Known(best)


@dataclass(frozen=True, eq=False)
class _Known(QualityMetric):
    by_text: Mapping[str, float]

    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        return np.array([self.by_text[text] for text in hypotheses.strings])


def _number(value: Any) -> float:
    """Read a number, which a table's cell may hold as text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
