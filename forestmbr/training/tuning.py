"""Choosing a rule's settings on a development set, and finding out whether they help."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.corpus.evaluation import Comparison, Evaluator, default_evaluation
from forestmbr.corpus.settings import KEYS, signature, write_settings
from forestmbr.decoding.catalog import default_rule, rule_defaults
from forestmbr.decoding.rules.viterbi import viterbi
from forestmbr.metrics.bleu import BLEU
from forestmbr.metrics.catalog import MetricLike
from forestmbr.training.references import aligned_streams
from forestmbr.training.trials import Point, Trials, as_settings

_SCALES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0)
_REWARDS = (-0.8, -0.4, -0.2, -0.1, 0.0, 0.1, 0.2, 0.4, 0.8, 1.6)  # times a word's usual cost
_MODEL_WEIGHTS = (0.0, 0.05, 0.2, 0.5, 1.0)
_OWN_AXES: dict[str, dict[str, Sequence[Any]]] = {
    "linear": {"word_penalty": (0.1, 0.4, 0.6, 0.8, 1.0, 1.2, 1.5), "model_weight": _MODEL_WEIGHTS},
    "variational": {
        "order_weights": ((0.0, 1.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0, 1.0), (0.25,) * 4),
        "word_penalty": (-2.0, -1.0, -0.5, -0.2, 0.0, 0.2, 0.5),
        "model_weight": _MODEL_WEIGHTS,
    },
}
_MOST_SWEEPS = 3


@dataclass(frozen=True, repr=False)
class Tuning:
    """The settings that do best on all the sentences, and an honest estimate of their worth.

    ``comparison.results`` has a score, interval and p-value for ``viterbi``, ``untuned`` and
    ``cross-validated``. ``score`` is measured on the sentences tuned on, so it flatters.
    """

    settings: dict[str, Any]
    score: float
    comparison: Comparison

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for ``--settings``."""
        write_settings(self.settings, path)

    def __repr__(self) -> str:
        seen = f"{self.comparison.metric} {self.score:.2f}"
        return (
            f"{self.comparison}\nsettings: {signature(self.settings)}\n"
            f"They score {seen} on the sentences tuned on, which flatters.\n"
            f"On held-out sentences, tuning {self._verdict}."
        )

    @property
    def _verdict(self) -> str:
        results, sign = self.comparison.results, -1 if self.comparison.metric == "WER" else 1
        score, _, p_value = results["cross-validated"]
        if sign * score <= sign * results["viterbi"].score:
            return "did not beat Viterbi: prefer --rule viterbi, or tune on more sentences"
        if p_value is None or p_value >= 0.05:
            return "beat Viterbi by too little to tell from noise"
        return "beat Viterbi"


