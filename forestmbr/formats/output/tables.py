"""Tables of results. A run drafts them as JSON Lines, since the last row may bring a new column."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from forestmbr.core.errors import require
from forestmbr.core.files import COMPRESSED

_FORMULA = re.compile(r"[\t\r]|\s*+[=@]|\s*+[-+](?!(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?\Z)")
_BATCH_BYTES = 2**22


def table_for(output: str) -> str | None:
    """Return the kind of table that a file's name asks for."""
    path = Path(output)
    kind = (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix[1:].lower()
    if kind == "parquet":
        require("pyarrow", extra="parquet")
    return kind if kind in ("csv", "tsv", "parquet") else None


def write_table(kind: str, draft: IO[bytes], stream: IO[bytes]) -> None:
    if kind == "parquet":
        _write_parquet(draft, stream)
        return
    names = list(dict.fromkeys(name for batch in _batches(draft) for row in batch for name in row))
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text, "excel" if kind == "csv" else "excel-tab")
    writer.writerows(islice([map(_cell, names)], len(names)))
    for batch in _batches(draft):
        writer.writerows([_cell(row.get(name)) for name in names] for row in batch)
    text.detach()


def _cell(value: Any) -> str | None:
    """Spell a value. An apostrophe keeps a spreadsheet from running a text as a formula."""
    text = _text(value)
    return f"'{text}" if text and _FORMULA.match(text) else text


def _text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


def _batches(draft: IO[bytes]) -> Iterator[list[dict[str, Any]]]:
    draft.seek(0)
    while lines := draft.readlines(_BATCH_BYTES):
        yield list(map(json.loads, lines))


def _write_parquet(draft: IO[bytes], stream: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types: dict[str, Any] = {}  # None for a column that no type fits, which is written as text
    for batch in _batches(draft):
        for name in dict.fromkeys(name for row in batch for name in row):
            types[name] = _widened(types.get(name, pa.null()), [row.get(name) for row in batch])
    schema = pa.schema(
        {name: pa.string() if kind is None else kind for name, kind in types.items()}
    )
    with pq.ParquetWriter(stream, schema) as writer:
        for batch in _batches(draft):
            columns = {name: [row.get(name) for row in batch] for name in types}
            columns |= {n: list(map(_text, columns[n])) for n in types if types[n] is None}
            writer.write_table(pa.table(columns, schema))


def _widened(known: Any, values: list[Any]) -> Any:
    """Return a type for these values and those of the known type, or None."""
    import pyarrow as pa

    try:
        schemas = [pa.schema({"": kind}) for kind in (known or pa.null(), pa.array(values).type)]
        wide = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowException, OverflowError):
        return None
    return None if known is None or "struct<>" in str(wide) else wide
