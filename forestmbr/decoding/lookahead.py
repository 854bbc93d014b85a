"""Showing a rule's metrics the next few sentences, so that they can work on them together."""

from collections.abc import Iterable

from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest
from forestmbr.core.texts import Texts
from forestmbr.decoding.catalog import Rule
from forestmbr.decoding.problem import pose
from forestmbr.metrics.pairwise import place
from forestmbr.metrics.protocols import Comparison, Metric

Item = Forest | Candidates


def looks_ahead(rule: Rule) -> bool:
    return any(metric.looks_ahead for metric in _metrics(rule))


def prepare(rule: Rule, sentences: Iterable[tuple[Item, Item | None, str | None]]) -> None:
    """Prepare for each sentence's evidence, hypotheses and source, as far as they are certain.

    Forests are left out, since the best strings of one are enough work at once.
    """
    options, metrics, comparisons = rule.loaded, _metrics(rule), []
    for evidence, hypotheses, source in sentences:
        if isinstance(evidence, Candidates) and not isinstance(hypotheses, Forest):
            problem = pose(evidence, hypotheses, k=1, weighting=options.get("weighting"))
            source = evidence.source if source is None else source
            if not problem.empty:
                own, others = problem.texts.distinct[0], problem.distribution[0]
                comparisons.append(Comparison(own, others, source))
    placement = place(options.get("device"), options.get("device_memory", 1.0), metrics)
    if "filter" in options or "extract" in options:  # what they leave is not known yet
        metrics = metrics[:1] if "filter" in options else []
    for metric in metrics:
        asked = [each for each in comparisons if each.source is not None or not metric.needs_source]
        if asked:
            metric.on(placement).prepare(asked)
        # After a shortlist, only the evidence is sure to be needed.
        comparisons = [each._replace(hypotheses=Texts([], "text")) for each in comparisons]


def _metrics(rule: Rule) -> list[Metric]:
    """Return the metrics that the options name, in the order of their use."""
    options = rule.loaded
    cutting = [options[name].metric for name in ("filter", "shortlist") if name in options]
    return cutting + ([options["metric"]] if "metric" in options else [])
