"""A rule's work on the next few sentences together: deciding short lists, or readying a model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.forest import Forest
from forestmbr.core.texts import Texts
from forestmbr.decoding.accents import is_composed, mixes_forms, strings_of
from forestmbr.decoding.catalog import FOR_LISTS, RULES, Rule
from forestmbr.decoding.problem import Problem, pose
from forestmbr.metrics.batched import MOST_TEXTS, matrices
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.metrics.pairwise import Placement, on_device, place
from forestmbr.metrics.protocols import Comparison, MatchMetric, Metric
from forestmbr.metrics.splitting import Words, unspaced_share

Item = Forest | Candidates

# The options that leave a list's gains its whole matrix times its probabilities.
_PLAIN = {"metric", "weighting", "k", "seed", "device", "device_memory", "nfc"}


class Question(NamedTuple):
    """What a rule will be given for one sentence."""

    evidence: Item
    hypotheses: Item | None
    source: str | None


def batches_lists(rule: Rule) -> bool:
    """Return whether the rule decides short lists together."""
    return _counting_metric(rule) is not None


def decide_together(rule: Rule, questions: Sequence[Question]) -> list[Decision | None]:
    """Return what `Rule.apply` would for each short list, and None for any other sentence."""
    if (metric := _counting_metric(rule)) is None:
        return [None] * len(questions)
    weighting, placement = rule.loaded.get("weighting"), _placement(rule, [metric])
    nfc = rule.loaded.get("nfc")
    by_words = any(isinstance(view.splitter, Words) for view in metric.views)
    short: dict[int, Problem] = {}
    for position, (evidence, hypotheses, _) in enumerate(questions):
        if isinstance(evidence, Candidates) and not isinstance(hypotheses, Forest):
            problem = pose(evidence, hypotheses, k=1, weighting=weighting)
            strings = [*strings_of(evidence), *strings_of(hypotheses)]
            accented = not is_composed(strings) if nfc else mixes_forms(strings)
            if _is_short(problem) and not accented and not (by_words and _may_lack_spaces(problem)):
                short[position] = problem
    pairs = [(each.texts.distinct[0], each.distribution[0]) for each in short.values()]
    found = matrices(metric, pairs) if placement is None else on_device(metric, pairs, placement)
    decisions: list[Decision | None] = [None] * len(questions)
    for (position, problem), matrix in zip(short.items(), found, strict=True):
        gains = matrix @ problem.distribution[1]
        decisions[position] = problem.decide(FOR_LISTS, gains[problem.texts.distinct[1]])
    return decisions


def looks_ahead(rule: Rule) -> bool:
    return any(metric.looks_ahead for metric in _metrics(rule))


def prepare(rule: Rule, questions: Iterable[Question]) -> None:
    """Prepare for each sentence's evidence, hypotheses and source, as far as they are certain.

    Forests are left out, since the best strings of one are enough work at once.
    """
    options, metrics, comparisons = rule.loaded, _metrics(rule), []
    for evidence, hypotheses, source in questions:
        if isinstance(evidence, Candidates) and not isinstance(hypotheses, Forest):
            problem = pose(evidence, hypotheses, k=1, weighting=options.get("weighting"))
            source = evidence.source if source is None else source
            if not problem.empty:
                own, others = problem.texts.distinct[0], problem.distribution[0]
                comparisons.append(Comparison(own, others, source))
    placement = _placement(rule, metrics)
    if "filter" in options or "extract" in options:  # what they leave is not known yet
        metrics = metrics[:1] if "filter" in options else []
    for metric in metrics:
        asked = [each for each in comparisons if each.source is not None or not metric.needs_source]
        if asked:
            metric.on(placement).prepare(asked)
        # After a shortlist, only the evidence is sure to be needed.
        comparisons = [each._replace(hypotheses=Texts([], "text")) for each in comparisons]


def _counting_metric(rule: Rule) -> MatchMetric | None:
    """Return the metric, if the rule for a list is plain MBR by n-gram matches."""
    if rule.name not in (None, FOR_LISTS) or not rule.options.keys() <= _PLAIN:
        return None
    metric = rule.loaded.get("metric") or resolve_metric(RULES[FOR_LISTS].defaults["metric"])
    return metric if isinstance(metric, MatchMetric) else None


def _is_short(problem: Problem) -> bool:
    if problem.empty:
        return False
    return max(len(problem.texts.distinct[0]), len(problem.distribution[0])) <= MOST_TEXTS


def _may_lack_spaces(problem: Problem) -> bool:
    """Whether splitting into words may warn, which it does by the first texts that it is given."""
    own, others = problem.texts.distinct[0], problem.distribution[0]
    return own.form == "text" and any(unspaced_share(each.strings) for each in {own, others})


def _placement(rule: Rule, metrics: Sequence[Metric]) -> Placement | None:
    return place(rule.loaded.get("device"), rule.loaded.get("device_memory", 1.0), metrics)


def _metrics(rule: Rule) -> list[Metric]:
    """Return the metrics that the options name, in the order of their use."""
    options = rule.loaded
    cutting = [options[name].metric for name in ("filter", "shortlist") if name in options]
    return cutting + ([options["metric"]] if "metric" in options else [])
