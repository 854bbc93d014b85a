"""Deciding on a lattice whose subwords make too many words to join.

A wide beam can find long runs without spaces, which recombine into countless unlikely words.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from forestmbr.core.errors import JoinLimitError, warn

Result = TypeVar("Result")

_THRESHOLDS = 1e-6, 1e-5, 1e-4
_MOST_LOST = 0.05


def pruning_to_join(work: Callable[[Any], Result], evidence: Any) -> Result:
    """Return ``work(evidence)``. Past the limit on joining, try again without the rarest edges."""
    try:
        return work(evidence)
    except JoinLimitError:
        from forestmbr.core.forest import Forest
        from forestmbr.inference.inside_outside import inside_outside
        from forestmbr.inference.pruning import prune

        if not isinstance(evidence, Forest):
            raise
        whole, size = inside_outside(evidence).log_z, evidence.num_edges
        for threshold in _THRESHOLDS:
            pruned = prune(evidence, threshold)
            lost = abs(math.expm1(inside_outside(pruned).log_z - whole))
            if lost > _MOST_LOST or pruned.num_edges == size:
                continue
            size, names = pruned.num_edges, dict.fromkeys([*pruned.approximations, "evidence"])
            with contextlib.suppress(JoinLimitError):
                result = work(replace(pruned, approximations=tuple(names)))
                warn(
                    f"forest {evidence.id}: its subwords make too many words, so edges with a "
                    f"posterior under {threshold:g} are left out, {lost:.2%} of the probability"
                )
                return result
        raise
