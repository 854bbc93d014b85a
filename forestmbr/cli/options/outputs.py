"""The flags for where and how results are written, and for the run that writes them."""

from typing import TYPE_CHECKING, Any

import click

from forestmbr.cli.options.flags import flag, flags, together
from forestmbr.core.options import Option, given, take
from forestmbr.formats.output.decisions import Form

if TYPE_CHECKING:
    from collections.abc import Callable

    from forestmbr.corpus.run import Run

_RESUME = Option("Continue an unfinished run with the same -o, input and flags.", kind=bool)
_TABLE = Option("Write a table of any input: CSV, or as -o ends in .tsv or .parquet.", kind=bool)
output_flag = click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    show_default=False,
    help="Write here instead of to standard output.",
)
json_flag = flags(Form, only="as_json")
run_flags = together(
    [output_flag, flags(Form), flag(_TABLE.but(name="table")), flag(_RESUME.but(name="resume"))]
)


def write_run(start: "Callable[..., Run]", *inputs: Any, output: str, **options: Any) -> None:
    """Start a run with the flags that are not for writing, write it, and show any report."""
    form = {name: bool(options.pop(name)) for name in ("table", "resume")} | take(options, Form)
    summary = start(*inputs, **given(options)).write(output, **form, progress=True)
    if summary.report is not None:
        click.echo(summary.report, err=True)
