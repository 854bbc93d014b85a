"""Values inside records: those that a path names, and lists that were saved as text."""

import ast
import functools
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ITEM = re.compile(rf"{_STRING}|None|nan|-?inf|-?\d++(?:\.\d*+)?(?:e[-+]?\d++)?")
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})(?:,\s*+|\s++|(?=\])))*+\]")


def reach(record: Mapping[str, Any], name: str) -> Any:
    """Return a field, or follow a path such as ``a.b``, ``a[0].b`` or ``a[].b``.

    A name after a list is taken from each of its items. Raises LookupError.
    """
    return record[name] if name in record else follow(record, steps(name))


@functools.lru_cache(64)
def steps(name: str) -> tuple[str, ...]:
    return tuple(step for step in re.split(r"[.\[\]]", name) if step not in ("", "*")) or (name,)


def follow(value: Any, path: Sequence[str]) -> Any:
    for done, step in enumerate(path):
        value = from_json(value)
        if value is None:
            return None
        if isinstance(value, dict):
            value = value[step]
        elif not isinstance(value, list):
            raise LookupError(step)
        elif re.fullmatch(r"-?[0-9]{1,9}", step):
            value = value[int(step)]
        else:
            return [follow(item, path[done:]) for item in value]
    return value


def from_json(value: Any) -> Any:
    """Return the list or object that a cell spells in JSON, or else the cell."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def list_in(cell: str) -> list[Any] | None:
    """Return the list in a cell: JSON, or as Python or NumPy prints one, which pandas saves."""
    if not cell.startswith("["):
        return None
    if isinstance(found := from_json(cell), list):
        return found
    if not _PRINTED_LIST.fullmatch(cell):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes
            return [
                None if item in ("None", "nan") else _literal(item) for item in _ITEM.findall(cell)
            ]
    except (SyntaxError, ValueError):
        return None


def _literal(item: str) -> Any:
    """Read one item. NumPy puts no commas between them, so Python would join its strings."""
    return float(item) if item.endswith("inf") else ast.literal_eval(item)
