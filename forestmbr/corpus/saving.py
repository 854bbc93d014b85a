"""Saving a model's lattices, histories or samples beside a run's output."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from forestmbr.core.errors import InputError
from forestmbr.core.files import target_of, writing
from forestmbr.core.options import given
from forestmbr.formats.lattices.history import history_line
from forestmbr.formats.native import binary
from forestmbr.formats.options import Options, PathLike
from forestmbr.formats.output.lines import json_line
from forestmbr.formats.scan.source import Source
from forestmbr.formats.write import format_for, write

if TYPE_CHECKING:
    from forestmbr.nmt.translation import Translation


def saved_files(
    save_lattices: PathLike | None = None,
    save_histories: PathLike | None = None,
    save_samples: PathLike | None = None,
    *,
    sampling: bool,
    remedy: str,
) -> dict[str, str]:
    """Check the files, and return them by kind. The remedy is for a run without samples."""
    saved = given({"lattices": save_lattices, "histories": save_histories, "samples": save_samples})
    saved = {kind: os.fspath(name) for kind, name in saved.items()}
    if "histories" in saved and sampling:
        raise InputError("sampling has no beam history; use --save-lattices or --save-samples")
    if "samples" in saved and not sampling:
        raise InputError(remedy)
    if "lattices" in saved:
        _check_lattice_format(saved["lattices"])
    for name in saved.values():
        target_of(name.removesuffix("/"))
    return saved


def save(saved: Mapping[str, str], drafts: Sequence[IO[bytes]]) -> None:
    """Write each kind's file, from a draft of what was `stored`."""
    for (kind, path), stream in zip(saved.items(), drafts, strict=True):
        if kind != "lattices":
            with writing(path) as lines:
                shutil.copyfileobj(stream, lines)
        else:
            source = Source(stream, path)
            write(binary.read(source, Options()) if source.head else (), path)


def _check_lattice_format(path: str) -> None:
    """Refuse a format that holds one sentence or a list, before anything is translated."""
    with contextlib.suppress(InputError):
        if format_for(path, None).name.startswith("native"):
            return
    raise InputError(
        f"{path}: lattices go to a folder/, or a file that ends in .forest or .fmbr; "
        "forestmbr convert turns those into other formats"
    )


def stored(translation: Translation, kind: str, fields: dict[str, Any]) -> bytes:
    """Spell samples, a history or a lattice in a form that can be appended to a draft."""
    if kind == "samples":
        record = translation.sample_record()
        return json_line(
            record | {key: fields[key] for key in fields if key not in record}
        ).encode()
    if kind == "histories":
        assert translation.history is not None
        return history_line(translation.history)
    stream = io.BytesIO()
    binary.write([translation.lattice], stream)
    return stream.getvalue()
