"""The search behind `fuse`. A quick guide proposes texts, and the metric itself weighs them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.decision import Decision, Span
from forestmbr.core.texts import Texts
from forestmbr.decoding.problem import Problem
from forestmbr.decoding.search.detour_climb import climb, compatible
from forestmbr.decoding.search.detour_gains import Guide
from forestmbr.inference.align.alignment import Alignment, Path, take_detours
from forestmbr.metrics.pairwise import Placement, expected_gains
from forestmbr.metrics.protocols import MatchMetric, Metric

MOST_NEW_TEXTS = 32
"""How many texts beside the hypotheses the metric is asked about."""

_PROPOSALS = 7


class Fusion:
    """One decision in the making: the new texts so far, and the exact gains that are known."""

    def __init__(
        self, problem: Problem, metric: Metric, source: str | None, placement: Placement | None
    ) -> None:
        self._problem, self._metric = problem, metric
        self._source, self._placement = source, placement
        self._given, places = problem.texts.distinct
        allowed = problem.allowed
        texts = self._given if allowed.all() else self._given.take(np.unique(places[allowed]))
        self._alignment, self._aligned = Alignment(texts), set(texts.items)
        self._new: dict[Any, Path] = {}
        self._gains: dict[Any, float] = {}

    def decide(self, stand_in: Metric, known: Floats | None) -> Decision:
        """Search. If the metric is not BLEU, chrF or a sum of those, the stand-in guides.

        ``known`` has the gains of the distinct hypotheses, if a shortlist has found them.
        """
        problem, metric, alignment = self._problem, self._metric, self._alignment
        if known is not None:
            self._gains.update(zip(self._given.items, known.tolist(), strict=True))
        paths = alignment.all_paths(len(alignment.texts) + MOST_NEW_TEXTS)
        if paths is not None:
            self._weigh(paths)
            return self._decision(exact=all(alignment.spell(p) in self._gains for p in paths))

        guiding = metric if isinstance(metric, MatchMetric) else stand_in
        assert isinstance(guiding, MatchMetric)
        guide = Guide(alignment, guiding, *problem.distribution)
        if guiding is metric and guide.is_faithful and known is None and self._placement is None:
            self._climb_from_best(guide)
            return self._decision(exact=False)
        # Climbing before any gain is known lets the metric see all texts in one call.
        start = alignment.path_of(guide.likely_best())
        self._weigh([climb(guide, start)])
        best, _ = self._best()
        if guiding is not metric:
            self._refine(guide)
        elif alignment.spell(best) in self._aligned and not np.array_equal(best, start):
            self._weigh([climb(guide, best)])
        return self._decision(exact=False)

    def _climb_from_best(self, guide: Guide) -> None:
        """Take the exact gains from the guide, which has counted the metric's n-grams already."""
        alignment = self._alignment
        self._gains.update(zip(alignment.texts.items, guide.exact_gains().tolist(), strict=True))
        path = climb(guide, self._best()[0])
        text = alignment.spell(path)
        if text not in self._gains and (gain := guide.exact_gain(path)) is not None:
            self._gains[text] = gain
        self._weigh([path])

    def _refine(self, guide: Guide) -> None:
        """Climb by the metric, which weighs only the detours that the guide likes best."""
        while len(self._new) < MOST_NEW_TEXTS:
            path, gain = self._best()
            detours, tried = self._alignment.detours(path), dict[int, Path]()
            for row in np.argsort(-guide.gains(path, detours), kind="stable").tolist():
                other = take_detours(path, detours[[row]])
                if len(tried) == _PROPOSALS:
                    break
                if self._alignment.spell(other) not in self._gains:
                    tried[row] = other
            if not tried:
                return
            detours = detours[list(tried)]
            good = compatible(detours, self._weigh(tried.values()) - gain)
            self._weigh([take_detours(path, detours[good])])

    def _weigh(self, paths: Iterable[Path]) -> Floats:
        """Return the paths' exact gains, or -inf once the metric may be asked no more."""
        spelled = [(self._alignment.spell(path), path) for path in paths]
        for text, path in spelled:
            if text not in self._aligned and len(self._new) < MOST_NEW_TEXTS:
                self._new.setdefault(text, path)
        wanted = dict.fromkeys([*self._given.items, *self._new])
        if unknown := [text for text in wanted if text not in self._gains]:
            gains = self.expect(self._metric, Texts(unknown, self._given.form))
            self._gains.update(zip(unknown, gains.tolist(), strict=True))
        return np.array([self._gains.get(text, -np.inf) for text, _ in spelled])

    def expect(self, metric: Metric, texts: Texts) -> Floats:
        evidence, probabilities = self._problem.distribution
        if isinstance(metric, MatchMetric) and texts.items[: len(evidence)] == evidence.items:
            # One list in both roles is split and numbered once.
            padding = np.zeros(len(texts) - len(evidence))
            evidence, probabilities = texts, np.append(probabilities, padding)
        return expected_gains(
            metric, texts, evidence, probabilities, source=self._source, placement=self._placement
        )

    def _best(self) -> tuple[Path, float]:
        aligned = self._alignment.texts.items
        text = max([*aligned, *self._new], key=self._gains.__getitem__)
        if text in self._new:
            return self._new[text], self._gains[text]
        return self._alignment.path_of(aligned.index(text)), self._gains[text]

    def _decision(self, *, exact: bool) -> Decision:
        problem, new = self._problem, Texts(list(self._new), self._given.form)
        gains = np.array([self._gains[text] for text in [*problem.texts.items, *new.items]])
        gains[: len(problem.texts)][~problem.allowed] = -np.inf
        decision = Decision(
            id=problem.evidence.id,
            rule="fuse",
            hypotheses=[*problem.listed.texts, *new.strings],
            gains=gains,
            approximations=() if exact else ("search",),
        )
        index, names = decision.index or 0, problem.listed.systems or range(len(problem.texts))
        if index < len(names):
            return replace(decision, spans=(Span(decision.text, names[index]),))
        parts = self._parts(self._new[new.items[index - len(names)]])
        return replace(decision, spans=tuple(Span(text, names[entry]) for text, entry in parts))

    def _parts(self, path: Path) -> list[tuple[str, int]]:
        """Return each part's text and hypothesis. Of several that have it, the heaviest counts."""
        problem, alignment = self._problem, self._alignment
        own = problem.hypotheses is problem.evidence
        weights = (
            problem.listed.log_weights(problem.weighting) if own else np.zeros(len(problem.texts))
        )
        entries: dict[Any, int] = {}
        for entry in np.lexsort((-weights, ~problem.allowed)).tolist():
            entries.setdefault(problem.texts.items[entry], entry)
        chosen = [entries[text] for text in alignment.texts.items]
        parts = [
            (alignment.pieces.phrase(alignment.symbols[part]), chosen[text])
            for text, part in alignment.cover(path, weights[chosen])
        ]
        return [(parts[0][0][1:], parts[0][1]), *parts[1:]]
