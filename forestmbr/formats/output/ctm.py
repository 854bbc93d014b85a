"""NIST's CTM: a line for each word, as ``recording channel start duration word confidence``."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from forestmbr.core.errors import InputError
from forestmbr.core.files import COMPRESSED
from forestmbr.core.units import split_tokens

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision


def is_ctm(output: str) -> bool:
    path = Path(output)
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower() == ".ctm"


def ctm_lines(decision: "Decision") -> str:
    """Spell the chosen words. A decision without confidences gets no column for them."""
    if not (words := split_tokens(decision.text)):
        return ""
    if decision.times is None:
        raise InputError("the choice has no word times, which CTM needs")
    recording = decision.id if decision.recording is None else decision.recording
    for name in recording, decision.channel:
        if name.split() != [name] or name.startswith(";;"):
            raise InputError(f"CTM cannot hold the name {name!r}, which is not one plain word")
    import numpy as np  # not at the top, which --help reads

    # The ends are rounded, not the durations, so that words which touch do not overlap.
    starts, ends = np.fromiter(chain(*decision.times), float).round(3).reshape(-1, 2).T
    columns = [starts.tolist(), (ends - starts).tolist(), words]
    row = f"{recording} {decision.channel}".replace("%", "%%") + " %.3f %.3f %s"
    if decision.confidences:
        columns, row = [*columns, decision.confidences], row + " %.6f"
    return f"{row}\n" * len(words) % tuple(chain.from_iterable(zip(*columns, strict=True)))
