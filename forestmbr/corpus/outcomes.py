"""What becomes of one sentence, in a form that can cross from a worker: a result or a fault."""

from __future__ import annotations

import re
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, MissingExtraError
from forestmbr.formats.output.decisions import Form

_NOT_THE_SENTENCE = OSError, MemoryError, MissingExtraError


class Choice(NamedTuple):
    decision: Decision
    fields: Mapping[str, Any]
    """What JSON adds to it."""
    extras: tuple[bytes, ...] = ()
    """What the sentence adds to each of the run's other outputs."""


class Task(Protocol):
    """The work on one sentence. It must be picklable."""

    def name(self, sentence: Any) -> tuple[str, str]:
        """The sentence's place and id, as far as they are known before it is parsed."""

    def parse(self, sentence: Any) -> tuple[str, Any]:
        """Its id, and what `decide` needs. An error here names its own place."""

    def decide(self, parsed: Any, form: Form) -> Choice: ...

    def extras_if_bad(self, sentence: Any) -> tuple[bytes, ...]: ...


class Notice(NamedTuple):
    """A warning. Of those that share a ``kind``, a run shows the first."""

    kind: str
    message: str
    category: type[Warning]


class Outcome(NamedTuple):
    result: Any
    """A `Decision`, or the bytes for each output. A bad sentence has an empty one."""
    notices: tuple[Notice, ...] = ()
    fault: str | None = None
    trace: str | None = None
    """The traceback, if the fault was no `InputError`, but came from a user's metric, say."""


@dataclass(frozen=True)
class Attempt:
    """Runs a task. Without a form, its results are decisions."""

    task: Task
    form: Form | None

    def __call__(self, sentence: Any) -> Outcome:
        place, id = self.task.name(sentence)
        fault = trace = while_parsing = None
        with warnings.catch_warnings(record=True) as caught:
            try:
                id, parsed = self.task.parse(sentence)
                while_parsing = len(caught)
                result = result_of(self.task.decide(parsed, self.form or Form()), self.form)
            except _NOT_THE_SENTENCE:
                raise
            except Exception as error:
                fault = str(error)
                if not isinstance(error, InputError):
                    fault = " ".join(f"{type(error).__name__}: {error}".split())
                    trace = traceback.format_exc()
                if trace or while_parsing is not None:
                    fault = f"{place}: sentence {id}: {fault.removeprefix(f'sentence {id}: ')}"
                result = given_up(id, fault, self.task.extras_if_bad(sentence), self.form)
        notices = []
        for number, warning in enumerate(caught):
            message = str(warning.message)
            of_file = while_parsing is None or number < while_parsing
            notices.append(
                Notice(_gist(message) if of_file else message, message, warning.category)
            )
        return Outcome(result, tuple(notices), fault, trace)


def result_of(choice: Choice, form: Form | None) -> Decision | tuple[bytes, ...]:
    decision = choice.decision
    if form is None:
        # Derivations would bring their whole forest along.
        return replace(decision, hypotheses=list(decision.hypotheses), derivations=None)
    return form.lines(decision, choice.fields).encode(), *choice.extras


def given_up(
    id: str, fault: str, extras: tuple[bytes, ...], form: Form | None
) -> Decision | tuple[bytes, ...]:
    if form is not None and form.ids:
        id = "_".join(id.split()) or "_"  # the id may be the very fault
    decision = Decision(id=id, rule="skipped", hypotheses=(), gains=np.zeros(0))
    return result_of(Choice(decision, {"error": fault}, extras), form)


def _gist(message: str) -> str:
    """A reader warns once a file, but here it sees each sentence as a file of its own."""
    return re.sub(r"^.*?: |sentence \S+|\(.*\)", "", message)
