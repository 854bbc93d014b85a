"""Building forests and lattices an edge at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.units import Units, split_tokens
from forestmbr.core.vocabulary import Vocabulary


@dataclass(frozen=True)
class Node:
    """A builder's handle on a node. It indexes arrays over nodes, such as their posteriors."""

    name: Hashable
    id: int
    owner: object = field(repr=False)

    def __index__(self) -> int:
        return self.id


class _Builder:
    def __init__(self) -> None:
        self._names = Vocabulary[Hashable]()
        self._words = Vocabulary[str]()
        self._heads: list[int] = []
        self._offsets = [0]
        self._symbols: list[int] = []
        self._scores: list[float] = []
        self._features: list[Mapping[str, float]] = []
        self._labels: list[str | None] = []

    def node(self, name: Hashable) -> Node:
        """The handle of the node with this name, which is created on first use."""
        return Node(name, self._names[name], self)

    def _word_id(self, word: object) -> int:
        if not isinstance(word, str) or not word:
            raise InputError(
                f"edge {len(self._heads)}: {word!r} is neither a word (a non-empty string) "
                "nor a tail (a handle from node())"
            )
        return self._words[word]

    def _node_id(self, node: object, role: str) -> int:
        if not isinstance(node, Node) or node.owner is not self:
            raise InputError(f"unknown {role} {node!r}: use a handle from this builder's node()")
        return node.id

    def _append(
        self,
        head: int,
        symbols: list[int],
        score: float,
        features: Mapping[str, float] | None,
        label: str | None,
    ) -> int:
        # Convert first, so that a bad value leaves the builder as it was.
        score, row = float(score), {name: float(v) for name, v in (features or {}).items()}
        self._heads.append(head)
        self._symbols += symbols
        self._offsets.append(len(self._symbols))
        self._scores.append(score)
        self._features.append(row)
        self._labels.append(label)
        return len(self._heads) - 1

    def _columns(self) -> tuple[Ints, Longs, Ints, Floats]:
        heads, symbols = np.array(self._heads, np.int32), np.array(self._symbols, np.int32)
        return heads, np.array(self._offsets, np.int64), symbols, np.array(self._scores)

    def _all_features(self) -> Features | None:
        return Features.from_rows(self._features) if any(self._features) else None

    def _all_labels(self) -> tuple[str | None, ...] | None:
        return tuple(self._labels) if any(label is not None for label in self._labels) else None


class ForestBuilder(_Builder):
    """Collects nodes and edges in any order."""

    def add_edge(
        self,
        head: Node,
        rhs: str | Iterable[str | Node],
        *,
        score: float = 0.0,
        features: Mapping[str, float] | None = None,
        label: str | None = None,
    ) -> int:
        """Let ``head`` derive ``rhs``, words and tails in order, and return the edge's id.

        A plain string is split into words at its spaces.
        """
        symbols = [
            ~self._node_id(item, "tail") if isinstance(item, Node) else self._word_id(item)
            for item in (split_tokens(rhs) if isinstance(rhs, str) else rhs)
        ]
        return self._append(self._node_id(head, "head"), symbols, score, features, label)

    def build(self, root: Node, *, units: Units = "tokens", id: str = "0") -> Forest:
        """The forest below ``root``. What is in none of its derivations is dropped."""
        names = tuple(self._names)
        heads, offsets, rhs, scores = self._columns()
        return assemble(
            heads,
            offsets,
            rhs,
            tuple(self._words),
            scores,
            num_nodes=len(names),
            root=self._node_id(root, "root"),
            features=self._all_features(),
            labels=self._all_labels(),
            node_names=names,
            units=units,
            id=id,
            locate=lambda edge: f"edge {edge}, into node {names[heads[edge]]!r}",
        )


class LatticeBuilder(_Builder):
    """Collects arcs in any order. States are any hashable names, or handles from `node`."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: list[int] = []
        self._times: dict[int, tuple[float, float]] = {}

    def add_arc(
        self,
        source: Hashable,
        target: Hashable,
        words: str | Iterable[str] = (),
        *,
        score: float = 0.0,
        features: Mapping[str, float] | None = None,
        label: str | None = None,
        time: tuple[float, float] | None = None,
    ) -> int:
        """Add an arc and return its edge id. A plain string is split into words at its spaces.

        ``time`` is when its words start and end, in seconds.
        """
        start, end = (0.0, 0.0) if time is None else map(float, time)
        phrase = [
            self._word_id(w) for w in (split_tokens(words) if isinstance(words, str) else words)
        ]
        origin = self._state_id(source)
        arc = self._append(self._state_id(target), phrase, score, features, label)
        self._sources.append(origin)
        if time is not None:
            self._times[arc] = start, end
        return arc

    def add_final(
        self, state: Hashable, *, score: float = 0.0, features: Mapping[str, float] | None = None
    ) -> int:
        """Let paths end at this state, and return the id of the edge that ends them."""
        origin = self._state_id(state)
        arc = self._append(FINAL, [], score, features, None)
        self._sources.append(origin)
        return arc

    def build(self, start: Hashable, *, units: Units = "tokens", id: str = "0") -> Forest:
        """The lattice of all paths from ``start`` to a final state."""
        if not isinstance(start, Node) and start not in self._names:
            raise InputError(f"the start state {start!r} has no arc and is not final")
        if FINAL not in self._heads:
            raise InputError("the lattice has no final state: call add_final()")
        names = tuple(self._names)
        targets, offsets, symbols, scores = self._columns()
        return assemble_lattice(
            np.array(self._sources, np.int32),
            targets,
            Sequences(offsets, symbols),
            tuple(self._words),
            scores,
            num_states=len(names),
            start=self._state_id(start),
            features=self._all_features(),
            labels=self._all_labels(),
            times=self._all_times(),
            state_names=names,
            units=units,
            id=id,
            locate=lambda arc: f"arc {arc}, from state {names[self._sources[arc]]!r}",
        )

    def _all_times(self) -> Floats | None:
        if not self._times:
            return None
        times = np.full((len(self._heads), 2), np.nan)
        times[list(self._times)] = list(self._times.values())
        return times

    def _state_id(self, state: Hashable) -> int:
        return self._node_id(state, "state") if isinstance(state, Node) else self._names[state]
