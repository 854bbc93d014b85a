"""Samples as ``id ||| text``, such as an n-best list that was cut to two fields."""

from collections.abc import Iterator

from forestmbr.core.candidates import Candidates
from forestmbr.formats.lists.candidates import make_list, sentences
from forestmbr.formats.lists.marks import ALIGNMENT, without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.sentences import cut_lists
from forestmbr.formats.scan.source import Source


def read(source: Source, options: Options) -> Iterator[Candidates]:
    for id, numbers, rows in sentences(source):
        for number, row in zip(numbers, rows, strict=True):
            if not id or (len(row) > 1 and not all(map(ALIGNMENT.fullmatch, row[1:]))):
                raise source.error(number, "expected id ||| text, and no further field")
        texts = without_marks([row[0].strip(" \t") for row in rows])
        locate = source.locator(numbers)
        yield make_list(texts, options, locate, id=id, units="text", kind="samples")


cut = cut_lists
