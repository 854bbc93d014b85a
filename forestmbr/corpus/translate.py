"""Translating a file of any length, with the model loaded once in each worker."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from forestmbr.core.errors import InputError, warn
from forestmbr.core.options import documented, take
from forestmbr.corpus.options import Working
from forestmbr.corpus.outcomes import Outcome, given_up, notices, written
from forestmbr.corpus.rescorer import Rescorer
from forestmbr.corpus.run import Run
from forestmbr.corpus.saving import save, saved_files, stored
from forestmbr.corpus.settings import inherited
from forestmbr.corpus.workers.mapping import Mapper
from forestmbr.corpus.workers.processes import share_cores
from forestmbr.formats.options import Options, PathLike
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.pieces import count_lines, decoded_line, undecoded_lines
from forestmbr.formats.records.conversations import Prompt, has_messages, read_prompt, text_of
from forestmbr.formats.scan.source import file_name, is_regular
from forestmbr.nmt.loading import Loading, load
from forestmbr.nmt.presets import Method, translation_rules

if TYPE_CHECKING:
    from distributed import Client

    from forestmbr.nmt.translation import Translation, Translator


@documented(Working)
def translate_file(
    model: Any,
    tokenizer: Any,
    path: PathLike,
    *,
    save_lattices: PathLike | None = None,
    save_histories: PathLike | None = None,
    save_samples: PathLike | None = None,
    skip_bad: bool = False,
    jobs: int | None = None,
    scheduler: str | Client | None = None,
    settings: PathLike | None = None,
    **options: Any,
) -> Run:
    """Translate each line of a file, in flat memory. Returns a run, as `decode` does.

    For a chat, a line may be a JSON object with ``messages``. A file that starts so is a chat.

    Args:
        model, tokenizer: Loaded ones, which workers are sent. Or a model's name or folder, and
            ``None``: each worker then loads it, by the options ``device`` and ``dtype``.
        save_lattices: The run's ``write`` also writes the lattices to this file or folder.
        save_histories: Likewise the beam histories.
        save_samples: Likewise the samples, as JSON Lines that `decode` reads.
        settings: A file from `tune`, which fills in what is not given here.
        options: Those of `forestmbr.nmt.translate`.
    """
    rules = translation_rules()
    for name, value in inherited(settings, options, rules).items():
        if name == "rule" or any(name in rule.options for rule in rules.values()):
            options[name] = value
        else:
            warn(f"the setting {name} is not used, as it describes files that are read")
    files = [] if settings is None else [os.fspath(settings)]
    if isinstance(model, str | os.PathLike):
        how = Loading(**take(options, Loading))
        loader: Callable[[], tuple[Any, Any]] = partial(
            load, os.fspath(model), how.device, how.dtype
        )
        identity = {"model": model, "device": how.device, "dtype": how.dtype}
        files += map(str, Path(model).glob("*"))
    else:
        loader, dtype = partial(tuple, [model, tokenizer]), str(model.dtype).removeprefix("torch.")
        identity = {"model": model.name_or_path, "device": model.device.type, "dtype": dtype}
    if save_samples is not None:
        options["rule"] = options.get("rule") or "sampling"
    if is_regular(os.fspath(path)):
        with contextlib.closing(undecoded_lines(path)) as lines:
            if has_messages(next(filter(bytes.strip, lines), b"").decode(errors="replace")):
                options["chat"] = True
    method = Method.of(options)
    saved = saved_files(
        save_lattices,
        save_histories,
        save_samples,
        sampling=method.samples,
        remedy=f"the rule {method.rule.name} draws no samples; use --rule sampling",
    )
    work = _Worker(loader, method, os.fspath(path), list(saved), None)
    working = Working(jobs=jobs, scheduler=scheduler, skip_bad=skip_bad)
    return _Translating(work, identity, files, working, saved)


class _Task(NamedTuple):
    """One batch of a window of lines. Every worker sorts a window into the same batches."""

    first: int
    lines: Sequence[bytes]
    batch: int


class _Translating(Run):
    """A run that translates a file.

    The model is loaded only after all that can be refused has been checked.
    """

    def __init__(
        self,
        work: _Worker,
        model: dict[str, Any],
        files: list[str],
        working: Working,
        saved: dict[str, str],
    ) -> None:
        self._work, self._saved, method = work, saved, work.method
        self._length = count_lines(work.path)
        identity = {"command": "translate", "saving": list(saved), **method.described(), **model}
        files += method.rule.all_files
        if rescorer := Rescorer.taken(dict(method.rule.options), Options()):
            files += rescorer.how.files
            identity["rescore"] = rescorer.described()
        super().__init__(identity, {"the input": [work.path]}, files, working, saved)

    def _total(self) -> int | None:
        return self._length

    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        """Put the batches' sentences back in order, and skip those that are done."""
        jobs, scheduler = self._working.jobs, self._working.scheduler
        here = replace(self._working, scheduler=None)  # a Dask client cannot be sent
        work = replace(self._work, form=form, working=here, parent=os.getpid())
        early: dict[int, Outcome] = {}
        with Mapper(work, jobs, scheduler, alone=lambda: True, warm_up=False) as mapper:
            for found in mapper(self._tasks(done)):
                early |= {position: each for position, each in found.items() if position >= done}
                while done in early:
                    yield early.pop(done)
                    done += 1

    def _tasks(self, done: int) -> Iterator[_Task]:
        """Cut windows that never shift, as a batch's other sentences sway a score's last bits."""
        method = self._work.method
        first = done - done % method.window
        lines = islice(undecoded_lines(self._work.path), first, None)
        while window := list(islice(lines, method.window)):
            batches = range(len(window[:: method.batch_size]))
            yield from (_Task(first, window, batch) for batch in batches)
            first += len(window)

    def _finish(self, extras: Sequence[IO[bytes]]) -> None:
        save(self._saved, extras)


