"""JSON Lines: an object for each sentence, with ``samples`` and optionally more."""

from collections.abc import Iterator
from typing import Any

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.formats.lists.candidates import make_list
from forestmbr.formats.options import FIELDS, Options
from forestmbr.formats.scan.json_values import is_list_of, json_numbers, json_records
from forestmbr.formats.scan.sentences import cut_records
from forestmbr.formats.scan.source import Source


def read(source: Source, options: Options) -> Iterator[Candidates]:
    return json_records(source, lambda record, position: _sentence(record, position, options))


def _sentence(record: dict[str, Any], position: int, options: Options) -> Candidates:
    renamed = options.field_names or {}
    names = {role: renamed.get(role, role) for role in FIELDS}
    for role in ("samples", *renamed):
        if names[role] not in record:
            found = ", ".join(map(repr, list(record)[:10])) or "none"
            raise InputError(
                f"there is no field {names[role]!r} (found {found}); "
                f"name it with --field {role}=NAME"
            )
    id, source, samples, logprobs, counts, systems = (record.get(names[role]) for role in FIELDS)
    if not is_list_of(samples, str):
        raise InputError(f"{names['samples']!r} must be a list of strings")
    if not isinstance(id, str | int | None):
        raise InputError(f"{names['id']!r} must be a string or a whole number")
    if not isinstance(source, str | None):
        raise InputError(f"{names['source']!r} must be a string")
    fields = {name: value for name, value in record.items() if name not in names.values()}
    if names["systems"] in record:  # they pass through too, and are checked once they are weighed
        fields = {name: record[name] for name in record if name in fields or name == "systems"}
        fields["systems"] = systems
    return make_list(
        record[names["samples"]],
        options,
        "candidate {}".format,
        id=str(position if id is None else id),
        units="text",
        kind="samples",
        scores=None if logprobs is None else json_numbers(logprobs, names["logprobs"]),
        counts=None if counts is None else json_numbers(counts, names["counts"]),
        source=source,
        fields=fields,
    )


cut = cut_records
