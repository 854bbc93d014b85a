"""Writing forests and lists to a file, a folder or standard output."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from forestmbr.core.candidates import Candidates, keeping_times
from forestmbr.core.errors import InputError, check_choice, warn
from forestmbr.core.files import check_outputs, writing
from forestmbr.core.forest import Forest
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.catalog import WRITABLE, Format
from forestmbr.formats.options import PathLike
from forestmbr.formats.scan.source import quoted

_NOT_IN_A_NAME = re.compile(r"^\.|[/\\:]")  # HTK's ids are paths


def write(
    items: Forest | Candidates | Iterable[Forest | Candidates],
    path: PathLike,
    *,
    format: str | None = None,
    symbols: PathLike | None = None,
) -> None:
    """Write forests and lists. A file takes its name only once it is complete.

    The format follows the file's suffix unless it is named, and ``.gz``, ``.bz2``, ``.xz`` or
    ``.zst`` after that compresses. A folder, which is made if ``path`` ends with a slash, gets one
    file for each sentence, named by its id. ``"-"`` is standard output. ``symbols`` is where to
    write the symbol table of OpenFst or Kaldi text.
    """
    name = os.fspath(path)
    row = format_for(name, format)
    given = [items] if isinstance(items, Forest | Candidates) else items
    sentences = (_writable(item, row) for item in given)
    if symbols is not None and "symbols" not in row.options:
        raise InputError(f"the format {row.name} has no symbol table to write")
    check_outputs({"output": name, "symbol table": None if symbols is None else os.fspath(symbols)})
    table = Vocabulary[str]()
    emit = row.module.write if symbols is None else partial(row.module.write, symbols=table)
    try:
        if _is_folder(name):
            for item, file in _named_files(sentences, Path(name), row.suffixes[0]):
                with writing(file) as stream:
                    emit([item], stream)
        else:
            with writing(name) as stream:
                emit(_at_most_one(sentences, row), stream)
        if symbols is not None:
            with writing(symbols) as stream:
                row.module.write_symbols(table, stream)
    except UnicodeEncodeError as error:
        raise InputError(f"{name}: {error.object[error.start]!r} has no UTF-8 form") from None


def _writable(item: Forest | Candidates, row: Format) -> Forest | Candidates:
    if getattr(item, "timings", None) is None:
        return item
    warn("CTM's confidences and channels are not written, and its times only where lattices' are")
    return item if row.name == "nbest" else keeping_times(item)


def format_for(path: str, format: str | None) -> Format:
    if format is not None:
        check_choice("the format to write", format, WRITABLE)
        return WRITABLE[format]
    if path == "-" or _is_folder(path):
        return WRITABLE["native"]
    for suffix in reversed(Path(path).suffixes):
        for row in WRITABLE.values():
            if suffix in row.suffixes:
                return row
    known = ", ".join(row.suffixes[0] for row in WRITABLE.values())
    raise InputError(f"{path}: end the name with one of {known}, or name the format with --to")


def _is_folder(path: str) -> bool:
    return path != "-" and (path.endswith(("/", os.sep)) or Path(path).is_dir())


def _at_most_one(
    items: Iterable[Forest | Candidates], row: Format
) -> Iterator[Forest | Candidates]:
    for position, item in enumerate(items):
        if position and row.single:
            raise InputError(
                f"the format {row.name} holds one sentence a file; write to a folder, as in -o out/"
            )
        yield item


def _named_files(
    items: Iterable[Forest | Candidates], folder: Path, suffix: str
) -> Iterator[tuple[Forest | Candidates, Path]]:
    folder.mkdir(exist_ok=True)
    written = set()
    for item in items:
        name = _NOT_IN_A_NAME.sub("_", item.id)
        if not name or not name.isprintable():
            raise InputError(f"{folder}: the id {quoted(item.id)} cannot name a file")
        if name in written:
            raise InputError(f"{folder}: two sentences have the id {quoted(name)}")
        written.add(name)
        yield item, folder / (name + suffix)
