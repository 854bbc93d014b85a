"""What a picture shows, before any layout."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forestmbr.core.decision import Decision
from forestmbr.core.derivation import Derivation
from forestmbr.core.errors import InputError
from forestmbr.core.forest import NO_ID, Forest
from forestmbr.core.history import BeamHistory
from forestmbr.core.spaces import Symbols, release
from forestmbr.core.units import Units, split_tokens
from forestmbr.drawing.fused import path_spelling, systems_by_edge
from forestmbr.drawing.selection import closest_dead_ends, likeliest_edges
from forestmbr.inference.inside_outside import inside_outside
from forestmbr.inference.kbest import kbest

MAX_EDGES = 2000
"""Far more than anyone can read, and few enough for Graphviz to lay out."""

_ALTERNATIVES = 40
_SEARCHED_STRINGS = 10_000
_LONGEST_RUN = 8  # symbols in one box


class Link(NamedTuple):
    """An edge, or a run of arcs. In ``rhs``, strings are words and integers are tail nodes."""

    head: int
    rhs: tuple[str | int, ...]
    posterior: float
    highest: float
    """Along a run, posteriors vary up to this where other arcs were pruned away."""
    label: str | None
    viterbi: bool = False
    chosen: bool = False
    dead: bool = False
    system: str | None = None
    """Where a fused text has these words from."""

    @property
    def tails(self) -> list[int]:
        return [item for item in self.rhs if isinstance(item, int)]


@dataclass(frozen=True, kw_only=True)
class Scene:
    links: list[Link]
    root: int
    is_lattice: bool
    names: dict[int, str]
    units: Units
    viterbi: str | None
    chosen: str | None
    rule: str
    notes: list[str]


def compose(
    forest: Forest,
    chosen: Decision | Derivation | str | None,
    history: BeamHistory | None,
    max_edges: int | None,
) -> Scene:
    posteriors, best = inside_outside(forest), next(kbest(forest), None)
    text, choice = _find(forest, chosen)
    paths = [set() if path is None else set(path.positions.tolist()) for path in (best, choice)]
    marked = paths[0] | paths[1]
    if len(marked) > MAX_EDGES:
        raise InputError(
            f"forest {forest.id}: the marked derivations have {len(marked):,} edges, "
            f"and a picture may have {MAX_EDGES:,}"
        )
    room = _ALTERNATIVES if history is None else _ALTERNATIVES * 4 // 3
    if max_edges is not None:
        room = max(max_edges - len(marked), 0)
    share = room if history is None else room - room // 4  # the rest is for dead ends
    edges = sorted(likeliest_edges(forest.graph, posteriors.edge_visits, marked, share))
    systems = systems_by_edge(choice, chosen) if choice and isinstance(chosen, Decision) else {}
    heads, (_, offsets, rhs, _, _) = forest.graph.heads, forest.graph
    links = []
    for edge, id in zip(edges, forest.edge_origins.ids[edges].tolist(), strict=True):
        symbols = rhs[offsets[edge] : offsets[edge + 1]].tolist()
        links.append(
            Link(
                int(heads[edge]),
                tuple(~symbol if symbol < 0 else forest.words[symbol] for symbol in symbols),
                posterior := float(posteriors.edge_visits[edge]),
                posterior,
                None if forest.labels is None or id == NO_ID else forest.labels[id],
                viterbi=edge in paths[0],
                chosen=edge in paths[1],
                system=systems.get(edge),
            )
        )

    notes = [] if best else [f"Sentence {forest.id} has no derivation."]
    if text is not None and choice is None:
        notes.append(f"The choice is not among the {_SEARCHED_STRINGS:,} best strings here.")
    if len(edges) < forest.num_edges:
        notes.append(_pruning_note(forest, edges, posteriors.log_z))
    nodes = {link.head for link in links}
    if history is not None:
        dead, total = _dead_ends(forest, history, links, room + len(marked) - len(edges))
        links += dead
        if len(dead) < total:
            notes.append(
                f"Dead ends show {len(dead):,} of the {total:,} hypotheses that led nowhere."
            )
    is_lattice = forest.is_lattice
    return Scene(
        links=_joined(links) if is_lattice else links,
        root=forest.num_nodes - 1,
        is_lattice=is_lattice,
        names={} if is_lattice else {node: _name(forest, node) for node in nodes},
        units=forest.units,
        viterbi=None if best is None else best.text,
        chosen=text,
        rule=chosen.rule if isinstance(chosen, Decision) else "chosen",
        notes=notes,
    )


def _find(
    forest: Forest, chosen: Decision | Derivation | str | None
) -> tuple[str | None, Derivation | None]:
    """The chosen text, and its derivation in this forest."""
    if isinstance(chosen, Decision):
        if chosen.spans and forest.is_lattice and (path := path_spelling(forest, chosen.text)):
            return chosen.text, path
        chosen = None if chosen.empty else chosen.derivation or chosen.text
    if chosen is None:
        return None, None
    if isinstance(chosen, Derivation):
        if chosen.forest.graph is forest.graph:
            return chosen.text, chosen
        chosen = chosen.text
    if not isinstance(chosen, str):
        raise TypeError(f"expected a Decision, a Derivation or a text, not {type(chosen).__name__}")
    words = split_tokens(chosen)  # a list's raw text may be spaced otherwise than its edge
    searched = kbest(forest, _SEARCHED_STRINGS, unique=True)
    found = (d for d in searched if split_tokens(d.text) == words)
    return chosen, next(found, None)


def _name(forest: Forest, node: int) -> str:
    id = int(forest.node_origins.ids[node])
    return "" if id == NO_ID else str(forest.node_name(id))


def _pruning_note(forest: Forest, edges: list[int], log_z: float) -> str:
    note = f"Pruned to {len(edges):,} of {forest.num_edges:,} edges"
    if log_z == -math.inf:
        return note + "."
    scores = np.full(forest.num_edges, -np.inf)
    scores[edges] = forest.scores[edges]
    scores.flags.writeable = False
    percent = 100 * math.exp(inside_outside(replace(forest, scores=scores)).log_z - log_z)
    held = "under 0.1" if percent < 0.1 else "over 99.9" if percent > 99.9 else f"{percent:.1f}"
    return f"{note}, whose derivations hold {held}% of the probability."


def _dead_ends(
    forest: Forest, history: BeamHistory, links: list[Link], room: int
) -> tuple[list[Link], int]:
    """Links for some hypotheses that the lattice dropped, and how many it dropped."""
    if forest.edge_origins.issued != len(history):
        raise InputError(f"forest {forest.id} is not a lattice of history {history.id}")
    if forest.units != history.units:
        raise InputError(
            f"dead ends can be drawn only in the history's own units, {history.units}; "
            "leave out --join and --units"
        )
    alive = set(forest.edge_origins.ids.tolist()) - {NO_ID}
    # State h + 1 follows hypothesis h.
    states = {int(forest.node_origins.ids[link.head]): link.head for link in links}
    nodes = {state - 1: node for state, node in states.items() if state != NO_ID}
    dead = []
    for hypothesis in closest_dead_ends(history, alive, set(nodes), room):
        nodes[hypothesis] = forest.num_nodes + hypothesis
        parent = int(history.parents[hypothesis])
        symbols = _held(history, parent) if parent in alive else ()
        symbols += (history.symbols[int(history.tokens[hypothesis])],)
        tail = [nodes[parent]] if parent in nodes else []
        rhs: tuple[str | int, ...] = (*tail, *filter(None, symbols))
        dead.append(Link(nodes[hypothesis], rhs, 0.0, 0.0, None, dead=True))
    return dead, len(history) - len(alive)


def _held(history: BeamHistory, hypothesis: int) -> Symbols:
    """The symbols that the lattice's arcs still hold back at this hypothesis, for tidying."""
    held: Symbols = ()
    for token in history.prefix(hypothesis) if history.tidy_spaces else ():
        if symbol := history.symbols[token]:
            held = release((*held, symbol), history.units, last=False)[1]
    return held


