"""A run over a corpus: what `decode`, `combine` and `translate` return."""

import contextlib
import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, InputWarning, check_count, warn
from forestmbr.corpus.drafts import Sink, identify, open_drafts, open_stream
from forestmbr.corpus.outcomes import Outcome
from forestmbr.formats.options import PathLike
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.output.decisions import progress as with_progress
from forestmbr.formats.scan.source import file_name, is_regular

_REMEMBERED = 1000  # kinds of warning


class Summary(NamedTuple):
    """Counts over the whole output, and the comparison with the references, if there are any."""

    sentences: int
    skipped: int
    report: str | None = None


class Run(ABC):
    """Work that has not begun. Iterate over it for each sentence's `Decision`, or `write` it.

    Either way memory stays flat, and the order is the input's. These decisions have no derivations.
    """

    _extras = 0
    """How many other outputs the sentences add to."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        files: Mapping[str, Sequence[str] | None],
        *,
        skip_bad: bool,
    ) -> None:
        """``files`` has the paths of each role, or ``None`` for one that is given as objects."""
        self._settings, self._files, self._skip_bad = settings, files, skip_bad
        if sum(list(paths or ()).count("-") for paths in files.values()) > 1:
            raise InputError("only one input can be standard input")

    def __iter__(self) -> Iterator[Decision]:
        with contextlib.closing(self._checked(None, 0, 0)) as outcomes:
            for outcome in outcomes:
                yield outcome.result

    def write(
        self,
        output: PathLike = "-",
        *,
        nbest: int | None = None,
        as_json: bool = False,
        ids: bool = False,
        resume: bool = False,
        progress: bool = False,
    ) -> Summary:
        """Write what the command would. A file takes its name only once it is complete.

        Args:
            output: A file, compressed if its name says so, or ``"-"`` for standard output.
            nbest: Write this many texts for each sentence, as ``id ||| text ||| gain``.
            as_json: Write JSON Lines.
            ids: Start each plain line with the sentence's id and a space, as Kaldi does.
            resume: Continue an unfinished run with the same input and settings, if there is one.
            progress: Count sentences on standard error, if that is a terminal.
        """
        if nbest is not None:
            check_count("nbest", nbest)
        form = Form(nbest, as_json, ids)
        with self._open(os.fspath(output), form, resume) as sink:
            done = sink.done
            with contextlib.closing(self._checked(form, done.sentences, done.skipped)) as outcomes:
                counted: Iterable[Outcome] = outcomes
                if progress and sys.stderr.isatty():
                    counted = with_progress(outcomes, total=self._total(), done=done.sentences)
                for outcome in counted:
                    sink.add(outcome.result, skipped=outcome.fault is not None)
            report = self._finish(sink.extras())
        return Summary(sink.done.sentences, sink.done.skipped, report)

    @abstractmethod
    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        """Those of the sentences after the first ``done``."""

    @abstractmethod
    def _total(self) -> int | None:
        """How many sentences there are, if that is cheap to know."""

    def _finish(self, extras: Sequence[IO[bytes]]) -> str | None:
        """Put the other outputs to use, and return any report."""
        return None

    def _open(
        self, output: str, form: Form, resume: bool
    ) -> contextlib.AbstractContextManager[Sink]:
        obstacles = []
        if output == "-" or (Path(output).exists() and not is_regular(output)):
            obstacles.append("an output file, as in -o out.txt")
        for role, paths in self._files.items():
            for name in [role] if paths is None else [p for p in paths if not is_regular(p)]:
                obstacles.append(f"files that can be read again, unlike {file_name(name)}")
        if obstacles and resume:
            raise InputError(f"--resume needs {obstacles[0]}")
        if obstacles:
            return open_stream(output, self._extras)
        files = {role: paths for role, paths in self._files.items() if paths}
        written = {"nbest": form.nbest, "json": form.as_json, "ids": form.ids or None}
        identity = identify({**self._settings, **written}, files)
        return open_drafts(output, self._extras, identity, resume=resume, skip_bad=self._skip_bad)

    def _checked(self, form: Form | None, count: int, skipped: int) -> Generator[Outcome]:
        """Pass on the workers' warnings, and stop at a bad sentence or count it."""
        shown: set[str] = set()
        with contextlib.closing(self._outcomes(form, count)) as outcomes:
            for outcome in outcomes:
                for kind, message, category in outcome.notices:
                    if kind not in shown:
                        _show(message, category)
                    if len(shown) < _REMEMBERED:
                        shown.add(kind)
                if outcome.fault is not None:
                    if not self._skip_bad:
                        raise InputError(outcome.fault) from _cause(outcome.trace)
                    _show(f"{outcome.fault}; its output is empty", InputWarning)
                    skipped += 1
                count += 1
                yield outcome
        if skipped == count > 1:
            raise InputError(f"all {count:,} sentences are bad, so a setting is probably wrong")
        if skipped:
            warn(f"bad sentences, whose output is empty: {skipped:,} of {count:,}")


def _show(message: str, category: type[Warning]) -> None:
    """Unlike ``warnings.warn``, this keeps no copy of each message."""
    warnings.warn_explicit(message, category, "forestmbr", 0)


def _cause(trace: str | None) -> Exception | None:
    return None if trace is None else RuntimeError(f"while deciding:\n{trace}")
