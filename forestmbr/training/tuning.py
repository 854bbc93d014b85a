"""Choosing a rule's settings on a development set, and finding out whether they help."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from forestmbr.core.errors import InputError, check_count
from forestmbr.core.options import given, options_of
from forestmbr.corpus.evaluation import Comparison, Evaluator, evaluator_for
from forestmbr.corpus.options import Corpus
from forestmbr.corpus.plan import Plan
from forestmbr.corpus.settings import signature, write_settings
from forestmbr.corpus.weights import weighed
from forestmbr.corpus.workers.mapping import Mapper
from forestmbr.corpus.workers.processes import available_cores
from forestmbr.decoding.catalog import RULES
from forestmbr.decoding.declaration import Declaration
from forestmbr.formats.output.progress import progress_bar
from forestmbr.lm.options import Rescoring
from forestmbr.metrics.bleu import BLEU
from forestmbr.metrics.catalog import MetricLike
from forestmbr.metrics.stretching import can_stretch
from forestmbr.training.references import References, reference_streams
from forestmbr.training.system_weights import Record, fit_system_weights, record_of
from forestmbr.training.trials import (
    LM_WEIGHT,
    MOST_BYTES,
    Point,
    Survey,
    Trials,
    Trier,
    as_settings,
)

_SCALES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0)
_REWARDS = (-0.8, -0.4, -0.2, -0.1, 0.0, 0.1, 0.2, 0.4, 0.8, 1.6)  # times a word's usual cost
_LM_REWARDS = (0.5, 1.0, 2.0, 4.0, 8.0)  # to make up for what a language model charges a word
_MOST_SWEEPS = 3


@dataclass(frozen=True, repr=False)
class Tuning:
    """The settings that do best on all the sentences, and an honest estimate of their worth.

    ``comparison.results`` has a score, interval and p-value for ``viterbi`` or the best combined
    system, ``untuned`` and ``cross-validated``. ``score`` is measured on the sentences tuned on, so
    it flatters.
    """

    settings: dict[str, Any]
    score: float
    comparison: Comparison
    unstored: Sequence[str] = ()
    """The flags that describe the data, which settings do not hold."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for ``--settings``."""
        write_settings(self.settings, path)

    def __repr__(self) -> str:
        seen = f"{self.comparison.metric} {self.score:.2f}"
        again = f"Give {', '.join(self.unstored)} again when you decode.\n" * bool(self.unstored)
        return (
            f"{self.comparison}\nsettings: {signature(self.settings)}\n{again}"
            f"They score {seen} on the sentences tuned on, which flatters.\n"
            f"On held-out sentences, tuning {self._verdict}."
        )

    @property
    def _verdict(self) -> str:
        results, sign = self.comparison.results, -1 if self.comparison.metric == "WER" else 1
        score, _, p_value = results["cross-validated"]
        name, baseline = next(iter(results.items()))
        rival, prefer = (
            ("Viterbi", "--rule viterbi") if name == "viterbi" else ("the best system", "it")
        )
        if sign * score <= sign * baseline.score:
            return f"did not beat {rival}: prefer {prefer}, or tune on more sentences"
        if p_value is None or p_value >= 0.05:
            return f"beat {rival} by too little to tell from noise"
        return f"beat {rival}"


def tune(
    evidence: Corpus,
    references: References,
    *,
    rule: str | None = None,
    evaluate: MetricLike | None = None,
    folds: int = 5,
    progress: bool = False,
    combine: bool = False,
    **options: Any,
) -> Tuning:
    """Search the sources' weights, the scale, the word reward and the rule's settings, in turn.

    With ``rescore``, it also searches the language model's weight, unless that is given.

    Args:
        evidence: Any input of `decode`, not yet scaled.
        references: A line for each sentence; as in sacreBLEU, several such streams; or a `Path`
            for each stream, whose lines may have keys.
        rule: By default, consensus for forests and MBR for lists.
        evaluate: ``bleu``, ``chrf``, ``wer`` or ``exact``; by default BLEU, WER for ``word-error``,
            and accuracy for a vote.
        folds: Each of this many parts is decoded with settings tuned on the others.
        progress: Show a count on standard error.
        combine: The evidence is a file for each system, as for `combine`.
        options: Any of `decode`'s. They stay fixed. With a function as the metric, the work stays
            in this process unless ``jobs`` is given.
    """
    plan = tuning_plan(evidence, {"rule": rule, **options}, combine)
    return tuned(plan, references, evaluate, folds, progress)


