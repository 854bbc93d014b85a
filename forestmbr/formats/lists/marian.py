"""Marian's n-best lists.

A line is ``id ||| text [||| alignment] [||| WordScores= ...] ||| F0= x ||| total``.
"""

import re
from collections.abc import Iterator

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.units import split_tokens
from forestmbr.formats.lists.candidates import make_list, sentences, with_hints
from forestmbr.formats.lists.features import list_features
from forestmbr.formats.lists.marks import FIGURES, without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.sentences import cut_lists
from forestmbr.formats.scan.source import Source, quoted

_ID = re.compile(r"[-\w./]+")
_MODEL = re.compile(r"F[0-9]+(?:_[0-9]+)?")  # its scorer can append a name that is there already


def read(source: Source, options: Options) -> Iterator[Candidates]:
    lists = (_sentence(source, options, *sentence) for sentence in sentences(source))
    return with_hints(lists, source, options)


def _sentence(
    source: Source, options: Options, id: str, numbers: list[int], rows: list[list[str]]
) -> Candidates:
    locate = source.locator(numbers)
    if not _ID.fullmatch(id):
        raise source.error(numbers[0], f"{quoted(id)} is not an id; cut off any log's prefix")
    texts, lengths = [], []
    for number, row in zip(numbers, rows, strict=True):
        if len(row) < 3 or "F0=" not in row[-2]:
            raise source.error(number, "expected id ||| text ||| F0= score ||| total")
        text = row[:-2]
        if len(text) > 1 and "WordScores=" in text[-1]:
            lengths.append(len(split_tokens(text.pop().partition("=")[2])))
        if len(text) > 1 and text[-1] != " " and FIGURES.fullmatch(text[-1]):
            text.pop()
        texts.append("|||".join(text).strip(" \t"))
    # The total may be divided by the length, so it only shows that the line is whole.
    parse_numbers([row[-1] for row in rows], locate)
    features = list_features([row[-2] for row in rows], locate)
    features.check(locate)
    return make_list(
        without_marks(texts),
        options,
        locate,
        id=id,
        units="text",
        kind="derivations",
        # Marian adds up an ensemble's models, by default with weights of 1.
        scores=features.dot({name: 1.0 for name in features.names if _MODEL.fullmatch(name)}),
        lengths=np.array(lengths) if len(lengths) == len(rows) else None,
        features=features,
    )


cut = cut_lists
