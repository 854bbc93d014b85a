"""Which of the fields after an id are the text, the features and the score.

Moses and cdec keep that order, and append others. Joshua's output-format puts any field anywhere.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
from forestmbr.core.scores import Locate
from forestmbr.formats.lists.candidates import make_list, sentences
from forestmbr.formats.lists.features import list_features
from forestmbr.formats.lists.marks import ALIGNMENT, without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.source import Source, quoted

NOT_MARIAN = "forestmbr=0 "
"""Goes before features that open with F0, which would mark the list as Marian's."""
UNLABELLED = "feature"

_VALUE = r"[-+]?(?:[.\d]++(?:e[-+]?\d++)?|inf(?:inity)?|nan)"
_NUMBER = re.compile(rf"[ \t]*+{_VALUE}[ \t]*+", re.IGNORECASE)
_NUMBERS = re.compile(rf"(?:[ \t]*+{_VALUE}(?![^ \t]))*+[ \t]*+", re.IGNORECASE)
_NAMED = re.compile(
    rf"(?:[ \t]*+(?:[^ \t]+(?:=|[=:][ \t]++))?{_VALUE}(?![^ \t]))++[ \t]*+", re.IGNORECASE
)
_TREE = re.compile(r"[ \t]*+\((?:(?:ROOT|\[?GOAL).*)?\)[ \t]*+")
_EXPECTED = {3: "id ||| text ||| features ||| score", 2: "id ||| text ||| score"}

Column = Sequence[str]


class _Layout(NamedTuple):
    texts: Sequence[Column]
    """Several, if ||| is a word or some field is of no known kind."""
    features: Column | None
    scores: Column | None


def read_lists(source: Source, options: Options, *, width: int) -> Iterator[Candidates]:
    """Read lines with at least ``width`` fields after the id. With 3, ||| can be a word."""
    unwarned = True
    for id, numbers, rows in sentences(source):
        locate = source.locator(numbers)
        texts, fields, totals = _columns(rows, width, locate)
        if "|||" in "".join(texts) and unwarned:
            unwarned = False
            warn(
                f"{source.name}: in sentence {id}, ||| is read as a word; if it opens another "
                "field, give --format joshua, which ends a text there"
            )
        if totals is None:
            options.require_weights(locate(0))
        scores = parse_numbers(totals or ["0"] * len(rows), locate)
        size = 0 if texts == [""] and scores[0] == -math.inf else len(rows)
        yield make_list(
            without_marks(texts[:size]),
            options,
            locate,
            id=id,
            units="tokens",
            kind="derivations",
            scores=scores[:size],
            features=None if fields is None else _features(fields[:size], options, locate),
        )


def _columns(
    rows: list[list[str]], width: int, locate: Locate
) -> tuple[list[str], Column | None, Column | None]:
    """Return each line's text, features and score."""
    alike = len(set(map(len, rows))) == 1
    texts, features, scores = list[str](), list[str](), list[str]()
    for line, part in enumerate([rows] if alike else ([row] for row in rows)):
        found = _layout(list(zip(*part, strict=True)), alike, bars=width > 2)
        features += found.features or ()
        scores += found.scores or ()
        texts += ["|||".join(parts).strip(" \t") for parts in zip(*found.texts, strict=True)]
        sizes = {len(features), len(scores)} - {0}
        if len(part[0]) < width or not found.texts or sizes != {len(texts)}:
            raise InputError(
                f"{locate(line)}: expected {_EXPECTED[width]}, but the last field is "
                f"{quoted(part[0][-1].strip())}; is the line truncated? For other fields, give "
                "--format joshua, --format nematus or --format unscored"
            )
    return texts, features or None, scores or None


def _layout(columns: list[Column], alike: bool, *, bars: bool) -> _Layout:
    if len(columns) == 3 and "=" in columns[1][0] and _NUMBER.fullmatch(columns[2][0]):
        return _Layout(columns[:1], columns[1], columns[2])
    numeric = [at for at, column in enumerate(columns) if _all(_NUMBER, column)]
    named = [at for at, column in enumerate(columns) if _is_named(column)]
    beside = [at for at, column in enumerate(columns) if _is_beside(column, alike)]
    wordy = [at for at in range(len(columns)) if at not in (*numeric, *named, *beside)]
    # Features before a score settle both. Of what follows, only a last field can be the text.
    pairs = [at for at in numeric[::-1] if at > 1 and at - 1 in named]
    pairs += [at for at in numeric if at > 1 and not any(named) and _all(_NUMBERS, columns[at - 1])]
    features: int | None
    score: int | None
    if pairs and (wordy != [pairs[0] + 1] or columns[pairs[0] + 2 :] or 0 not in beside):
        features, score, rest = pairs[0] - 1, pairs[0], list(range(pairs[0] - 1))
    else:
        # Where no field has words, the first is a text that looks like something else.
        features = max((at for at in named if at or wordy), default=None)
        score = min((at for at in numeric if at or wordy), default=None)
        rest = [at for at in range(len(columns)) if at not in (features, score)]
    kept = [at for at in rest if at not in beside] or rest[:1]
    texts = [columns[at] for at in kept]
    if len(kept) > 1 and bars:
        texts = columns[kept[0] : kept[-1] + 1] if pairs else []
    elif len(kept) > 1:  # of the source and the text, only the text varies
        texts = [max(texts, key=lambda column: len(set(column)) > 1)]
    return _Layout(texts, *(None if at is None else columns[at] for at in (features, score)))


def _all(pattern: re.Pattern[str], column: Column) -> bool:
    return all(map(pattern.fullmatch, column))


def _is_named(column: Column) -> bool:
    field = next(filter(str.strip, column), "")
    others = _NUMBERS.fullmatch(field) or ALIGNMENT.fullmatch(field)
    return not others and _NAMED.fullmatch(field) is not None


def _is_beside(column: Column, alike: bool) -> bool:
    """Return whether it holds alignments or trees. One space lies between the word ||| and bars."""
    if not "".join(column).strip():
        return alike and column[0] != " "
    return _all(ALIGNMENT, column) or _all(_TREE, column)


def _features(fields: Column, options: Options, locate: Locate) -> Features:
    fields = [field.lstrip(" \t").removeprefix(NOT_MARIAN) for field in fields]
    if fields and _NUMBER.fullmatch(fields[0].partition(" ")[0].partition("\t")[0]):
        weights = options.weights
        if weights and UNLABELLED not in weights and f"{UNLABELLED}_1" not in weights:
            raise InputError(
                f"{locate(0)}: these features have no labels, so give their weights in order, "
                f"as {UNLABELLED}= 0.5 0.25 ..."
            )
        fields = [field and f"{UNLABELLED}= {field}" for field in fields]
    return list_features(fields, locate)