def tuning_plan(evidence: Corpus, options: Mapping[str, Any], combine: bool) -> Plan:
    """Open the inputs unscaled, whatever scale a settings file has."""
    unscaled = {"scale": 1.0, "word_reward": 0.0}
    if any(options.get(name) not in (None, value, [value]) for name, value in unscaled.items()):
        raise InputError("tune finds --scale and --word-reward itself; leave them out")
    return Plan(evidence, {**options, **unscaled}, combine=combine)


def tuned(
    plan: Plan, references: References, evaluate: MetricLike | None, folds: int, progress: bool
) -> Tuning:
    check_count("folds", folds, least=2)
    keyed, working = list(plan.keyed_sentences()), plan.working
    sentences = [sentence for sentence, _ in keyed]
    streams = reference_streams(references, [entry.key for _, entry in keyed], plan.roles.keys)
    if len(sentences) < folds:
        raise InputError(f"{folds} folds need at least as many sentences, not {len(sentences)}")
    Evaluator(evaluate or "bleu", [], "text")  # refuses a wrong metric before the work

    def alone() -> bool:
        return plan.uses_torch() or callable(plan.rule.options.get("metric"))

    trier = Trier(*weighed(plan)[:2], MOST_BYTES // (working.jobs or available_cores()))
    bar = progress_bar(unit=" decisions", disable=None if progress else True)
    with bar, Mapper(trier, working.jobs, working.scheduler, alone) as mapper:
        trials = Trials(sentences, mapper, working.skip_bad, bar.update)
        search = _Search(plan, trials, streams, evaluate)
        everything = range(len(sentences))
        held_out = [""] * len(sentences)
        for fold in range(folds):
            point = search.fit([n for n in everything if n % folds != fold])
            held_out[fold::folds] = trials.texts([point], everything[fold::folds])[0]
        best = search.fit(everything)
        (score,) = trials.scores(search.evaluator, [best], everything)
    untuned = [survey.untuned if survey else "" for survey in trials.surveys]
    outputs = search.baseline | {"untuned": untuned, "cross-validated": held_out}
    # The file spells these defaults out, because translate has others.
    rule = search.rule
    spelled = {
        "metric": rule.defaults.get("metric"),
        "k": rule.defaults["k"] if rule.name == "consensus" else None,
    }
    settings = {"rule": rule.name} | given(spelled) | plan.settings() | as_settings(best)
    settings = {
        k: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for k, v in settings.items()
    }
    evaluator = search.evaluator
    return Tuning(settings, evaluator.sign * score, evaluator.compare(outputs), plan.unstored())


class _Search:
    """Coordinate ascent on fixed grids, so that folds meet the same points and share the work."""

    def __init__(
        self,
        plan: Plan,
        trials: Trials,
        streams: Sequence[Sequence[str]],
        evaluate: MetricLike | None,
    ) -> None:
        surveys = [survey for survey in trials.surveys if survey]
        self._trials, self._fixed, self.rule = trials, plan.rule.options, RULES[surveys[0].rule]
        units = surveys[0].units
        self.evaluator = evaluator_for(plan.rule, self.rule.name, evaluate, streams, units)
        self._counter = Evaluator(BLEU(tokenize=self._fixed.get("tokenize", "13a")), streams, units)
        rows = [survey.baselines if survey else () for survey in trials.surveys]
        self.baseline = self.evaluator.best(plan.baselines, rows)
        self._axes, self._records = _axes(surveys, self.rule, self._fixed), {}
        free = bool(plan.rescorer and plan.rescorer.how.rescore_weight is None)
        if free and "reward" in self._axes:
            self._axes = {LM_WEIGHT: options_of(Rescoring)[LM_WEIGHT].grid} | self._axes
            self._axes["reward"] = sorted({*self._axes["reward"], *_LM_REWARDS})
        if (utility := plan.rule.loaded.get("metric")) is not None and not can_stretch(utility):
            self._axes.pop("length_ratio", None)
        weighs = self.rule.name != "viterbi" and self._fixed.get("weighting") != "uniform"
        if weighs and plan.roles.system_weights is None:
            metric = self.evaluator.metric
            self._records = {
                n: record_of(survey.outputs, partial(self.evaluator.statistics, n), metric, units)
                for n, survey in enumerate(trials.surveys)
                if survey and survey.outputs
            }
        if not self._axes and plan.roles.system_weights is not None:
            raise InputError(
                "the system weights are given, so there is nothing to tune; leave them out of the "
                "flags and settings"
            )
        if not self._axes and not self._records:
            raise InputError(
                "samples count equally, so there is nothing to tune; name their systems, or weight "
                "them by scores (in Python, give a Forest or Candidates that has those)"
            )
        own = {name: self.rule.defaults[name] for name in self._axes if name in self.rule.defaults}
        self._start = {"scale": 1.0, "reward": 0.0} | own
        self._start |= {LM_WEIGHT: 0.0} if LM_WEIGHT in self._axes else {}

    def fit(self, sentences: Sequence[int]) -> Point:
        """Return the best point that it finds for these sentences."""
        start = self._start
        if self.rule.name == "linear":
            estimated = _precisions(self._counter, next(iter(self.baseline.values())), sentences)
            start = start | {name: estimated[name] for name in estimated if name not in self._fixed}
        if records := [self._records[n] for n in sentences if n in self._records]:
            start = start | {"system_weights": self._weights(records, start, sentences)}
        # A small scale also shrinks the reward, so the order of the axes decides the end.
        orders = list(self._axes), sorted(self._axes, key=lambda name: name != "reward")
        ends = [self._ascend(start, order, sentences) for order in orders]
        return max(ends, key=itemgetter(0))[1]

    def _weights(
        self, records: Sequence[Record], start: Point, sentences: Sequence[int]
    ) -> dict[str, float]:
        # Naming the held-out sources too spares their sentences a warning about unknown ones.
        equal = {name: 1.0 for record in self._records.values() for name in record.systems}

        def decode(trials: list[dict[str, float]]) -> list[float]:
            points = [{**start, "system_weights": equal | weights} for weights in trials]
            scores = self._trials.scores(self.evaluator, points, sentences)
            return [self.evaluator.sign * score for score in scores]

        return equal | fit_system_weights(records, self.evaluator, decode)

    def _ascend(
        self, point: Point, order: Sequence[str], sentences: Sequence[int]
    ) -> tuple[float, Point]:
        (best,) = self._trials.scores(self.evaluator, [point], sentences)
        for _ in range(_MOST_SWEEPS):
            before = point
            for name in order:
                candidates = [{**point, name: value} for value in self._axes[name]]
                scores = self._trials.scores(self.evaluator, candidates, sentences)
                if max(scores) > best:
                    best, point = max(scores), candidates[int(np.argmax(scores))]
            if point is before:
                break
        return best, point


def _axes(
    surveys: Sequence[Survey], rule: Declaration, fixed: Mapping[str, Any]
) -> dict[str, Sequence[Any]]:
    """Return the values to try for the scale, the reward and the rule's options with a grid."""
    axes = {
        name: each.grid for name, each in rule.options.items() if each.grid and name not in fixed
    }
    if surveys[0].counted and fixed.get("weighting") not in ("scores", "average"):
        axes.pop("model_weight", None)
        return axes
    cost = float(f"{np.median([survey.word_cost for survey in surveys]):.1g}") or 1.0
    rewards = {"reward": [round(cost * share, 12) for share in _REWARDS]}
    return ({} if rule.name == "viterbi" else {"scale": _SCALES}) | rewards | axes


def _precisions(
    counter: Evaluator, texts: Sequence[str], sentences: Sequence[int]
) -> dict[str, float]:
    """Estimate linear BLEU's p and r from the baseline's precisions (Tromble et al. 2008)."""
    matches, totals = np.sum([counter.statistics(i, texts[i]) for i in sentences], axis=0)[
        2:
    ].reshape(2, -1)
    precisions = np.maximum(matches, 0.5) / np.maximum(totals, 1)
    estimates = {"p": precisions[0], "r": np.mean(precisions[1:] / precisions[:-1])}
    return {name: float(np.clip(round(value, 2), 0.01, 1)) for name, value in estimates.items()}
