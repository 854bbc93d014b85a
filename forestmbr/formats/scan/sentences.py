"""Where each sentence of a file ends, found without parsing it, so that workers can do that.

A format's ``cut`` yields each sentence's first line number and bytes. It runs in the one process
that feeds all the others, so it leaves the bytes undecoded and searches them in C.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from forestmbr.core.errors import InputError
from forestmbr.formats.options import Options
from forestmbr.formats.scan.source import MAX_WHOLE_BYTES, Cut, Source, quoted

# A block is searched with a newline before it: a pattern that opens with a literal is fastest.
_BLANK = re.compile(rb"\s*+")
_SAME_ID = re.compile(rb"\n(?>(.*?)\|\|\|).*+(?:\n\1\|\|\|.*+)*+")


def raw_lines(source: Source) -> Iterator[bytes]:
    """Every line, undecoded and without its LF."""
    for _, block in source.byte_blocks():
        yield from block.removesuffix(b"\n").split(b"\n")


def runs_of_lines(source: Source, size: int, *, count_blank: bool) -> Iterator[Cut]:
    lines, number, total = raw_lines(source), 1, 0
    while True:
        run: list[bytes] = []
        count = 0
        while more := list(islice(lines, size - count)):
            run += more
            count += len(more) if count_blank else sum(map(bool, map(bytes.strip, more)))
        if count < size and not any(map(bytes.strip, run)):
            return
        total += count
        check_divides(size, total, source.name)
        yield Cut(number, b"\n".join([*run, b""]))
        number += len(run)


def cut_records(source: Source, _: Options) -> Iterator[Cut]:
    """Each line that is not blank is a sentence."""
    for number, line in enumerate(raw_lines(source), 1):
        if not _BLANK.fullmatch(line):
            yield Cut(number, line + b"\n")


def cut_at(
    source: Source, starts: Callable[[bytes], Iterable[int]], filler: re.Pattern[bytes] = _BLANK
) -> Iterator[Cut]:
    """Cut after each of the newlines whose offsets ``starts`` finds, in one block after another."""
    line, pending = 1, bytearray()
    for _, block in source.byte_blocks():
        done = 0
        for start in starts(b"\n" + block):
            data = b"".join([pending, block[done:start]])
            if not filler.fullmatch(data):
                yield Cut(line, data)
            line, pending, done = line + data.count(b"\n"), bytearray(), start
        pending += block[done:]
        if len(pending) > MAX_WHOLE_BYTES:
            raise source.error(line, f"a sentence may take at most {MAX_WHOLE_BYTES:,} bytes")
    if not filler.fullmatch(pending):
        yield Cut(line, bytes(pending))


def cut_by_id(source: Source, pattern: re.Pattern[bytes]) -> Iterator[Cut]:
    """Cut where the id changes. A line without one stays with the sentence before it."""
    current = None

    def starts(block: bytes) -> Iterator[int]:
        nonlocal current
        for run in pattern.finditer(block):
            previous, current = current, run[1].strip()
            if previous not in (None, current):
                yield run.start()

    for cut in cut_at(source, starts):
        head = cut.data.lstrip().partition(b"\n")[0]
        found = pattern.match(b"\n" + head)
        yield cut._replace(id=found[1].strip().decode(errors="replace")) if found else cut


def cut_lists(source: Source, _: Options) -> Iterator[Cut]:
    """Cut ``id ||| ...`` lines. No id may return; a range of them is kept, for flat memory."""
    counted, others = range(0), set()
    for cut in cut_by_id(source, _SAME_ID):
        if cut.id is not None:
            number = int(cut.id) if re.fullmatch("0|[1-9][0-9]{0,17}", cut.id) else -1
            if number in counted or cut.id in others:
                raise source.error(cut.line, repeated_id(cut.id))
            if number >= 0 and (not counted or number == counted.stop):
                counted = range(counted.start if counted else number, number + 1)
            else:
                others.add(cut.id)
        yield cut


def repeated_id(id: str) -> str:
    return (
        f"sentence {quoted(id)} appears again after others; "
        "group its lines, as sort -s -n -k1,1 does"
    )


def lines_per_sentence(options: Options) -> int:
    if options.num_candidates is None:
        raise InputError("this format has no sentence ids; give the lines for each with -n N")
    return options.num_candidates


def check_divides(size: int, total: int, name: str) -> None:
    if total % size:
        raise InputError(
            f"{name}: {size:,} candidates a sentence (-n) do not divide its {total:,} lines"
        )
