"""Checkpoints: a safetensors file, whose one metadata entry is a JSON header with a version.

Tensors are named ``model.NAME``, ``adam.NAME.MOMENT`` and ``losses``.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch

from forestmbr.core.errors import InputError, require
from forestmbr.core.files import COMPRESSED, writing

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "forestmbr-checkpoint", 1


class Checkpoint(NamedTuple):
    kind: str
    model: dict[str, Any]
    """What it takes to build the model again."""
    run: dict[str, Any]
    """The training's settings, and a digest of its data."""
    tensors: dict[str, torch.Tensor]

    def part(self, prefix: str) -> dict[str, torch.Tensor]:
        start = f"{prefix}."
        return {k.removeprefix(start): v for k, v in self.tensors.items() if k.startswith(start)}


def named(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def write_checkpoint(checkpoint: Checkpoint, path: PathLike) -> None:
    kind, model, run, tensors = checkpoint
    header = {"version": VERSION, "kind": kind, "model": model, "run": run}
    data = require("safetensors.torch", extra="train").save(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        {FORMAT: json.dumps(header)},
    )
    if Path(path).suffix in COMPRESSED:
        raise InputError(f"{path}: a checkpoint cannot be compressed; name it .safetensors")
    with writing(path) as stream:
        stream.write(data)


def read_checkpoint(path: PathLike, kind: str) -> Checkpoint:
    safetensors = require("safetensors", extra="train")
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header, names = json.loads((file.metadata() or {})[FORMAT]), file.keys()
            if header["version"] != VERSION:
                raise InputError(
                    f"{path}: this is version {header['version']} of the checkpoint format, "
                    f"and this forestmbr reads version {VERSION}"
                )
            tensors = {name: file.get_tensor(name).clone() for name in names}
        are_finite = all(tensor.isfinite().all() for tensor in tensors.values())
        found = Checkpoint(header["kind"], dict(header["model"]), dict(header["run"]), tensors)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, RuntimeError, TypeError, ValueError):
        raise InputError(f"{path}: not a forestmbr checkpoint, or one that is cut short") from None
    if found.kind != kind:
        raise InputError(f"{path}: this is a checkpoint of the kind {found.kind}, not {kind}")
    if not are_finite:
        raise InputError(f"{path}: the checkpoint holds numbers that are not finite")
    return found
