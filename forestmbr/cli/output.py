"""Where results and progress go."""

import contextlib
import io
from collections.abc import Iterator
from typing import IO

import click

from forestmbr.formats.output.decisions import json_line as json_line
from forestmbr.formats.output.decisions import progress as progress

output_option = click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    show_default=False,
    help="Write here instead of to standard output.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON Lines.")
resume_option = click.option(
    "--resume", is_flag=True, help="Continue an unfinished run with the same -o, input and flags."
)
skip_bad_option = click.option(
    "--skip-bad", is_flag=True, help="Give a bad sentence an empty line and a warning, and go on."
)


@contextlib.contextmanager
def open_output(path: str) -> Iterator[IO[str]]:
    """A UTF-8 stream. A file takes its name only once it is complete."""
    from forestmbr.core.files import replacing

    if path == "-":
        with click.open_file("-", "w", encoding="utf-8") as text:
            yield text
            text.flush()
    else:
        with replacing(path) as stream, io.TextIOWrapper(stream, "utf-8", newline="\n") as text:
            yield text


def tsv_field(text: str) -> str:
    """Escape the characters that would end a field or a line, and the escape character."""
    return text.replace("\\", "\\\\").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")
