"""Lines of output, to which no id or text can add a line or a field."""

import json
import math
from collections.abc import Mapping
from typing import Any

from forestmbr.core.errors import InputError

_TSV_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


def json_line(record: Mapping[str, Any]) -> str:
    """Return one line of strict JSON. It has no NaN or infinity, so those become null."""
    try:
        line = json.dumps(record, ensure_ascii=False, allow_nan=False)
    except ValueError:
        line = json.dumps(_finite(record), ensure_ascii=False)
    # Half a surrogate pair has no UTF-8, but Python's escape for it is JSON's too.
    return line.encode(errors="backslashreplace").decode() + "\n"


def barred_line(id: str, text: str, *values: str) -> str:
    """Return ``id ||| text ||| ...``. This format has no escapes, so some texts are refused."""
    for what, field in ("id", id), ("text", text):
        if "|||" in one_line(what, field):
            raise InputError(f"the {what} holds |||, which ends a field, so it needs --json")
    return " ||| ".join([id, text, *values]) + "\n"


def one_line(what: str, text: str) -> str:
    if "\n" in text or "\r" in text:
        raise InputError(f"the {what} has a line break, so it needs --json")
    return text


def tsv_field(text: str) -> str:
    """Escape the characters that would end a field or a line, and the escape character."""
    return text.translate(_TSV_ESCAPES)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