def tune(
    evidence: Iterable[Forest | Candidates],
    references: Sequence[str] | Sequence[Sequence[str]],
    *,
    rule: str | None = None,
    evaluate: MetricLike | None = None,
    folds: int = 5,
    progress: bool = False,
    **options: Any,
) -> Tuning:
    """Search the scale, the word reward and the rule's own settings, one at a time.

    Args:
        evidence: A forest or scored list for each sentence, not yet scaled.
        references: A line for each sentence or, as in sacreBLEU, several such streams.
        rule: By default, consensus for forests and MBR for lists.
        evaluate: ``bleu``, ``chrf`` or ``wer``; by default BLEU, or WER for ``word-error``.
        folds: Each of this many parts is decoded with settings tuned on the others.
        progress: Show a count on standard error.
        options: The rule's options that are to stay fixed, such as ``metric`` and ``k``.
    """
    items = list(evidence)
    if not all(isinstance(item, Forest | Candidates) for item in items):
        raise InputError("tune needs a Forest or Candidates for each sentence")
    if options.keys() & {"scale", "word_reward"}:
        raise InputError("tune finds the scale and the word reward itself; leave them out")
    streams = aligned_streams(references, len(items))
    check_count("folds", folds, least=2)
    if len(items) < folds:
        raise InputError(f"{folds} folds need at least as many sentences, not {len(items)}")
    rule = rule or default_rule(items[0])
    options = {name: value for name, value in options.items() if value is not None}
    evaluator = Evaluator(evaluate or default_evaluation(rule), streams, items[0].units)
    baseline = [viterbi(item) for item in items]
    texts, axes = [decision.text for decision in baseline], _axes(items, baseline, rule, options)
    defaults = {"scale": 1.0, "reward": 0.0} | rule_defaults(rule)
    start = {name: defaults[name] for name in ("scale", "reward", *axes)}

    with tqdm(unit=" decisions", delay=1.0, disable=None if progress else True, leave=False) as bar:
        trials = Trials(items, evaluator, rule, options, bar.update)
        counter = Evaluator(BLEU(tokenize=options.get("tokenize", "13a")), streams, items[0].units)

        def fit(sentences: Sequence[int]) -> Point:
            estimated = _precisions(counter, texts, sentences) if rule == "linear" else {}
            estimated = {name: estimated[name] for name in estimated if name not in options}
            # A small scale also shrinks the reward, so the order of the axes decides the end.
            orders = axes, dict(sorted(axes.items(), key=lambda axis: axis[0] != "reward"))
            ends = [_ascend(trials, start | estimated, order, sentences) for order in orders]
            return max(ends, key=lambda point: trials.score(point, sentences))

        everything = range(len(items))
        fitted = [fit([i for i in everything if i % folds != fold]) for fold in range(folds)]
        best = fit(everything)
        outputs = {
            "viterbi": texts,
            "untuned": [trials.text(start, i) for i in everything],
            "cross-validated": [trials.text(fitted[i % folds], i) for i in everything],
        }
    # The file spells these defaults out, because translate has others.
    spelled = {name: defaults[name] for name in ("metric", "k") if defaults.get(name)}
    if rule != "consensus":
        spelled.pop("k", None)
    given = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in options.items()
        if name in KEYS
    }
    settings = {"rule": rule} | spelled | given | as_settings(best)
    return Tuning(
        settings, evaluator.sign * trials.score(best, everything), evaluator.compare(outputs)
    )


def _axes(
    items: Sequence[Forest | Candidates],
    baseline: Sequence[Decision],
    rule: str,
    fixed: Mapping[str, Any],
) -> dict[str, Sequence[Any]]:
    axes = {name: values for name, values in _OWN_AXES.get(rule, {}).items() if name not in fixed}
    first = items[0]
    if (
        isinstance(first, Candidates)
        and first.kind == "samples"
        and fixed.get("weighting") not in ("scores", "average")
    ):
        axes.pop("model_weight", None)
        if not axes:
            raise InputError(
                "samples count equally, so there is nothing to tune; weight them by scores"
            )
        return axes
    costs = [abs(best.gain) / max(len(best.text.split()), 1) for best in baseline]
    cost = float(f"{np.median(costs):.1g}") or 1.0
    rewards = {"reward": [round(cost * share, 12) for share in _REWARDS]}
    return ({} if rule == "viterbi" else {"scale": _SCALES}) | rewards | axes


def _ascend(
    trials: Trials, point: Point, axes: Mapping[str, Sequence[Any]], sentences: Sequence[int]
) -> Point:
    """Coordinate ascent on fixed grids, so that folds meet the same points and share the work."""
    best = trials.score(point, sentences)
    for _ in range(_MOST_SWEEPS):
        before = point
        for name, values in axes.items():
            for candidate in [{**point, name: value} for value in values]:
                if (score := trials.score(candidate, sentences)) > best:
                    best, point = score, candidate
        if point is before:
            break
    return point


def _precisions(
    counter: Evaluator, texts: Sequence[str], sentences: Sequence[int]
) -> dict[str, float]:
    """Linear BLEU's p and r from the Viterbi outputs' n-gram precisions (Tromble et al. 2008)."""
    matches, totals = np.sum([counter.statistics(i, texts[i]) for i in sentences], axis=0)[
        2:
    ].reshape(2, -1)
    precisions = np.maximum(matches, 0.5) / np.maximum(totals, 1)
    estimates = {"p": precisions[0], "r": np.mean(precisions[1:] / precisions[:-1])}
    return {name: float(np.clip(round(value, 2), 0.01, 1)) for name, value in estimates.items()}
