"""``forestmbr tune``."""

from collections.abc import Sequence
from typing import Any

import click

from forestmbr.cli.metric_names import METRIC
from forestmbr.cli.options.inputs import Inputs, reading_options
from forestmbr.cli.references import evaluate_option, read_references, references_option
from forestmbr.cli.settings import rule_options
from forestmbr.core.errors import InputError
from forestmbr.decoding.catalog import RULES


@click.command()
@references_option
@click.option("-o", "--output", required=True, metavar="FILE", help="Write the settings here.")
@evaluate_option
@click.option("--folds", default=5, type=click.IntRange(2), help="For the cross-validation.")
@click.option("--rule", type=click.Choice(RULES), help="As for decode.")
@click.option("--metric", type=METRIC, metavar="NAME", help="As for decode.")
@click.option("-k", type=click.IntRange(1), metavar="K", help="As for decode.")
@click.option("--weighting", type=click.Choice(["scores", "average"]), help="As for decode.")
@rule_options
@reading_options
def tune(inputs: Inputs, references: Sequence[str], output: str, **options: Any) -> None:
    """Find the settings that suit a development set.

    It searches the scale, the word reward and those of the rule's options that are not given,
    and prints a cross-validated comparison with Viterbi.
    """
    from forestmbr.training import tuning

    if not references:
        raise click.UsageError("Missing option '--references'.")
    if (inputs.options["scale"], inputs.options["word_reward"]) != (1, 0):
        raise InputError("tune finds --scale and --word-reward itself; leave them out")
    result = tuning.tune(inputs, read_references(references), progress=True, **options)
    click.echo(result)  # first, so that a file that cannot be written loses nothing
    result.save(output)
