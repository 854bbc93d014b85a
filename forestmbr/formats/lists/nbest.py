"""The n-best lists of Moses, cdec and Joshua: ``id ||| text ||| features ||| score``."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.formats.lists.layout import NOT_MARIAN, read_lists
from forestmbr.formats.options import Options
from forestmbr.formats.scan.feature_fields import check_feature_name
from forestmbr.formats.scan.sentences import cut_lists
from forestmbr.formats.scan.source import Source, quoted


def read(source: Source, options: Options) -> Iterator[Candidates]:
    return read_lists(source, options, width=3)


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
    return NOT_MARIAN + pairs if pairs.startswith("F0=") else pairs


def _line(id: str, text: str, features: Mapping[str, float], score: float) -> str:
    for what, value in (("id", id), ("text", text)):
        if "\n" in value or "\r" in value or (what == "id" and "|||" in value):
            raise InputError(f"an n-best list cannot carry the {what} {quoted(value)}")
    if "|||" in text:
        warn(f"sentence {id}: a text holds |||, which only forestmbr will read back as a word")
    return f"{id} ||| {text} ||| {feature_field(features)} ||| {score:.12g}"


cut = cut_lists
