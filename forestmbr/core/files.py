"""The one writer. It puts no old content at risk, and refuses to write over a run's input."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from forestmbr.core.errors import InputError

COMPRESSED = ".gz", ".bz2", ".xz", ".zst"

_MOST_LINKS = 40
_INPUTS: ContextVar[tuple[Mapping[tuple[int, int], str], ...]] = ContextVar("inputs", default=())


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open an output. A file is compressed if its name says so, and replaced once it is complete.

    Standard output, which is ``-``, devices and pipes are written straight.
    """
    from xopen import xopen

    name = os.fspath(path)
    check_not_input(name)
    if name == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif (descriptor := _descriptor(name)) is not None:
        # Opening it anew would empty a file that the shell has opened for appending.
        sys.stdout.flush()
        with os.fdopen(descriptor, "wb", closefd=False) as stream:
            yield stream
    elif is_stream(name):
        with Path(name).open("wb") as stream:
            yield stream
    else:
        target = target_of(name)
        draft = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
        try:
            begin_draft(draft, target)
            with xopen(draft, "wb", threads=0) as stream:
                yield stream
            install(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def is_stream(name: str) -> bool:
    """Return whether an output is anything but a regular file, and so cannot be replaced."""
    special = Path(name).exists() and not Path(name).is_file()
    return name == "-" or special or _descriptor(name) is not None


def target_of(name: str) -> Path:
    """Return the file that a name leads to, so that a link stays a link."""
    target = Path(os.path.realpath(name))
    if not target.parent.is_dir() or (name.endswith("/") and not target.exists()):
        raise FileNotFoundError(f"{name}: its folder does not exist")
    check_not_input(str(target))  # missing/../a names no file, but it leads to one
    return target


def begin_draft(draft: Path, target: Path) -> None:
    """Make a draft, unless there is one. That of a private file is private from the start."""
    draft.touch(0o600 if target.exists() else 0o666)


def install(draft: Path, target: Path) -> None:
    """Put a draft in its target's place, with the old file's mode and, if allowed, its owner."""
    if target.exists():
        old = target.stat()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            draft.chmod(stat.S_IMODE(old.st_mode))
    draft.replace(target)


@contextlib.contextmanager
def protecting(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[None]:
    """Refuse any output that is one of these files, under whatever name or link."""
    names = (os.fspath(path) for path in inputs)
    known = {key: name for name in names if (key := _identity(name, standard=0))}
    token = _INPUTS.set((*_INPUTS.get(), known))
    try:
        yield
    finally:
        _INPUTS.reset(token)


def check_not_input(name: str) -> None:
    key = _identity(name, standard=1)
    for known in _INPUTS.get():
        if key and key in known:
            shown = "standard output" if name == "-" else name
            other = "" if known[key] in (name, "-") else f", {known[key]},"
            raise InputError(f"{shown} is both an input{other} and an output; name another output")


def check_outputs(outputs: Mapping[str, str | None]) -> None:
    """Before any work, refuse an output that is an input, or that has two of these roles."""
    roles: dict[object, str] = {}
    for role, name in outputs.items():
        if name is not None:
            check_not_input(name)
            key = _identity(name, standard=1) or os.path.realpath(name)
            if roles.setdefault(key, role) != role and not Path(name).is_char_device():
                raise InputError(
                    f"{name} is both the {roles[key]} and the {role}; they need a file each"
                )


def _identity(name: str, *, standard: int) -> tuple[int, int] | None:
    """Return what all names of a regular file share. ``-`` is the ``standard`` descriptor."""
    try:
        found = os.fstat(standard) if name == "-" else Path(name).stat()
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _descriptor(name: str) -> int | None:
    """Return the open descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    link, descriptors = Path(name), os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == descriptors:
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None
