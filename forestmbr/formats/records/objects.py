"""Records in Python: tables, dictionaries and responses, known by what they can do."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from forestmbr.core.errors import InputError, require
from forestmbr.formats.records.mapping import Row
from forestmbr.formats.records.parquet import BATCH_ROWS, of_batches
from forestmbr.formats.records.responses import in_response
from forestmbr.formats.records.spill import as_json


def rows_or_items(given: Any, name: str) -> tuple[Iterator[Row] | None, Iterable[Any]]:
    """Return the rows of an object that has records, or else its items, none of them used up."""
    if hasattr(given, "itertuples"):
        return _of_objects(_of_frame(given), name), ()
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema"):
        batches = require("pyarrow", extra="parquet").RecordBatchReader.from_stream(given)
        return of_batches(batches, name, first=0), ()
    if isinstance(given, Mapping) and hasattr(given, "column_names"):
        raise InputError(
            f"{name} has several splits; give one, as in dataset[{next(iter(given))!r}]"
        )
    if _is_response(given) or (isinstance(given, Mapping) and in_response(given) is not None):
        given = [given]
    items = iter(given)
    first = list(islice(items, 1))
    if first and (isinstance(first[0], Mapping) or _is_response(first[0])):
        return _of_objects(chain(first, items), name), ()
    return None, chain(first, items)


def _is_response(item: Any) -> bool:
    return any(hasattr(item, key) for key in ("choices", "outputs", "output_text"))


def _of_frame(frame: Any) -> Iterator[dict[str, Any]]:
    if named := [level for level in frame.index.names if level not in (None, *frame.columns)]:
        frame = frame.reset_index(named)
    for start in range(0, len(frame), BATCH_ROWS):
        part = frame.iloc[start : start + BATCH_ROWS]
        yield from part.astype(object).where(part.notna(), None).to_dict("records")


def _of_objects(items: Iterable[Any], name: str) -> Iterator[Row]:
    for position, item in enumerate(items):
        place = f"{name}, row {position}"
        try:
            record = json.loads(as_json(dict(item) if isinstance(item, Mapping) else item))
        except (TypeError, ValueError, RecursionError) as error:
            yield Row(place, {}, f"{place}: {error}")
            continue
        whole = isinstance(record, dict)
        yield Row(place, record) if whole else Row(place, {}, f"{place}: expected a record")
