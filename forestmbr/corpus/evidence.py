"""The work of `decode` on one sentence: its roles, its decision, and what explains it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.corpus.choosing import Rule
from forestmbr.corpus.inputs import Parser
from forestmbr.corpus.outcomes import Choice
from forestmbr.decoding.explanation import explain
from forestmbr.decoding.rules.viterbi import viterbi
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.pieces import Piece, decoded_line
from forestmbr.inference.union import union


class Sentence(NamedTuple):
    position: int
    piece: Piece
    beside: Mapping[str, Piece]
    """By role: the hypotheses or the evidence, then each system to mix in."""
    lines: Sequence[bytes]
    """Any source, then the references."""


class _Parsed(NamedTuple):
    item: Forest | Candidates
    beside: dict[str, Forest | Candidates]
    source: str | None
    references: list[str]


@dataclass(frozen=True)
class Decoder:
    rule: Rule
    parser: Parser
    parsers: Mapping[str, Parser]
    system_weights: Sequence[float] | None
    source: str | None
    references: Sequence[str]

    def name(self, sentence: Sentence) -> tuple[str, str]:
        return sentence.piece.place, sentence.piece.id

    def parse(self, sentence: Sentence) -> tuple[str, _Parsed]:
        item = self.parser(sentence.piece)
        if self.parser.join and not isinstance(item, Forest) and not sentence.beside:
            raise InputError("--join is for forests; --units joins a list's subwords")
        beside = {role: self.parsers[role](piece) for role, piece in sentence.beside.items()}
        paths = [self.source, *self.references] if self.source else self.references
        pairs = zip(sentence.lines, paths, strict=True)
        lines = [decoded_line(line, path, sentence.position) for line, path in pairs]
        source = lines.pop(0) if self.source else None
        return item.id, _Parsed(item, beside, source, lines)

    def decide(self, parsed: _Parsed, form: Form) -> Choice:
        item, others = parsed.item, dict(parsed.beside)
        hypotheses = item if "evidence" in others else others.pop("hypotheses", None)
        evidence = others.pop("evidence", item)
        if others:
            evidence = union([evidence, *others.values()], system_weights=self.system_weights)
        options: dict[str, Any] = {"hypotheses": hypotheses, "source": parsed.source}
        if self.rule.name == "viterbi" and hypotheses is None:
            options["k"] = self.rule.options.get("k", form.nbest)
        decision = self.rule.apply(evidence, nbest=form.nbest, **options)
        if decision.id != item.id:
            decision = replace(decision, id=item.id)

        fields = getattr(item, "fields", {})
        source = getattr(item, "source", None) if parsed.source is None else parsed.source
        if source is not None:
            fields = {"source": source} | fields
        if form.as_json and not decision.empty:
            fields = explain(decision, evidence, **self.rule.resolved | options) | fields
        if not self.references:
            return Choice(decision, fields)
        # The baseline is the model's own choice, as in `tune`, so it gets no word reward.
        unrewarded = evidence.with_word_reward(-self.parser.word_reward)
        baseline = "" if decision.empty else viterbi(unrewarded).text
        row = [decision.rule, evidence.units, baseline, decision.text, *parsed.references]
        return Choice(decision, fields, _for_report(row))

    def extras_if_bad(self, sentence: Sentence) -> tuple[bytes, ...]:
        """Its empty output counts against the references, as it would for any other scorer."""
        if not self.references:
            return ()
        golds = [line.decode(errors="replace") for line in sentence.lines[-len(self.references) :]]
        return _for_report([None, None, "", "", *golds])


def _for_report(row: Sequence[str | None]) -> tuple[bytes]:
    return (json.dumps(row).encode() + b"\n",)
