"""Many texts in the form that metrics read: raw strings, final tokens or token ids."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np

from forestmbr.core.arrays import Integers, Longs, Sequences, offsets_of
from forestmbr.core.errors import InputError
from forestmbr.core.units import Units, spell, split_tokens

Form: TypeAlias = Literal["text", "tokens", "ids"]
TextsLike: TypeAlias = Iterable[str] | Iterable[Sequence[str]] | Iterable[Sequence[int]] | Integers

MAX_ID = 2**31 - 1
ID_RANGE = f"token ids must be whole numbers from 0 to {MAX_ID}; name any padding with pad_id"


@dataclass(frozen=True, eq=False)
class Texts:
    """A list of texts in one form.

    Each item is hashable: a string, a tuple of tokens, or the bytes of 32-bit ids. A string of the
    form ``tokens`` is split at spaces and no further.
    """

    items: Sequence[Any]
    form: Form

    def __len__(self) -> int:
        return len(self.items)

    @property
    def size(self) -> int:
        """Roughly how many characters they have."""
        return sum(map(len, self.items)) * (1 if self.are_strings or self.form == "ids" else 5)

    @cached_property
    def strings(self) -> Sequence[str]:
        return self.items if self.are_strings else list(map(self.string, range(len(self))))

    @property
    def are_strings(self) -> bool:
        return not self.items or isinstance(self.items[0], str)

    def string(self, position: int) -> str:
        item = self.items[position]
        if isinstance(item, str):
            return item
        return " ".join(map(str, array("i", item)) if self.form == "ids" else item)

    @property
    def tokens(self) -> Sequence[Sequence[str]]:
        """Each text's symbols: as given, or else the runs between spaces."""
        if self.form != "ids" and not self.are_strings:
            return self.items
        # str.split is far quicker, and agrees where the plain space is the only white space.
        split = str.split if "".join(self.strings).isprintable() else split_tokens
        return list(map(split, self.strings))

    @property
    def ids(self) -> Sequences:
        offsets = offsets_of([len(item) // 4 for item in self.items])
        return Sequences(offsets, np.frombuffer(bytearray().join(self.items), np.int32))

    def take(self, positions: Integers) -> Texts:
        return Texts([self.items[position] for position in positions.tolist()], self.form)

    @cached_property
    def distinct(self) -> tuple[Texts, Longs]:
        """The texts without repeats, and where each of the original ones is among them."""
        items = list(dict.fromkeys(self.items))
        if len(items) == len(self):
            return Texts(items, self.form), np.arange(len(items))
        places = map(dict(zip(items, count())).__getitem__, self.items)
        return Texts(items, self.form), np.fromiter(places, np.int64, len(self))

    def like(self, other: Texts | Form) -> Texts:
        """These texts, to be split as the others are."""
        form = other.form if isinstance(other, Texts) else other
        if form == self.form:
            return self
        if "ids" not in (form, self.form):
            return Texts(self.strings, form)
        if not any(self.items):
            return Texts([b"" if form == "ids" else ""] * len(self), form)
        if isinstance(other, Texts) and not any(other.items):
            return self
        raise InputError("hypotheses and evidence must both be token ids, or neither")


def on_host(values: Any) -> Any:
    """A tensor as an array, whatever its device, type or gradient. Anything else is left alone."""
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy()


def as_texts(texts: TextsLike, *, units: Units | None = None, pad_id: int | None = None) -> Texts:
    """Check and convert the user's texts.

    Strings are raw text and token lists are tokens, unless ``units`` says otherwise.
    """
    texts = on_host(texts)
    if isinstance(texts, Mapping):
        raise InputError(
            "expected a list of texts, not a mapping; give its values to Candidates "
            "as counts or scores"
        )
    if isinstance(texts, np.ndarray) and texts.ndim > 2:
        raise InputError(f"one sentence's ids have the shape (texts, length), not {texts.shape}")
    if isinstance(texts, np.ndarray) and texts.ndim == 2 and texts.dtype.kind in "iu":
        return _from_padded(texts, pad_id)
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        found = "one string" if isinstance(texts, str) else type(texts).__name__
        raise InputError(f"expected a list of texts, not {found}")
    items: list[Any] = list(texts)
    if all(issubclass(kind, str) for kind in set(map(type, items))):
        if units in (None, "text", "tokens"):
            return Texts(items, "tokens" if units == "tokens" else "text")
        items = list(map(split_tokens, items))
    items = [item.tolist() if hasattr(item, "tolist") else item for item in items]
    if not all(isinstance(item, list | tuple) for item in items):
        raise InputError("texts must be all strings, all token lists or all lists of token ids")
    if isinstance(next((item[0] for item in items if item), ""), Integral):
        return _from_id_lists(items, pad_id)
    try:
        strings = [spell(item, units or "tokens") for item in items]
    except TypeError:
        raise InputError("tokens must be all strings or all whole numbers") from None
    if units in (None, "tokens"):
        return Texts(list(map(tuple, items)), "tokens")
    return Texts(strings, "text")


def _from_id_lists(rows: Sequence[Sequence[int]], pad_id: int | None) -> Texts:
    if pad_id is not None:
        rows = [[symbol for symbol in row if symbol != pad_id] for row in rows]
    try:
        texts = Texts([array("i", row).tobytes() for row in rows], "ids")
    except (TypeError, OverflowError):
        raise InputError(ID_RANGE) from None
    if texts.ids.symbols.min(initial=0) < 0:
        raise InputError(ID_RANGE)
    return texts


def _from_padded(rows: Integers, pad_id: int | None) -> Texts:
    kept = np.ones(rows.shape, np.bool_) if pad_id is None else rows != pad_id
    symbols = rows[kept]
    if symbols.min(initial=0) < 0 or symbols.max(initial=0) > MAX_ID:
        raise InputError(ID_RANGE)
    data = symbols.astype(np.int32).tobytes()
    cuts = (4 * offsets_of(kept.sum(axis=1))).tolist()
    return Texts([data[cuts[row] : cuts[row + 1]] for row in range(len(rows))], "ids")
