"""Tuning, which needs no torch; gradients through forests, CoBLEU, an estimator and a policy."""

from typing import TYPE_CHECKING

from forestmbr.core.exports import lazy_exports

if TYPE_CHECKING:
    from forestmbr.metrics.neural.estimator import RiskEstimator
    from forestmbr.nmt.policy import GaussianPolicy
    from forestmbr.training.autograd import edge_posteriors, edge_scores, expected_counts, log_z
    from forestmbr.training.consensus_bleu import cobleu, train_cobleu
    from forestmbr.training.estimator_training import train_estimator
    from forestmbr.training.policy_training import train_policy
    from forestmbr.training.tuning import tune
else:
    __getattr__, __dir__ = lazy_exports(
        __name__, torch="train", safetensors="train", transformers="transformers"
    )

__all__ = [
    "GaussianPolicy",
    "RiskEstimator",
    "cobleu",
    "edge_posteriors",
    "edge_scores",
    "expected_counts",
    "log_z",
    "train_cobleu",
    "train_estimator",
    "train_policy",
    "tune",
]
