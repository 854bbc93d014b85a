"""What becomes of one sentence, in a form that can cross from a worker: a result or a fault."""

import re
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from forestmbr.core.decision import Decision, changed
from forestmbr.core.errors import (
    InputError,
    InputWarning,
    MissingExtraError,
    SentenceMemoryError,
    SetupError,
    out_of_memory,
    warn,
)
from forestmbr.core.origin import Origin
from forestmbr.corpus.evidence import Case, Sentence
from forestmbr.corpus.pairing import MAIN
from forestmbr.decoding.diversity import thinned
from forestmbr.decoding.problem import detached
from forestmbr.formats.output.decisions import Form

_REMEMBERED = 1000  # kinds of warning


class Notice(NamedTuple):
    """A warning. Of those that share a ``kind``, a run shows the first."""

    kind: str
    message: str
    category: type[Warning]


class Outcome(NamedTuple):
    result: Any
    id: str
    notices: tuple[Notice, ...] = ()
    fault: str | None = None
    trace: str | None = None
    """The traceback, if the fault was no `InputError`, but came from a user's metric, say."""
    systems: Sequence[str] = ()
    """The sources that the sentence's evidence names, if there are weights for them."""


def attempt(
    sentence: Sentence, assemble: Callable[[Sentence], Case], work: Callable[[Case], Any]
) -> Outcome:
    """Parse a sentence and work on it. A fault of its own leaves the result None."""
    piece = sentence.pieces[MAIN]
    id, result, fault, trace, while_parsing = piece.id, None, None, None, None
    systems: Sequence[str] = ()
    with warnings.catch_warnings(record=True) as caught:
        try:
            case = assemble(sentence)
            if case.weights:
                systems = getattr(case.systems[0], "systems", None) or ()
            id, while_parsing = case.main.id, len(caught)
            result = work(case)
        except MemoryError:
            raise out_of_memory(f"{piece.place}: sentence {id}") from None
        except (OSError, MissingExtraError, SetupError):
            raise
        except Exception as error:
            fault = str(error)
            if not isinstance(error, InputError):
                fault = " ".join(f"{type(error).__name__}: {error}".split())
                trace = traceback.format_exc()
            if trace or while_parsing is not None:  # a reader names the place itself
                fault = f"{piece.place}: sentence {id}: {fault.removeprefix(f'sentence {id}: ')}"
    return Outcome(
        result, id, notices(caught, while_parsing) if caught else (), fault, trace, systems
    )


def attempt_batch(
    sentences: Sequence[Sentence],
    assemble: Callable[[Sentence], Case],
    together: Callable[[list[Case]], Sequence[Decision | None]],
    work: Callable[[Case, Decision | None], Any],
) -> list[Outcome]:
    """`attempt` each sentence, after ``together`` has decided those that it can."""
    outcomes = [attempt(sentence, assemble, _with_evidence) for sentence in sentences]
    decisions = iter(_quietly(together, [each.result for each in outcomes if each.fault is None]))

    def finished(sentence: Sentence, parsed: Outcome) -> Outcome:
        if parsed.fault is not None:
            return parsed
        decision = next(decisions, None)
        outcome = attempt(sentence, lambda _: parsed.result, lambda case: work(case, decision))
        if not parsed.notices:
            return outcome
        return outcome._replace(notices=parsed.notices + outcome.notices)

    return list(map(finished, sentences, outcomes))


def _with_evidence(case: Case) -> Case:
    case.evidence  # noqa: B018 (weighing the systems may warn, and happens once)
    return case


def _quietly(
    together: Callable[[list[Case]], Sequence[Decision | None]], cases: list[Case]
) -> Sequence[Decision | None]:
    """Return the decisions, or none if anything was amiss.

    Working together only saves time. What goes wrong will again, for the sentence that caused it.
    """
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            decisions = together(cases)
        except SetupError:
            raise
        except Exception:
            return ()
    return () if caught else decisions


def notices(caught: Sequence[warnings.WarningMessage], of_file: int | None) -> tuple[Notice, ...]:
    """Pack warnings. The first ``of_file``, or all for None, came from a reader."""
    return tuple(
        Notice(
            _gist(str(w.message)) if of_file is None or n < of_file else str(w.message),
            str(w.message),
            w.category,
        )
        for n, w in enumerate(caught)
    )


def written(
    decision: Decision,
    form: Form | None,
    fields: Mapping[str, Any],
    extras: Sequence[bytes],
    origin: Origin | None = None,
) -> Decision | tuple[bytes, ...]:
    """Return the bytes for each of a run's outputs or, without a form, the bare decision."""
    decision = decision if origin is None else origin.restored(decision)
    if form is None:
        # Derivations would bring their whole forest along.
        return changed(decision, hypotheses=detached(decision.hypotheses), derivations=None)
    if form.nbest and form.diversity is not None:
        decision = thinned(decision, form.nbest, form.diversity)
    return form.lines(decision, fields, origin).encode(), *extras


def given_up(outcome: Outcome, form: Form | None, extras: Sequence[bytes]) -> Outcome:
    """Give a bad sentence an empty result, which keeps the output aligned."""
    id = outcome.id if form is None else form.usable_id(outcome.id)
    decision = Decision(id=id, rule="skipped", hypotheses=(), gains=np.zeros(0))
    return outcome._replace(result=written(decision, form, {"error": outcome.fault}, extras))


def checked(
    outcomes: Iterable[Outcome], *, skip_bad: bool, count: int = 0, skipped: int = 0
) -> Iterator[Outcome]:
    """Pass on the workers' warnings, and stop at a bad sentence or count it."""
    shown: set[str] = set()
    try:
        for outcome in outcomes:
            for kind, message, category in outcome.notices:
                if kind not in shown:
                    _show(message, category)
                if len(shown) < _REMEMBERED:
                    shown.add(kind)
            if outcome.fault is not None:
                if not skip_bad:
                    cause = outcome.trace and RuntimeError(f"while deciding:\n{outcome.trace}")
                    raise InputError(outcome.fault) from cause or None
                _show(f"{outcome.fault}; its output is empty", InputWarning)
                skipped += 1
            count += 1
            yield outcome
    except SentenceMemoryError:
        raise
    except MemoryError:
        raise out_of_memory(f"reading sentence number {count + 1:,}") from None
    except ChildProcessError as error:
        raise ChildProcessError(f"at or after sentence number {count + 1:,}: {error}") from None
    if skipped == count > 1:
        raise InputError(f"all {count:,} sentences are bad, so a setting is probably wrong")
    if skipped:
        warn(f"bad sentences, whose output is empty: {skipped:,} of {count:,}")


def noting_absent(outcomes: Iterable[Outcome], names: Iterable[str]) -> Iterator[Outcome]:
    """Pass the outcomes on, and then warn of the sources that none had: they may be misspelt."""
    absent = set(names)
    for outcome in outcomes:
        absent.difference_update(outcome.systems)
        yield outcome
    if absent:
        listed = ", ".join(map(repr, sorted(absent)[:30]))
        warn(f"no record has the source {listed}, so its weight was not used")


def _show(message: str, category: type[Warning]) -> None:
    """Warn without keeping a copy of each message, as ``warnings.warn`` would."""
    warnings.warn_explicit(message, category, "forestmbr", 0)


def _gist(message: str) -> str:
    """Strip the place and id from a warning, so that a run shows its repeats once."""
    return re.sub(r"^.*?: |sentence \S+|\(.*\)", "", message)
