"""Checking recorded histories against what ``generate`` returned."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from forestmbr.core.errors import InputError
from forestmbr.core.history import FINISHED, BeamHistory

ROUNDING = 1e-4
"""How far sums in the search's single precision may be off, relative to their size."""


def unfollowed(cause: str) -> InputError:
    return InputError(
        f"this generate() is not the plain beam search that its options describe: {cause}"
    )


def check_returned(
    histories: Sequence[BeamHistory],
    output: Any,
    each: int,
    prompts: Sequence[list[int]],
    fillers: Collection[int] | None,
) -> None:
    """Each returned sequence must be its history's finished hypothesis of that rank, or a tie.

    A history has ``each`` of them. One may have its prompt before it and, after it, ``fillers`` or
    for ``None`` anything.
    """
    fields = output if isinstance(output, Mapping) else {"sequences": output}
    rows, scores = fields["sequences"].tolist(), fields.get("sequences_scores")
    scores = None if scores is None else scores.tolist()
    if len(rows) != each * len(histories):
        raise unfollowed(f"it returned {len(rows)} sequences, and not {each * len(histories)}")
    for number, (history, prompt) in enumerate(zip(histories, prompts, strict=True)):
        places = range(number * each, (number + 1) * each)
        # Rows beyond the finished hypotheses are the search's own padding.
        for place, (score, ties) in zip(places, _ranks(history), strict=False):
            row = rows[place]
            readings = [row, row[len(prompt) :]] if row[: len(prompt)] == prompt else [row]
            expected = map(history.prefix, ties)
            if not any(_holds(r, list(tokens), fillers) for tokens in expected for r in readings):
                raise unfollowed(
                    f"its sequence {place} is not the one that the history ranks there"
                )
            if scores is not None and not _ties(scores[place], score):
                raise unfollowed(
                    f"its sequence {place} scores {scores[place]:.4f}, and not {score:.4f}"
                )


def _ranks(history: BeamHistory) -> Iterator[tuple[float, list[int]]]:
    """Yield each rank's score, with the finished hypotheses that could stand there."""
    finished = np.flatnonzero(history.fates == FINISHED)
    scores = history.scores[finished] / history.lengths[finished] ** history.length_penalty
    for score in np.sort(scores)[::-1].tolist():
        yield score, finished[_ties(scores, score)].tolist()


def _ties(scores: Any, score: float) -> Any:
    return abs(scores - score) <= ROUNDING * (1 + abs(score))


def _holds(row: list[int], tokens: list[int], fillers: Collection[int] | None) -> bool:
    if fillers is None:
        return row[: len(tokens)] == tokens
    while tokens and tokens[-1] in fillers:  # Whisper leaves out the end token
        tokens = tokens[:-1]
    return row[: len(tokens)] == tokens and all(token in fillers for token in row[len(tokens) :])
