"""Climbing through the recombinations of some texts, by taking detours while the gain rises."""

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.decision import TIE
from forestmbr.decoding.search.detour_gains import Guide
from forestmbr.inference.align.alignment import Detours, Path, take_detours

_MOST_ROUNDS = 12
_ALWAYS_KEPT = 8


def climb(guide: Guide, path: Path) -> Path:
    """Take many good detours in each round, so that a long text needs few rounds.

    Detours that lose most are not scored again, since few of them ever come to gain.
    """
    best, gain, cautious = path, -np.inf, None
    poor = np.full(len(guide.alignment.symbols), -1)  # where the poor detour from a place stops
    for _ in range(_MOST_ROUNDS):
        detours = guide.alignment.detours(path)
        detours = detours[poor[detours[:, 2]] != detours[:, 3]]
        gains = guide.gains(path, detours)
        if gains[0] <= gain + TIE:  # the detours got in each other's way
            if cautious is None:
                break
            path, cautious = cautious, None
            continue
        best, gain = path, gains[0]
        good = detours[compatible(detours, gains - gain)]
        if len(good) == 0:
            break
        worst = gains.argsort()[: max(len(gains) * 3 // 4 - _ALWAYS_KEPT, 0)]
        worst = worst[gains[worst] < gain]
        poor[detours[worst, 2]] = detours[worst, 3]
        cautious = take_detours(path, good[:1]) if len(good) > 1 else None
        count = 1 if cautious is None else guide.running_gains(path, good).argmax() + 1
        path = take_detours(path, good[:count])
    return best


def compatible(detours: Detours, rises: Floats) -> Longs:
    """Return the detours that raise the gain, best first, less those that overlap a better one."""
    (rising,) = (rises > TIE).nonzero()
    if len(rising) < 2:
        return rising
    rows = rising[(-rises[rising]).argsort(kind="stable")]
    taken, kept = bytearray(int(detours[:, 1].max()) + 1), []
    for row, (leave, rejoin) in zip(rows.tolist(), detours[rows, :2].tolist(), strict=True):
        rejoin = max(rejoin, leave + 1)  # from a path without pieces, every detour is the whole
        if taken.find(1, leave, rejoin) < 0:
            taken[leave:rejoin] = b"\1" * (rejoin - leave)
            kept.append(row)
    return np.array(kept, np.int64)
