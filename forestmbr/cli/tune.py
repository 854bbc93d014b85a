"""``forestmbr tune``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from forestmbr.cli.options.deciding import deciding_flags
from forestmbr.cli.options.flags import Sectioned
from forestmbr.cli.options.inputs import format_flag, inputs_argument
from forestmbr.core.files import check_not_input, protecting


@click.command(cls=Sectioned)
@inputs_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="Write the settings here.")
@click.option("--combine", is_flag=True, help="Each INPUT is one system's file, as for combine.")
@click.option("--folds", default=5, type=click.IntRange(2), help="For the cross-validation.")
@deciding_flags
@format_flag
def tune(paths: Sequence[str], output: str, combine: bool, folds: int, **options: Any) -> None:
    """Find the settings that suit a development set.

    It searches the scale, the word reward, and those of the system weights, the weight for
    --rescore and the rule's options that are not given. It prints a cross-validated comparison
    with Viterbi, or with the best combined system.
    """
    from forestmbr.training.tuning import tuned, tuning_plan

    references, evaluate = options.pop("references"), options.pop("evaluate")
    if not references:
        raise click.UsageError("Missing option '--references'.")
    plan = tuning_plan(list(paths), options, combine)
    with protecting([*plan.all_files, *references]):
        check_not_input(output)
        result = tuned(plan, list(map(Path, references)), evaluate, folds, progress=True)
        click.echo(result, err=output == "-")  # first, so that an unwritable file loses nothing
        result.save(output)
