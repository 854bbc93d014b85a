"""The systems of a run: what they are called, and the weights that are given for them."""

import math
import re
from collections.abc import Mapping, Sequence

from forestmbr.core.errors import InputError, warn
from forestmbr.core.options import shown
from forestmbr.formats.scan.source import file_id


def system_names(paths: Sequence[str]) -> list[str]:
    """Name files so that the same systems' files for another test set get the same names.

    A name is the file's own, without suffixes. If two are equal, as in a/out.txt and b/out.txt,
    it is the part in which the paths differ.
    """
    names = list(map(file_id, paths))
    if len(set(names)) < len(set(paths)):
        parts = [re.split(r"[/\\.]", path) for path in paths]
        common = set(parts[0]).intersection(*parts)
        differing = (".".join(part for part in own if part not in common) for own in parts)
        names = [name or path for name, path in zip(differing, paths, strict=True)]
    return [f"{name}#{n + 1}" if name in names[:n] else name for n, name in enumerate(names)]


def weights_by_name(
    given: Sequence[float] | Mapping[str, float], names: Sequence[str], *, stored: bool
) -> dict[str, float]:
    """Check weights against the inputs' names. Without any, each record names its own sources."""
    if not isinstance(given, Mapping):
        if not names:
            raise InputError(
                "--system-weights describes --mix, which is not given; "
                "weigh the sources that records name as NAME=WEIGHT"
            )
        if len(given := list(given)) != len(names):
            raise InputError(f"there are {len(names)} files, but {len(given)} system weights")
        given = dict(zip(names, given, strict=True))
    weights = {str(name): float(weight) for name, weight in given.items()}
    used = [weights.get(name, 1.0) for name in names]
    if not all(0 <= weight < math.inf for weight in weights.values()) or (used and not any(used)):
        values = shown(list(weights.values())[:30])
        raise InputError(f"system weights must be finite, not negative and not all 0: {values}")
    strays, unnamed = weights.keys() - names, set(names) - weights.keys()
    if names and (strays or (unnamed and stored)):
        cause = (
            f"the system weights are for {_some(list(weights))}, but the inputs are {_some(names)}"
        )
        if len(unnamed) == len(names):
            raise InputError(f"{cause}; name the files alike, or give the weights in their order")
        warn(cause + "; an input without a weight gets 1" * bool(unnamed))
    return weights


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:30]) + ", ..." * (len(names) > 30)
