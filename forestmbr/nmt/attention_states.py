"""Attention keys and values for a tree of prefixes. Each position is stored once."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

from forestmbr.core.errors import InputError

PADDING = 0
"""A slot that always exists."""


class AttentionStates:
    """Slots that each hold one position's keys and values, for every layer."""

    def __init__(self) -> None:
        self._tables: list[torch.Tensor] = []
        self._size = 0

    def add(self, cache: Any, rows: Sequence[int], positions: Sequence[int]) -> range:
        """Copy a position from each of these rows of a cache; returns their slots."""
        tensors = tensors_of(cache)
        row, position = torch.tensor([rows, positions], device=tensors[0].device)
        parts = [t[row.to(t.device), :, position.to(t.device)] for t in tensors]
        start, self._size = self._size, self._size + len(rows)
        self._tables = self._tables or [part[:0] for part in parts]
        if self._size > len(self._tables[0]):
            for n, old in enumerate(self._tables):  # one at a time, so that few exist twice
                self._tables[n] = old.new_empty((self._size + self._size // 4, *old.shape[1:]))
                self._tables[n][:start] = old[:start]
        for table, part in zip(self._tables, parts, strict=True):
            table[start : self._size] = part
        return range(start, self._size)

    def cache(self, slots: torch.Tensor) -> Any:
        """A cache with these slots, a matrix of rows by positions."""
        tables, wanted = self._tables if slots.numel() else [], slots.flatten()
        flat = (table.index_select(0, wanted.to(table.device)) for table in tables)
        return cache_of([s.view(*slots.shape, *s.shape[1:]).transpose(1, 2) for s in flat])


def tensors_of(cache: Any) -> list[torch.Tensor]:
    """Each layer's keys and then its values, shaped (rows, heads, positions, features)."""
    tensors = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
    if not tensors or any(tensor is None or tensor.ndim != 4 for tensor in tensors):
        raise InputError("this model's decoder state cannot be resumed: it is not keys and values")
    return tensors


def cache_of(tensors: Sequence[torch.Tensor]) -> Any:
    cache: Any = DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys[:, :, :0], values[:, :, :0], layer)  # it would copy what it is given
        cache.layers[layer].keys, cache.layers[layer].values = keys, values
    return cache
