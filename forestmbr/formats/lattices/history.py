"""Stored beam histories: JSON Lines, one history a line. They are read as recombined lattices."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from forestmbr.core.errors import InputError
from forestmbr.core.files import writing
from forestmbr.core.forest import Forest
from forestmbr.core.history import BeamHistory
from forestmbr.core.history_arrays import history_from_steps
from forestmbr.core.recombination import lattice
from forestmbr.formats.keys import Key
from forestmbr.formats.options import Options, PathLike
from forestmbr.formats.scan.json_values import only_record
from forestmbr.formats.scan.sentences import cut_records
from forestmbr.formats.scan.source import Source, open_source

NAME, VERSION = "forestmbr-history", 1
_SETTINGS = "id", "beam", "units", "tidy_spaces", "length_penalty"
_COLUMNS = "parents", "tokens", "fates", "log_probs"


def read(source: Source, options: Options) -> Iterator[Forest]:
    return map(lattice, _histories(source))


def read_histories(path: PathLike) -> Iterator[BeamHistory]:
    """The histories in a file that `write_histories` or Sockeye's beam store wrote."""
    with open_source(path) as source:
        yield from _histories(source)


def write_histories(histories: Iterable[BeamHistory], path: PathLike) -> None:
    """Store histories, compressed if the file's name says so."""
    with writing(path) as stream:
        stream.writelines(map(history_line, histories))


def history_line(history: BeamHistory) -> bytes:
    record = {
        "format": NAME,
        "version": VERSION,
        **{name: getattr(history, name) for name in _SETTINGS},
        "symbols": list(history.symbols.items()),
        **{name: getattr(history, name).tolist() for name in _COLUMNS},
    }
    return (json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n").encode()


def _histories(source: Source) -> Iterator[BeamHistory]:
    for number, line in source.lines():
        try:
            record = json.loads(line)
            history = _from_sockeye(record) if "parent_ids" in record else _from_record(record)
        except InputError as error:
            raise source.error(number, str(error)) from None
        except KeyError as error:
            raise source.error(number, f"the history lacks the field {error}") from None
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise source.error(number, f"this is not a beam history: {error}") from None
        yield history


def _from_record(record: dict[str, Any]) -> BeamHistory:
    if (record["format"], record["version"]) != (NAME, VERSION):
        found = f"{record['format']!r} version {record['version']!r}"
        raise InputError(f"this is {found}, and only {NAME!r} version {VERSION} can be read")
    fields = {name: record[name] for name in _SETTINGS + _COLUMNS}
    return BeamHistory(symbols=dict(record["symbols"]), **fields)


def _from_sockeye(record: dict[str, Any]) -> BeamHistory:
    """Convert a record of Sockeye's beam store, whose scores are cumulative costs."""
    return history_from_steps(
        record["predicted_tokens"],
        record["parent_ids"],
        [[-cost for cost in step] for step in record["scores"]],
        end="</s>",
        special=["<s>", "<pad>"],
        units="bpe",
        id=record["id"],
    )


cut = cut_records


def key(source: Source, options: Options) -> Key | None:
    id = only_record(source).get("id")
    return Key.of_id(str(id)) if isinstance(id, str | int) else None
