"""A run over a corpus: what `decode`, `combine` and `translate` return."""

import contextlib
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, warn
from forestmbr.core.files import check_outputs, is_stream, protecting
from forestmbr.corpus.drafts import Extras, Sink, identify, open_drafts, open_stream
from forestmbr.corpus.options import Working
from forestmbr.corpus.outcomes import Outcome, checked
from forestmbr.formats.options import PathLike
from forestmbr.formats.output.ctm import is_ctm
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.output.progress import progress as with_progress
from forestmbr.formats.output.tables import table_for
from forestmbr.formats.scan.source import file_name, is_regular

if TYPE_CHECKING:
    from forestmbr.decoding.reliability import LearnedWeights


class _Counts(NamedTuple):
    sentences: int
    skipped: int
    report: str | None = None


class Summary(_Counts):
    """Counts over the whole output, and the comparison with the references, if there are any."""

    learned: "LearnedWeights | None" = None
    """What ``system_weights="auto"`` learned. It is no field, so the tuple keeps three."""


class Run(ABC):
    """Work that has not begun. Iterate over it for each sentence's `Decision`, or `write` it.

    Either way memory stays flat, and the order is the input's. These decisions have no derivations.
    """

    _learned: "LearnedWeights | None" = None
    _of_ctm = False

    def __init__(
        self,
        identity: Mapping[str, Any],
        files: Mapping[str, Sequence[str] | None],
        other_files: Sequence[str],
        working: Working,
        extras: Extras,
    ) -> None:
        """Describe the run.

        Args:
            identity: The settings that must not change before it is resumed.
            files: The sentences' files by role, or ``None`` for a role that is given as objects.
            other_files: Whatever else it reads.
        """
        self._identity, self._files, self._working, self._extras = identity, files, working, extras
        self._inputs = [*(path for paths in files.values() for path in paths or ()), *other_files]
        if self._inputs.count("-") > 1:
            raise InputError("only one input can be standard input")

    def __iter__(self) -> Iterator[Decision]:
        with contextlib.closing(self._outcomes(None, 0)) as outcomes:
            for outcome in checked(outcomes, skip_bad=self._working.skip_bad):
                yield outcome.result

    def write(
        self,
        output: PathLike = "-",
        *,
        nbest: int | None = None,
        as_json: bool = False,
        ids: bool = False,
        diversity: float | None = None,
        pairs: bool = False,
        conversational: bool = False,
        table: bool = False,
        ctm: bool = False,
        resume: bool = False,
        progress: bool = False,
    ) -> Summary:
        """Write what the command would. A file takes its name only once it is complete.

        Args:
            output: A file, compressed if its name says so, or ``"-"`` for standard output.
                A name that ends in .parquet gets a table, and so do .csv and .tsv if the input is
                records.
            nbest: Write this many texts for each sentence, as ``id ||| text ||| gain``.
            as_json: Write JSON Lines.
            ids: Start each plain line with the sentence's id and a space, as Kaldi does.
            diversity: Make the n best differ from each other, as `diverse` does.
            pairs: Write each prompt with its best and its worst text, as TRL's trainers read them.
            conversational: Write those as messages, even if the prompt is plain text.
            table: Write a table whatever the input: CSV, unless the output's name says otherwise.
            ctm: Write each word's time and confidence. So does a name that ends in .ctm.
            resume: Continue an unfinished run with the same input and settings, if there is one.
            progress: Count sentences on standard error, if that is a terminal.
        """
        output, unpaired = os.fspath(output), 0
        with protecting(self._inputs):
            check_outputs({"output": output, **self._extras})
        if table and (as_json or ids):
            raise InputError("--table is a form of its own; leave out --json and --ids")
        kind = None if as_json or ids else table_for(output) or ("csv" if table else None)
        if kind in ("csv", "tsv") and not (table or pairs or self._reads_records()):
            warn(f"{output} gets plain lines, as the input is not records; --table writes a table")
            kind = None
        implied = is_ctm(output) or (self._of_ctm and not _names_another_form(output))
        ctm = ctm or (implied and not (as_json or ids or pairs or table or nbest))
        form = Form(nbest, as_json, ids, diversity, pairs, conversational, ctm, table=kind)
        self._check_form(form)
        with protecting(self._inputs), self._open(output, form, resume) as sink:
            done, skipped, *_ = sink.done
            with contextlib.closing(self._outcomes(form, done)) as found:
                skip_bad = self._working.skip_bad
                outcomes: Iterable[Outcome] = checked(
                    found, skip_bad=skip_bad, count=done, skipped=skipped
                )
                if progress and sys.stderr.isatty():
                    outcomes = with_progress(outcomes, total=self._total(), done=done)
                for outcome in outcomes:
                    sink.add(outcome.result, skipped=outcome.fault is not None)
                    unpaired += pairs and not outcome.result[0]
            if unpaired:
                among = sink.done.sentences - done
                warn(f"sentences without a pair, as no text is worse: {unpaired:,} of {among:,}")
            report = self._finish(sink.extras())
        summary = Summary(sink.done.sentences, sink.done.skipped, report)
        summary.learned = self._learned
        return summary

    @abstractmethod
    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        """Yield those of the sentences after the first ``done``."""

    @abstractmethod
    def _total(self) -> int | None:
        """Return the number of sentences, if that is cheap to know."""

    def _check_form(self, form: Form) -> None:
        if form.ctm:
            raise InputError("CTM needs word times, which this input lacks")

    def _reads_records(self) -> bool:
        return False

    def _finish(self, extras: Sequence[IO[bytes]]) -> str | None:
        """Put the other outputs to use, and return any report."""
        return None

    def _open(
        self, output: str, form: Form, resume: bool
    ) -> contextlib.AbstractContextManager[Sink]:
        obstacles = []
        if is_stream(output):
            obstacles.append("an output file, as in -o out.txt")
        for role, paths in self._files.items():
            for name in [role] if paths is None else [p for p in paths if not is_regular(p)]:
                obstacles.append(f"files that can be read again, unlike {file_name(name)}")
        if obstacles and resume:
            raise InputError(f"--resume needs {obstacles[0]}")
        if obstacles:
            return open_stream(output, len(self._extras), form.table)
        files = {role: paths for role, paths in self._files.items() if paths}
        written = {"nbest": form.nbest, "json": form.as_json, "diversity": form.diversity}
        unless_off = "ids", "pairs", "conversational", "table", "ctm"
        written |= {key: getattr(form, key) or None for key in unless_off}
        identity = identify({**self._identity, **written}, files)
        extras, skip_bad = self._extras, self._working.skip_bad
        return open_drafts(output, extras, form.table, identity, resume=resume, skip_bad=skip_bad)


def _names_another_form(output: str) -> bool:
    return table_for(output) is not None or ".txt" in Path(output).suffixes
