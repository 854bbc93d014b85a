"""Minimum Bayes risk decoding over the recombinations of the hypotheses."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from forestmbr.core.errors import InputError, warn
from forestmbr.core.kinds import Weighting
from forestmbr.core.options import Option
from forestmbr.decoding.approx.shortlist import Shortlist, ShortlistLike
from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import METRIC, NFC, SAMPLES, SEED, WEIGHTING, K
from forestmbr.decoding.rules.mbr import DEVICE, DEVICE_MEMORY, SHORTLIST
from forestmbr.metrics.catalog import MetricLike, resolve_metric

if TYPE_CHECKING:
    import torch

    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence
    from forestmbr.metrics.protocols import Metric

SPACED = "0.7*bleu+0.3*chrf:char_order=3,beta=3"
UNSPACED = "0.7*bleu:tokenize=char+0.3*chrf:char_order=3,beta=3"
_LONG = 12_000
"""Words plus edges in a derivation. A thousand such take about a gigabyte."""
_resolve_once = functools.cache(resolve_metric)
_METRIC: Option = METRIC.but(unset=f"{SPACED}, with BLEU on characters in a script without spaces")
_LENGTH_RATIO = Option(
    "How much longer than the evidence a right text is, for BLEU and chrF: from 0.6 to 1.5.",
    grid=(0.94, 0.97, 1.0, 1.03, 1.06),
)


def default_metric(raw_texts: Sequence[str]) -> "Metric":
    from forestmbr.metrics.splitting import unspaced_share

    return _resolve_once(UNSPACED if raw_texts and unspaced_share(raw_texts) > 0.2 else SPACED)


@rule("fuse", pools=True)
def fuse(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    metric: Annotated[MetricLike | None, _METRIC] = None,
    k: Annotated[int, K] = 1000,
    samples: Annotated[int | None, SAMPLES] = None,
    seed: Annotated[int, SEED] = 0,
    weighting: Annotated[Weighting | None, WEIGHTING] = None,
    shortlist: Annotated[ShortlistLike | None, SHORTLIST] = None,
    length_ratio: Annotated[float, _LENGTH_RATIO] = 1.0,
    source: str | None = None,
    pad_id: int | None = None,
    device: Annotated["str | torch.device | None", DEVICE] = None,
    device_memory: Annotated[float, DEVICE_MEMORY] = 1.0,
    nfc: Annotated[bool | None, NFC] = None,
) -> "Decision":
    """Recombine the hypotheses into the text with the highest expected similarity.

    The text is a path of `align`'s lattice of the hypotheses. Its gain is exact, and never below
    that of `mbr`. If the lattice has more than 32 new texts the search is approximate, and the
    metric is asked about 32 at most. The decision lists them after the given hypotheses, and its
    ``spans`` say where each part of the choice came from.

    Args:
        evidence: `Candidates`; a list of strings, token lists, token ids or derivations; or a
            forest, which counts through its k best distinct strings.
        hypotheses: What is recombined, in any of those forms. By default, the evidence.
        source: The source text, for a batched metric. By default, that of the candidates.
        pad_id: The padding among token ids.
    """
    from forestmbr.decoding.problem import pose
    from forestmbr.decoding.search.fusion import Fusion
    from forestmbr.metrics.pairwise import place
    from forestmbr.metrics.stretching import can_stretch, stretched

    if not 0.6 <= length_ratio <= 1.5:
        raise InputError(f"length_ratio must be from 0.6 to 1.5, not {length_ratio}")
    metric = None if metric is None else resolve_metric(metric)
    if length_ratio != 1 and metric is not None and not can_stretch(metric):
        raise InputError(f"length_ratio is for BLEU and chrF, so with {metric.name} it must be 1")
    best = _affordable(k, [evidence, hypotheses])
    problem = pose(evidence, hypotheses, k=best, weighting=weighting, pad_id=pad_id)
    listed = (
        problem.with_best_strings(best) if samples is None else problem.with_samples(samples, seed)
    )
    texts = listed.distribution[0]
    default = stretched(default_metric(texts.items if texts.form == "text" else ()), length_ratio)
    metric = default if metric is None else stretched(metric, length_ratio)
    short = None if shortlist is None else Shortlist.of(shortlist)
    placement = place(device, device_memory, [metric, short.metric if short else metric])
    if listed.empty:
        return listed.give_up("fuse")
    source = getattr(evidence, "source", None) if source is None else source
    metric.check_source(source)
    fusion = Fusion(listed, metric, source, placement)
    decision = fusion.decide(default, short.gains(listed, metric, fusion.expect) if short else None)
    if best < k:
        return replace(decision, approximations=("evidence", *decision.approximations))
    return decision


def _affordable(k: int, inputs: Sequence[object]) -> int:
    """Return how many best strings to take of a forest. All of them are written out."""
    from forestmbr.core.forest import Forest
    from forestmbr.inference.viterbi import largest_derivation

    size = max((largest_derivation(each) for each in inputs if isinstance(each, Forest)), default=0)
    if size <= _LONG or k * size <= 1000 * _LONG:
        return k
    warn("fuse takes fewer than k strings of a very long forest; give it a list to use more")
    return 1000 * _LONG // size
