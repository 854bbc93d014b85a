"""Torch's devices: whether one is present, and what work it can be trusted with."""

import torch

from forestmbr.core.errors import InputError

WITH_64_BITS = {"cpu", "cuda"}
"""Apple's MPS has no float64, and has sorted int64 wrongly (pytorch/pytorch#155560)."""


def find_device(name: str | torch.device) -> torch.device:
    """Return the device, which must be present."""
    try:
        device = torch.device(name)
        backend = torch.get_device_module(device)
    except (RuntimeError, TypeError):
        raise InputError(f"{name!r} is not a device; write cuda, cuda:1, mps or cpu") from None
    # device_count alone also counts GPUs whose driver is too old for this torch.
    count = backend.device_count() if backend.is_available() else 0
    if device.type != "cpu" and (device.index or 0) >= count:
        raise InputError(
            f"the device {name} is absent: torch {torch.__version__} can use {count} GPUs "
            "of that kind"
        )
    return device


def for_64_bits(device: torch.device) -> torch.device:
    """Return where a device's 64-bit work is done: on itself, or else on the host."""
    return device if device.type in WITH_64_BITS else torch.device("cpu")


def delivered(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return float64 results on a device, in float32 if it has no better."""
    return (values if device.type in WITH_64_BITS else values.float()).to(device)
