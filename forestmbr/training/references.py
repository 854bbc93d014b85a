"""References as training takes them."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from forestmbr.core.errors import InputError
from forestmbr.corpus.inputs import common_length
from forestmbr.formats.scan.source import read_lines

References: TypeAlias = Sequence[str] | Sequence[Sequence[str]] | Sequence[os.PathLike[str]]
"""A line for each sentence; as in sacreBLEU, several such streams; or a `Path` for each stream."""


def reference_streams(references: References, sentences: int) -> list[Sequence[str]]:
    """Return a stream of lines for each set of references, checked against the sentences."""
    if isinstance(references, str):
        raise InputError("references are a list of sentences, not one string")
    streams: list[Any] = list(references)
    if streams and isinstance(streams[0], os.PathLike):
        common_length(list(map(os.fspath, streams)))
        streams = list(map(read_lines, streams))
    streams = [streams] if not streams or isinstance(streams[0], str) else streams
    for stream in streams:
        if len(stream) != sentences:
            raise InputError(f"there are {sentences} sentences, but {len(stream)} references")
    if not sentences:
        raise InputError("there are no sentences to learn from")
    return streams
