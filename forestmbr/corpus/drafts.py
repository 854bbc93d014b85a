"""Where a run's bytes go: to a draft beside the output, with a record of how far it has come.

The record is replaced whole, and only after the bytes that it counts are on the disk. So however a
run ends, the drafts begin with what the record describes, and what follows that can be cut off.
"""

import contextlib
import errno
import hashlib
import json
import logging
import os
import re
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, NamedTuple

from forestmbr.core.errors import InputError, warn
from forestmbr.core.files import (
    COMPRESSED,
    begin_draft,
    check_outputs,
    install,
    is_stream,
    target_of,
    writing,
)
from forestmbr.corpus.settings import file_digest
from forestmbr.formats.output.tables import write_table

NAME, VERSION = "forestmbr-resume", 1
_SAVE_SECONDS = 1.0
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
Extras = Mapping[str, str | None]
"""The other outputs that each sentence adds to, with their files if they have any."""


class Done(NamedTuple):
    sentences: int
    skipped: int
    sizes: Sequence[int]
    checksums: Sequence[int]
    """The CRC-32 of each draft."""


class Sink:
    """The output's stream, and after it one for each extra that the run collects."""

    def __init__(self, streams: Sequence[IO[bytes]], *, live: bool = False) -> None:
        self.streams, self._live = streams, live
        self.done = Done(0, 0, [0] * len(streams), [0] * len(streams))

    def add(self, parts: Sequence[bytes], *, skipped: bool) -> None:
        for stream, part in zip(self.streams, parts, strict=True):
            stream.write(part)
        done = self.done
        # One assignment, so that Ctrl-C cannot leave a sentence half counted.
        self.done = Done(
            done.sentences + 1,
            done.skipped + skipped,
            [size + len(part) for size, part in zip(done.sizes, parts, strict=True)],
            list(map(zlib.crc32, parts, done.checksums)),
        )
        self._added()

    def extras(self) -> Sequence[IO[bytes]]:
        """Return the extras' streams, rewound, once every sentence is in."""
        for stream in self.streams[1:]:
            stream.seek(0)
        return self.streams[1:]

    def _added(self) -> None:
        if self._live:
            self.streams[0].flush()


@contextlib.contextmanager
def open_stream(output: str, extras: int, table: str | None) -> Iterator[Sink]:
    """Open the output of a run that cannot be resumed."""
    with writing(output) as stream, contextlib.ExitStack() as stack:
        others = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(extras)]
        draft = stack.enter_context(tempfile.TemporaryFile()) if table else stream
        yield Sink([draft, *others], live=is_stream(output))
        if table:
            write_table(table, draft, stream)


@contextlib.contextmanager
def open_drafts(
    output: str,
    extras: Extras,
    table: str | None,
    identity: Mapping[str, Any],
    *,
    resume: bool,
    skip_bad: bool,
) -> Iterator[Sink]:
    drafts = _Drafts(output, extras, {"release": version("forestmbr"), **identity})
    try:
        drafts.lock()
        if drafts.record.exists():
            if resume:
                drafts.restore(skip_bad)
            else:
                warn(f"{output}: starting afresh; --resume would have continued an unfinished run")
        try:
            drafts.begin()
            yield drafts
            drafts.finish(table)
        except BaseException as error:
            drafts.abandon(error)
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                cause = f"{output}: {error.strerror}; make room, then give --resume"
                raise OSError(cause) from error
            raise
    finally:
        for stream in drafts.streams:
            with contextlib.suppress(OSError):  # a full disk fails again
                stream.close()


