"""Rows from any number of files, gathered into sentences by their ids."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.formats.catalog import Format
from forestmbr.formats.options import Options
from forestmbr.formats.records.cells import list_in
from forestmbr.formats.records.jsonl import records
from forestmbr.formats.records.mapping import Fields, Row, plain_sample
from forestmbr.formats.records.responses import CUT_OFF, prompt_of
from forestmbr.formats.records.sentences import of_rows
from forestmbr.formats.records.spill import Spill
from forestmbr.formats.scan.json_values import is_list_of
from forestmbr.formats.scan.source import Source, open_source, quoted

_PATIENCE = 1000  # if this many rows at the start are all bad, a setting is wrong


class Group(NamedTuple):
    """The rows of one sentence, which any process can parse."""

    id: str
    place: str
    data: str
    lists: bool
    """Whether cells of text spell lists."""
    keyed: bool
    """Whether the id is the rows' own, and names a prompt."""

    def parse(self, options: Options) -> Candidates:
        rows = [Row(*values) for values in json.loads(self.data)]
        if self.lists:
            rows = [_with_lists(row, Fields(options)) for row in rows]
        return of_rows(rows, self.id, options)


class Table(ExitStack):
    """Takes rows, and then yields their sentences in the order in which the ids first came."""

    _rows: "_Gathered | None" = None

    @property
    def has_rows(self) -> bool:
        return self._rows is not None

    def takes(self, source: Source, format: Format, options: Options) -> bool:
        """Add a file's rows, if it has any such. Those of one id may be in several files."""
        rows = format.module.rows(source, options) if hasattr(format.module, "rows") else None
        if rows is not None:
            self.add(source.name, rows, options)
        return rows is not None

    def add(self, name: str, rows: Iterable[Row], options: Options) -> None:
        self._rows = self._rows or _Gathered(name, options, self)
        self._rows.add(rows)

    def groups(self) -> Iterator[Group]:
        """Yield the sentences, and begin afresh."""
        if self._rows is not None:
            yield from self._rows.groups()
            self._rows = None
            self.close()


