"""Files of feature weights."""

import re

from forestmbr.core.arrays import row_of_each
from forestmbr.core.errors import InputError
from forestmbr.core.units import split_tokens
from forestmbr.formats.options import PathLike
from forestmbr.formats.scan.feature_fields import parse_features
from forestmbr.formats.scan.source import open_source, quoted

_COMMENT = re.compile(r"(^|[ \t])#.*")
_SECTION = re.compile(r"\[[-\w]+\]")


def read_weights(path: PathLike) -> dict[str, float]:
    """Read lines of ``name value``, or of Moses's ``name= value ...``. ``#`` opens a comment.

    Of a ``moses.ini``, only the section ``[weight]`` is read.
    """
    numbers, fields, section = [], [], "[weight]"
    with open_source(path) as source:
        for number, line in source.lines():
            tokens = split_tokens(_COMMENT.sub("", line))
            if len(tokens) == 1 and _SECTION.fullmatch(tokens[0]):
                section, tokens = tokens[0], []
            if section != "[weight]":
                continue
            if len(tokens) == 2 and tokens[0][-1] not in "=:" and "=" not in tokens[1]:
                tokens[0] += "="
            elif len(tokens) > 2 and tokens[1] == "=":
                tokens[:2] = [tokens[0] + "="]
            elif tokens and "=" not in tokens[0] and tokens[0][-1] != ":":
                raise source.error(number, f"expected a name and a weight, not {quoted(line)}")
            numbers.append(number)
            fields.append(" ".join(tokens))
    locate = source.locator(numbers)
    found = parse_features(fields, locate)
    found.check(locate)
    weights: dict[str, float] = {}
    columns = row_of_each(found.offsets).tolist(), found.ids.tolist(), found.values.tolist()
    for row, id, weight in zip(*columns, strict=True):
        if weights.setdefault(found.names[id], weight) != weight:
            raise InputError(f"{locate(row)}: {found.names[id]!r} already has another weight")
    if not weights:
        raise InputError(f"{source.name}: there are no weights in this file")
    return weights
