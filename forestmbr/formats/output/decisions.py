"""A decision as plain text, n-best lines, JSON, CTM, rows of a table or a preference pair."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from forestmbr.core.errors import InputError, warn
from forestmbr.core.options import Option, check_fields
from forestmbr.formats.output.ctm import ctm_lines
from forestmbr.formats.output.lines import barred_line, json_line, one_line
from forestmbr.formats.output.pairs import pair

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision
    from forestmbr.core.origin import Origin

_OF_THE_CHOICE = {"confidences", "times", "confusion_network", "spans"}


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
    diversity: Annotated[
        float | None,
        Option("Make the N best differ from each other, from 0 to 1; try 0.3.", "D"),
    ] = None
    pairs: Annotated[
        bool, Option("Write each prompt with its best and worst text, as TRL's trainers read them.")
    ] = False
    conversational: Annotated[
        bool, Option("Write the pairs as messages, even if the prompt is plain text.")
    ] = False
    ctm: Annotated[
        bool, Option("Write each word's time and confidence, as NIST's CTM. So does -o NAME.ctm.")
    ] = False
    table: str | None = None
    """The kind of table that is made of the lines, which are then JSON."""
    trn: bool = False

    def __post_init__(self) -> None:
        check_fields(self)
        if self.ctm and (self.has_fields or self.ids or self.nbest is not None):
            raise InputError("--ctm is a form of its own; leave out the flags for other forms")
        if self.conversational and not self.pairs:
            raise InputError("--conversational needs --pairs")
        if self.pairs and (self.ids or self.nbest is not None):
            raise InputError("--pairs is a form of its own; leave out --nbest and --ids")
        if self.diversity is not None and (self.nbest is None or not 0 <= self.diversity <= 1):
            raise InputError("--diversity takes a number from 0 to 1, and needs --nbest")

    @property
    def has_fields(self) -> bool:
        return self.as_json or self.pairs or self.table is not None

    def keeping_keys(self, layout: str | None) -> "Form":
        """Let plain lines have their keys where the input's lines had them."""
        if self.ids or self.ctm or self.has_fields or self.nbest is not None:
            return self
        return replace(self, ids=layout == "kaldi", trn=layout == "trn")

    def lines(
        self, decision: "Decision", fields: Mapping[str, Any], origin: "Origin | None" = None
    ) -> str:
        """Spell a decision. The input's fields and columns follow its own."""
        if self.pairs:
            prompts = origin and origin.prompt, *map(fields.get, ("messages", "prompt", "source"))
            prompt = next((each for each in prompts if isinstance(each, str | list)), None)
            found = pair(decision, prompt, conversational=self.conversational)
            return "" if found is None else json_line(found)
        if self.has_fields:
            records = self._rows(decision) if self.table else [self._record(decision)]
            return "".join(json_line(self._with_input(own, fields, origin)) for own in records)
        if self.ctm:
            return ctm_lines(decision)
        if self.nbest is not None:
            best = decision.top(self.nbest) or [("", 0)]
            return "".join(barred_line(decision.id, text, f"{gain:.6g}") for text, gain in best)
        line = one_line("text", decision.text) + "\n"
        if self.trn:
            return f"{line[:-1]} ({decision.id})\n".lstrip(" ")
        if self.ids and decision.id.split() != [decision.id]:
            raise InputError("the id is empty or has white space, so it needs --json")
        return f"{decision.id} {line}" if self.ids else line

    def on_one_line(self, decision: "Decision") -> "Decision":
        """Escape the line breaks of a decision's texts, if this form has no room for them."""
        shown = [] if self.has_fields else decision.hypotheses if self.nbest else [decision.text]
        broken = [text for text in shown if "\n" in text or "\r" in text]
        if broken:
            warn("line breaks within an answer are written as \\n; --json keeps them as they are")
        return decision.respelled({t: t.replace("\n", "\\n").replace("\r", "\\r") for t in broken})

    def usable_id(self, id: str) -> str:
        """Return an id for a bad sentence's empty output, as the id may be the very fault."""
        if self.has_fields:
            return id
        id = id.encode(errors="replace").decode()
        if self.nbest is not None:
            return id.replace("|||", "_").replace("\n", "_").replace("\r", "_")
        return "_".join(id.split()) or "_"

    def _record(self, decision: "Decision") -> dict[str, Any]:
        record = {"id": decision.id, "text": decision.text, "gain": decision.gain}
        record |= {"empty": True} if decision.empty else {"index": decision.index}
        for name in "approximations", "calls", "confidences", "times", "confusion_network":
            if getattr(decision, name):
                record[name] = getattr(decision, name)
        if decision.recording is not None:
            record |= {"recording": decision.recording, "channel": decision.channel}
        if decision.votes is not None:
            record |= {"answer": decision.answer, "votes": decision.votes}
        if decision.spans:
            record["spans"] = [span._asdict() for span in decision.spans]
        if self.nbest is not None:
            record["nbest"] = [_entry(decision, i) for i in decision.top_indices(self.nbest)]
        return record

    def _rows(self, decision: "Decision") -> list[dict[str, Any]]:
        """Return a row for the choice, or for each of the n best."""
        own = dict.fromkeys(("id", "text", "gain", "index")) | self._record(decision)
        if self.nbest is None:
            return [own]
        best = own.pop("nbest") or [{}]
        rows = [own | entry | {"rank": rank} for rank, entry in enumerate(best, 1)]
        for row in rows[1:]:
            row |= dict.fromkeys(row.keys() & _OF_THE_CHOICE)
        return rows

    def _with_input(
        self, own: dict[str, Any], fields: Mapping[str, Any], origin: "Origin | None"
    ) -> dict[str, Any]:
        """Add the input's columns. One whose name is taken gets ``input_`` before it."""
        columns = dict(fields)
        if origin is not None and (self.table or origin.unlisted is not None):
            own, row = own | dict(origin.flags), origin.columns(own["text"], own.get("index"))
            unlisted = () if self.table else origin.unlisted or ()
            columns |= {name: value for name, value in row.items() if name not in unlisted}
            id = columns.pop("id", None) if origin.id_column == "id" else None
            if self.table and isinstance(id, int):  # so that it joins with the input
                own["id"] = id
        record = dict(own)
        for name, value in columns.items():
            record.setdefault(name, value)
            if name in own or name == "index":
                while name in record or name in columns:
                    name = f"input_{name}"
                record[name] = value
        return record


def _entry(decision: "Decision", index: int) -> dict[str, Any]:
    from forestmbr.core.decision import gain_at

    entry = {"text": decision.hypotheses[index], "gain": gain_at(decision, index), "index": index}
    return entry if decision.answers is None else entry | {"answer": decision.answers[index]}
