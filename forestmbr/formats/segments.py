"""Kaldi's ``segments``: where in a recording each utterance lies."""

import math
from typing import NamedTuple

from forestmbr.core.decision import Decision, changed
from forestmbr.core.errors import InputError
from forestmbr.core.units import split_tokens
from forestmbr.formats.options import PathLike
from forestmbr.formats.scan.numbers import parse_index, parse_number
from forestmbr.formats.scan.source import open_source, quoted


class Segment(NamedTuple):
    recording: str
    channel: str
    start: float

    def holding(self, decision: Decision) -> Decision:
        """Count the times of an utterance's words from the start of the recording."""
        times = (tuple(round(self.start + t, 6) for t in span) for span in decision.times or ())
        return changed(decision, times=tuple(times), recording=self.recording, channel=self.channel)


def read_segments(path: PathLike) -> dict[str, Segment]:
    """Read lines of ``utterance recording start end``, with perhaps a channel counted from 0."""
    segments: dict[str, Segment] = {}
    with open_source(path) as source:
        for number, line in source.lines():
            fields, place = split_tokens(line), source.place(number)
            if len(fields) not in (4, 5):
                raise InputError(f"{place}: expected utterance recording start end")
            if fields[0] in segments:
                raise InputError(f"{place}: the utterance {quoted(fields[0])} is listed twice")
            start, end = (parse_number(field, place) for field in fields[2:4])
            if not (0 <= start < math.inf and (end >= start or end == -1)):  # -1: to the very end
                raise InputError(f"{place}: a segment cannot last from {start} to {end}")
            channel = 1 + (parse_index(fields[4], place) if fields[4:] else 0)
            segments[fields[0]] = Segment(fields[1], str(channel), start)
    return segments
