"""What every rule starts from: evidence and hypotheses, however the user gave them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from forestmbr.core.arrays import Bools, Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.derivation import Derivation, Derivations
from forestmbr.core.errors import InputError, check_count, warn
from forestmbr.core.forest import Forest
from forestmbr.core.kinds import Weighting
from forestmbr.core.scores import softmax
from forestmbr.core.texts import Texts, TextsLike
from forestmbr.core.units import Units
from forestmbr.inference.kbest import best_derivations
from forestmbr.inference.sampling import sample
from forestmbr.metrics.given import Field
from forestmbr.metrics.protocols import Metric

Evidence: TypeAlias = Forest | Candidates | Iterable[Derivation] | TextsLike
"""Hypotheses may take the same forms. A forest then stands for its k best distinct strings."""

_MOST_SPELLED = 2**24  # words


@dataclass(frozen=True, eq=False)
class Problem:
    """A decision to be made. A forest's hypotheses stay columns of ids until texts are needed."""

    evidence: Forest | Candidates
    hypotheses: Derivations | Candidates
    derivations: Sequence[Derivation] | None
    weighting: Weighting | None
    hypotheses_are_best: bool
    """Whether they are the k best distinct strings of the forest that was given as evidence."""
    kept: tuple[Bools, Bools] | None = field(default=None, kw_only=True)
    """Which hypotheses, and which entries of the evidence, a filter left."""

    @cached_property
    def listed(self) -> Candidates:
        """The hypotheses as a list."""
        return as_candidates(self.hypotheses)

    @cached_property
    def texts(self) -> Texts:
        """The hypotheses, to be split as the evidence is."""
        if isinstance(self.evidence, Candidates):
            return self.listed.entries.like(self.evidence.entries)
        return self.listed.entries.like("tokens" if self.evidence.units == "tokens" else "text")

    @cached_property
    def distribution(self) -> tuple[Texts, Floats]:
        """A list's distinct possible texts, and their probabilities."""
        assert isinstance(self.evidence, Candidates)
        texts, places = self.evidence.entries.distinct
        weights = self.evidence.log_weights(self.weighting)
        if self.kept is None and len(weights) and not np.count_nonzero(weights):  # plain samples
            return texts, np.bincount(places) / len(places)
        if self.kept is not None:
            weights = np.where(self.kept[1], weights, -np.inf)
        shares = softmax(weights)
        probabilities = np.bincount(places, shares, len(texts)).astype(np.float64, copy=False)
        if probabilities.all():
            return texts, probabilities
        possible = np.flatnonzero(probabilities)
        return texts.take(possible), probabilities[possible]

    @property
    def empty(self) -> bool:
        """Whether there is nothing to choose from, or nothing to choose by."""
        evidence, hypotheses = self.evidence, self.hypotheses
        if not len(hypotheses):
            return True
        if isinstance(evidence, Candidates):
            return not len(self.distribution[0])
        return not self.hypotheses_are_best and not best_derivations(evidence, 1, unique=False)

    @property
    def allowed(self) -> Bools:
        """Which hypotheses may be chosen: not the entries that the model rules out."""
        own = self.hypotheses
        allowed = own.allowed if own is self.evidence else np.ones(len(own), np.bool_)
        return allowed & self.kept[0] if self.kept else allowed

    def bound(self, metric: Metric) -> Metric:
        """Return the metric with the scores that it takes from the hypotheses' fields."""
        return metric.with_terms(lambda t: t.of(self.listed) if isinstance(t, Field) else t)

    def with_samples(self, samples: int, seed: int) -> Problem:
        """Let samples of the forest be the evidence."""
        if not isinstance(self.evidence, Forest):
            raise InputError("samples are drawn from a forest, but the evidence is a list")
        return replace(self, evidence=as_candidates(sample(self.evidence, samples, seed=seed)))

    def with_best_strings(self, k: int) -> Problem:
        """Let a forest's k best strings be the evidence, each by its best derivation (Moses)."""
        forest = self.evidence
        if not isinstance(forest, Forest):
            return self
        if self.hypotheses_are_best:
            return replace(self, evidence=self.listed, hypotheses=self.listed)
        return replace(self, evidence=as_candidates(best_derivations(forest, k, unique=True)))

    def decide(self, rule: str, gains: Floats) -> Decision:
        """The decision by these gains, one for each hypothesis."""
        return Decision(
            id=self.evidence.id,
            rule=rule,
            hypotheses=_Spellings(self.hypotheses),
            gains=np.where(self.allowed, gains, -np.inf),
            derivations=self.derivations,
        )

    def give_up(self, rule: str) -> Decision:
        """The empty decision, with a warning."""
        own = self.hypotheses_are_best or self.hypotheses is self.evidence
        cause = (
            "no derivation or candidate is possible" if own or self.hypotheses else "no hypotheses"
        )
        warn(f"sentence {self.evidence.id}: {cause}, so the output is empty")
        return Decision(id=self.evidence.id, rule=rule, hypotheses=(), gains=np.zeros(0))


