"""The one graph type. A lattice is a forest whose edges have at most one tail, on the left."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestmbr.core.arrays import Floats, Integers, Ints, frozen
from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.features import Features
from forestmbr.core.graph import Graph, arrange, check_size
from forestmbr.core.scores import Locate, check_finite, checked_scores, scale_scores
from forestmbr.core.units import UNITS, Units
from forestmbr.core.vocabulary import Vocabulary

NO_ID = -1
LATEST = 10**10


class Origins(NamedTuple):
    """The user's id of each stored node or edge, out of ``issued`` ids.

    Ids outlive sorting, pruning and rewriting. Dropped items leave gaps, copies of an item share
    its id, and items that the library added have ``NO_ID``.
    """

    ids: Ints
    issued: int
    times: Floats | None = None
    """For each stored edge, a row of when its words start and end in seconds, or of NaN.

    They are not listed by id, since joining subwords gives the copies of an edge different words.
    """

    @classmethod
    def identity(cls, size: int) -> Origins:
        return cls(np.arange(size, dtype=np.int32), size)

    def take(self, positions: Integers) -> Origins:
        times = None if self.times is None else self.times.take(positions, 0)
        return Origins(frozen(self.ids[positions], np.int32), self.issued, times)

    def sum_by_id(self, values: Floats) -> Floats:
        return np.bincount(self.ids + 1, values, self.issued + 1)[1:].astype(np.float64, copy=False)


class Edge(NamedTuple):
    """One edge, for inspection. In ``rhs``, strings are words and integers are tail nodes."""

    id: int
    head: int
    rhs: tuple[str | int, ...]
    score: float
    features: dict[str, float]
    label: str | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest:
    """An immutable weighted acyclic hypergraph, whose derivations spell texts.

    Make one with `ForestBuilder`, `LatticeBuilder`, `Forest.from_arrays` or `read`. Of the fields,
    ``id``, ``units`` and ``words`` are public; the others are storage, which may change.
    """

    id: str
    units: Units
    words: tuple[str, ...]
    # Indexed by position in the graph.
    graph: Graph
    scores: Floats
    features: Features | None
    node_origins: Origins
    edge_origins: Origins
    # Indexed by the user's ids.
    node_names: Sequence[Hashable] | None
    labels: Sequence[str | None] | None
    approximations: tuple[str, ...] = ()
    """What fell short of exact in making it. Decisions repeat them."""

    @staticmethod
    def from_arrays(
        heads: ArrayLike,
        rhs_offsets: ArrayLike,
        rhs: ArrayLike,
        words: Sequence[str],
        *,
        scores: ArrayLike | None = None,
        root: int | None = None,
        features: Sequence[Mapping[str, float]] | None = None,
        labels: Sequence[str | None] | None = None,
        units: Units = "tokens",
        id: str = "0",
    ) -> Forest:
        """Build from columns, in any order. Edge ``e`` keeps ``e`` as its id.

        Its right-hand side is ``rhs[rhs_offsets[e]:rhs_offsets[e + 1]]``, where ``i >= 0`` is
        ``words[i]`` and ``~t`` is the tail node ``t``. The root defaults to the highest head.
        """
        heads = _integers("heads", heads)
        scores = np.zeros(len(heads)) if scores is None else np.array(scores, np.float64)
        if scores.ndim != 1:
            raise InputError("scores must be a flat array")
        return assemble(
            heads,
            _integers("rhs_offsets", rhs_offsets),
            _integers("rhs", rhs),
            words,
            scores,
            num_nodes=int(heads.max(initial=0)) + 1,
            root=root,
            features=None if features is None else Features.from_rows(features),
            labels=None if labels is None else tuple(labels),
            units=units,
            id=id,
        )

    @property
    def num_nodes(self) -> int:
        return self.graph.num_nodes

    @property
    def num_edges(self) -> int:
        return self.graph.num_edges

    @property
    def is_lattice(self) -> bool:
        starts = self.graph.rhs_offsets[:-1][np.diff(self.graph.rhs_offsets) > 0]
        return int(np.count_nonzero(self.graph.rhs[starts] < 0)) == len(self.graph.tails)

    @property
    def times(self) -> Floats | None:
        """When each edge's words start and end, in seconds: a row for each of `edges`, in order.

        The row of an edge without a time is NaN. A forest without any has ``None``.
        """
        times = self.edge_origins.times
        return None if times is None else frozen(times, np.float64)

    def edges(self) -> Iterator[Edge]:
        """The edges, bottom up. Nodes are numbered from 0 in that order, with the root last."""
        offsets, rhs = self.graph.rhs_offsets.tolist(), self.graph.rhs.tolist()
        columns = self.edge_origins.ids.tolist(), self.graph.heads.tolist(), self.scores.tolist()
        for edge, (id, head, score) in enumerate(zip(*columns, strict=True)):
            symbols = rhs[offsets[edge] : offsets[edge + 1]]
            yield Edge(
                id,
                head,
                tuple(~symbol if symbol < 0 else self.words[symbol] for symbol in symbols),
                score,
                {} if self.features is None else self.features.row(edge),
                None if self.labels is None or id == NO_ID else self.labels[id],
            )

    def node_name(self, id: int) -> Hashable:
        """The name that a node was built or read with; failing that, its id."""
        return id if self.node_names is None or id == NO_ID else self.node_names[id]

    def scaled(self, scale: float) -> Forest:
        """Multiply every score: below 1 flattens the distribution, above 1 sharpens it."""
        return self if scale == 1 else self._rescored(scale_scores(self.scores, scale))

    def with_word_reward(self, reward: float) -> Forest:
        """Add to the score for every word. A negative reward favours short texts."""
        check_finite("the word reward", reward)
        return self._rescored(self.scores + reward * self.graph.word_counts) if reward else self

    def with_weights(self, weights: Mapping[str, float]) -> Forest:
        """Score each possible edge by its features alone. A missing weight counts as zero."""
        if self.features is None:
            raise InputError(f"forest {self.id} has no features to weight")
        return self._rescored(np.where(self.scores == -np.inf, -np.inf, self.features.dot(weights)))

    def _rescored(self, scores: Floats) -> Forest:
        ids = self.edge_origins.ids
        checked = checked_scores(scores, lambda edge: f"forest {self.id}, edge {ids[edge]}")
        return replace(self, scores=checked)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Copies come back writable, for which every kernel would be compiled again.
        graph = Graph(*(frozen(column, np.int32) for column in state["graph"]))
        self.__dict__.update(state, graph=graph, scores=frozen(state["scores"], np.float64))

    def _repr_html_(self) -> str:
        from forestmbr.drawing.notebook import forest_html

        return forest_html(self)

    def __repr__(self) -> str:
        return f"<Forest {self.id!r}: {self.num_nodes:,} nodes, {self.num_edges:,} edges>"


def assemble(
    heads: Integers,
    rhs_offsets: Integers,
    rhs: Integers,
    words: Sequence[str],
    scores: Floats,
    *,
    num_nodes: int,
    root: int | None = None,
    features: Features | None = None,
    labels: Sequence[str | None] | None = None,
    node_names: Sequence[Hashable] | None = None,
    node_origins: Origins | None = None,
    edge_origins: Origins | None = None,
    units: Units = "tokens",
    id: str = "0",
    locate: Locate = "edge {}".format,
    approximations: tuple[str, ...] = (),
) -> Forest:
    """Check raw columns and arrange them. Every forest is made here, so kernels can trust it.

    The forest may keep the arrays, so the caller must not change them afterwards. The root
    defaults to the last node, and ids to positions in these columns.
    """
    check_choice("units", units, UNITS)
    check_size(num_nodes)
    root = num_nodes - 1 if root is None else root
    edge_origins = edge_origins or Origins.identity(len(heads))
    if not 0 <= root < num_nodes:
        raise InputError(f"the root is node {root}, but there are {num_nodes} nodes")
    for name, column, size in (
        ("scores", scores, len(heads)),
        ("feature vectors", features, len(heads)),
        ("labels", labels, edge_origins.issued),
    ):
        if column is not None and len(column) != size:
            raise InputError(f"there are {size} edges, but {len(column)} {name}")
    _check_structure(heads, rhs_offsets, rhs, len(words), num_nodes, locate)
    if features is not None:
        features.check(locate)
    if edge_origins.times is not None:
        _check_times(edge_origins.times, locate)
    scores = checked_scores(scores, locate)
    words, rhs = _distinct_words(words, rhs)

    graph, nodes, edges = arrange(heads, rhs_offsets, rhs, num_nodes, root, locate)
    if features is not None and not np.array_equal(edges, np.arange(len(heads))):
        features = features.take(edges)
    return Forest(
        id=str(id),
        units=units,
        words=words,
        graph=graph,
        scores=frozen(scores[edges], np.float64),
        features=features if features is not None and features.names else None,
        node_origins=(node_origins or Origins.identity(num_nodes)).take(nodes),
        edge_origins=edge_origins.take(edges),
        node_names=node_names,
        labels=labels,
        approximations=approximations,
    )


def _integers(name: str, values: ArrayLike) -> Integers:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a flat array of integers")
    return array.astype(np.int64)


def _check_structure(
    heads: Integers,
    offsets: Integers,
    rhs: Integers,
    num_words: int,
    num_nodes: int,
    locate: Locate,
) -> None:
    if (
        len(offsets) != len(heads) + 1
        or offsets[0] != 0
        or offsets[-1] != len(rhs)
        or (offsets[1:] < offsets[:-1]).any()
    ):
        raise InputError(
            f"rhs_offsets must be {len(heads) + 1} numbers rising from 0 to {len(rhs)}"
        )
    if (unknown := (heads < 0) | (heads >= num_nodes)).any():
        edge = int(np.argmax(unknown))
        raise InputError(f"{locate(edge)}: unknown head, node {heads[edge]}")
    if (unknown := (rhs < -num_nodes) | (rhs >= num_words)).any():
        position = np.argmax(unknown)
        edge, symbol = int(np.searchsorted(offsets, position, side="right")) - 1, rhs[position]
        cause = f"unknown tail, node {~symbol}" if symbol < 0 else f"unknown word, number {symbol}"
        raise InputError(f"{locate(edge)}: {cause}")


def _check_times(times: Floats, locate: Locate) -> None:
    starts, ends = times.T
    valid = (starts >= 0) & (starts <= ends) & (ends <= LATEST)
    if not (valid := valid | (np.isnan(starts) & np.isnan(ends))).all():
        edge = int(np.argmin(valid))
        raise InputError(
            f"{locate(edge)}: a time runs from a start to an end, within 0 to {LATEST:,} seconds, "
            f"not from {starts[edge]} to {ends[edge]}"
        )


def check_words(words: Iterable[str]) -> None:
    for word in words:
        if not isinstance(word, str) or not word:
            raise InputError(f"a word must be a non-empty string, not {word!r}")


def _distinct_words(words: Sequence[str], rhs: Integers) -> tuple[tuple[str, ...], Integers]:
    """Give equal words one id, since n-grams and strings are compared by id."""
    check_words(words)
    if len(set(words)) == len(words):
        return tuple(words), rhs
    vocabulary = Vocabulary[str]()
    ids = vocabulary.encode([words]).symbols
    return tuple(vocabulary), np.where(rhs < 0, rhs, ids[np.maximum(rhs, 0)])
