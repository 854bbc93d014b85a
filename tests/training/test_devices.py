"""Tensors and models on a GPU give the values and gradients of those on the CPU."""

import copy

import numpy as np
import torch

import forestmbr as fm
from forestmbr.training import (
    GaussianPolicy,
    RiskEstimator,
    edge_posteriors,
    edge_scores,
    expected_counts,
    log_z,
)


def test_expectations_and_their_gradients_stay_on_the_device(gpu):
    forest = fm.Candidates(["a b", "a a b", "b"], scores=[-1, -2, -0.5]).to_forest()

    def computed(device):
        scores = edge_scores(forest).float().to(device).requires_grad_()
        counts = expected_counts(forest, scores, ["a", "a b"])
        values = log_z(forest, scores), edge_posteriors(forest, scores), counts
        sum(value.square().sum() for value in values).backward()
        return [*values, scores.grad]

    torch.testing.assert_close(computed(gpu), [tensor.to(gpu) for tensor in computed("cpu")])


def test_the_estimator_scores_alike_and_is_saved(gpu, tmp_path):
    torch.manual_seed(0)
    estimator, texts = RiskEstimator(hidden=6, vocabulary=8), ["a b c a", "b", "", "a c"]
    moved, expected = copy.deepcopy(estimator).to(gpu), fm.pairwise(texts, metric=estimator)
    # cuDNN may multiply in TensorFloat-32.
    np.testing.assert_allclose(fm.pairwise(texts, metric=moved), expected, atol=1e-4)
    moved.save(tmp_path / "estimator")
    assert (fm.pairwise(texts, metric=RiskEstimator.load(tmp_path / "estimator")) == expected).all()


def test_the_policy_chooses_alike(gpu):
    torch.manual_seed(0)
    policy = GaussianPolicy(width=3, alpha=1, beta=0)
    torch.nn.init.normal_(policy.actor[-1].weight)
    expected = policy.weights(np.eye(3))
    np.testing.assert_allclose(policy.to(gpu).weights(np.eye(3)), expected, atol=1e-5)
