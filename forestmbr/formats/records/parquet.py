"""Parquet, and Arrow's batches of records."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from forestmbr.core.errors import InputError, require
from forestmbr.formats.options import Options
from forestmbr.formats.records.mapping import Row
from forestmbr.formats.scan.source import Source, is_regular

BATCH_ROWS = 256


def rows(source: Source, _: Options) -> Iterator[Row]:
    arrow, parquet = (require(name, extra="parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with _seekable(source) as file:
        try:
            # Without a buffer, or with pre_buffer, Arrow holds whole columns.
            table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            yield from of_batches(table.iter_batches(BATCH_ROWS, use_threads=False), source.name)
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{source.name}: this Parquet file is damaged: {cause}") from None


@contextlib.contextmanager
def _seekable(source: Source) -> Iterator[IO[bytes]]:
    """Open the file, or a copy if it is a pipe or compressed, since its index is at its end."""
    if is_regular(source.path):
        with Path(source.path).open("rb") as file:
            if file.read(4) == source.head[:4]:
                yield file
                return
    with tempfile.TemporaryFile() as copy:
        copy.writelines(iter(lambda: source.take(source.chunk_bytes), b""))
        yield copy


def of_batches(batches: Iterable[Any], name: str, first: int = 1) -> Iterator[Row]:
    parts = (
        batch.slice(start, BATCH_ROWS).to_pylist(maps_as_pydicts="lossy")
        for batch in batches
        for start in range(0, len(batch), BATCH_ROWS)
    )
    for number, record in enumerate((record for part in parts for record in part), first):
        yield Row(f"{name}, row {number}", record)
