"""``forestmbr ngrams``."""

import click

import forestmbr as fm
from forestmbr.cli.options.inputs import Inputs, reading_options
from forestmbr.cli.output import json_line, json_option, open_output, output_option, tsv_field


@click.command()
@click.option("--order", default=4, type=click.IntRange(1), help="The longest n-grams to list.")
@click.option("--posteriors", is_flag=True, help="Give the probability of occurring at least once.")
@click.option("--threshold", default=0.0, help="Leave out smaller values.")
@click.option("--only", metavar="FILE", help="List just these n-grams, given one to a line.")
@json_option
@output_option
@reading_options
def ngrams(
    inputs: Inputs,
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
    with open_output(output) as stream:
        for evidence in inputs:
            id = tsv_field(evidence.id)
            values = statistic(evidence, order=order, ngrams=request, threshold=threshold)
            stream.writelines(
                json_line({"id": evidence.id, "ngram": ngram, name: value})
                if as_json
                else f"{id}\t{tsv_field(' '.join(ngram))}\t{value:.10g}\n"
                for ngram, value in values.items()
            )