class _Drafts(Sink):
    def __init__(self, output: str, extras: Extras, identity: Mapping[str, Any]) -> None:
        self._output, self._identity = output, identity
        self._target = target_of(output)
        self.record = Path(f"{self._target}.resume")
        self._paths = [Path(f"{self._target}.partial{n or ''}") for n in range(1 + len(extras))]
        for path in *self._paths, self.record, f"{self.record}.new":
            check_outputs({"output's draft": str(path), **extras})
        if not self._paths[0].exists():
            self.record.unlink(missing_ok=True)  # its run ended as it was tidying up
        self._fresh = [path for path in self._paths if not path.exists()]
        for path in self._fresh:
            begin_draft(path, self._target)
        super().__init__([path.open("a+b") for path in self._paths])
        self._saved = time.monotonic()

    def lock(self) -> None:
        """Keep other runs out. The lock ends with the process, and forks do not share it."""
        try:
            if sys.platform != "win32":
                self.streams[0].seek(0)
                os.lockf(self.streams[0].fileno(), os.F_TLOCK, 0)
        except (BlockingIOError, PermissionError):
            raise InputError(f"{self._output}: another run is writing it") from None
        except OSError:
            pass  # some cluster file systems have no locks

    def restore(self, skip_bad: bool) -> None:
        try:
            record = json.loads(self.record.read_bytes())
            if (record["format"], record["version"]) != (NAME, VERSION):
                cause = f"this release reads only {NAME} records of version {VERSION}"
            else:
                done = Done(**record["done"])
                cause = _change(record, self._identity) or self._damage(done)
                if not cause and done.skipped and not skip_bad:
                    cause = "it has skipped bad sentences, so it needs --skip-bad"
        except (ValueError, KeyError, TypeError, AttributeError):
            cause = f"{self.record.name} is damaged"
        if cause:
            for path in self._fresh:
                path.unlink()
            raise InputError(
                f"{self._output}: cannot resume, as {cause}; without --resume the run starts afresh"
            )
        self.done = done
        logging.getLogger("forestmbr").info("resuming after %s sentences", f"{done.sentences:,}")

    def _damage(self, done: Done) -> str:
        for stream, size, expected in zip(self.streams, done.sizes, done.checksums, strict=True):
            stream.seek(0)
            checksum = 0
            while size > 0 and (chunk := stream.read(min(size, 2**20))):
                size, checksum = size - len(chunk), zlib.crc32(chunk, checksum)
            if size or checksum != expected:
                return f"{Path(stream.name).name} has changed"
        return ""

    def begin(self) -> None:
        self._save()
        for stream, size in zip(self.streams, self.done.sizes, strict=True):
            stream.seek(0)
            stream.truncate(size)

    def _added(self) -> None:
        if time.monotonic() - self._saved >= _SAVE_SECONDS:
            self._save()

    def _save(self) -> None:
        record = {"format": NAME, "version": VERSION, **self._identity, "done": self.done._asdict()}
        for stream in self.streams if self.done.sentences else ():
            stream.flush()
            os.fsync(stream.fileno())
        following = Path(f"{self.record}.new")
        try:
            following.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
            following.replace(self.record)
        finally:
            following.unlink(missing_ok=True)
        self._saved = time.monotonic()

    def finish(self, table: str | None) -> None:
        self._save()
        if table:
            with writing(self._target) as stream:
                write_table(table, self.streams[0], stream)
        elif self._target.suffix in COMPRESSED:
            self.streams[0].seek(0)
            with writing(self._target) as stream:
                shutil.copyfileobj(self.streams[0], stream)
        else:
            if sys.platform == "win32":  # which cannot rename an open file
                self.streams[0].close()
            install(self._paths[0], self._target)
        self._remove()

    def abandon(self, error: BaseException) -> None:
        with contextlib.suppress(OSError):
            if not self.done.sentences:
                return self._remove()
            self._save()
            if isinstance(error, KeyboardInterrupt):
                message = "%s sentences are done; --resume continues after them"
                logging.getLogger("forestmbr").info(message, f"{self.done.sentences:,}")

    def _remove(self) -> None:
        for stream in self.streams:
            with contextlib.suppress(OSError):
                stream.close()
        for path in *self._paths, self.record:
            path.unlink(missing_ok=True)


def identify(settings: Mapping[str, Any], inputs: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    """Return what must not change before a run is resumed. ``inputs`` has each role's files."""
    digests = {}
    for role, paths in inputs.items():
        digest = hashlib.sha256()
        for path in map(Path, paths):  # the name counts, as it can be a sentence's id
            digest.update(os.fsencode(path.name) + file_digest(path))
        digests[role] = digest.hexdigest()
    shown = {name: _shown(value) for name, value in settings.items() if value is not None}
    return {"settings": shown, "inputs": digests}


def _shown(value: object) -> str:
    """Spell a setting briefly, and alike in every process."""
    if isinstance(value, Mapping):
        value = sorted(value.items())
    text = re.sub(" at 0x[0-9a-fA-F]+", "", str(value))
    return text if len(text) <= 200 else hashlib.sha256(os.fsencode(text)).hexdigest()


def _change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    if old["release"] != new["release"]:
        return f"forestmbr {old['release']} began it"
    for name in old["settings"] | new["settings"]:
        was, now = (side["settings"].get(name, "not given") for side in (old, new))
        if was != now:
            return f"the setting {name} was {was}, and is now {now}"
    for role in old["inputs"] | new["inputs"]:
        if old["inputs"].get(role) != new["inputs"].get(role):
            return f"{role} has changed"
    return ""
