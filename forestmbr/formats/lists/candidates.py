"""What the readers of candidate lists share."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import warn
from forestmbr.core.features import Features
from forestmbr.core.kinds import Kind
from forestmbr.core.scores import Locate, checked_scores
from forestmbr.core.units import Units, split_tokens
from forestmbr.formats.options import Options
from forestmbr.formats.scan.sentences import check_divides, lines_per_sentence, repeated_id
from forestmbr.formats.scan.source import Source, quoted

Item = TypeVar("Item")

_LOGGED = re.compile(r"(?:\]|[ \t]:|translation.*:)[ \t]*+\d++$")


def make_list(
    texts: Sequence[str] | Sequence[Sequence[str]],
    options: Options,
    locate: Locate,
    *,
    id: str,
    units: Units,
    kind: Kind,
    scores: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    features: Features | None = None,
    source: str | None = None,
    fields: Mapping[str, Any] | None = None,
) -> Candidates:
    """Candidates in the format's own ``units`` and ``kind``, unless the options name others."""
    if scores is None and not texts:
        scores = ()
    candidates = Candidates(
        texts,
        scores=None if scores is None else checked_scores(scores, locate),
        counts=counts,
        lengths=lengths,
        kind=options.kind or kind,
        units=options.units or units,
        source=source,
        fields=fields,
        id=id,
    )
    if features is not None and features.names:
        features.check(locate)
        candidates.features = features
    return candidates


def sentences(source: Source) -> Iterator[tuple[str, list[int], list[list[str]]]]:
    """Group ``id ||| ...`` lines: each id, its line numbers, and each line's other fields."""
    seen = set()
    lines = ((number, line.split("|||")) for number, line in source.lines())
    for id, group in groupby(lines, lambda line: line[1][0].strip(" \t")):
        numbers, rows = zip(*group, strict=True)
        if 1 in (widths := list(map(len, rows))):
            cause = f"expected id ||| text ||| ..., not {quoted(id)}"
            raise source.error(numbers[widths.index(1)], cause)
        if not id.isdecimal() and _LOGGED.search(id):
            raise source.error(numbers[0], f"{quoted(id)} is not an id; cut off the log's prefix")
        if id in seen:
            raise source.error(numbers[0], repeated_id(id))
        seen.add(id)
        yield id, list(numbers), [row[1:] for row in rows]


def batches(items: Iterable[Item], options: Options, name: str) -> Iterator[list[Item]]:
    """The lines of each sentence, in a file that has no sentence ids."""
    size, total, remaining = lines_per_sentence(options), 0, iter(items)
    while batch := list(islice(remaining, size)):
        total += len(batch)
        check_divides(size, total, name)
        yield batch


def length_penalty(source: Source, options: Options, toolkit: str) -> float:
    """The given exponent, or else 1, the default of fairseq, Sockeye and CTranslate2."""
    if options.length_penalty is not None:
        return options.length_penalty
    warn(
        f"{source.name}: the file does not say how its scores were divided by length; assuming "
        f"{toolkit}'s default, --length-penalty 1 (0 means not at all), and that no subwords "
        "have been joined"
    )
    return 1.0


def model_lengths(texts: Sequence[str]) -> Floats:
    """Tokens plus the end symbol. It is right only while the subwords are still apart."""
    return np.array([len(split_tokens(text)) + 1 for text in texts], np.float64)


def undivided(scores: ArrayLike, lengths: Floats, penalty: float) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(scores, np.float64) * lengths**penalty


def has_repeats(texts: Sequence[str], scores: Iterable[object]) -> bool:
    """Return whether two entries have the same text and score.

    A beam never holds one token sequence twice, so that means sampling.
    """
    entries = [entry for entry in zip(texts, scores, strict=True) if entry[0]]
    return len(set(entries)) < len(entries)


def with_hints(
    lists: Iterable[Candidates], source: Source, options: Options
) -> Iterator[Candidates]:
    """Pass a neural toolkit's lists on, and warn once of each option that they seem to need."""
    of_samples, of_subwords = options.kind is None, options.units is None
    for item in lists:
        scores = item.scores if item.kind != "samples" else None
        if of_samples and scores is not None and has_repeats(item.texts, scores.tolist()):
            of_samples = False
            warn(
                f"{source.name}: sentence {item.id} repeats an entry; if these are samples, give "
                "--kind samples, or their probability counts twice"
            )
        if of_subwords and any("@@ " in text or "▁" in text for text in item.texts):
            of_subwords = False
            scheme = "sentencepiece" if "▁" in "".join(item.texts) else "bpe"
            warn(f"{source.name}: the texts seem to be subwords; --units {scheme} joins them")
        yield item
