"""From paths to forests and lists: finds the files, recognises each, and applies the weights."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, check_choice, warn
from forestmbr.core.forest import Forest
from forestmbr.core.kinds import Kind
from forestmbr.core.options import documented, options_of, take
from forestmbr.core.units import Units
from forestmbr.formats.catalog import FORMATS, OBJECTS, PARTICULAR, Format
from forestmbr.formats.numbering import Numbering
from forestmbr.formats.options import K2Weights, NodeTimes, Options, PathLike, PlfScores
from forestmbr.formats.output.ctm import is_ctm
from forestmbr.formats.records.delimited import names_a_field, seems_a_table
from forestmbr.formats.records.mapping import Row
from forestmbr.formats.records.objects import rows_or_items
from forestmbr.formats.records.table import Group, Table
from forestmbr.formats.scan.source import Source, open_source, quoted
from forestmbr.formats.weights import misfit, read_weights, weight_files

_NAME_COLUMNS = "name its columns with --field id=NAME --field samples=NAME"


@documented(Options)
def read(
    paths: PathLike | Iterable[Any],
    *,
    format: str | None = None,
    weights: PathLike | Sequence[PathLike] | Mapping[str, float] | None = None,
    scale: float = 1.0,
    word_reward: float = 0.0,
    units: Units | None = None,
    acceptor: bool | None = None,
    symbols: PathLike | None = None,
    acoustic_scale: float | None = None,
    lm_scale: float | None = None,
    frame_shift: float | None = None,
    node_times: NodeTimes | None = None,
    plf_scores: PlfScores | None = None,
    k2_weights: K2Weights | None = None,
    kind: Kind | None = None,
    num_candidates: int | None = None,
    logprobs: PathLike | None = None,
    field_names: Mapping[str, str] | None = None,
    requests: PathLike | None = None,
    keep_cut_off: bool | None = None,
    length_penalty: float | None = None,
    log_base: float | None = None,
) -> Iterator[Forest | Candidates]:
    """Yield each sentence's forest, lattice or list, reading no further than it needs to.

    ``weights`` may be a file, a list of files or a mapping. ``field_names`` is a mapping, as in
    ``{"samples": "outputs"}``.

    Args:
        paths: Files, which may be compressed; folders, read in numeric order; or ``"-"``. Or
            records: an Arrow table, a data frame, a dataset, dictionaries or a model's responses.
        format: Needed only where the content does not settle it.
    """
    options = checked_options(format, **take(dict(locals()), Options))
    if not isinstance(paths, str | os.PathLike):
        groups, paths = groups_or_items(paths, "the input", options, strict=True)
        if groups is not None:
            return (parsed(group, options) for group in groups)
    return read_files(find_files(paths), format, options)


def checked_options(format: str | None, weights: Any = None, **others: Any) -> Options:
    if format is not None:
        check_choice("format", format, FORMATS)
    mapping = read_weights(weights) if weight_files(weights) else weights
    return Options(weights=mapping, **others)


def count_sentences(paths: Iterable[PathLike], format: str | None) -> int | None:
    """How many sentences there are, if a glance at the first of several files suggests it."""
    files = find_files(paths)
    if len(files) < 2 or not Path(files[0]).is_file():
        return None
    with open_source(files[0]) as source:
        rows = [FORMATS[format]] if format else _matching(source)
    return len(files) if rows and all(row.single for row in rows) else None


def find_files(paths: PathLike | Iterable[PathLike]) -> list[str]:
    files: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        if path != "-" and Path(path).is_dir():
            inside = [p for p in Path(path).iterdir() if p.is_file() and p.name[0] != "."]
            if not inside:
                raise InputError(f"{path}: there are no files in this folder")
            files += map(str, sorted(inside, key=_numeric_order))
        elif path == "-" or Path(path).exists():
            files.append(path)
        else:
            raise FileNotFoundError(f"{path}: no such file or folder")
    return files


def _numeric_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def read_files(
    files: Sequence[str], format: str | None, given: Options
) -> Iterator[Forest | Candidates]:
    check_logprobs(files, given)
    unwarned, numbering = [True], Numbering()
    with Table() as table:
        for path in files:
            with open_source(path) as source:
                row = FORMATS[format] if format else recognise(source, given)
                options = options_for(source.name, row, given, strict=True)
                if not table.takes(source, row, options):
                    yield from (parsed(group, given, unwarned) for group in table.groups())
                    reader = partial(row.module.read, source, options)
                    for item in finished(reader, source.name, options, unwarned):
                        numbering.follow(item.id, source.name, row)
                        yield item
        yield from (parsed(group, given, unwarned) for group in table.groups())


def groups_or_items(
    given: Any, name: str, options: Options, *, strict: bool
) -> tuple[Iterator[Group] | None, Iterable[Any]]:
    """Return the sentences of an object that has records, or else its items."""

    def groups(rows: Iterable[Row], options: Options) -> Iterator[Group]:
        with Table() as table:
            table.add(name, rows, options)
            yield from table.groups()

    rows, items = rows_or_items(given, name)
    if rows is None:
        return None, items
    return groups(rows, options_for(name, OBJECTS, options, strict=strict)), ()


def parsed(group: Group, options: Options, unwarned: list[bool] | None = None) -> Candidates:
    name = group.place.rpartition(", ")[0]
    (item,) = finished(partial(iter, [group.parse(options)]), name, options, unwarned)
    assert isinstance(item, Candidates)
    return item


def check_logprobs(files: Sequence[str], given: Options) -> None:
    if given.logprobs is not None and len(files) > 1:
        raise InputError(f"--logprobs runs parallel to one file, but there are {len(files)}")


def options_for(name: str, row: Format, given: Options, *, strict: bool) -> Options:
    """Return the options that apply to this format. If ``strict``, any other is refused."""
    foreign: dict[str, Any] = {
        key: None
        for key in PARTICULAR
        if key not in row.options and getattr(given, key) is not None
    }
    for key in foreign if strict else ():
        if key not in given.from_settings:
            other = "give --format text" if "num_candidates" in foreign else "name another --format"
            raise InputError(
                f"{name}: {options_of(Options)[key].flag} does not apply to the format "
                f"{row.name}; leave it out, or {other}"
            )
        warn(f"the setting {key} is not used, as it does not apply to the format {row.name}")
    return replace(given, **foreign) if foreign else given


def finished(
    reader: Callable[[], Iterable[Forest | Candidates]],
    name: str,
    options: Options,
    unwarned: list[bool] | None = None,
) -> Iterator[Forest | Candidates]:
    """A reader's items, reweighted. Files that share ``unwarned`` share one warning."""
    unwarned = [True] if unwarned is None else unwarned
    try:
        for item in reader():
            if (mismatch := _weights_mismatch(item, options.weights)) and unwarned:
                warn(f"{name}: {mismatch}")
                unwarned.clear()
            yield _adjusted(item, options)
    except InputError as error:
        if str(error).startswith(name):
            raise
        raise InputError(f"{name}: {error}") from None


