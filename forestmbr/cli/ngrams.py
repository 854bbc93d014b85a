"""``forestmbr ngrams``."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import forestmbr as fm
from forestmbr.cli.options.flags import Sectioned
from forestmbr.cli.options.inputs import with_inputs
from forestmbr.cli.options.outputs import json_flag, output_flag
from forestmbr.core.files import writing
from forestmbr.formats.output.lines import json_line, tsv_field

if TYPE_CHECKING:
    from forestmbr.corpus.items import Items


@click.command(cls=Sectioned)
@click.option("--order", default=4, type=click.IntRange(1), help="The longest n-grams to list.")
@click.option("--posteriors", is_flag=True, help="Give the probability of occurring at least once.")
@click.option("--threshold", default=0.0, help="Leave out smaller values.")
@click.option("--only", metavar="FILE", help="List just these n-grams, given one to a line.")
@json_flag
@output_flag
@with_inputs
def ngrams(
    inputs: Items,
    order: int,
    posteriors: bool,
    threshold: float,
    only: str | None,
    as_json: bool,
    output: str,
) -> None:
    """List expected n-gram counts or posteriors.

    Each line is an id, an n-gram and its value, between tabs.
    """
    from forestmbr.core.units import split_tokens
    from forestmbr.formats.scan.source import read_lines

    request = None if only is None else list(filter(None, map(split_tokens, read_lines(only))))
    statistic = fm.ngram_posteriors if posteriors else fm.expected_ngrams
    name = "posterior" if posteriors else "count"
    with writing(output) as stream:
        for evidence in inputs:
            id = tsv_field(evidence.id)
            values = statistic(evidence, order=order, ngrams=request, threshold=threshold)
            lines = (
                json_line({"id": evidence.id, "ngram": ngram, name: value})
                if as_json
                else f"{id}\t{tsv_field(' '.join(ngram))}\t{value:.10g}\n"
                for ngram, value in values.items()
            )
            stream.writelines(map(str.encode, lines))
