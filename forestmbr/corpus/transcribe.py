"""Transcribing many clips, with the model loaded once in each worker."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from forestmbr.core.errors import InputError, SetupError
from forestmbr.core.options import take
from forestmbr.corpus.lines import with_references
from forestmbr.corpus.options import Scoring, Working
from forestmbr.corpus.outcomes import Outcome, given_up, notices, written
from forestmbr.corpus.pairing import Entry
from forestmbr.corpus.run import Run
from forestmbr.corpus.saving import save, saved_files, stored
from forestmbr.corpus.workers.mapping import Mapper
from forestmbr.corpus.workers.processes import share_cores
from forestmbr.formats.keys import Key
from forestmbr.formats.output.decisions import Form
from forestmbr.nmt.clips import check_clip, key_of
from forestmbr.nmt.loading import Loading, load_whisper
from forestmbr.nmt.transcribing import Transcribing

if TYPE_CHECKING:
    from forestmbr.nmt.transcription import Transcriber


class Transcription(Run):
    """The run of ``forestmbr transcribe``. All that can be refused is, before the model loads."""

    def __init__(
        self, model: str, paths: Sequence[str], keys: bool | None = None, **options: Any
    ) -> None:
        loading, scoring = Loading(**take(options, Loading)), Scoring(**take(options, Scoring))
        how = Transcribing(**take(options, Transcribing))
        working = Working(**take(options, Working))
        remedy = "--save-samples needs --samples N"
        self._saved = saved_files(**options, sampling=bool(how.samples), remedy=remedy)
        self._paths, ids = paths, [key_of(path, position) for position, path in enumerate(paths)]
        for position, path in enumerate(() if working.skip_bad else paths):
            check_clip(path, position)
        named, self._evaluator = [os.fspath(path) for path in scoring.references], None
        if named:
            from forestmbr.corpus.evaluation import Evaluator

            golds = _references(named, ids, keys, how)
            self._evaluator = Evaluator(scoring.evaluate or "wer", golds, "text")
        elif keys is not None:
            raise InputError("--keys and --no-keys need --references")
        self._work = _Worker(model, loading, how, list(self._saved), bool(named), working.jobs)
        identity = {"command": "transcribe", "model": model, "saving": list(self._saved)}
        super().__init__(
            identity | asdict(loading) | asdict(how) | {"clips": ids, "scored": bool(named)},
            {"the input": paths},
            [*named, *map(str, Path(model).glob("*"))],
            working,
            {**self._saved, **({"report": None} if named else {})},
        )

    def _total(self) -> int:
        return len(self._paths)

    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        work = replace(self._work, form=form, parent=os.getpid())
        with Mapper(work, work.jobs, None, alone=lambda: True, warm_up=False) as mapper:
            yield from mapper(list(enumerate(self._paths))[done:])

    def _finish(self, extras: Sequence[IO[bytes]]) -> str | None:
        save(self._saved, extras[: len(self._saved)])
        if self._evaluator is None:
            return None
        own, chosen = zip(*map(json.loads, extras[-1]), strict=True)
        baseline = "likeliest sample" if self._work.how.samples else "beam search"
        return str(self._evaluator.compare({baseline: own, "forestmbr": chosen}))


@dataclass
class _Worker:
    """Transcribes clips. It loads the model when its process gets the first."""

    model: str
    loading: Loading
    how: Transcribing
    saving: Sequence[str]
    scored: bool
    jobs: int | None
    form: Form | None = None
    parent: int = 0

    @cached_property
    def _transcriber(self) -> Transcriber:
        loaded = load_whisper(self.model, self.loading.device, self.loading.dtype)
        from forestmbr.nmt.transcription import Transcriber

        share_cores(self.jobs, self.parent)
        return Transcriber(*loaded, self.how)

    def __call__(self, clip: tuple[int, str]) -> Outcome:
        (position, path), transcriber = clip, self._transcriber
        from forestmbr.nmt.translation import nothing

        key, fields = key_of(path, position), {"file": path}
        try:
            with warnings.catch_warnings(record=True) as caught:
                found = transcriber(path, position)
            listed = found.samples if found.history is None else found.history.candidates()
            assert listed is not None
            own = _as_written(listed.texts[0], self.how)
            result = written(found.decision, self.form, fields, self._extras(found, own, fields))
            return Outcome(result, key, notices(caught, 0))
        except SetupError:
            raise
        except InputError as error:
            fault = f"{path}: {str(error).removeprefix(f'{path}: ')}"
        extras = self._extras(nothing(key, self.how.rule, "byte-bpe"), "", fields)
        return given_up(Outcome(None, key, fault=fault), self.form, extras)

    def _extras(self, found: Any, own: str, fields: dict[str, Any]) -> list[bytes]:
        row = [json.dumps([own, found.text]).encode() + b"\n"] if self.scored else []
        return [stored(found, kind, fields) for kind in self.saving] + row


def _references(
    paths: Sequence[str], ids: Sequence[str], keys: bool | None, how: Transcribing
) -> list[list[str]]:
    """Return each file's text for every clip."""
    clips = (Entry(None, Key.of_id(id, "file")) for id in ids)
    rows = (texts for _, texts in with_references(clips, paths, keys))
    return [[_as_written(text, how) for text in stream] for stream in zip(*rows, strict=True)]


def _as_written(text: str, how: Transcribing) -> str:
    from forestmbr.nmt.spoken_words import bare

    return bare(text) if how.bare else text
