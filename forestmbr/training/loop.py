"""The one training loop: Adam over seeded batches, with checkpoints that resume exactly."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from tqdm import tqdm

from forestmbr.core.errors import InputError, check_count
from forestmbr.metrics.neural.checkpoints import (
    PathLike,
    named,
    read_checkpoint,
    write_checkpoint,
)
from forestmbr.metrics.neural.trainable import Trainable, trusting

Step: TypeAlias = Callable[[Sequence[int], np.random.Generator], torch.Tensor]
"""The loss of a batch of examples, given their numbers and the step's own generator."""

_SAVE_SECONDS = 10.0


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    checkpoint: PathLike | None
    progress: bool

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_count("the seed", self.seed, least=0)
        if not 0 < self.learning_rate < math.inf:
            raise InputError(f"the learning rate must be positive, not {self.learning_rate}")

    @contextlib.contextmanager
    def seeded(self) -> Iterator[None]:
        """Seed torch within the block, for initial parameters.

        The caller's own random state is put back afterwards.
        """
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed % 2**63)
            yield

    def batches(self, epoch: int, sizes: Sequence[int]) -> list[list[int]]:
        """Group examples of like size into an epoch's batches, which come in random order."""
        random = np.random.default_rng([self.seed, 0, epoch])
        order = np.lexsort(np.array([random.random(len(sizes)), sizes])).tolist()
        starts = random.permutation(range(0, len(order), self.batch_size))
        return [order[start : start + self.batch_size] for start in starts]


def fit(
    model: Trainable, step: Step, sizes: Sequence[int], schedule: Schedule, /, **settings: Any
) -> None:
    """Train, from the checkpoint if there is one. ``settings`` must be the same to resume.

    Every random choice follows from the seed and the step's number, so no generator is stored.
    """
    run = settings | {n: getattr(schedule, n) for n in ("batch_size", "learning_rate", "seed")}
    adam = torch.optim.Adam(model.parameters(), schedule.learning_rate)
    per_epoch = math.ceil(len(sizes) / schedule.batch_size)
    total, path = schedule.epochs * per_epoch, schedule.checkpoint
    resumes = path is not None and Path(path).exists()
    model.losses = losses = _resume(model, adam, run, path) if path and resumes else []
    if len(losses) > total:
        raise InputError(
            f"{path}: it is past epoch {schedule.epochs} already; ask for more, or remove it"
        )

    def save() -> float:
        if path is not None:
            checkpoint = model.checkpoint(run)
            for name, parameter in model.named_parameters():
                checkpoint.tensors.update(named(f"adam.{name}", adam.state.get(parameter, {})))
            write_checkpoint(checkpoint, path)
        return time.monotonic()

    saved = save()  # a path that cannot be written fails before the work, not after it
    hidden = None if schedule.progress else True
    bar = tqdm(total=total, initial=len(losses), unit=" steps", disable=hidden)
    with bar, torch.enable_grad():
        for epoch in range(len(losses) // per_epoch, schedule.epochs):
            for batch in schedule.batches(epoch, sizes)[len(losses) % per_epoch :]:
                adam.zero_grad()
                loss = step(batch, np.random.default_rng([schedule.seed, 1, len(losses)]))
                if not loss.isfinite():
                    raise InputError(f"the loss has become {loss.item()}; lower the learning rate")
                loss.backward()  # type: ignore[no-untyped-call]
                adam.step()
                losses.append(loss.item())
                bar.set_postfix(epoch=epoch + 1, loss=np.mean(losses[-per_epoch:]), refresh=False)
                bar.update()
                if len(losses) == total or time.monotonic() - saved >= _SAVE_SECONDS:
                    saved = save()


def _resume(
    model: Trainable, adam: torch.optim.Adam, run: dict[str, Any], path: PathLike
) -> list[float]:
    checkpoint = read_checkpoint(path, model.kind)
    if not checkpoint.run:
        raise InputError(f"{path}: it holds a model but no run to resume; name another file")
    stored = checkpoint.model | checkpoint.run
    for name, value in (run | model.config).items():
        if stored.get(name) != value:
            other = "other data" if name == "data" else f"{name} {stored.get(name)}, not {value}"
            raise InputError(
                f"{path}: it was trained with {other}; to start again, remove it or name another"
            )
    with trusting(path):
        model.load_state_dict(checkpoint.part("model"))
        losses = list(map(float, checkpoint.tensors["losses"].tolist()))
        for name, parameter in model.named_parameters():
            adam.state[parameter] = checkpoint.part(f"adam.{name}")
            _check_moments(name, parameter, adam.state[parameter], has_begun=bool(losses))
    return losses


def _check_moments(
    name: str, parameter: torch.Tensor, state: dict[str, torch.Tensor], *, has_begun: bool
) -> None:
    moment = parameter.shape, parameter.dtype
    wanted = {"step": ((), torch.get_default_dtype()), "exp_avg": moment, "exp_avg_sq": moment}
    if {key: (t.shape, t.dtype) for key, t in state.items()} != (wanted if has_begun else {}):
        raise InputError(f"Adam's state does not fit the parameter {name}")
