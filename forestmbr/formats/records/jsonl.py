"""Records in JSON: an object on each line, or an array of them."""

import contextlib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.formats.keys import Key
from forestmbr.formats.options import Options
from forestmbr.formats.records.mapping import Fields, Row
from forestmbr.formats.records.sentences import of_record
from forestmbr.formats.scan.json_values import (
    is_list_of,
    json_object,
    json_records,
    only_record,
    parse_json,
)
from forestmbr.formats.scan.sentences import cut_records, raw_lines
from forestmbr.formats.scan.source import BLANKS, NOT_UTF8, Source

_DOCUMENT = re.compile(rb'\s*+(?:\[\s*+[{\[\]"]|\{[ \t\r]*+\n\s*+")')
_SPACE = re.compile(r"\s*")


def read(source: Source, options: Options) -> Iterator[Candidates]:
    return json_records(source, lambda record, position: of_record(record, position, options))


cut = cut_records


def key(source: Source, options: Options) -> Key | None:
    fields = Fields(options)
    id = fields.spelled_id(fields.value(only_record(source), "id"))
    return None if id is None else Key(id)


def rows(source: Source, options: Options) -> Iterator[Row] | None:
    """Return the file's rows, or None if each line lists its samples.

    Such a line is a sentence, whatever its id.
    """
    if options.requests is not None:
        return records(source)
    if _is_document(source):
        return _apart(_of_document(source), Fields(options))
    fields, has_rows = Fields(options), False
    for line in source.first_lines():
        with contextlib.suppress(InputError, UnicodeError):  # reading names it
            record = json_object(line.decode().strip(BLANKS), "")
            samples = record.get(fields.names["samples"])
            if not is_list_of(samples, str, type(None)):
                has_rows = has_rows or fields.samples(record) not in (None, [])
            elif samples and None not in samples:
                return None
    return records(source) if has_rows else None


def _apart(rows: Iterator[Row], fields: Fields) -> Iterator[Row]:
    """Keep the records of an array that list their samples apart, as such lines are."""
    ids = set()
    for row in rows:
        id = str(row.record.get(fields.names["id"]))
        lists = _are_texts(row.record.get(fields.names["samples"]))
        yield row._replace(alone=lists and id in ids)
        ids.add(id)


def records(source: Source) -> Iterator[Row]:
    if _is_document(source):
        yield from _of_document(source)
        return
    for number, line in enumerate(raw_lines(source), 1):
        place = source.place(number)
        try:
            if text := line.decode().strip(BLANKS):
                yield Row(place, json_object(text, place))
        except UnicodeDecodeError:
            yield Row(place, {}, f"{place}: {NOT_UTF8}")
        except InputError as error:
            yield Row(place, {}, str(error))


def _is_document(source: Source) -> bool:
    return _DOCUMENT.match(source.head.removeprefix(BOM_UTF8)) is not None


def _are_texts(value: object) -> bool:
    """Return whether it is a bare list of one sentence's samples."""
    return bool(value) and is_list_of(value, str)


def _of_document(source: Source) -> Iterator[Row]:
    """Read arrays of records, or records that span lines. The whole text is held."""
    text, start, count = "\n".join(block for _, block in source.blocks()), 0, 0
    while (start := _SPACE.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"bad JSON at column {error.colno} ({error.msg})"
            raise source.error(error.lineno, cause) from None
        except (RecursionError, ValueError):
            end = len(text)  # parsing names it
        value, start = parse_json(text[start:end], source.name), end
        for each in value if isinstance(value, list) and not _are_texts(value) else [value]:
            record, count = {"samples": each} if is_list_of(each, str) else each, count + 1
            place = f"{source.name}, record {count}"
            whole = isinstance(record, dict)
            yield Row(place, record) if whole else Row(place, {}, f"{place}: expected an object")
