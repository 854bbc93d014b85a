"""Exact minimum Bayes risk decoding (Kumar and Byrne 2004)."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from forestmbr.core.errors import InputError
from forestmbr.core.kinds import Weighting
from forestmbr.core.options import Option
from forestmbr.decoding.approx.shortlist import Filter, Shortlist, ShortlistLike
from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import (
    METRIC,
    NFC,
    SAMPLES,
    SEED,
    WEIGHTING,
    K,
)
from forestmbr.metrics.catalog import MetricLike, resolve_metric

if TYPE_CHECKING:
    import torch

    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence
    from forestmbr.metrics.answers import Extractor, ExtractorLike


def _extractor(given: "ExtractorLike") -> "Extractor":
    from forestmbr.metrics.answers import extractor

    return extractor(given)


SHORTLIST = Option(
    "Weigh only the best few hypotheses by a cheap metric, as in chrf:16.",
    "METRIC:SIZE",
    loader=Shortlist.of,
)
_FILTER = Option(
    "First drop all but the best few texts by this metric, from the evidence too, "
    "as in comet-qe:16.",
    "METRIC:SIZE",
    loader=Filter.of,
)
_EXTRACT = Option(
    "Compare the samples' answers, and choose a whole sample: last-number, boxed, or a regular "
    "expression's last match. The metric is then exact, a vote, unless you name another.",
    "HOW",
    loader=_extractor,
    implies=(("metric", "exact"),),
)
_CALLS = Option(
    "Score at most N pairs of texts a sentence, for a costly metric. Gains are then estimates.",
    "N",
    least=1,
)
DEVICE = Option(
    "Run BLEU, chrF or a pretrained metric on this torch device, such as cuda or mps.",
    "NAME",
    stored=False,
)
DEVICE_MEMORY = Option("How many GiB the work may use there.", "GIB", stored=False)


@rule("mbr")
def mbr(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    metric: Annotated[MetricLike, METRIC] = "bleu",
    extract: Annotated["ExtractorLike | None", _EXTRACT] = None,
    k: Annotated[int, K] = 1000,
    samples: Annotated[int | None, SAMPLES] = None,
    seed: Annotated[int, SEED] = 0,
    weighting: Annotated[Weighting | None, WEIGHTING] = None,
    shortlist: Annotated[ShortlistLike | None, SHORTLIST] = None,
    filter: Annotated[ShortlistLike | None, _FILTER] = None,
    calls: Annotated[int | None, _CALLS] = None,
    source: str | None = None,
    pad_id: int | None = None,
    device: Annotated["str | torch.device | None", DEVICE] = None,
    device_memory: Annotated[float, DEVICE_MEMORY] = 1.0,
    nfc: Annotated[bool | None, NFC] = None,
) -> "Decision":
    """Choose the hypothesis with the highest expected similarity: argmax E[S(e; e')].

    Under chrF, BLEU and ROUGE-N, bounds find the choice in about linear time. Otherwise time grows
    with distinct hypotheses times distinct evidence, and memory with their sum. The metric may
    also be an object, or a function of a hypothesis and an evidence text, and the shortlist or
    filter a pair ``(metric, 16)``. What they cut gets the gain -inf. A device serves whichever of
    the metrics can use it.

    In place of a metric, give a matrix that is already computed: an array or tensor with a row for
    each hypothesis and a column for each evidence text, repeats included.

    Args:
        evidence: `Candidates`; a list of strings, token lists, token ids or derivations; or a
            forest, which counts through its k best distinct strings, or whole if the metric is
            linear.
        hypotheses: What may be chosen, in any of those forms. By default, the evidence.
        source: The source text, for a metric that reads it. By default, that of the candidates.
        pad_id: The padding among token ids.
    """
    import numpy as np

    from forestmbr.decoding.abridging import gains_among_variants
    from forestmbr.decoding.bounds import decide_by_bounds, worth_bounding
    from forestmbr.decoding.expectations import consensus_gains
    from forestmbr.decoding.matrix import by_matrix, is_matrix
    from forestmbr.decoding.problem import pose
    from forestmbr.metrics.exact import Exact
    from forestmbr.metrics.pairwise import expected_gains, place
    from forestmbr.metrics.protocols import LinearMetric, MatchMetric, QualityMetric

    if is_matrix(metric):
        problem = pose(evidence, hypotheses, k=k, weighting=weighting, pad_id=pad_id)
        idle = {"extract": extract, "samples": samples, "shortlist": shortlist, "device": device}
        return by_matrix(problem, metric, idle | {"filter": filter, "calls": calls})
    metric = resolve_metric(metric)
    short = None if shortlist is None else Shortlist.of(shortlist)
    sieve = None if filter is None else Filter.of(filter)
    metrics = [metric, *(each.metric for each in (short, sieve) if each)]
    placement = place(device, device_memory, metrics)
    source = getattr(evidence, "source", None) if source is None else source
    for each in metrics:
        each.check_source(source)
    problem = pose(evidence, hypotheses, k=k, weighting=weighting, pad_id=pad_id)
    linear = isinstance(metric, LinearMetric) and not short and extract is None
    plain = not (linear or short or sieve or placement) and extract is None and calls is None
    if (
        plain
        and samples is None
        and (by_changes := gains_among_variants(problem, metric)) is not None
    ):
        return problem.decide("mbr", by_changes)
    if samples is not None:
        problem = problem.with_samples(samples, seed)
    elif not linear or sieve or weighting is not None:
        problem = problem.with_best_strings(k)
    if problem.empty:
        return problem.give_up("mbr")
    if sieve:
        problem = sieve.applied(problem, source, placement)
    if linear and isinstance(metric, LinearMetric):
        return problem.decide("mbr", consensus_gains(problem, metric))

    metric = problem.bound(metric)
    if extract is not None or isinstance(metric, Exact):
        from forestmbr.decoding.ballot import on_answers

        if short and any(isinstance(term, QualityMetric) for term in short.metric.terms):
            raise InputError("in a vote the shortlist compares answers, so it cannot score samples")
        problem, metric = on_answers(problem, metric.on(placement), extract, source)
        if problem.undecided:
            return problem.abstain("mbr")

    (texts, places), (others, probabilities) = problem.texts.distinct, problem.distribution
    expect = partial(
        expected_gains,
        evidence=others,
        probabilities=probabilities,
        source=source,
        placement=placement,
    )
    if not sieve and not short and calls is None:
        if plain and isinstance(metric, MatchMetric) and worth_bounding(problem, metric):
            return decide_by_bounds(problem, metric)
        return problem.decide("mbr", expect(metric, texts)[places])
    left = np.unique(places[problem.allowed]) if sieve else np.arange(len(texts))
    if short and short.size < len(left):
        left = short.kept(problem, expect)
    if calls is not None:
        from forestmbr.decoding.approx.budget import decide_within

        return decide_within(problem, metric.on(placement), left, source, calls=calls, seed=seed)
    gains = np.full(len(texts), -np.inf)
    gains[left] = expect(metric, texts.take(left) if len(left) < len(texts) else texts)
    return problem.decide("mbr", gains[places])
