"""What every rule returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.derivation import Derivation

TIE = 1e-9
"""Gains this close are equal, and the earlier hypothesis wins."""


class Span(NamedTuple):
    """A part of a fused text, with the white space before it."""

    text: str
    system: str | int
    """Where it came from: the source's name, or else its position among the hypotheses."""


class LazyGains(Protocol):
    """Gains that are computed only as far as they are asked for."""

    def best(self, n: int) -> list[int]:
        """The positions of the ``n`` best distinct entries that may be chosen, best first."""

    def at(self, position: int) -> float: ...

    def all(self) -> Floats: ...


class _GainsField:
    """Takes an array or `LazyGains`, and gives an array."""

    def __get__(self, decision: "Decision | None", owner: type) -> Floats:
        if decision is None:
            raise AttributeError("gains")  # so the field has no default
        if lazy := decision._lazy:
            vars(decision)["gains"] = lazy.all()
        gains: Floats = vars(decision)["gains"]
        return gains

    def __set__(self, decision: "Decision", gains: Floats | LazyGains) -> None:
        vars(decision)["gains"] = gains


Network: TypeAlias = tuple[dict[str, float], ...]


class _NetworkField:
    """Takes a network or a function that makes it, and gives the network."""

    def __get__(self, decision: "Decision | None", owner: type) -> Network | None:
        held = {} if decision is None else vars(decision)
        if callable(held.get("confusion_network")):
            held["confusion_network"] = held["confusion_network"]()
        return held.get("confusion_network")

    def __set__(self, decision: "Decision", value: Network | Callable[[], Network] | None) -> None:
        vars(decision)["confusion_network"] = value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decision:
    """The hypotheses that a rule weighed, their gains, and its choice.

    Evidence without a derivation gives an ``empty`` decision: no hypotheses, the text "",
    gain 0 and index ``None``. A hypothesis that was ruled out has the gain -inf.
    """

    id: str
    rule: str
    hypotheses: Sequence[str]
    gains: _GainsField = _GainsField()
    """Each hypothesis's gain. Where bounds made the choice, these are computed on first use."""
    derivations: Sequence[Derivation] | None = None
    """Each hypothesis's derivation, if they came from a forest."""

    approximations: tuple[str, ...] = ()
    """What was not exact: ``search``, ``posteriors``, ``evidence``, ``gains`` or ``rescoring``."""
    calls: int | None = None
    """Under a budget of calls: how many pairs of texts the metric scored."""
    confidences: tuple[float, ...] | None = None
    """By the rule word-error, or beside ``times``: the probability of each chosen word."""
    confusion_network: _NetworkField = _NetworkField()
    """By that rule: what fills each word's slot, and those around it. "" is no word."""
    spans: tuple[Span, ...] | None = None
    """By the rule fuse: the fewest parts of the text that each come from one hypothesis."""
    answers: Sequence[str | None] | None = None
    """In a vote: each hypothesis's answer, or ``None`` if it has none."""
    votes: Mapping[str, float] | None = None
    """In a vote: how many samples of the evidence give each answer, most first."""
    times: tuple[tuple[float, float], ...] | None = None
    """If they were asked for: when each chosen word starts and ends, in seconds."""
    recording: str | None = None
    """The recording that the times count from, unless that is the ``id``."""
    channel: str = "1"
    """Its channel, as CTM names it."""

    @property
    def exact(self) -> bool:
        return not self.approximations

    @property
    def empty(self) -> bool:
        return not self._lazy and len(self.gains) == 0

    @property
    def _lazy(self) -> LazyGains | None:
        gains = vars(self)["gains"]
        return gains if hasattr(gains, "best") else None

    @cached_property
    def index(self) -> int | None:
        """The position of the choice among the hypotheses."""
        if self._lazy:
            return self._lazy.best(1)[0]
        gains = self.gains
        return int((gains >= gains[gains.argmax()] - TIE).argmax()) if len(gains) else None

    @property
    def text(self) -> str:
        return "" if self.index is None else self.hypotheses[self.index]

    @property
    def answer(self) -> str | None:
        """The answer of the choice, in a vote."""
        return None if self.index is None or self.answers is None else self.answers[self.index]

    @property
    def derivation(self) -> Derivation | None:
        """The derivation of the choice, if the hypotheses came from a forest."""
        if self.index is None or self.derivations is None:
            return None
        return self.derivations[self.index]

    @property
    def gain(self) -> float:
        return 0.0 if self.index is None else gain_at(self, self.index)

    @property
    def risk(self) -> float:
        return 1.0 - self.gain

    @property
    def risks(self) -> Floats:
        return 1.0 - self.gains

    @cached_property
    def ranking(self) -> Longs:
        """The positions of all hypotheses, best first."""
        return rank(self.gains)

    def top(self, n: int) -> list[tuple[str, float]]:
        """The ``n`` best distinct texts that were not ruled out, with their gains."""
        return [(self.hypotheses[i], gain_at(self, i)) for i in self.top_indices(n)]

    def top_indices(self, n: int) -> list[int]:
        """The positions of those texts among the hypotheses."""
        if self._lazy:
            found = self._lazy.best(max(n, 0))
            # Entries that differ can be spelled alike, as the tokens ["a b"] and ["a", "b"] are.
            if len({self.hypotheses[position] for position in found}) == len(found):
                return found
        best: dict[str, int] = {}
        for position in self.ranking.tolist():
            if len(best) >= n or self.gains[position] == -np.inf:
                break
            best.setdefault(self.hypotheses[position], position)
        return list(best.values())

    def respelled(self, spellings: Mapping[str, str]) -> "Decision":
        """Give hypotheses that went through a forest the spacing that they had in their list."""
        if not spellings:
            return self
        return changed(self, hypotheses=[spellings.get(text, text) for text in self.hypotheses])

    def resting_on(self, *inputs: object) -> "Decision":
        """Add the approximations that went into the evidence or the hypotheses."""
        names = [name for each in inputs for name in getattr(each, "approximations", ())]
        if not names:
            return self
        return replace(self, approximations=tuple(dict.fromkeys([*self.approximations, *names])))

    def _repr_html_(self) -> str:
        from forestmbr.drawing.notebook import decision_html

        return decision_html(self)

    def __repr__(self) -> str:
        choice = "empty" if self.empty else f"{self.text!r}, gain {self.gain:.4f}"
        return f"<Decision {self.id!r} by {self.rule}: {choice}>"


def changed(decision: Decision, **fields: Any) -> Decision:
    """Like `dataclasses.replace`, but what nobody has asked for stays uncomputed."""
    held = vars(decision)
    return type(decision)(**{name: held[name] for name in decision.__dataclass_fields__} | fields)


def gain_at(decision: Decision, position: int) -> float:
    """One hypothesis's gain, without computing the others."""
    return decision._lazy.at(position) if decision._lazy else float(decision.gains[position])


def rank(gains: Floats) -> Longs:
    """Positions by falling gain. Ties keep their order."""
    ranking = np.argsort(-gains, kind="stable")
    losses = -gains[ranking]
    tie_ends = np.searchsorted(losses, losses + TIE, side="right").tolist()
    start = 0
    while start < len(ranking):
        ranking[start : tie_ends[start]].sort()
        start = tie_ends[start]
    return ranking
