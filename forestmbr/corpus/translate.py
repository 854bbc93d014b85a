"""Translating a file of any length with one loaded model."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from forestmbr.core.errors import InputError
from forestmbr.core.files import replacing
from forestmbr.corpus.drafts import Sink
from forestmbr.corpus.outcomes import Choice, Outcome, given_up, result_of
from forestmbr.corpus.run import Run
from forestmbr.formats.lattices.history import history_line
from forestmbr.formats.native import binary as native_binary
from forestmbr.formats.options import Options, PathLike
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.pieces import count_lines, decoded_line, undecoded_lines
from forestmbr.formats.scan.source import Source, file_name, is_regular
from forestmbr.formats.write import format_for, write

if TYPE_CHECKING:
    from forestmbr.nmt.translation import Translation, Translator


def translate_file(
    model: Any,
    tokenizer: Any,
    path: PathLike,
    *,
    save_lattices: PathLike | None = None,
    save_histories: PathLike | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Run:
    """Translate each line of a file, in flat memory. Returns a run, as `decode` does.

    Args:
        save_lattices: The run's ``write`` also writes the lattices to this file or folder.
        save_histories: Likewise the beam histories.
        skip_bad: Give a line that is too long, or is not UTF-8, an empty decision and a warning.
        options: Those of `forestmbr.nmt.translate`.
    """
    dtype = str(model.dtype).removeprefix("torch.")
    settings = {"model": model.name_or_path, "device": model.device.type, "dtype": dtype}
    saved = {"lattices": save_lattices, "histories": save_histories}
    return Translating(lambda: (model, tokenizer), path, settings, options, saved, skip_bad)


class Translating(Run):
    """The model is loaded only after all that can be refused has been checked."""

    def __init__(
        self,
        load: Callable[[], tuple[Any, Any]],
        path: PathLike,
        settings: Mapping[str, Any],
        options: Mapping[str, Any],
        saved: Mapping[str, PathLike | None],
        skip_bad: bool,
    ) -> None:
        self._load, self._path, self._options = load, os.fspath(path), options
        self._saved = {kind: os.fspath(path) for kind, path in saved.items() if path is not None}
        self._extras = len(self._saved)
        if "histories" in self._saved and options.get("rule") == "sampling":
            raise InputError("sampling has no beam history; use --save-lattices")
        if "lattices" in self._saved:
            _check_lattice_format(self._saved["lattices"])
        for name in self._saved.values():
            if not Path(name).resolve().parent.is_dir():
                raise FileNotFoundError(f"{name}: its folder does not exist")
        self._length = count_lines(self._path)
        known = {"command": "translate", "saving": list(self._saved), **options, **settings}
        super().__init__(known, {"the input": [self._path]}, skip_bad=skip_bad)

    def _open(
        self, output: str, form: Form, resume: bool
    ) -> contextlib.AbstractContextManager[Sink]:
        roles = {Path(self._path).resolve(): "input"} if is_regular(self._path) else {}
        for role, name in {"output": output, **self._saved}.items():
            path = Path(name).resolve()
            if roles.setdefault(path, role) != role and not path.is_char_device():
                raise InputError(f"{name} is both the {roles[path]} and the {role}")
        return super()._open(output, form, resume)

    def _total(self) -> int | None:
        return self._length

    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        """A batch's other sentences can sway a score's last bits, so windows never shift."""
        model, tokenizer = self._load()
        from forestmbr.nmt.translation import Translator

        translator = Translator(model, tokenizer, **self._options)
        first = done - done % translator.window
        lines = islice(undecoded_lines(self._path), first, None)
        while window := list(islice(lines, translator.window)):
            outcomes = self._window(translator, window, first, form)
            yield from islice(outcomes, max(0, done - first), None)
            first += len(window)

    def _window(
        self, translator: Translator, lines: Sequence[bytes], first: int, form: Form | None
    ) -> Iterator[Outcome]:
        sources, faults = [], {}
        for position, line in enumerate(lines, first):
            try:
                source = decoded_line(line, self._path, position)
                translator.check(source, position)
            except InputError as error:
                source, fault = "", str(error)
                if fault.startswith("line "):
                    fault = f"{file_name(self._path)}, {fault}"
                if not self._skip_bad:  # at once, and not after the window's other lines
                    raise InputError(fault) from None
                faults[position] = fault
            sources.append(source)
        early, due = {}, first
        for position, translation in translator.run(sources, first=first):
            early[position] = translation
            while due in early:
                yield self._outcome(early.pop(due), sources[due - first], faults.get(due), form)
                due += 1

    def _outcome(
        self, translation: Translation, source: str, fault: str | None, form: Form | None
    ) -> Outcome:
        decision = translation.decision
        extras = tuple(_stored(translation, kind) for kind in self._saved) if form else ()
        if fault is None:
            try:
                return Outcome(result_of(Choice(decision, {"source": source}, extras), form))
            except InputError as error:
                fault = f"{file_name(self._path)}, line {int(decision.id) + 1}: {error}"
        return Outcome(given_up(decision.id, fault, extras, form), fault=fault)

    def _finish(self, extras: Sequence[IO[bytes]]) -> None:
        for (kind, path), stream in zip(self._saved.items(), extras, strict=True):
            if kind == "histories":
                with replacing(path) as histories:
                    shutil.copyfileobj(stream, histories)
            else:
                source = Source(stream, path)
                write(native_binary.read(source, Options()) if source.head else (), path)


def _check_lattice_format(path: str) -> None:
    """The other formats hold one sentence or a list, which would show only after translating."""
    with contextlib.suppress(InputError):
        if format_for(path, None).name.startswith("native"):
            return
    raise InputError(
        f"{path}: lattices go to a folder/, or a file that ends in .forest or .fmbr; "
        "forestmbr convert turns those into other formats"
    )


def _stored(translation: Translation, kind: str) -> bytes:
    """Both forms can be appended to a file, whatever format the lattices are to end in."""
    if kind == "histories":
        assert translation.history is not None
        return history_line(translation.history)
    stream = io.BytesIO()
    native_binary.write([translation.lattice], stream)
    return stream.getvalue()
