"""Deciding a development set under many settings, on the workers, and nothing twice."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest
from forestmbr.core.texts import Texts
from forestmbr.core.units import Units
from forestmbr.corpus.evaluation import Evaluator
from forestmbr.corpus.evidence import Assembler, Case, Item, Sentence
from forestmbr.corpus.outcomes import Outcome, attempt, checked
from forestmbr.decoding.catalog import Rule
from forestmbr.decoding.rules.viterbi import viterbi
from forestmbr.inference.kbest import best_derivations
from forestmbr.lm.rescoring import reweighted
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.metrics.exact import Exact
from forestmbr.metrics.given import Field
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.protocols import LinearMetric, Metric

Value = TypeVar("Value")
Point = Mapping[str, Any]
"""The tuned settings. In place of the word reward it has ``reward``, which comes before scaling."""
Task = tuple[Sentence, Sequence[Point] | None]
"""A sentence, and the points to decide it at, or ``None`` for a `Survey`."""

MOST_BYTES = 2**32
"""Roughly what the workers may remember between them."""
LM_WEIGHT = "rescore_weight"
_PLAIN: Point = {"scale": 1.0, "reward": 0.0}


class Survey(NamedTuple):
    """What tuning needs to know of a sentence before it starts."""

    rule: str
    units: Units
    counted: bool
    """Whether the evidence is samples, whose scores do not count unless a weighting asks."""
    word_cost: float
    baselines: Sequence[str]
    untuned: str
    outputs: Sequence[tuple[str, str]]
    """Each source's name and text, if the evidence has sources."""


def as_settings(point: Point) -> dict[str, Any]:
    own = {name: value for name, value in point.items() if name not in _PLAIN}
    reward = round(point["scale"] * point["reward"], 12)
    return {"scale": point["scale"], "word_reward": reward} | own


class Trials:
    """Asks the workers for outputs, and remembers each with its statistics."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        mapper: Callable[[Iterable[Task]], Iterator[Outcome]],
        skip_bad: bool,
        on_decisions: Callable[[int], object],
    ) -> None:
        self._sentences, self._mapper, self._skip_bad = sentences, mapper, skip_bad
        self._on_decisions = on_decisions
        self._texts: dict[tuple[int, str], str] = {}
        self._statistics: dict[tuple[int, str], Floats] = {}
        self._warned: set[str] = set()
        self.surveys: list[Survey | None] = list(self._results((each, None) for each in sentences))
        """``None`` for a bad sentence, whose output is always empty."""

    def texts(self, points: Sequence[Point], sentences: Sequence[int]) -> list[list[str]]:
        """Return the outputs for these sentences, at each point."""
        keys = [repr(point) for point in points]
        named = dict(zip(keys, points, strict=True))
        missing = {n: [key for key in named if (n, key) not in self._texts] for n in sentences}
        missing = {n: wanted for n, wanted in missing.items() if wanted and self.surveys[n]}
        tasks = ((self._sentences[n], [named[key] for key in missing[n]]) for n in missing)
        for texts, (n, wanted) in zip(self._results(tasks), missing.items(), strict=True):
            for key, text in zip(wanted, texts or [""] * len(wanted), strict=True):
                self._texts[n, key] = text
            self._on_decisions(len(wanted))
        return [[self._texts.get((n, key), "") for n in sentences] for key in keys]

    def scores(
        self, evaluator: Evaluator, points: Sequence[Point], sentences: Sequence[int]
    ) -> list[float]:
        """Return each point's corpus score on these sentences, signed so that higher is better."""
        scores = []
        for texts in self.texts(points, sentences):
            keys = list(zip(sentences, texts, strict=True))
            for key in keys:
                if key not in self._statistics:
                    self._statistics[key] = evaluator.statistics(*key)
            total = np.sum([self._statistics[key] for key in keys], axis=0)
            scores.append(evaluator.sign * evaluator.score(total))
        return scores

    def _results(self, tasks: Iterable[Task]) -> Iterator[Any]:
        outcomes = map(self._with_new_notices, self._mapper(tasks))
        return (outcome.result for outcome in checked(outcomes, skip_bad=self._skip_bad))

    def _with_new_notices(self, outcome: Outcome) -> Outcome:
        new = tuple(notice for notice in outcome.notices if notice.kind not in self._warned)
        self._warned.update(notice.kind for notice in new)
        return outcome._replace(notices=new)


