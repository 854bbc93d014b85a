"""JSON from files, which may be malformed or hold the wrong types."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from forestmbr.core.errors import InputError
from forestmbr.formats.scan.source import Source

Item = TypeVar("Item")

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(text: str | bytes, place: str) -> Any:
    try:
        text = text if isinstance(text, str) else text.decode()
        value = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: bad JSON at column {error.colno} ({error.msg})") from None
    except UnicodeError:
        raise InputError(f"{place}: bad UTF-8, or half of a surrogate pair") from None
    except (RecursionError, ValueError):
        raise InputError(f"{place}: the JSON is nested too deeply or has a huge number") from None
    return value


def json_object(line: str, place: str) -> dict[str, Any]:
    if not (line.startswith("{") and line.endswith("}")):
        raise InputError(f"{place}: expected one whole JSON object on each line")
    record: dict[str, Any] = parse_json(line, place)
    return record


def only_record(source: Source) -> dict[str, Any]:
    """Return the object of a cut that is one line."""
    return json_object(source.whole().decode().strip(), source.place(source.first_line))


def json_records(source: Source, convert: Callable[[dict[str, Any], int], Item]) -> Iterator[Item]:
    """Convert the object on each line, given its position. Errors gain the line's place."""
    for position, (number, line) in enumerate(source.lines(), source.first_sentence):
        record = json_object(line, source.place(number))
        try:
            yield convert(record, position)
        except InputError as error:
            raise source.error(number, str(error)) from None


def is_list_of(value: object, *types: type) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= set(types)


def json_numbers(value: Any, name: str) -> list[float]:
    if not is_list_of(value, int, float):
        raise InputError(f"{name!r} must be a list of numbers")
    try:
        return list(map(float, value))
    except OverflowError:
        raise InputError(f"{name!r} holds a number that is too large") from None


def dump_json(value: object, id: str) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"sentence {id} cannot be written: {error}") from None
