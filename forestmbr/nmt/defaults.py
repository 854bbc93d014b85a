"""How to translate. This module is light, so that the command line can show its defaults."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal, TypeAlias

from forestmbr.core.errors import InputError, check_choice, check_count

if TYPE_CHECKING:
    from forestmbr.metrics.catalog import MetricLike
    from forestmbr.nmt.step_model import WeightPolicy

Evidence: TypeAlias = Literal["finished", "lattice"]
DTYPES = "float32", "bfloat16", "float16"
EVIDENCE = ("finished", "lattice")

# Chosen on the development set of docs/neural-results.md.
RULE, CONSENSUS_METRIC = "consensus", "chrf"
ALPHA, BETA = 0.3, 0.001

PAPER_METRIC = "bleu:smooth_method=add-k-all"
BEAM, MAX_NEW_TOKENS, BATCH_ROWS = 5, 256, 80
SAMPLES, EPSILON = 64, 0.02
POLICY_CLASH = "a policy chooses alpha and beta, so give either it or them"

RULES = {
    "beam": ("beam",),
    "mbr": ("beam", "metric"),
    "consensus": ("beam", "metric", "k", "scale", "word_reward"),
    "later-stage": ("beam", "metric", "steps", "alpha", "beta", "policy", "evidence"),
    "sampling": ("metric", "samples", "epsilon", "seed"),
}
"""The options of each rule."""


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """``None`` keeps a rule's default. `translate` documents the fields."""

    beam: int | None = None
    metric: MetricLike | None = None
    k: int | None = None
    scale: float | None = None
    word_reward: float | None = None
    steps: int | None = None
    alpha: float | None = None
    beta: float | None = None
    policy: WeightPolicy | None = None
    evidence: Evidence | None = None
    samples: int | None = None
    epsilon: float | None = None
    seed: int | None = None

    def check(self, rule: str) -> None:
        check_choice("the rule", rule, RULES)
        if self.policy is not None and (self.alpha, self.beta) != (None, None):
            raise InputError(POLICY_CLASH)
        for name in (field.name for field in fields(self)):
            if (value := getattr(self, name)) is None:
                continue
            if name not in RULES[rule]:
                others = " or ".join(other for other in RULES if name in RULES[other])
                raise InputError(f"the rule {rule} has no option {name}; it belongs to {others}")
            if name in ("beam", "samples"):
                check_count(name, value)
            elif name in ("k", "steps", "seed"):
                check_count(name, value, least=0)