class _Gathered:
    def __init__(self, name: str, options: Options, stack: ExitStack) -> None:
        self._name, self._fields = name, Fields(options)
        self._rows, self._results = stack.enter_context(closing(Spill())), None
        self._seen, self._flaws = Counter[str](), Counter[tuple[str, bool]]()
        self._first_fault = ""
        if options.requests is not None:
            self._results = stack.enter_context(closing(Spill()))
            with open_source(options.requests) as source:
                self._results.add(map(_request, records(source)))
            self._requests = os.fspath(options.requests)

    def add(self, rows: Iterable[Row]) -> None:
        if self._results is None:
            self._rows.add(self._keyed(rows))
        else:
            self._results.add((r.record.get("custom_id") or [r.place], (False, r)) for r in rows)

    def groups(self) -> Iterator[Group]:
        if self._results is not None:
            self._rows.add(self._keyed(self._answered(self._results)))
        seen = self._seen
        repeats = self._rows.count() < seen["rows"]
        # One row to a sentence can only mean lists. Otherwise an answer may just look like one.
        lists = bool(seen["list cells"]) and not (repeats and seen["text cells"])
        self._report(lists=lists, repeats=repeats)
        for position, ((id, *alone), data) in enumerate(self._rows.groups()):
            place, _ = json.JSONDecoder().raw_decode(data, len("[["))
            yield Group(str(position) if id is None else id, place, data, lists, not alone)

    def _keyed(self, rows: Iterable[Row]) -> Iterator[tuple[Any, Row]]:
        """Give each row its sentence's key: the id, and a number too if the row stands alone."""
        seen, running = self._seen, None
        for row in rows:
            seen["rows"] += 1
            try:
                key, single = self._key(row)
                running = key if single else None
            except InputError as error:
                row = row._replace(fault=row.fault or f"{row.place}: {error}")
                self._first_fault = self._first_fault or str(row.fault)
                seen["faults"] += 1
                if seen["faults"] == seen["rows"] == _PATIENCE:
                    raise InputError(self._first_fault) from None
                key = self._key_of_broken(row) or running or (None, seen["rows"])
            yield key, row

    def _key(self, row: Row) -> tuple[tuple[Any, ...], bool]:
        """Return a row's key and whether it is one sample, and count what it holds."""
        fields, record, seen = self._fields, row.record, self._seen
        if row.fault is not None:
            raise InputError(row.fault)
        samples = fields.samples(record)
        single = isinstance(samples, str)
        if isinstance(samples, str):
            if row.textual and samples:
                single = not is_list_of(list_in(samples), str, type(None))
                seen["text cells" if single else "list cells"] += 1
        else:
            seen["lists"] += len(samples or ()) > 1
            for sample in [plain_sample(None)] if samples is None else samples:
                if sample.flaw is not None:
                    self._flaws[sample.flaw, fields.keeps(sample)] += 1
        id = fields.id(record, needed=single and bool(samples))
        if row.textual and id == "":
            raise InputError(f"{fields.id_name(record)!r} is empty")
        # A server's ids name no prompt, and may come again in another run.
        of_server = not single and "id" not in fields.renamed and _is_bare_response(record, fields)
        return (id, seen["rows"]) if id is None or of_server or row.alone else (id,), single

    def _key_of_broken(self, row: Row) -> tuple[str] | None:

        try:
            id = self._fields.id(row.record)
        except InputError:
            return None
        return (id,) if id else None

    def _answered(self, results: Spill) -> Iterator[Row]:
        """Yield the results in the order of their requests, each with its prompt."""
        for id, data in results.groups():
            found = [(is_request, Row(*values)) for is_request, values in json.loads(data)]
            (is_request, first), *others = found
            if not is_request:
                cause = f"{self._requests} has no request with this line's custom_id"
                yield first._replace(fault=first.fault or f"{first.place}: {cause}")
                continue
            absent = {"custom_id": id, "response": None, "error": {"message": "it has no result"}}
            for is_request, row in others or [(False, Row(first.place, absent))]:
                if is_request:
                    raise InputError(f"{row.place}: another request has the id {quoted(id)}")
                yield row._replace(record=row.record | first.record)

    def _report(self, *, lists: bool, repeats: bool) -> None:
        name, seen, flaws = self._name, self._seen, self._flaws
        if dropped := [f"{n:,} {flaw}" for (flaw, kept), n in sorted(flaws.items()) if not kept]:
            advice = "; --keep-cut-off keeps those that are cut off" * ((CUT_OFF, False) in flaws)
            advice *= (CUT_OFF, True) not in flaws
            warn(f"{name}: dropped samples: {', '.join(dropped)}{advice}")
        if cut := flaws[CUT_OFF, True]:
            warn(f"{name}: samples that are kept, although they are cut off: {cut:,}")
        if lists and repeats:
            warn(
                f"{name}: each cell of {self._fields.names['samples']!r} is read as a list of "
                "samples; if it is one answer, save the table as JSON Lines or Parquet"
            )
        if seen["rows"] > 1 and not (lists or repeats or seen["lists"] or seen["faults"]):
            warn(
                f"{name}: no sentence has more than one sample, so there is nothing to choose; "
                "--field id=NAME names the field that a sentence's rows share"
            )


def _is_bare_response(record: dict[str, Any], fields: Fields) -> bool:
    own = any(isinstance(record.get(key), list) for key in ("choices", "outputs", "output"))
    return own and fields.id_name(record) != "custom_id" and fields.response(record) is not None


def _request(row: Row) -> tuple[str, tuple[bool, Row]]:
    id, body = row.record.get("custom_id"), row.record.get("body")
    if not isinstance(id, str) or not isinstance(body, dict):
        raise InputError(row.fault or f"{row.place}: a batch's request has a custom_id and a body")
    return id, (True, Row(row.place, {"prompt": prompt_of(body)}))


def _with_lists(row: Row, fields: Fields) -> Row:
    """Read the samples' cell as a list, and so any other cell that spells one."""
    if not row.textual or row.fault is not None:
        return row
    name = fields.names["samples"]
    if not row.record.get(name):
        return row._replace(record=row.record | {name: None}) if name in row.record else row
    if not is_list_of(list_in(row.record[name]), str, type(None)):
        cause = fields.wrong("samples", "a list of strings, as in other rows", row.record[name])
        return row._replace(fault=f"{row.place}: {cause}")
    cells = {key: list_in(cell) for key, cell in row.record.items() if key != fields.names["id"]}
    lists = {key: cell for key, cell in cells.items() if cell is not None}
    return row._replace(record=row.record | lists)
