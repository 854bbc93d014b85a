"""From a beam history to a lattice."""

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs
from forestmbr.core.errors import check_count
from forestmbr.core.forest import Forest
from forestmbr.core.history import FINISHED, KEPT, START, BeamHistory
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.spaces import OPENING, Symbols, release
from forestmbr.core.vocabulary import Vocabulary

CONTEXT, WINDOW = 2, 3
NO_JOINT = -1


def lattice(
    history: BeamHistory, *, recombine: bool = True, context: int = CONTEXT, window: int = WINDOW
) -> Forest:
    """The history's whole hypotheses, as a lattice in its units. Edge ``h`` is hypothesis ``h``.

    Without ``recombine`` it is a tree, whose paths have the model's exact log probabilities. With
    it, a branch that died is joined to a surviving hypothesis that has the same last ``context``
    tokens and a length within ``window``. A path through such a joint has an estimated score.

    Joints are labelled "recombined", and other hypotheses that the search dropped "discarded".
    """
    check_count("the context", context, least=0)
    check_count("the window", window, least=0)
    phrases, held = _phrases(history)
    targets = np.where(history.is_whole, FINAL, np.arange(len(history)) + 1)
    labels = np.full(len(history), None, object)
    labels[(history.fates != KEPT) & (history.fates != FINISHED)] = "discarded"
    if recombine:
        survivors = joints(history, context, window, held)
        joined = survivors != NO_JOINT
        targets[joined], labels[joined] = survivors[joined] + 1, "recombined"
    words = Vocabulary[str]()
    arcs = words.encode(phrases)
    return assemble_lattice(
        history.parents + 1,
        targets,
        arcs,
        tuple(words),
        history.log_probs,
        num_states=len(history) + 1,
        start=START + 1,
        labels=labels.tolist(),
        units=history.units,
        id=history.id,
    )


def joints(history: BeamHistory, context: int, window: int, held: list[Symbols]) -> Longs:
    """The survivor to which each dead branch is joined, at the branch's first match; else -1.

    A survivor leads to a whole hypothesis. One must be longer than the survivor that the branch
    grew from, so lengths rise along every path and there is no cycle. Of several, the nearest in
    length wins, and then the one with the most probable whole hypotheses.
    """
    size = len(history)
    found, (firsts, nexts, forks) = np.full(size, NO_JOINT), np.full((3, size + 1), -1)
    best = np.append(np.where(history.is_whole, history.scores, -np.inf), 0.0)
    tree = history.parents, history.lengths, history.is_whole
    endings = _endings(history, context, held)
    _join(*tree, endings, int(min(window, size)), best, firsts, nexts, forks, found)
    return found


def _endings(history: BeamHistory, context: int, held: list[Symbols]) -> Longs:
    """A number that is equal for hypotheses with the same last tokens and held symbols."""
    numbers = Vocabulary[Symbols]().encode([held[: len(history)]]).symbols.astype(np.int64)
    parents, tokens = np.append(history.parents, START), np.append(history.tokens, -1)
    ancestors = np.arange(len(history))
    for _ in range(min(context, history.lengths.max(initial=0))):
        numbers = np.unique((numbers << 32) + tokens[ancestors], return_inverse=True)[1]
        ancestors = parents[ancestors]
    return numbers


@inplace_kernel
def _join(
    parents: Ints,
    lengths: Ints,
    whole: Bools,
    endings: Longs,
    window: int,
    best: Floats,
    first_survivors: Longs,
    next_survivors: Longs,
    forks: Longs,
    found: Longs,
) -> None:
    """Fill ``found`` with the survivor that each dead branch joins.

    The last entry of ``best`` and of ``forks`` stands for START.
    """
    for h in range(len(parents) - 1, -1, -1):
        best[parents[h]] = max(best[parents[h]], best[h])
        if best[h] > -np.inf and not whole[h]:
            next_survivors[h], first_survivors[endings[h]] = first_survivors[endings[h]], h
    forks[-1] = 0  # for each hypothesis not yet joined, the length of its last survivor
    for h in range(len(parents)):
        fork = forks[parents[h]]
        if best[h] > -np.inf:
            forks[h] = lengths[h]
        elif fork >= 0 and not whole[h]:
            survivor, nearest = first_survivors[endings[h]], (window, np.inf)
            while survivor >= 0:
                distance = abs(wide(lengths[survivor]) - lengths[h]), -best[survivor]
                if lengths[survivor] > fork and distance < nearest:
                    found[h], nearest = survivor, distance
                survivor = next_survivors[survivor]
            if found[h] == NO_JOINT:
                forks[h] = fork


def _phrases(history: BeamHistory) -> tuple[list[Symbols], list[Symbols]]:
    """The symbols that each hypothesis's arc emits, and those that it holds back for tidying."""
    symbols = map(history.symbols.__getitem__, history.tokens.tolist())
    phrases: list[Symbols] = [(symbol,) if symbol else () for symbol in symbols]
    held: list[Symbols] = [()] * len(history) + [OPENING]  # the last stands for START
    if history.tidy_spaces:
        links = zip(history.parents.tolist(), history.is_whole.tolist(), strict=True)
        for h, (parent, last) in enumerate(links):
            phrases[h], held[h] = release(held[parent] + phrases[h], history.units, last=last)
    return phrases, held
