"""What cdec's two forest formats share: an edge is a rule, with its tails in the rule's slots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Integers, Sequences, row_of_each, take_rows
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest, assemble
from forestmbr.core.graph import check_size
from forestmbr.formats.options import Options
from forestmbr.formats.scan.source import Source

MAX_RULE_SYMBOLS = 1000
"""Every edge copies its rule, so long rules would let a small file fill the memory."""


class Rules(NamedTuple):
    categories: Sequence[str | None]
    targets: Sequences
    """Word ids, and ``~k`` for the edge's tail ``k``."""
    words: Sequence[str]


def cdec_forest(
    source: Source,
    options: Options,
    *,
    num_nodes: int,
    heads: Integers,
    tails: Sequences,
    rules: Rules,
    rule_ids: Integers,
    features: Features,
) -> Forest:
    """Build a forest from cdec's edges and rules.

    The last node is the goal. Each edge's label is its rule's category.
    """
    if len(features.values):
        options.require_weights(source.name)
    if rules.targets.lengths.max(initial=0) > MAX_RULE_SYMBOLS:
        raise InputError(f"a rule's target side may have at most {MAX_RULE_SYMBOLS:,} symbols")
    check_size(int(rules.targets.lengths[rule_ids].sum()))
    slots = _slot_counts(rules.targets)[rule_ids]
    if (wrong := slots != tails.lengths).any():
        edge = int(np.argmax(wrong))
        raise InputError(
            f"edge {edge}: its rule does not use each of its {tails.lengths[edge]} tails once"
        )
    if (wrong := tails.symbols < 0).any():
        edge = row_of_each(tails.offsets)[np.argmax(wrong)]
        raise InputError(f"edge {edge}: unknown tail, node {tails.symbols[np.argmax(wrong)]}")
    offsets, positions = take_rows(rules.targets.offsets, rule_ids)
    rhs = rules.targets.symbols[positions]
    holes = np.flatnonzero(rhs < 0)
    rhs[holes] = ~tails.symbols[np.repeat(tails.offsets[:-1], slots) + ~rhs[holes]]
    return assemble(
        heads,
        offsets,
        rhs,
        rules.words,
        np.zeros(len(heads)),
        num_nodes=max(num_nodes, 1),
        features=features,
        labels=np.array(rules.categories, object)[rule_ids].tolist(),
        id=source.id,
    )


def _slot_counts(targets: Sequences) -> Integers:
    """How many slots each rule has, or -1 unless they are 0, 1, ... in some order."""
    holes = targets.symbols < 0
    rules, slots = row_of_each(targets.offsets)[holes], ~targets.symbols[holes]
    counts = np.bincount(rules, minlength=targets.size)
    ranks = np.arange(len(rules)) - np.searchsorted(rules, rules)
    counts[rules[slots[np.lexsort((slots, rules))] != ranks]] = -1
    return counts
