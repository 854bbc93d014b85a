"""PLF's named features: cdec's ``{'name': value, ...}`` and Moses's ``score, name=value, ...``."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from forestmbr.core.arrays import Bools, Longs, offsets_of, row_of_each
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.scores import Locate
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.scan.numbers import parse_indices, parse_numbers
from forestmbr.formats.scan.source import quoted

LITERAL = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_PAIR = re.compile(rf"u?({LITERAL})\s*+:\s*+([^,}}\s]++)\s*+(?:,\s*+|(?=\}}))")
_TABLE = re.compile(
    rf"\s*+(\{{\s*+(?:{_PAIR.pattern})*+\}})\s*+(?:,\s*+(?P<distance>\w++))?[,\s]*+"
)


def dense_name(position: int, weights: Mapping[str, float] | None) -> str:
    """Name an arc's unnamed score: as cdec does, if the weights do."""
    of_cdec = weights is not None and "Feature_0" in weights and "lattice_1" not in weights
    return f"Feature_{position}" if of_cdec else f"lattice_{position + 1}"


def named_features(
    texts: Sequence[str],
    unquoted: Callable[[str], str],
    weights: Mapping[str, float] | None,
    locate: Locate,
) -> tuple[Features, Bools, Longs]:
    """Return the arcs' features, which of the values are not sparse, and the distances."""
    rows, distances, dense = list[list[tuple[str, str]]](), list[str](), list[bool]()
    for arc, text in enumerate(texts):
        if "{" not in text:
            items = [item.strip() for item in text.strip(" \t,").split(",")]
            distances.append(items.pop() if items[1:] and "=" not in items[-1] else "1")
            parts = enumerate(item.rpartition("=") for item in items)
            rows.append([(p[0].strip() or dense_name(n, weights), p[2]) for n, p in parts])
            dense += ["=" not in item for item in items]
        elif table := _TABLE.fullmatch(text):
            distances.append(table["distance"] or "1")
            rows.append([(unquoted(name), value) for name, value in _PAIR.findall(table[1])])
            dense += [True] * len(rows[-1])
        else:
            cause = f"expected {{'name': value, ...}} and a distance, not {quoted(text)}"
            raise InputError(f"{locate(arc)}: {cause}")
    names, offsets = Vocabulary[str](), offsets_of(list(map(len, rows)))
    ids, owners = names.encode([[name for name, _ in row] for row in rows])[1], row_of_each(offsets)
    numbers = [value for row in rows for _, value in row]
    values = parse_numbers(numbers, lambda entry: locate(int(owners[entry])))
    features = Features(tuple(names), offsets, ids, values)
    return features, np.array(dense, np.bool_), parse_indices(distances, locate)
