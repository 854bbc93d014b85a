"""Users' own metrics: functions of pairs of texts or of hypotheses alone, singly or in lists."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, warn
from forestmbr.core.options import Option, bare
from forestmbr.core.texts import Texts, on_host
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.protocols import Metric, QualityMetric, split_options

_PLAIN_KINDS = {kind.__name__: kind for kind in (bool, int, float, str)}


@dataclass(frozen=True)
class _Custom(Metric):
    function: Callable[..., Any]
    needs_source: bool = False
    misses_source: bool = False
    """Whether a parameter has that name, but gets the evidence or keeps its default."""

    @property
    def name(self) -> str:
        return _name(self.function)

    @property
    def uses_torch(self) -> bool:
        return "torch" in sys.modules

    @property
    def files(self) -> Sequence[str]:
        path = getattr(inspect.getmodule(_unwrapped(self.function)), "__file__", None)
        return [path] if path else []

    def _given(self, source: str | None) -> Callable[..., Any]:
        """Return the function with the source filled in, if it needs one."""
        if self.misses_source and source is not None:
            warn(
                f"{self.name} is not given the source; to get it, declare *, source with no default"
            )
        if not self.needs_source:
            return self.function
        if source is None:
            raise InputError(f"the metric {self.name} needs the source, but there is none")
        return partial(self.function, source=source)

    def _checked(self, result: Any, *sides: Sequence[str]) -> Floats:
        return checked_gains(f"the metric {self.name}", result, *sides)


class Plain(_Custom):
    """``function(hypothesis, evidence)`` is the similarity of two strings."""

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        function, others = self._given(source), evidence.strings
        for row, own in enumerate(hypotheses.strings):
            gains = self._checked([[function(own, other) for other in others]], [own], others)
            yield Tile(slice(row, row + 1), slice(0, len(others)), gains)


class _PlainQuality(_Custom, QualityMetric):
    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        return self._checked(list(map(self._given(source), hypotheses.strings)), hypotheses.strings)


class _Batched(_Custom):
    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        own, others = hypotheses.strings, evidence.strings
        gains = self._checked(self.function(list(own), list(others), source), own, others)
        yield Tile(slice(0, len(own)), slice(0, len(others)), gains)


class _BatchedQuality(_Custom, QualityMetric):
    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        return self._checked(self.function(list(hypotheses.strings), source), hypotheses.strings)


def batched(function: Callable[..., Any]) -> Metric:
    """Make a metric of ``function(hypotheses, evidence, source)``; it serves as a decorator.

    The function is called once a sentence (by `fuse`, a few times), with two lists of distinct
    strings and the source or ``None``. It returns an array, tensor or nested list of shape
    (hypotheses, evidence).
    A ``function(hypotheses, source)`` scores the hypotheses alone, and returns a number for each.
    """
    alone = not _takes(function, 3, partly=True) and _takes(function, 2, partly=True)
    return _BatchedQuality(function) if alone else _Batched(function)


def from_function(function: Callable[..., Any]) -> Metric:
    """Make a metric of a plain function, by the first way in which it can be called."""
    parameters = _parameters(function)
    for kind, texts in (Plain, 2), (_PlainQuality, 1):
        if _takes(function, texts):
            return kind(function, misses_source="source" in list(parameters)[1:])
        if _takes(function, texts, "source"):
            return kind(function, needs_source=True)
    if hasattr(function, "__wrapped__"):  # its decorator may fill in the rest
        return Plain(function)
    raise InputError(
        f"the metric {_name(function)} takes ({', '.join(parameters)}), but gets one or two texts, "
        "any source, and the options that follow its name"
    )


def with_options(own: Any, text: str) -> Any:
    """Give a user's function, batched function or class of metric options such as ``a=1,b=x``."""
    if isinstance(own, type) and issubclass(own, Metric):
        return own.parse(own.__name__, text)
    if isinstance(own, _Batched | _BatchedQuality):
        return batched(with_options(own.function, text))
    if not callable(own):
        raise InputError(f"only a function or a class takes options such as {text}")
    parameters, options = _parameters(own), {}
    for key, value in split_options(_name(own), text).items():
        if not _takes(own, 0, key, partly=True):
            raise InputError(f"the metric {_name(own)} has no option {key}")
        options[key] = _parsed(key, value, parameters.get(key))
    return partial(own, **options)


def checked_gains(who: str, result: Any, *sides: Sequence[str]) -> Floats:
    """Return a finite number for each hypothesis or, given the evidence too, for each pair."""
    if isinstance(result, list | tuple):
        result = [
            list(map(on_host, row)) if isinstance(row, list | tuple) else on_host(row)
            for row in result
        ]
    try:
        gains = np.asarray(on_host(result), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{who} must return numbers: {error}") from None
    if gains.shape != (shape := tuple(map(len, sides))):
        raise InputError(
            f"{who} must give one number for each of {' x '.join(map(str, shape))} "
            f"{'pairs of ' * (len(shape) - 1)}texts, but its result has the shape {gains.shape}"
        )
    if not np.isfinite(gains).all():
        cell = tuple(np.argwhere(~np.isfinite(gains))[0])
        texts = " against ".join(repr(side[n][:40]) for side, n in zip(sides, cell, strict=True))
        raise InputError(f"{who} gave {gains[cell]} for {texts}; gains must be finite numbers")
    return gains


def _parsed(key: str, text: str, parameter: inspect.Parameter | None) -> Any:
    """Read a value as its annotation says, or else as the first kind that fits."""
    declared = bare(parameter.annotation) if parameter else None
    if kind := _PLAIN_KINDS.get(str(getattr(declared, "__name__", declared))):
        return Option(name=key, kind=kind).parse(text)
    for kind in () if parameter and isinstance(parameter.default, str) else (bool, int, float):
        with contextlib.suppress(InputError):
            return Option(name=key, kind=kind).parse(text)
    return text


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Look through a decorator if it takes any arguments. A compiled function may not say."""
    for follow in False, True:
        with contextlib.suppress(TypeError, ValueError):
            found = inspect.signature(function, follow_wrapped=follow)
            if follow or all(p.kind != p.VAR_POSITIONAL for p in found.parameters.values()):
                return found
    return inspect.signature(lambda *texts, **options: None)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(_signature(function).parameters)


def _takes(function: Callable[..., Any], texts: int, *keywords: str, partly: bool = False) -> bool:
    bind = _signature(function).bind_partial if partly else _signature(function).bind
    try:
        bind(*[""] * texts, **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, partial) else function


def _name(function: Callable[..., Any]) -> str:
    return getattr(own := _unwrapped(function), "__name__", type(own).__name__)
