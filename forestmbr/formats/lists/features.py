"""The features of a short list, whose lines mostly differ only in their numbers."""

import contextlib
import functools
import re
from collections.abc import Sequence

import numpy as np

from forestmbr.core.features import Features
from forestmbr.core.scores import Locate
from forestmbr.formats.scan.feature_fields import parse_features

_VALUE = re.compile(r"(?<=[= ])([-0-9][-+.0-9e]*+)(?=[ \n])")
_MOST_CHARACTERS = 4096  # beyond this, the general parser's fixed cost has paid off


def list_features(fields: Sequence[str], locate: Locate) -> Features:
    """Return what `parse_features` does. Lines that have the same names are parsed only once."""
    if fields and len(text := "\n".join([*fields, ""])) <= _MOST_CHARACTERS:
        parts = _VALUE.split(text)
        *lines, _ = "0".join(parts[::2]).split("\n")
        if len(set(lines)) == 1:
            with contextlib.suppress(ValueError):  # the general parser names the fault
                names, values = _names(lines[0], len(lines)), list(map(float, parts[1::2]))
                if len(values) == len(names.values):
                    ragged = names.offsets.copy(), names.ids.copy()
                    return Features(names.names, *ragged, np.array(values))
    return parse_features(fields, locate)


@functools.lru_cache(256)
def _names(line: str, count: int) -> Features:
    return parse_features([line] * count, str)
