"""Joshua's lists, whose ``output-format`` gives the id, then any fields in any order."""

from collections.abc import Iterator

from forestmbr.core.candidates import Candidates
from forestmbr.formats.lists.layout import read_lists
from forestmbr.formats.options import Options
from forestmbr.formats.scan.sentences import cut_lists
from forestmbr.formats.scan.source import Source


def read(source: Source, options: Options) -> Iterator[Candidates]:
    return read_lists(source, options, width=2)


cut = cut_lists