def _joined(arcs: list[Link]) -> list[Link]:
    """Make one link of each unbranched run of arcs that look alike. Tails come before heads."""
    entering = Counter(arc.head for arc in arcs)
    leaving = Counter(tail for arc in arcs for tail in arc.tails)
    joined: dict[int, Link] = {}
    last_into: dict[int, int] = {}
    for position, arc in enumerate(arcs):
        for tail in arc.tails:
            before = joined.get(last_into.get(tail, -1))
            if before and entering[tail] == leaving[tail] == 1 and _alike(before, arc):
                del joined[last_into[tail]]
                arc = _merged(before, arc)
        joined[position], last_into[arc.head] = arc, position
    return list(joined.values())


def _merged(before: Link, after: Link) -> Link:
    """Join two links, with the posteriors of the arcs with words, if there are any."""
    shown = [link for link in (before, after) if len(link.rhs) > len(link.tails)] or [before, after]
    return after._replace(
        rhs=before.rhs + after.rhs[1:],
        posterior=min(link.posterior for link in shown),
        highest=max(link.highest for link in shown),
        label=after.label or before.label,
    )


def _alike(before: Link, after: Link) -> bool:
    """Whether one link can stand for both. A branch is named for how it ended."""
    return (
        (before.label is None or before.label == after.label or after.label == "recombined")
        and (before.viterbi, before.chosen, before.dead, before.system)
        == (after.viterbi, after.chosen, after.dead, after.system)
        and (len(after.rhs) == 1 or len(before.rhs) + len(after.rhs) - 2 <= _LONGEST_RUN)
    )
