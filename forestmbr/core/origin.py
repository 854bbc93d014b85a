"""The input rows behind a list, so that the output can keep their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forestmbr.core.decision import Decision


@dataclass(frozen=True)
class Origin:
    texts: Sequence[str | None]
    """Every sample of the input, with ``None`` for one that was dropped."""
    rows: Sequence[Mapping[str, Any]]
    """The row of each."""
    shared: Mapping[str, Any]
    """Every column, with ``None`` where the rows disagree."""
    id_column: str
    unlisted: frozenset[str] | None
    """The columns that JSON leaves out, as they list the samples. None if it has the fields."""
    prompt: str | Sequence[Mapping[str, Any]] | None
    flags: Mapping[str, Any]
    """The counts of samples that were dropped, or kept although they are cut off."""

    def restored(self, decision: Decision) -> Decision:
        """Put the dropped samples back, ruled out, so that an index is a place in the input."""
        if None not in self.texts or decision.empty:
            return decision
        places = [place for place, text in enumerate(self.texts) if text is not None]
        if list(decision.hypotheses[: len(places)]) != [self.texts[place] for place in places]:
            return decision
        texts = [*(text or "" for text in self.texts), *decision.hypotheses[len(places) :]]
        places += range(len(self.texts), len(texts))  # of the new texts that fusion made
        gains, answers = np.full(len(texts), -np.inf), decision.answers
        gains[places] = decision.gains
        if answers is not None:
            answers = list(map(dict(zip(places, answers, strict=True)).get, range(len(texts))))
        spans = decision.spans and tuple(
            span._replace(system=places[span.system]) if isinstance(span.system, int) else span
            for span in decision.spans
        )
        return replace(decision, hypotheses=texts, gains=gains, answers=answers, spans=spans)

    def columns(self, text: str, index: int | None) -> Mapping[str, Any]:
        """Return the row of a hypothesis or, if it is in none, what the rows share."""
        if index is None or text not in self.texts:
            return self.shared
        in_place = index < len(self.texts) and self.texts[index] == text
        return self.rows[index if in_place else self.texts.index(text)]
