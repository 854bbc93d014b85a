"""Derivations that share their parts: an item is an edge plus an item for each of its tails."""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Records
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide

ITEM = np.dtype(
    [
        ("score", np.float64),
        # A polynomial hash of the yield, and the base to the power of its length.
        ("hash", np.uint64),
        ("shift", np.uint64),
        ("spelled_at", np.int64),
        ("length", np.int32),
        ("node", np.int32),
        ("edge", np.int32),
        ("children", np.int32),
        ("next", np.int32),  # the next best item of the same node
    ],
    align=True,
)
UNKNOWN, NONE = -1, -2

_BASE = np.uint64(0x9E3779B97F4A7C15)


class Chart(NamedTuple):
    """Items and their children.

    Item ``i`` has one entry of ``children`` for each tail, from ``items[i]["children"]``.
    """

    items: Records
    children: Ints


@subkernel
def describe(graph: Graph, chart: Chart, item: int) -> None:
    """Work out the length and hash of an item's yield from its edge and children."""
    items, children = chart
    edge, child = items[item]["edge"], items[item]["children"]
    digest, shift, length = np.uint64(0), np.uint64(1), 0
    for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
        if graph.rhs[position] >= 0:
            digest = digest * _BASE + np.uint64(graph.rhs[position] + 1)
            shift *= _BASE
            length += 1
        else:
            part = items[children[child]]
            digest = digest * part["shift"] + part["hash"]
            shift *= part["shift"]
            length += part["length"]
            child += 1
    record = items[item]
    record["hash"], record["shift"], record["length"] = digest, shift, length
    record["spelled_at"], record["next"] = -1, UNKNOWN


@subkernel
def _push_parts(graph: Graph, chart: Chart, item: int, stack: Ints, depth: int) -> int:
    """Push an item's words, and ``~child`` for its children that have words."""
    edge, child = chart.items[item]["edge"], chart.items[item]["children"]
    for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
        stack[depth] = graph.rhs[position]
        if stack[depth] < 0:
            stack[depth] = ~chart.children[child]
            child += 1
            if chart.items[~stack[depth]]["length"] == 0:
                continue
        depth += 1
    return depth


@subkernel
def same_yield(graph: Graph, chart: Chart, one: int, other: int, left: Ints, right: Ints) -> bool:
    """Compare two yields of equal length from the end, skipping the items that they share."""
    left[0], right[0] = ~one, ~other
    left_depth = right_depth = wide(chart.items[one]["length"] > 0)
    while left_depth:
        a, b = left[left_depth - 1], right[right_depth - 1]
        if a == b:
            left_depth -= 1
            right_depth -= 1
        elif a >= 0 and b >= 0:
            return False
        elif b >= 0 or (a < 0 and chart.items[~a]["length"] >= chart.items[~b]["length"]):
            left_depth = _push_parts(graph, chart, ~a, left, left_depth - 1)
        else:
            right_depth = _push_parts(graph, chart, ~b, right, right_depth - 1)
    return True


@inplace_kernel
def spell_items(
    graph: Graph,
    chart: Chart,
    first: int,
    already_spelled: int,
    stack: Ints,
    starts: Ints,
    ids: Ints,
    scores: Floats,
    offsets: Longs,
    symbols: Ints,
) -> None:
    """Fill the last four arrays with ``first`` and the items that follow it.

    An item that was spelled once in this call is copied from there. Positions count on from
    ``already_spelled``, which tells them from those of earlier calls.
    """
    items, children = chart
    offsets[0] = 0
    for rank in range(len(ids)):
        ids[rank] = items[ids[rank - 1]]["next"] if rank else first
        scores[rank] = items[ids[rank]]["score"]
        offsets[rank + 1] = offsets[rank] + items[ids[rank]]["length"]
        stack[0], starts[0] = ids[rank], 0
        depth = 1
        while depth:
            depth -= 1
            item, cursor = items[stack[depth]], offsets[rank] + starts[depth]
            earlier = item["spelled_at"] - already_spelled
            if earlier >= 0:
                for step in range(item["length"]):
                    symbols[np.uint64(cursor + step)] = symbols[np.uint64(earlier + step)]
                continue
            item["spelled_at"] = already_spelled + cursor
            edge, child = item["edge"], item["children"]
            for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
                if graph.rhs[position] >= 0:
                    symbols[cursor] = graph.rhs[position]
                    cursor += 1
                else:
                    stack[depth], starts[depth] = children[child], cursor - offsets[rank]
                    cursor += items[children[child]]["length"]
                    child += 1
                    depth += 1


@inplace_kernel
def list_edges(graph: Graph, chart: Chart, root: int, stack: Ints, edges: Ints) -> int:
    """Write an item's edges in preorder, and return their number."""
    stack[0] = root
    depth, count = 1, 0
    while depth:
        depth -= 1
        item = chart.items[stack[depth]]
        edge = edges[count] = item["edge"]
        count += 1
        for tail in range(graph.tail_offsets[edge + 1] - graph.tail_offsets[edge] - 1, -1, -1):
            stack[depth] = chart.children[item["children"] + tail]
            depth += 1
    return count