class Trier:
    """A worker's part. It remembers parsed sentences, k-best lists and similarities."""

    def __init__(self, assemble: Assembler, rule: Rule, room: int) -> None:
        self._untuned, self._feature = _PLAIN, ""
        if (rescorer := assemble.rescorer) and rescorer.how.rescore_weight is None:
            # The model scores each sentence once, and each trial weighs its feature.
            assemble = replace(assemble, rescorer=rescorer.at_weight(0.0))
            self._untuned = {**_PLAIN, LM_WEIGHT: rescorer.how.weight}
            self._feature = rescorer.how.feature
        self._assemble, self._rule, self._memory = assemble, rule, _Memory(room)

    def __call__(self, task: Task) -> Outcome:
        sentence, points = task
        self._memory.next_sentence()

        def work(case: Case) -> Survey | list[str]:
            text = partial(self._text, sentence.position, case)
            return (
                self._survey(case, text(self._untuned))
                if points is None
                else list(map(text, points))
            )

        return attempt(sentence, self._case, work)

    def _case(self, sentence: Sentence) -> Case:
        return self._memory.get(sentence.position, lambda: self._assemble(sentence), _size)

    def _survey(self, case: Case, untuned: str) -> Survey:
        evidence, best = case.evidence, viterbi(case.evidence)
        counted = all(
            isinstance(each, Candidates) and each.kind == "samples" for each in case.systems
        )
        cost = abs(best.gain) / max(len(best.text.split()), 1)
        rule = self._rule.declaration(evidence).name
        return Survey(
            rule, evidence.units, counted, cost, case.baselines(), untuned, case.outputs()
        )

    def _text(self, position: int, case: Case, point: Point) -> str:
        changes, options = as_settings(point), self._rule.loaded
        if "system_weights" in changes:
            case = replace(case, weights=changes.pop("system_weights"))
        scale, reward = changes.pop("scale"), changes.pop("word_reward")
        weight = changes.pop(LM_WEIGHT, 0.0)

        def weighed(item: Any) -> Item:
            found: Item = reweighted(item, self._feature, weight)
            return found

        rescored = case.changed(lambda item: weighed(item).scaled(scale).with_word_reward(reward))
        rule = self._rule.declaration(rescored.evidence)
        if rule.name == "mbr" and not options.keys() & {"device", "extract"}:
            metric = resolve_metric(options.get("metric", rule.defaults["metric"]))
            if not any(isinstance(term, LinearMetric | Exact | Field) for term in metric.terms):
                changes["metric"] = _Remembered(metric, self._memory)
        elif rule.name == "consensus" and options.get("search") != "forest":
            forest, k = case.main, options.get("k", rule.defaults["k"])
            if isinstance(forest, Forest) and forest is case.evidence and case.hypotheses is None:
                # The scale does not change the order of derivations, so one list serves all.
                changes["hypotheses"] = self._memory.get(
                    (position, point["reward"], weight),
                    lambda: best_derivations(
                        reweighted(forest, self._feature, weight).with_word_reward(point["reward"]),
                        k,
                        unique=True,
                    ),
                    lambda best: 128 * len(best.sequences.symbols),  # it holds on to its search
                )
        return rescored.decide(self._rule, **changes).text


class _Memory:
    """Keeps values while there is room, and otherwise until the next sentence."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: dict[Hashable, Any] = {}
        self._passing: list[Hashable] = []

    def get(
        self, key: Hashable, compute: Callable[[], Value], size: Callable[[Value], int]
    ) -> Value:
        if key not in self._kept:
            self._kept[key] = compute()
            self._room -= size(self._kept[key])
            if self._room < 0:
                self._passing.append(key)
        value: Value = self._kept[key]
        return value

    def next_sentence(self) -> None:
        while self._passing:
            del self._kept[self._passing.pop()]


def _size(case: Case) -> int:
    items = {id(item): item for item in (*case.systems, case.hypotheses) if item is not None}
    return sum(
        100 * item.num_edges if isinstance(item, Forest) else 20 * sum(map(len, item.texts))
        for item in items.values()
    )


class _Remembered(Metric):
    """A metric whose matrices are kept. Weights change the expectation, but not the matrix."""

    _MOST_CELLS = 2**24

    def __init__(self, metric: Metric, memory: _Memory) -> None:
        self._metric, self._memory = metric, memory

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        tiles = partial(self._metric.tiles, hypotheses, evidence, source)
        if (cells := len(hypotheses) * len(evidence)) > self._MOST_CELLS:
            return tiles()
        key = tuple(hypotheses.items), tuple(evidence.items), source
        return iter(self._memory.get(key, lambda: list(tiles()), lambda _: 8 * cells))
