"""System combination: each line is chosen from the same line of several files, by exact MBR."""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.units import UNITS, Units
from forestmbr.corpus.choosing import Rule
from forestmbr.corpus.outcomes import Attempt, Choice, Outcome
from forestmbr.corpus.parallel_inputs import common_length, unequal_lines
from forestmbr.corpus.run import Run
from forestmbr.corpus.workers.mapping import Workers
from forestmbr.formats.options import PathLike
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.pieces import decoded_line, undecoded_lines
from forestmbr.formats.scan.source import file_name

if TYPE_CHECKING:
    from distributed import Client

_Row = tuple[int, tuple[bytes, ...]]


def combine(
    paths: Sequence[PathLike],
    *,
    system_weights: Sequence[float] | None = None,
    units: Units = "text",
    source: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | Client | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Run:
    """Choose, for each sentence, the system's line that is most like the others.

    Returns a run, as `decode` does. A decision's ``index`` is the position of the chosen file.

    Args:
        paths: A file for each system, with a line for each sentence.
        system_weights: How much each file counts as evidence; by default, equally.
        units: What the lines are: ``tokens``, raw ``text``, or a subword scheme.
        source: A file of source sentences, for a batched metric.
        jobs, scheduler, skip_bad: As in `decode`.
        options: Those of `mbr`, such as ``metric``.
    """
    if isinstance(paths, str | os.PathLike) or not paths:
        raise InputError("give a list of files, one for each system")
    check_choice("units", units, UNITS)
    systems = [os.fspath(path) for path in paths]
    if system_weights is not None:
        system_weights = _checked_weights(system_weights, len(systems))
    files = systems if source is None else [*systems, os.fspath(source)]
    task = _Task(files, len(systems), system_weights, units, Rule("mbr", options))
    return _Combining(task, Workers(jobs, scheduler), skip_bad)


def _checked_weights(given: Sequence[float], systems: int) -> list[float]:
    weights = list(map(float, given))
    if len(weights) != systems:
        raise InputError(f"there are {systems} files, but {len(weights)} system weights")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        shown = ",".join(f"{weight:g}" for weight in weights)
        raise InputError(
            f"system weights must be finite, not negative and not all 0, unlike {shown}"
        )
    return weights


@dataclass(frozen=True)
class _Task:
    files: Sequence[str]
    """The systems' files, then any source."""
    systems: int
    weights: Sequence[float] | None
    units: Units
    rule: Rule

    def name(self, sentence: _Row) -> tuple[str, str]:
        return f"{file_name(self.files[0])} and the others, line {sentence[0] + 1}", str(
            sentence[0]
        )

    def parse(self, sentence: _Row) -> tuple[str, tuple[str, list[str]]]:
        position, lines = sentence
        pairs = zip(lines, self.files, strict=True)
        return str(position), (str(position), [decoded_line(*pair, position) for pair in pairs])

    def decide(self, parsed: tuple[str, list[str]], form: Form) -> Choice:
        id, lines = parsed
        evidence = Candidates(lines[: self.systems], counts=self.weights, units=self.units, id=id)
        source = lines[-1] if len(lines) > self.systems else None
        decision = self.rule.apply(evidence, source=source)
        return Choice(decision, {"file": self.files[decision.index or 0]})

    def extras_if_bad(self, sentence: _Row) -> tuple[bytes, ...]:
        return ()


class _Combining(Run):
    def __init__(self, task: _Task, workers: Workers, skip_bad: bool) -> None:
        self._task, self._workers = task, workers
        settings = {"command": "combine", "files": task.files, "systems": task.systems}
        settings |= {"system_weights": task.weights, "units": task.units, **task.rule.options}
        super().__init__(settings, {path: [path] for path in task.files}, skip_bad=skip_bad)
        self._length = common_length(task.files)

    def _total(self) -> int | None:
        return self._length

    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        rows = islice(self._rows(), done, None)
        return self._workers.map(Attempt(self._task, form), rows, alone=self._task.rule.uses_torch)

    def _rows(self) -> Iterator[_Row]:
        files = self._task.files
        streams = list(map(undecoded_lines, files))
        for position, row in enumerate(zip_longest(*streams)):
            if None in row:  # a pipe, which could not be counted first
                counts = [
                    position + (line is not None) + sum(1 for _ in rest)
                    for line, rest in zip(row, streams, strict=True)
                ]
                raise InputError(unequal_lines(dict(zip(files, counts, strict=True))))
            yield position, row
