"""Turning subwords or raw text into a tokeniser's tokens, for all derivations at once.

A node is split by the text at its two ends that is not yet safe to tokenise, such as half a word.
That text is handed up, and the edge that completes it emits its tokens.
"""

import itertools
import math
import re
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from forestmbr.core.arrays import offsets_of
from forestmbr.core.errors import JoinLimitError, check_choice
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.units import split_tokens, symbol_bytes
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference.rewriting import rewrite
from forestmbr.inference.token_boundaries import Cutter, Split, cutter_of

MAX_GROWTH, FREE_EDGES = 20, 100_000
"""Joining may multiply the edges by the first, and add the second."""
split_spaced = re.compile(r"\s*\S").findall
"""Splits a text into characters, each with any white space before it."""
_UNKNOWN = -1.0  # a time; NaN would not equal itself in a key


def join_subwords(forest: Forest, *, into: Literal["words", "characters"] = "words") -> Forest:
    """The same derivations, scores and edge ids, spelled in whole words or single characters.

    Words are the runs between spaces. Among characters, a space is the symbol "▁". Either way the
    forest still spells detokenised text. Scripts without spaces need characters. In a lattice with
    times, a word lasts from the start of its first piece to the end of its last.
    """
    check_choice("into", into, ("words", "characters"))
    if into == "characters":
        characters = retokenized(forest, _marked_characters, timed=True)
        return replace(characters, units="sentencepiece")
    if forest.units in ("tokens", "text"):
        return forest
    return replace(retokenized(forest, split_tokens, timed=True), units="text")


def retokenized(forest: Forest, split: Split, *, timed: bool = False) -> Forest:
    """A forest of tokens, in which a derivation that spelled ``text`` has ``split(text)``.

    ``split`` must not look across a space, unless it is a segmenter that `Cutter` recognises.
    Keeping times can take more nodes, so they may be dropped unless ``timed``.
    """
    cutter = cutter_of(split)
    parts = _parts(forest)
    whole_words = cutter.splits_words and forest.units in ("tokens", "text")
    if whole_words or (cutter.splits_characters and _are_whole_characters(parts)):
        found = zip(forest.words, map(cutter.tokens_anywhere, parts), strict=True)
        table = {word: tokens for word, tokens in found if tokens is not None}
        if len(table) == len(parts):
            return rewrite(forest, table.__getitem__)
    return _Joiner(forest, parts, cutter, timed and forest.is_lattice).join()


def spaced_characters(forest: Forest) -> Forest:
    """A forest of the tokens of `split_spaced`. A text's first may or may not have a space."""
    if forest.units in ("tokens", "text"):
        return rewrite(forest, lambda word: split_spaced(f" {word}"))
    return _Joiner(forest, _parts(forest), cutter_of(split_spaced), timed=False).join()


def _parts(forest: Forest) -> list[str]:
    return [symbol_bytes(w, forest.units).decode(errors="surrogateescape") for w in forest.words]


class _Held(NamedTuple):
    """A yield's text before its first cut and after its last. Uncut, it is all in ``right``."""

    left: str | None
    right: str
    time: tuple[float, float] | None = None
    """When ``right`` starts and ends."""


