"""A Gaussian policy for the later stage's two weights (Shu and Nakayama 2017, 4.3 and A.4)."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError
from forestmbr.metrics.neural.trainable import Trainable

HIDDEN = 100
# Beta multiplies steps times tokens, so an action of 1 has to mean much less of it than of alpha.
_UNITS = np.array([1.0, 0.005])


class GaussianPolicy(Trainable):
    """Chooses alpha and beta for each input, from its pooled encoder output.

    Get one from `train_policy` or `load`. Before training it chooses ``alpha`` and ``beta``.
    """

    kind = "policy"
    centre: Tensor
    spread: Tensor

    def __init__(self, *, width: int, alpha: float, beta: float) -> None:
        super().__init__()
        self.config = {"width": width, "alpha": float(alpha), "beta": float(beta)}
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.actor, self.baseline = _two_layers(width, 4), _two_layers(width, 1)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The actions' means and deviations (equations 8 and 9), and the baseline."""
        states = (states - self.centre) / self.spread
        means, deviations = self.actor(states).chunk(2, -1)
        return means, nn.functional.softplus(deviations + 0.5), self.baseline(states)[:, 0]

    def weights(self, states: ArrayLike) -> Floats:
        """A row of alpha and beta for each state: the Gaussian's mean, so always the same."""
        with torch.no_grad():
            return self._as_weights(self(self._checked(states))[0])

    def standardise(self, states: ArrayLike) -> None:
        """Let states like these reach the networks around 0, with a length of about 1."""
        sample = self._checked(states)
        self.centre = sample.mean(0)
        self.spread = (sample - self.centre).square().sum(1).mean().sqrt()
        if self.spread <= 1e-4 * self.centre.norm():  # they are all one state
            self.spread = self.centre.norm().clamp(min=1.0)

    def reinforce(
        self,
        states: ArrayLike,
        reward: Callable[[Floats], Floats],
        pairs: int,
        random: np.random.Generator,
    ) -> Tensor:
        """Minus the mean reward, with equation 13's gradient and that of the baseline's error.

        ``reward`` maps weights (samples, states, 2) to rewards (samples, states). Actions are
        drawn in pairs on opposite sides of the mean, which cancels most of the noise.
        """
        means, deviations, baselines = self(self._checked(states))
        noise = _like(means, random.standard_normal((pairs, *means.shape)))
        actions = (means + deviations * torch.cat([noise, -noise])).detach()
        rewards = _like(means, reward(self._as_weights(actions)))
        log_density = -((actions - means) ** 2 / (2 * deviations**2) + deviations.log()).sum(-1)
        advantages = rewards - baselines
        surrogate: Tensor = (advantages.square() - advantages.detach() * log_density).mean()
        return surrogate - surrogate.detach() - rewards.mean()

    def _as_weights(self, actions: Tensor) -> Floats:
        start = np.array([self.config["alpha"], self.config["beta"]])
        weights: Floats = start + _UNITS * actions.cpu().numpy()
        return weights

    def _checked(self, states: ArrayLike) -> Tensor:
        tensor = _like(self.centre, states)
        if tensor.shape[1:] != self.centre.shape:
            raise InputError(
                f"the policy reads states of width {len(self.centre)}, but these have the shape "
                f"{tuple(tensor.shape)}; it serves only the model that it was trained with"
            )
        return tensor


def _like(tensor: Tensor, values: ArrayLike) -> Tensor:
    """Round on the host, since a device may have no float64."""
    return torch.tensor(np.asarray(values), dtype=tensor.dtype).to(tensor.device)


def _two_layers(inputs: int, outputs: int) -> nn.Module:
    first, last = nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, outputs)
    nn.init.normal_(first.weight, std=0.5)
    for parameter in (first.bias, last.weight, last.bias):
        nn.init.zeros_(parameter)
    return nn.Sequential(first, nn.Tanh(), last)
