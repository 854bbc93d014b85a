"""The n-best lists of Moses and cdec: ``id ||| text ||| features ||| score``."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.formats.lists.candidates import make_list, sentences
from forestmbr.formats.lists.features import list_features
from forestmbr.formats.options import Options
from forestmbr.formats.scan.feature_fields import check_feature_name
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.sentences import cut_lists
from forestmbr.formats.scan.source import Source, quoted

# Moses can append a segmentation (0-1=0-2) and a word alignment (0-0) after the score.
_ALIGNMENT = re.compile(r"[ \t]*(?:\d+[-=][-=,\d \t]*)?")
# Features that open with F0 mark a list as Marian's, whose last field is not taken as the score.
_NOT_MARIAN = "forestmbr=0 "


def read(source: Source, options: Options) -> Iterator[Candidates]:
    for id, numbers, rows in sentences(source):
        for number, row in zip(numbers, rows, strict=True):
            while row and _ALIGNMENT.fullmatch(row[-1]):
                row.pop()
            if len(row) < 3:
                raise source.error(number, "expected id ||| text ||| features ||| score")
        locate = source.locator(numbers)
        # Counting from the right lets ||| be a word.
        texts = ["|||".join(row[:-2]).strip(" \t") for row in rows]
        scores = parse_numbers([row[-1] for row in rows], locate)
        fields = [row[-2].lstrip(" \t").removeprefix(_NOT_MARIAN) for row in rows]
        size = 0 if texts == [""] and scores[0] == -math.inf else len(rows)
        yield make_list(
            texts[:size],
            options,
            locate,
            id=id,
            units="tokens",
            kind="derivations",
            scores=scores[:size],
            features=list_features(fields[:size], locate),
        )


def write(items: Iterable[Forest | Candidates], stream: IO[bytes]) -> None:
    """Write n-best lists. A list without entries keeps its place as one impossible entry."""
    for item in items:
        if isinstance(item, Forest):
            raise InputError(
                f"forest {item.id} is not a list; convert its best derivations with -k"
            )
        # The reader adds up the probabilities of equal texts, whatever kind of list this is.
        scores = item.log_weights()
        lines = [
            _line(item.id, text, item.features.row(entry) if item.features else {}, score)
            for entry, (text, score) in enumerate(zip(item.texts, scores.tolist(), strict=True))
        ]
        stream.write("\n".join([*(lines or [_line(item.id, "", {}, -math.inf)]), ""]).encode())


def feature_field(features: Mapping[str, float]) -> str:
    """Spell an entry's features. Numbers have 12 significant digits."""
    for name in features:
        check_feature_name(name, "nbest")
    pairs = " ".join(f"{name}={value:.12g}" for name, value in features.items())
    return _NOT_MARIAN + pairs if pairs.startswith("F0=") else pairs


def _line(id: str, text: str, features: Mapping[str, float], score: float) -> str:
    for what, value in (("id", id), ("text", text)):
        if "\n" in value or "\r" in value or (what == "id" and "|||" in value):
            raise InputError(f"an n-best list cannot carry the {what} {quoted(value)}")
    if "|||" in text:
        warn(f"sentence {id}: a text holds |||, which only forestmbr will read back as a word")
    return f"{id} ||| {text} ||| {feature_field(features)} ||| {score:.12g}"


cut = cut_lists
