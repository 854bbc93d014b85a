"""Flat text with N lines for each sentence, and optionally a parallel file of log probabilities."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse, islice, zip_longest

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.formats.lists.candidates import batches, make_list
from forestmbr.formats.lists.marks import without_alignments, without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.sentences import check_divides, lines_per_sentence, runs_of_lines
from forestmbr.formats.scan.source import BLANKS, Cut, Source, is_regular, open_source

# As OpenNMT-py, Sockeye and fairseq write a score, and Sockeye an alignment.
_TABBED = re.compile(r"(?:^|\t)-?\d++\.\d[-+e\d]*+(?:\t|$)|\t\d++-\d++ \d[-\d ]*+$")


def read(source: Source, options: Options) -> Iterator[Candidates]:
    if source.cut is not None:
        scores = source.cut.scores
        yield from _parse(source, scores and Source.of(scores, str(options.logprobs)), options)
        return
    _check_counts_first(source, options)
    with contextlib.ExitStack() as stack:
        scored = options.logprobs and stack.enter_context(open_source(options.logprobs))
        yield from _parse(source, scored or None, options)


def cut(source: Source, options: Options) -> Iterator[Cut]:
    _check_counts_first(source, options)
    runs = runs_of_lines(source, lines_per_sentence(options), count_blank=True)
    if options.logprobs is None:
        yield from runs
        return
    with open_source(options.logprobs) as scored:
        values = runs_of_lines(scored, lines_per_sentence(options), count_blank=False)
        for run, scores in zip_longest(runs, values):
            if run is None or scores is None:
                raise _unequal(scored, more=run is None)
            yield run._replace(scores=scores)


def _parse(source: Source, scored: Source | None, options: Options) -> Iterator[Candidates]:
    read = _without_spare_blanks(source.all_lines(), lines_per_sentence(options))
    lines = _paired(read, scored) if scored else ((text, 0, "") for _, text in read)
    warned: set[str] = set()
    for id, batch in enumerate(batches(lines, options, source.name), source.first_sentence):
        raw, numbers, values = zip(*batch, strict=True)
        texts, hints = _unmarked(raw, options)
        for hint in filterfalse(warned.__contains__, hints):
            warned.add(hint)
            warn(f"{source.name}: {hint}")
        locate = (scored or source).locator(numbers)
        yield make_list(
            texts,
            options,
            locate,
            id=(source.cut and source.cut.id) or str(id),
            units="text",
            # Naming the file asks for its use.
            kind="derivations" if scored else "samples",
            scores=parse_numbers(values, locate) if scored else None,
        )


def _without_spare_blanks(lines: Iterator[tuple[int, str]], size: int) -> Iterator[tuple[int, str]]:
    """Leave out the blank lines at the end that are too few to be a sentence."""
    runs = iter(lambda: list(islice(lines, size)), [])
    return chain.from_iterable(
        run for run in runs if len(run) == size or any(line.strip(BLANKS) for _, line in run)
    )


def _unmarked(lines: Sequence[str], options: Options) -> tuple[Sequence[str], list[str]]:
    """Return a sentence's texts, and what to say if a decoder seems to have added to them."""
    joined, hints = "".join(lines), []
    if "\t" in joined and all(_TABBED.search(line) for line in lines if line):
        hints.append(
            "the lines seem to hold a tab and a score or alignment, which is read as text; cut it "
            "out, and give any scores with --logprobs if you want them used"
        )
    if "|" in joined:
        if (bare := without_alignments(lines)) != list(lines):
            hints.append("the lines hold an alignment, segmentation or scores, which are left out")
        if any(lines := bare) and all("|||" in line for line in lines if line):
            hints.append("the lines hold |||, which is read as text; cut out any other fields")
    if "<" in joined and "</s>" in joined and without_marks(list(lines)) != list(lines):
        if options.units not in (None, "text"):
            return without_marks(list(lines)), hints
        hints.append(
            "lines end in </s>, which is read as text; --units tokens, bpe and so on drop it"
        )
    return lines, hints


def _unequal(scored: Source, *, more: bool) -> InputError:
    amount = "more" if more else "fewer"
    return InputError(f"{scored.name} has {amount} log probabilities than there are lines")


def _paired(lines: Iterable[tuple[int, str]], scored: Source) -> Iterator[tuple[str, int, str]]:
    for text, value in zip_longest(lines, scored.lines()):
        if text is None or value is None:
            raise _unequal(scored, more=text is None)
        yield text[1], value[0], value[1]


def _check_counts_first(source: Source, options: Options) -> None:
    """Check the numbers of lines first, if the file can be read twice.

    A wrong count spoils every sentence.
    """
    size = lines_per_sentence(options)
    if not is_regular(source.path):
        return
    with open_source(source.path) as again:
        total = again.count_lines()
    if total % size:
        with open_source(source.path) as again:
            total = sum(1 for _ in _without_spare_blanks(again.all_lines(), size))
    check_divides(size, total, source.name)
    if options.logprobs is not None and is_regular(options.logprobs):
        with open_source(options.logprobs) as scored:
            count = sum(1 for _ in scored.lines())
        if count != total:
            raise InputError(f"it has {total:,} lines, but {scored.name} has {count:,}")