def _matching(source: Source) -> list[Format]:
    return [row for row in FORMATS.values() if row.opens(source.head)]


def recognise(source: Source, options: Options) -> Format:
    matching = _matching(source)
    rows = [row for row in matching if not row.yields]
    if options.field_names and "field_names" not in options.from_settings and _is_json(source):
        return FORMATS["jsonl"]  # though its keys may be those of some toolkit
    if options.num_candidates is None:
        if names_a_field(source, options):
            return FORMATS["csv"]
        if is_ctm(source.path) and all(row.name in ("ctm", "openfst", "kaldi") for row in rows):
            return FORMATS["ctm"]  # so that a fault in the first rows is named
        rows = rows or matching
    if any(row.home.startswith("lists.") for row in rows):
        source.check_line_ends()  # or several lines would pass for the fields of one
    if rows == [FORMATS["openfst"]] and FORMATS["k2"].module.is_k2(source):
        return FORMATS["k2"]
    if len(rows) == 1:
        return rows[0]
    if rows:
        names = " or ".join(row.name for row in rows)
        raise InputError(f"{source.name}: this could be {names}; say which with --format")
    if options.num_candidates is not None and source.head:
        if FORMATS["ctm"] in matching:
            warn(f"{source.name}: this seems to be CTM, but with -n each raw line is a candidate")
        elif matching or names_a_field(source, options) or seems_a_table(source):
            warn(
                f"{source.name}: this seems to be a table, but with -n each raw line is a "
                f"candidate; leave out -n and {_NAME_COLUMNS}, or confirm with --format text"
            )
        return FORMATS["text"]
    if not source.head.removeprefix(BOM_UTF8).strip():
        raise InputError(
            f"{source.name}: the file is empty (for an empty FST, give --format openfst)"
        )
    if options.field_names or seems_a_table(source):
        return FORMATS["csv"]  # which names the columns that it has, and the one that it lacks
    barred = b"|||" in source.head
    _, first = next(source.lines(), (0, ""))  # a wrong encoding has its own message
    advice = (
        "if it is a list, cut out the lines of any log, or give --format nbest, joshua or unscored"
        if barred
        else f"name it with --format or, for a table, {_NAME_COLUMNS}"
    )
    raise InputError(
        f"{source.name}: the format is not recognised from its start, {quoted(first)}; {advice}; "
        "or for plain text with N candidates a sentence, give -n N"
    )


def _is_json(source: Source) -> bool:
    return re.match(rb'\s*+\{\s*+"', source.head.removeprefix(BOM_UTF8)) is not None


def _weights_mismatch(item: Forest | Candidates, weights: Mapping[str, float] | None) -> str | None:
    if not weights or not (item.num_edges if isinstance(item, Forest) else len(item)):
        return None
    if item.features is None:
        return f"sentence {item.id} has no features, so the weights are not used"
    return misfit(item.features.names, weights, item.id)


def _adjusted(item: Forest | Candidates, options: Options) -> Forest | Candidates:
    if options.units is not None and isinstance(item, Forest):
        item = replace(item, units=options.units)
    if options.weights is not None and item.features is not None:
        item = item.with_weights(options.weights)
    return item.scaled(options.scale).with_word_reward(options.word_reward)