@dataclass
class _Worker:
    """Translates batches. It loads the model when its process gets the first."""

    load: Callable[[], tuple[Any, Any]]
    method: Method
    path: str
    saving: Sequence[str]
    form: Form | None
    working: Working = Working()  # noqa: RUF009 (it is frozen)
    parent: int = 0
    window: tuple[int, dict[int, Prompt], dict[int, str], list[list[int]]] | None = None

    @cached_property
    def _translator(self) -> Translator:
        model, tokenizer = self.load()
        from forestmbr.nmt.translation import Translator

        share_cores(self.working.jobs, self.parent)
        return Translator(
            model, tokenizer, self.method, nbest=self.form.nbest if self.form else None
        )

    def __call__(self, task: _Task) -> dict[int, Outcome]:
        """Return outcomes by position. The first batch also answers for blank and bad lines."""
        translator = self._translator
        if self.window is None or self.window[0] != task.first:
            sources, faults = self._read(task)
            self.window = task.first, sources, faults, translator.batches(sources)
        _, sources, faults, batches = self.window
        positions = [n for batch in batches[task.batch : task.batch + 1] for n in batch]
        with warnings.catch_warnings(record=True) as caught:
            found = translator.translate({n: sources[n] for n in positions})
        if task.batch == 0:
            found |= translator.blanks(sources, batches)
        outcomes = {n: self._outcome(found[n], sources[n], faults.get(n)) for n in found}
        if caught:  # the batch's last sentence is written in any resumed run that writes another
            last = outcomes[max(positions)]
            outcomes[max(positions)] = last._replace(notices=notices(caught, 0) + last.notices)
        return outcomes

    def _read(self, task: _Task) -> tuple[dict[int, Prompt], dict[int, str]]:
        sources: dict[int, Prompt] = {}
        faults = {}
        for position, line in enumerate(task.lines, task.first):
            try:
                text, place = decoded_line(line, self.path, position), f"line {position + 1}"
                sources[position] = read_prompt(text, place, chat=self.method.chats)
                self._translator.tokens([sources[position]], position)
            except InputError as error:
                sources[position], faults[position] = "", str(error)
                if faults[position].startswith("line "):
                    faults[position] = f"{file_name(self.path)}, {error}"
                if not self.working.skip_bad:  # at once, and not after the window's other lines
                    raise InputError(faults[position]) from None
        return sources, faults

    def _outcome(self, translation: Translation, source: Prompt, fault: str | None) -> Outcome:
        line, fields = int(translation.decision.id) + 1, {"source": text_of(source)}
        if not isinstance(source, str):
            translation, fields = translation.named(source.id), {**fields, **source.fields}
        decision, form = translation.decision, self.form
        saved = fields | {"source": text_of(source)}  # `decode` must give metrics the same one
        extras = [stored(translation, kind, saved) for kind in self.saving] if form else []
        if fault is None:
            try:
                with warnings.catch_warnings(record=True) as caught:
                    shown = form.on_one_line(decision) if form and self.method.chats else decision
                result = written(shown, form, fields, extras)
                return Outcome(result, decision.id, notices(caught, 0))
            except InputError as error:
                fault = f"{file_name(self.path)}, line {line}: {error}"
        return given_up(Outcome(None, decision.id, fault=fault), form, extras)