class _Joiner:
    def __init__(self, forest: Forest, parts: list[str], cutter: Cutter, timed: bool) -> None:
        times = forest.times if timed else None
        self._times = None if times is None else np.nan_to_num(times, nan=_UNKNOWN).tolist()
        self._forest, self._parts, self._cutter = forest, parts, cutter
        self._has_bytes = not _are_whole_characters(parts)
        self._words = Vocabulary[str]()
        offsets, symbols = forest.graph.rhs_offsets.tolist(), forest.graph.rhs.tolist()
        self._sides = [symbols[start:end] for start, end in itertools.pairwise(offsets)]
        self._edges = list(itertools.starmap(range, itertools.pairwise(forest.graph.edge_offsets)))

    def join(self) -> Forest:
        forest, root = self._forest, self._forest.num_nodes - 1
        limit = MAX_GROWTH * forest.num_edges + FREE_EDGES
        versions: list[dict[_Held, int]] = []
        old_nodes: list[int] = []
        old_edges, heads, sides = list[int](), list[int](), list[list[int]]()
        times: list[tuple[float, float]] = []
        for node, opens in enumerate(self._opening_nodes()):
            found: dict[_Held, int] = {}
            for edge in self._edges[node]:
                choices = [versions[~symbol].items() for symbol in self._sides[edge] if symbol < 0]
                if len(heads) + math.prod(map(len, choices)) > limit:
                    raise JoinLimitError(
                        f"forest {forest.id}: joining its symbols takes over {limit:,} edges; "
                        "for text without spaces use characters (chrF, or bleu:tokenize=zh or "
                        "char), or else prune it"
                    )
                for tails in itertools.product(*choices):
                    side, held = self._apply(self._sides[edge], tails, opens, node == root)
                    if self._times is not None:
                        time, held = self._timed(self._times[edge], edge, tails, side, held)
                        times.append(time)
                    heads.append(found.setdefault(held, len(old_nodes) + len(found)))
                    sides.append(side)
                    old_edges.append(edge)
            old_nodes += [node] * max(len(found), 1)
            versions.append(found)
        edges = np.array(old_edges, np.int64)
        spans = np.array(times).reshape(-1, 2)
        spans[(spans < 0).any(axis=1)] = np.nan
        spans[:, 1] = spans.max(axis=1)
        return assemble(
            np.array(heads, np.int32),
            offsets_of(list(map(len, sides))),
            np.fromiter(itertools.chain.from_iterable(sides), np.int32),
            tuple(self._words),
            forest.scores[edges],
            num_nodes=len(old_nodes),
            features=None if forest.features is None else forest.features.take(edges),
            labels=forest.labels,
            node_names=forest.node_names,
            node_origins=forest.node_origins.take(np.array(old_nodes)),
            edge_origins=forest.edge_origins.take(edges)._replace(times=spans if times else None),
            id=forest.id,
            approximations=forest.approximations,
        )

    def _opening_nodes(self) -> list[bool]:
        """Whether each node's yield always begins the text, as in a lattice."""
        opens = [True] * len(self._edges)
        for node in reversed(range(len(opens))):
            for edge in self._edges[node]:
                for position, symbol in enumerate(self._sides[edge]):
                    if symbol < 0 and (position or not opens[node]):
                        opens[~symbol] = False
        return opens

    def _apply(
        self, side: list[int], tails: tuple[tuple[_Held, int], ...], opens: bool, closes: bool
    ) -> tuple[list[int], _Held]:
        """An edge's new right-hand side, given a version of each tail, and what it hands up."""
        emitted: list[int] = []
        left, text, remaining = None, "", iter(tails)
        for symbol in side:
            if symbol >= 0:
                text += self._parts[symbol]
                continue
            held, tail = next(remaining)
            if held.left is not None:
                left, text = self._emit(emitted, left, self._mended(text + held.left), opens), ""
            emitted.append(~tail)
            text += held.right
        text = self._mended(text)
        if closes:
            emitted += map(self._words.__getitem__, self._cutter.tokens(text, left is None, True))
            return emitted, _Held(None, "")
        if cuts := self._cutter.cuts(text):
            left, text = self._emit(emitted, left, text[: cuts[-1]], opens), text[cuts[-1] :]
        return emitted, _Held(left, text)

    def _timed(
        self,
        own: list[float],
        edge: int,
        tails: tuple[tuple[_Held, int], ...],
        side: list[int],
        held: _Held,
    ) -> tuple[tuple[float, float], _Held]:
        """Return the time of the words that an arc emits, and give the held text its own."""
        (start, end), before = own, tails[0][0].time if tails else None
        added = _letters("".join(self._parts[s] for s in self._sides[edge] if s >= 0))
        whole = (before[0] if before else start, end) if added else before
        if whole is None or len(side) == len(tails):
            return (_UNKNOWN, _UNKNOWN), held._replace(time=whole if _letters(held.right) else None)
        if not (kept := min(_letters(held.right), added)):
            return whole, held
        if kept == added and before:
            return before, held._replace(time=(start, end))
        cut = end - (end - start) * kept / added
        return (whole[0], cut), held._replace(time=(cut, end))

    def _emit(self, emitted: list[int], left: str | None, text: str, opens: bool) -> str:
        """Emit a text that ends at a cut, less what must be held on the left; returns that."""
        first = left is None and opens
        if left is None:
            cut = 0 if opens else next(iter(self._cutter.cuts(text)), len(text))
            left, text = text[:cut], text[cut:]
        emitted += map(self._words.__getitem__, self._cutter.tokens(text, first, False))
        return left

    def _mended(self, text: str) -> str:
        """Escaped bytes that have met become their character."""
        if not self._has_bytes:
            return text
        return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _letters(text: str) -> int:
    """Count the bytes other than spaces. Unlike characters, they add up over pieces."""
    return len(text.replace(" ", "").encode(errors="surrogateescape"))


def _marked_characters(text: str) -> str:
    return text.replace(" ", "▁")


def _are_whole_characters(parts: list[str]) -> bool:
    return not any("\udc80" <= character <= "\udcff" for character in set("".join(parts)))
