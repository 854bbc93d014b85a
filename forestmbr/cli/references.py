"""The flags of the commands that compare outputs with references."""

from collections.abc import Sequence

import click

from forestmbr.core.errors import InputError

references_option = click.option(
    "--references",
    metavar="FILE",
    multiple=True,
    help="Gold texts, a line for each sentence. Repeat the flag for several.",
)
evaluate_option = click.option(
    "--evaluate",
    metavar="NAME",
    help="The corpus score against them: bleu, chrf or wer, with options as for --metric.  "
    "[default: wer for the rule word-error, else bleu]",
)


def read_references(paths: Sequence[str]) -> list[list[str]]:
    """A stream of lines for each file."""
    from forestmbr.formats.scan.source import read_lines

    streams = list(map(read_lines, paths))
    for path, lines in zip(paths, streams, strict=True):
        if len(lines) != len(streams[0]):
            raise InputError(f"{path} has {len(lines)} lines, but {paths[0]} has {len(streams[0])}")
    return streams
