"""Exact minimum Bayes risk decoding (Kumar and Byrne 2004)."""

import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from forestmbr.core.candidates import Weighting
from forestmbr.core.decision import Decision, rank
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import consensus_gains
from forestmbr.decoding.problem import Evidence, Problem, as_candidates, pose
from forestmbr.inference.kbest import best_derivations
from forestmbr.inference.sampling import sample
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.pairwise import expected_gains, place
from forestmbr.metrics.protocols import LinearMetric, Metric

if TYPE_CHECKING:
    import torch

Shortlist: TypeAlias = str | tuple[MetricLike, int]


def mbr(
    evidence: Evidence,
    *,
    hypotheses: Evidence | None = None,
    metric: MetricLike = "bleu",
    k: int = 1000,
    samples: int | None = None,
    seed: int = 0,
    weighting: Weighting | None = None,
    shortlist: Shortlist | None = None,
    source: str | None = None,
    pad_id: int | None = None,
    device: "str | torch.device | None" = None,
    device_memory: float = 1.0,
) -> Decision:
    """Choose the hypothesis with the highest expected similarity: argmax E[S(e; e')].

    Time grows with distinct hypotheses times distinct evidence, and memory with their sum.

    Args:
        evidence: `Candidates`; a list of strings, token lists, token ids or derivations; or a
            forest, which counts through its k best distinct strings, or whole if the metric is
            linear.
        hypotheses: What may be chosen, in any of those forms. By default, the evidence.
        metric: A name, a metric object, or a function of a hypothesis and an evidence text.
        k: How many of a forest's best distinct strings to use.
        samples: Let this many samples of a forest be the evidence instead.
        seed: Seeds those samples.
        weighting: ``uniform``, ``counts``, ``scores`` or ``average`` log probabilities. By default
            samples are counted, and other lists are weighted by their scores.
        shortlist: As in ``"chrf:16"`` or ``(metric, 16)``: only the best 16 hypotheses by that
            cheap metric are weighed, and the others get the gain -inf.
        source: The source text, for a batched metric. By default, that of the candidates.
        pad_id: The padding among token ids.
        device: A torch device, such as ``"cuda"``, for BLEU and chrF. With a shortlist, it serves
            whichever of the two metrics can use it.
        device_memory: The GiB that the work may use there.
    """
    metric = resolve_metric(metric)
    cheap, size = (metric, None) if shortlist is None else _parse_shortlist(shortlist)
    placement = place(device, device_memory, [metric, cheap])
    problem = pose(evidence, hypotheses, k=k, weighting=weighting, pad_id=pad_id)
    linear = isinstance(metric, LinearMetric)
    if samples is not None:
        problem = _with_samples(problem, samples, seed)
    elif not linear or size is not None or weighting is not None:
        problem = _with_best_strings(problem, k)
    if problem.empty:
        return problem.give_up("mbr")
    if isinstance(metric, LinearMetric) and size is None:
        return problem.decide("mbr", consensus_gains(problem, metric))

    source = getattr(evidence, "source", None) if source is None else source
    (texts, places), (others, probabilities) = problem.texts.distinct, problem.distribution
    expect = partial(expected_gains, source=source, placement=placement)
    if size is None or size >= len(texts):
        return problem.decide("mbr", expect(metric, texts, others, probabilities)[places])
    rough = np.full(len(texts), -np.inf)
    rough[places[problem.allowed]] = 0.0
    rough += expect(cheap, texts, others, probabilities)
    kept, gains = np.sort(rank(rough)[:size]), np.full(len(texts), -np.inf)
    gains[kept] = expect(metric, texts.take(kept), others, probabilities)
    return problem.decide("mbr", gains[places])


def _with_samples(problem: Problem, samples: int, seed: int) -> Problem:
    if not isinstance(problem.evidence, Forest):
        raise InputError("samples are drawn from a forest, but the evidence is a list")
    check_count("samples", samples)
    return replace(problem, evidence=as_candidates(sample(problem.evidence, samples, seed=seed)))


def _with_best_strings(problem: Problem, k: int) -> Problem:
    """A string's probability is then that of its best derivation, as in Moses."""
    forest = problem.evidence
    if not isinstance(forest, Forest):
        return problem
    if problem.hypotheses_are_best:
        return replace(problem, evidence=problem.listed, hypotheses=problem.listed)
    return replace(problem, evidence=as_candidates(best_derivations(forest, k, unique=True)))


def _parse_shortlist(shortlist: Shortlist) -> tuple[Metric, int]:
    if isinstance(shortlist, str) and (parts := re.fullmatch(r"(.+):([0-9]+)", shortlist)):
        shortlist = parts[1], int(parts[2])
    if not isinstance(shortlist, tuple) or len(shortlist) != 2:
        raise InputError(f"write a shortlist as METRIC:SIZE, such as chrf:16, not {shortlist!r}")
    check_count("a shortlist's size", shortlist[1])
    return resolve_metric(shortlist[0]), shortlist[1]
