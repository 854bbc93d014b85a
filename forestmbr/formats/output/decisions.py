"""A decision as plain text, n-best lines or JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from forestmbr.core.errors import InputError
from forestmbr.core.options import Option, check_fields
from forestmbr.formats.output.lines import barred_line, json_line, one_line

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision


@dataclass(frozen=True)
class Form:
    """How decisions are written."""

    nbest: Annotated[
        int | None,
        Option(
            "Write the N best distinct texts of each sentence, as id ||| text ||| gain.",
            "N",
            least=1,
        ),
    ] = None
    as_json: Annotated[bool, Option("Write JSON Lines.", flags=("--json",))] = False
    ids: Annotated[bool, Option("Write id, space, text, as Kaldi's scorers read.")] = False

    def __post_init__(self) -> None:
        check_fields(self)

    def lines(self, decision: "Decision", fields: Mapping[str, Any]) -> str:
        """Spell a decision. In JSON, the fields follow its own, which they cannot replace."""
        if self.as_json:
            record = self._record(decision)
            return json_line(record | {key: fields[key] for key in fields if key not in record})
        if self.nbest is not None:
            best = decision.top(self.nbest) or [("", 0)]
            return "".join(barred_line(decision.id, text, f"{gain:.6g}") for text, gain in best)
        line = one_line("text", decision.text) + "\n"
        if self.ids and decision.id.split() != [decision.id]:
            raise InputError("the id is empty or has white space, so it needs --json")
        return f"{decision.id} {line}" if self.ids else line

    def usable_id(self, id: str) -> str:
        """Return an id for a bad sentence's empty output, as the id may be the very fault."""
        if self.as_json:
            return id
        id = id.encode(errors="replace").decode()
        if self.nbest is not None:
            return id.replace("|||", "_").replace("\n", "_").replace("\r", "_")
        return "_".join(id.split()) or "_"

    def _record(self, decision: "Decision") -> dict[str, Any]:
        record = {"id": decision.id, "text": decision.text, "gain": decision.gain}
        record |= {"empty": True} if decision.empty else {"index": decision.index}
        for name in "approximations", "confidences", "confusion_network":
            if getattr(decision, name):
                record[name] = getattr(decision, name)
        if decision.votes is not None:
            record |= {"answer": decision.answer, "votes": decision.votes}
        if self.nbest is not None:
            best = decision.top(self.nbest)
            record["nbest"] = [{"text": text, "gain": gain} for text, gain in best]
        return record
