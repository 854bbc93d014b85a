"""References as training takes them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from forestmbr.core.errors import InputError
from forestmbr.corpus.lines import Lines, sample_of_keys, with_references
from forestmbr.corpus.pairing import Entry
from forestmbr.formats.keys import Key
from forestmbr.formats.pieces import decoded_line
from forestmbr.formats.scan.source import is_regular

References: TypeAlias = Sequence[str] | Sequence[Sequence[str]] | Sequence[os.PathLike[str]]
"""A line for each sentence; as in sacreBLEU, several such streams; or a `Path` for each stream."""


def reference_streams(
    references: References, sentences: Sequence[Key | None], keys: bool | None = None
) -> list[Sequence[str]]:
    """Return a stream of lines for each set of references, in the order of the sentences' keys."""
    if isinstance(references, str):
        raise InputError("references are a list of sentences, not one string")
    streams: list[Any] = list(references)
    if sentences and streams and isinstance(streams[0], os.PathLike):
        rows = with_references((Entry(None, key) for key in sentences), streams, keys)
        return list(zip(*(row for _, row in rows), strict=True))
    if not sentences:
        raise InputError("there are no sentences to learn from")
    streams = [streams] if not streams or isinstance(streams[0], str) else streams
    for stream in streams:
        if len(stream) != len(sentences):
            raise InputError(f"there are {len(sentences)} sentences, but {len(stream)} references")
    return streams


def sources_and_references(
    path: str, references: Sequence[str], keys: bool | None
) -> tuple[list[str], list[Sequence[str]]]:
    """Read a file of sources, which may have keys too, with its references."""
    source = Lines(path, keys)
    others = [Lines(each, keys) for each in references if is_regular(each)]
    source.settle(sample_of_keys(others))
    entries = list(source.side().entries)
    sources = [decoded_line(each.values[0], path, n) for n, each in enumerate(entries)]
    paths = list(map(Path, references))
    return sources, reference_streams(paths, [each.key for each in entries], keys)
