"""Nematus's n-best lists: ``id ||| text ||| cost``, and with -p each word's probability."""

from collections.abc import Iterator

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.formats.lists.candidates import (
    make_list,
    model_lengths,
    sentences,
    undivided,
    with_hints,
)
from forestmbr.formats.lists.marks import FIGURES, without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.sentences import cut_lists
from forestmbr.formats.scan.source import Source


def read(source: Source, options: Options) -> Iterator[Candidates]:
    return with_hints(_lists(source, options), source, options)


def _lists(source: Source, options: Options) -> Iterator[Candidates]:
    for id, numbers, found in sentences(source):
        locate, rows = source.locator(numbers), found
        if len(rows[0]) > 2:
            rows = [row[:-1] if _has_probabilities(row) else row for row in rows]
        costs = parse_numbers([row[-1] for row in rows], locate)
        for entry, (row, cost) in enumerate(zip(rows, costs, strict=True)):
            if len(row) < 2 or cost < 0:
                raise InputError(
                    f"{locate(entry)}: expected id ||| text ||| cost, with a cost of 0 or more; "
                    "if these are scores, where higher is better, give --format joshua"
                )
        if options.length_penalty is None:
            raise InputError(
                "the file does not say whether Nematus divided its costs by length; "
                "give --length-penalty 1 if it did, and 0 if not; or if these are scores, where "
                "higher is better, give --format joshua"
            )
        texts = without_marks(["|||".join(row[:-1]).strip(" \t") for row in rows])
        lengths = model_lengths(texts)
        scores = undivided(-costs, lengths, options.length_penalty)
        yield make_list(
            texts,
            options,
            locate,
            id=id,
            units="text",
            kind="derivations",
            scores=scores,
            lengths=lengths,
        )


def _has_probabilities(row: list[str]) -> bool:
    return len(row) > 2 and all(field.strip() and FIGURES.fullmatch(field) for field in row[-2:])


cut = cut_lists
