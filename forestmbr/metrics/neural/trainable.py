"""A torch model that saves itself as a checkpoint, and loads from one."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch

from forestmbr.core.errors import InputError
from forestmbr.metrics.neural.checkpoints import (
    Checkpoint,
    PathLike,
    named,
    read_checkpoint,
    write_checkpoint,
)


class Trainable(torch.nn.Module):
    """A model that is built again from ``config``, the keywords of its constructor."""

    kind: ClassVar[str]
    config: dict[str, Any]
    losses: Sequence[float] = ()
    """The loss of each training step."""
    files: Sequence[str] = ()
    """The file that it was loaded from, if any."""

    @classmethod
    def load(cls, path: PathLike) -> Self:
        checkpoint = read_checkpoint(path, cls.kind)
        with trusting(path):
            # Without memory, so that a header cannot ask for more than the file holds.
            with torch.device("meta"):
                model = cls(**checkpoint.model)
            types = {name: tensor.dtype for name, tensor in model.state_dict().items()}
            state = {name: t.to(types[name]) for name, t in checkpoint.part("model").items()}
            model.load_state_dict(state, assign=True)
            model.losses = checkpoint.tensors["losses"].tolist()
        model.files = [os.fspath(path)]
        return model

    def save(self, path: PathLike) -> None:
        """Write the model alone, without what training needs to resume."""
        write_checkpoint(self.checkpoint({}), path)

    def checkpoint(self, run: dict[str, Any]) -> Checkpoint:
        tensors = named("model", self.state_dict())
        tensors["losses"] = torch.tensor(self.losses, dtype=torch.float64)
        return Checkpoint(self.kind, self.config, run, tensors)


def digest(parts: Iterable[Any]) -> str:
    """Identifies training data, given as arrays and as values that JSON can hold."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return state.hexdigest()[:16]


@contextlib.contextmanager
def trusting(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: the checkpoint is damaged: {cause}") from None