def pose(
    evidence: Evidence,
    hypotheses: Evidence | None,
    *,
    k: int,
    weighting: Weighting | None = None,
    pad_id: int | None = None,
) -> Problem:
    """Make a `Problem` of evidence and hypotheses.

    The hypotheses default to a forest's k best distinct strings, or to all of a list.
    """
    check_count("k", k)
    known, derivations = _resolve(evidence, None, pad_id)
    if isinstance(known, Derivations):
        known = as_candidates(known)
    choices: Forest | Candidates | Derivations = known
    if hypotheses is not None and hypotheses is not evidence:
        choices, derivations = _resolve(hypotheses, known.units, pad_id)
    are_best = choices is known and isinstance(known, Forest)
    if isinstance(choices, Forest):
        choices = derivations = best_derivations(choices, k, unique=True)
    return Problem(known, choices, derivations, weighting, are_best)


def as_candidates(derivations: Sequence[Derivation] | Candidates) -> Candidates:
    """Derivations as a list in their forest's units. Sampled ones count once each."""
    if isinstance(derivations, Candidates):
        return derivations
    if isinstance(derivations, Derivations):
        forest, sampled = derivations.forest, derivations.sampled
        scores: Floats | list[float] = derivations.scores
        tokens = list(map(derivations.tokens_of, range(len(derivations))))
    else:
        if len({(item.forest.units, item.sampled) for item in derivations}) > 1:
            raise InputError(
                "derivations in one list must share their units, and be all or none sampled"
            )
        forest, sampled = derivations[0].forest, derivations[0].sampled
        scores = [item.score for item in derivations]
        tokens = [item.tokens for item in derivations]
    kind: Any = "samples" if sampled else "derivations"
    return Candidates(tokens, scores=scores, kind=kind, units=forest.units, id=forest.id)


def as_item(given: Any, units: Units | None, pad_id: int | None) -> Forest | Candidates:
    """Return evidence or hypotheses, in any form, as a forest or a list."""
    item = _resolve(given, units, pad_id)[0]
    return as_candidates(item) if isinstance(item, Derivations) else item


def _resolve(
    given: Any, units: Units | None, pad_id: int | None
) -> tuple[Forest | Candidates | Derivations, Sequence[Derivation] | None]:
    """Return the input as a forest or list, with its derivations if it has any.

    Plain strings are whole texts, while plain token lists are in the given units.
    """
    if isinstance(given, Forest | Candidates):
        return given, None
    if isinstance(given, Derivations):
        return given, given
    if isinstance(given, Iterator):
        given = list(given)
    if isinstance(given, list | tuple) and given:
        if all(isinstance(item, Derivation) for item in given):
            return as_candidates(given), given
        if units != "tokens" and not isinstance(given[0], str):
            return Candidates(given, units=units, pad_id=pad_id), None
    return Candidates(given, pad_id=pad_id), None


class _Spellings(Sequence[str]):
    """Texts that are spelled only when they are asked for."""

    def __init__(self, hypotheses: Derivations | Candidates) -> None:
        self._hypotheses = hypotheses

    def __len__(self) -> int:
        return len(self._hypotheses)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            if self.too_many:
                return list(map(self.__getitem__, range(len(self))[index]))
            return list(self._hypotheses.texts[index])
        if isinstance(self._hypotheses, Candidates):
            return self._hypotheses.entries.string(index)
        return self._hypotheses[index].text

    def __iter__(self) -> Iterator[str]:
        if self.too_many:
            return map(self.__getitem__, range(len(self)))
        return iter(self._hypotheses.texts)

    @property
    def too_many(self) -> bool:
        """Whether the texts would take more room than the long lattice that they come from."""
        variants = getattr(self._hypotheses, "variants", None)
        return variants is not None and variants.lengths.sum() > _MOST_SPELLED

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | _Spellings) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return (_Spellings, (self._hypotheses,)) if self.too_many else (list, (list(self),))


def detached(texts: Sequence[str]) -> Sequence[str]:
    """A decision's hypotheses as a list, free of their forest, unless they are too large."""
    return texts if isinstance(texts, _Spellings) and texts.too_many else list(texts)


def pooled(systems: Sequence[tuple[str, Forest | Candidates, float]], k: int) -> Candidates:
    """Return one list of several systems' texts, or k best, given each one's name and share."""
    lists = [pose(each, None, k=k).with_best_strings(k).evidence for _, each, _ in systems]
    texts, names, scores = list[str](), list[str](), list[Floats]()
    for (name, _, share), own in zip(systems, lists, strict=True):
        assert isinstance(own, Candidates)
        texts += own.texts
        names += own.systems if own.systems and not name else [name] * len(own)
        with np.errstate(divide="ignore"):
            scores.append(np.log(share * own.probabilities))
    if len(final := {own.units == "tokens" for own in lists}) > 1:
        raise InputError("the mixed inputs must all be tokens or all be text; give --units")
    units: Units = "tokens" if True in final else "text"
    return Candidates(
        texts, scores=np.concatenate(scores), units=units, systems=names, id=lists[0].id
    )
