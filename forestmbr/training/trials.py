"""Decoding a development set under many settings, without doing anything twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.derivation import Derivations
from forestmbr.core.forest import Forest
from forestmbr.core.texts import Texts
from forestmbr.corpus.evaluation import Evaluator
from forestmbr.decoding.catalog import apply_rule
from forestmbr.inference.kbest import best_derivations
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.protocols import LinearMetric, Metric

Point = Mapping[str, Any]
"""The tuned settings. In place of the word reward it has ``reward``, which comes before scaling."""

_MOST_REMEMBERED = 2**27  # similarities, and likewise words of k-best lists


def as_settings(point: Point) -> dict[str, Any]:
    own = {name: value for name, value in point.items() if name not in ("scale", "reward")}
    return {
        "scale": point["scale"],
        "word_reward": round(point["scale"] * point["reward"], 12),
    } | own


class Trials:
    """Remembers each output and its statistics, each k-best list, and each list's similarities."""

    def __init__(
        self,
        evidence: Sequence[Forest | Candidates],
        evaluator: Evaluator,
        rule: str,
        options: Mapping[str, Any],
        on_decision: Callable[[], object],
    ) -> None:
        self._evidence, self._evaluator, self._rule = evidence, evaluator, rule
        self._options, self._on_decision = dict(options), on_decision
        self._texts: dict[tuple[Any, ...], str] = {}
        self._statistics: dict[tuple[int, str], Floats] = {}
        self._best: dict[tuple[int, float], Derivations] = {}
        self._words_kept = 0
        if rule == "mbr" and not options.get("device"):
            metric = resolve_metric(options.get("metric") or "bleu")
            self._options["metric"] = (
                metric if isinstance(metric, LinearMetric) else _Remembered(metric)
            )

    def text(self, point: Point, sentence: int) -> str:
        key = (sentence, *point.items())
        if key not in self._texts:
            options = self._options | as_settings(point)
            scale, reward = options.pop("scale"), options.pop("word_reward")
            evidence = self._evidence[sentence].scaled(scale).with_word_reward(reward)
            if (
                isinstance(evidence, Forest)
                and self._rule == "consensus"
                and options.get("search") != "forest"
            ):
                options["hypotheses"] = self._hypotheses(evidence, sentence, point["reward"])
            self._texts[key] = apply_rule(self._rule, evidence, **options).text
            self._on_decision()
        return self._texts[key]

    def score(self, point: Point, sentences: Sequence[int]) -> float:
        """The corpus score of these sentences, signed so that higher is better."""
        keys = [(sentence, self.text(point, sentence)) for sentence in sentences]
        for key in keys:
            if key not in self._statistics:
                self._statistics[key] = self._evaluator.statistics(*key)
        total = np.sum([self._statistics[key] for key in keys], axis=0)
        return self._evaluator.sign * self._evaluator.score(total)

    def _hypotheses(self, forest: Forest, sentence: int, reward: float) -> Derivations:
        """The scale does not change the order of derivations, so one list serves every scale."""
        best = self._best.get((sentence, reward))
        if best is None:
            best = best_derivations(forest, self._options.get("k") or 1000, unique=True)
            if self._words_kept < _MOST_REMEMBERED // 16:  # each list holds on to its search
                self._best[sentence, reward] = best
                self._words_kept += len(best.sequences.symbols)
        return best


class _Remembered(Metric):
    """Weights change the expectation, but not the matrix under it."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self._cells = metric, 0
        self._tiles: dict[tuple[Any, ...], list[Tile[Floats]]] = {}

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        key = tuple(hypotheses.items), tuple(evidence.items), source
        if key not in self._tiles:
            self._cells += len(hypotheses) * len(evidence)
            tiles = self._metric.tiles(hypotheses, evidence, source)
            if self._cells > _MOST_REMEMBERED:
                return tiles
            self._tiles[key] = list(tiles)
        return iter(self._tiles[key])
