"""Derivations of a forest, singly and in bulk."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from typing import NamedTuple, overload

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Sequences
from forestmbr.core.forest import NO_ID, Forest
from forestmbr.core.units import spell
from forestmbr.core.variants import Variants


class Tree(NamedTuple):
    """An edge of a derivation: its id, its head's name, and the words and subtrees it joins."""

    edge: int
    node: Hashable
    children: tuple[str | Tree, ...]

    def __str__(self) -> str:
        parts: list[str] = []
        pending: list[str | Tree] = [self]
        while pending:
            item = pending.pop()
            if isinstance(item, str):
                parts.append(item)
                continue
            parts.append(f"({item.node}")
            pending.append(")")
            for child in reversed(item.children):
                pending += child, " "
        return "".join(parts)


class Derivation:
    """One way in which a forest spells a text. All but the text and score is found on demand."""

    __slots__ = ("_batch", "_index", "score", "text")

    def __init__(self, text: str, score: float, batch: Derivations, index: int) -> None:
        self.text = text
        self.score = score
        self._batch = batch
        self._index = index

    @property
    def forest(self) -> Forest:
        return self._batch.forest

    @property
    def sampled(self) -> bool:
        """Whether it was drawn at random, so that as evidence it counts once, not by its score."""
        return self._batch.sampled

    @property
    def tokens(self) -> tuple[str, ...]:
        return self._batch.tokens_of(self._index)

    @property
    def positions(self) -> Ints:
        """Where the forest stores the edges, in preorder. For the library's own use."""
        return self._batch.positions_of(self._index)

    @property
    def edges(self) -> tuple[int, ...]:
        """The ids of the edges, from the root down and left to right."""
        ids = self.forest.edge_origins.ids[self.positions]
        return tuple(ids[ids != NO_ID].tolist())

    @property
    def features(self) -> dict[str, float]:
        features = self.forest.features
        return {} if features is None else features.take(self.positions).total()

    @property
    def tree(self) -> Tree:
        forest, positions = self.forest, self.positions
        graph = forest.graph
        heads = np.searchsorted(graph.edge_offsets, positions, side="right") - 1
        subtrees: list[Tree] = []
        for edge, node in zip(positions[::-1], forest.node_origins.ids[heads[::-1]], strict=True):
            rhs = graph.rhs[graph.rhs_offsets[edge] : graph.rhs_offsets[edge + 1]]
            children = tuple(subtrees.pop() if item < 0 else forest.words[item] for item in rhs)
            name = forest.node_name(int(node))
            subtrees.append(Tree(int(forest.edge_origins.ids[edge]), name, children))
        return subtrees[0]

    def __repr__(self) -> str:
        return f"<Derivation {self.text!r}, score {self.score:.4f}>"


class Derivations(Sequence[Derivation]):
    """Derivations as columns, so that rules need no Python object for each."""

    variants: Variants | None = None
    """A long lattice's texts. Asking for `sequences` or `texts` spells them all out."""

    def __init__(
        self,
        forest: Forest,
        scores: Floats,
        sequences: Sequences | Variants,
        positions_of: Callable[[int], Ints],
        *,
        sampled: bool = False,
    ) -> None:
        self.forest = forest
        self.scores = scores
        if isinstance(sequences, Variants):
            self.variants = sequences
        else:
            self.sequences = sequences
        self.positions_of = positions_of
        self.sampled = sampled

    @cached_property
    def sequences(self) -> Sequences:
        assert self.variants is not None
        return self.variants.spelled()

    @property
    def rows(self) -> Sequences | Variants:
        """The texts as ids, in the form that is at hand."""
        return self.sequences if self.variants is None else self.variants

    def tokens_of(self, index: int) -> tuple[str, ...]:
        return tuple(map(self.forest.words.__getitem__, self.rows.row(index).tolist()))

    @cached_property
    def texts(self) -> list[str]:
        if self.variants is not None:
            return [derivation.text for derivation in self]
        offsets, symbols = self.sequences
        words, units = np.array(self.forest.words, object)[symbols].tolist(), self.forest.units
        return [spell(words[start:end], units) for start, end in pairwise(offsets.tolist())]

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, index: int) -> Derivation: ...
    @overload
    def __getitem__(self, index: slice) -> list[Derivation]: ...
    def __getitem__(self, index: int | slice) -> Derivation | list[Derivation]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        index = range(len(self))[index]
        text = spell(self.tokens_of(index), self.forest.units)
        return Derivation(text, float(self.scores[index]), self, index)

    def __iter__(self) -> Iterator[Derivation]:
        if self.variants is not None:
            return map(self.__getitem__, range(len(self)))
        return map(Derivation, self.texts, self.scores.tolist(), repeat(self), range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self):,} derivations of forest {self.forest.id!r}>"
