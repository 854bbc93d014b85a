"""The field mapping that all records share: which field plays which role, and its type."""

import contextlib
import json
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from forestmbr.core.errors import InputError
from forestmbr.formats.options import FIELDS, Options
from forestmbr.formats.records.cells import follow, from_json, reach, steps
from forestmbr.formats.records.responses import (
    CUT_OFF,
    FAILED,
    Sample,
    answers,
    has_failed,
    in_response,
    is_conversation,
    text_of,
)
from forestmbr.formats.scan.json_values import is_list_of

Record = Mapping[str, Any]

_OWN_NAMES = {role: role for role in FIELDS}


class Row(NamedTuple):
    """A record as a reader yields it."""

    place: str
    record: dict[str, Any]
    fault: str | None = None
    """What is wrong with it, after its place."""
    textual: bool = False
    """Whether all its cells are text, even those that spell numbers or lists."""
    alone: bool = False
    """Whether it is a sentence of its own, although an earlier row has its id."""


class Fields:
    def __init__(self, options: Options) -> None:
        self.renamed = options.field_names or {}
        self.names = {**_OWN_NAMES, **self.renamed}
        self._keep_cut_off = options.keep_cut_off

    def value(self, record: Record, role: str, *, needed: bool = False) -> Any:
        """Return a role's value. One that was named must be there, unless the request failed."""
        if role not in self.renamed and not needed:
            return record.get(role)
        try:
            return reach(record, self.names[role])
        except LookupError:
            if role != "id" and has_failed(record):
                return None
        if "custom_id" in record and "url" in record:
            raise InputError("this is a batch's request; give its results, and it with --requests")
        found = ", ".join(map(repr, list(record)[:10])) or "none"
        raise InputError(
            f"there is no field {self.names[role]!r} (found {found}); "
            f"name it with --field {role}=NAME"
        )

    def wrong(self, role: str, expected: str, value: object) -> InputError:
        return InputError(f"{self.names[role]!r} must be {expected}, not {reprlib.repr(value)}")

    def samples(self, record: Record) -> str | list[Sample] | None:
        """Return a record's samples or, if it is one plain sample, its text or None."""
        if (found := self.response(record)) is not None:
            return found
        value = self.value(record, "samples", needed=True)
        if value is None and has_failed(record):
            return [Sample(None, flaw=FAILED)]
        if value is None or isinstance(value, str):
            return value
        if is_list_of(value, str, type(None)):
            return list(map(plain_sample, value))
        if (found := answers(value)) is None:
            raise self.wrong("samples", "a string, a list of strings or a model's response", value)
        return found

    def response(self, record: Record) -> list[Sample] | None:
        """Return the answers, if the record is a response or the path leads into its choices."""
        name = self.names["samples"]
        if name in record:
            return None
        if "samples" not in self.renamed:
            return in_response(record)
        # The text alone would not show that a choice was cut off.
        for tail in ("message", "content"), ("text",):
            if len(path := steps(name)) > len(tail) and path[-len(tail) :] == tail:
                with contextlib.suppress(LookupError):
                    choices = follow(record, path[: -len(tail)])
                    first = choices[0] if isinstance(choices, list) else choices
                    if isinstance(first, dict) and "finish_reason" in first:
                        return answers(choices)
        return None

    def keeps(self, sample: Sample) -> bool:
        usable = sample.flaw is None or (sample.flaw == CUT_OFF and bool(self._keep_cut_off))
        return usable and sample.text is not None

    def id_name(self, record: Record) -> str:
        if "id" in self.renamed:
            return self.names["id"]
        if "custom_id" in record and ("id" not in record or "response" in record):
            return "custom_id"
        return "request_id" if "request_id" in record and "id" not in record else "id"

    def id(self, record: Record, *, needed: bool = False) -> str | None:
        name = self.id_name(record)
        named = name == self.names["id"]
        value = self.value(record, "id", needed=needed) if named else record[name]
        if needed and value is None:
            raise self.wrong("id", "a string or a whole number", value)
        return self.spelled_id(value)

    def spelled_id(self, value: Any) -> str | None:
        if isinstance(value, str | None):
            return value
        if isinstance(value, int):
            return str(value)
        if isinstance(value, float) and value.is_integer():  # as pandas has them beside a gap
            return str(int(value))
        if is_conversation(value):
            return json.dumps(value, ensure_ascii=False, sort_keys=True)
        raise self.wrong("id", "a string or a whole number", value)

    def source(self, record: Record) -> str | None:
        """Return the source text. That of a conversation is the user's last message."""
        value = self.value(record, "source")
        if is_conversation(value):
            return next((text_of(turn) for turn in value[::-1] if turn["role"] == "user"), "")
        if isinstance(value, str | None):
            return value
        raise self.wrong("source", "a string", value)

    def prompt(self, record: Record) -> Any:
        """Return the text or the messages that the samples answer."""
        names = [] if "source" in self.renamed else ["prompt", "messages"]
        for value in *map(record.get, names), self.value(record, "source"):
            if is_conversation(turns := from_json(value)):
                return turns[:-1] if self._ends_in_a_sample(record, turns) else turns
            if isinstance(value, str):
                return value
        return None

    def _ends_in_a_sample(self, record: Record, turns: list[Any]) -> bool:
        return bool(from_json(record.get(steps(self.names["samples"])[0])) == turns)


def plain_sample(text: str | None) -> Sample:
    return Sample(text, None, "missing" if text is None else None)
