"""A decision's lines of output, and progress. This module is light."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from forestmbr.core.errors import InputError

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision

Item = TypeVar("Item")


class Form(NamedTuple):
    """How decisions are written."""

    nbest: int | None = None
    as_json: bool = False
    ids: bool = False

    def lines(self, decision: Decision, fields: Mapping[str, Any]) -> str:
        """In JSON, the fields follow the decision's own, which they cannot replace."""
        best = [(decision.text, decision.gain)] if self.nbest is None else decision.top(self.nbest)
        if self.as_json:
            record = {"id": decision.id, "text": decision.text, "gain": decision.gain}
            record |= {"empty": True} if decision.empty else {"index": decision.index}
            for name in "approximations", "confidences", "confusion_network":
                if getattr(decision, name):
                    record[name] = getattr(decision, name)
            if self.nbest is not None:
                record["nbest"] = [{"text": text, "gain": gain} for text, gain in best]
            return json_line(record | {key: fields[key] for key in fields if key not in record})
        if any("\n" in text or "\r" in text for text, _ in best):
            raise InputError("the text has a line break, so it needs --json")
        if self.ids and self.nbest is None:
            if decision.id.split() != [decision.id]:
                raise InputError("the id is empty or has white space, so it needs --json")
            return f"{decision.id} {decision.text}\n"
        if self.nbest is None:
            return decision.text + "\n"
        return "".join(
            f"{decision.id} ||| {text} ||| {gain:.6g}\n" for text, gain in best or [("", 0)]
        )


def json_line(record: Mapping[str, Any]) -> str:
    """One line of strict JSON, which has no infinity: such a number becomes null."""
    strict = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return json.dumps(strict, ensure_ascii=False) + "\n"


def progress(items: Iterable[Item], *, total: int | None = None, done: int = 0) -> Iterable[Item]:
    """Count sentences on standard error, if that is a terminal and the work takes a while."""
    from tqdm import tqdm

    # Without its monitoring thread, which would rule out forking.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    looks = {"unit": " sentences", "delay": 1.0, "disable": None, "leave": False, "miniters": 1}
    shown: Iterable[Item] = bar(items, total=total, initial=done, **looks)
    return shown
