"""``forestmbr decode``: one choice for each forest, lattice or list."""

from typing import Any

import click

from forestmbr.cli.options.inputs import Inputs, reading_options
from forestmbr.cli.options.rules import Sectioned, deciding_options, k_option
from forestmbr.cli.references import evaluate_option, references_option
from forestmbr.cli.settings import Numbers, rule_options, settings_option
from forestmbr.decoding.catalog import RULES, rule_defaults


@click.command(cls=Sectioned)
@click.option(
    "--rule",
    type=click.Choice(RULES),
    help="How to choose.  [default: consensus for a forest, mbr for a list]",
)
@k_option
@click.option("--hypotheses", metavar="FILE", help="Choose among these lists or forests instead.")
@click.option(
    "--num-hypotheses",
    type=click.IntRange(min=1),
    metavar="N",
    help="Their lines for each sentence, if they are flat text.  [default: as -n]",
)
@click.option(
    "--evidence",
    metavar="FILE",
    help="Take the evidence from here, and only the hypotheses from INPUT, as mbrs does.",
)
@click.option(
    "--num-evidence",
    type=click.IntRange(min=1),
    metavar="N",
    help="Its lines for each sentence, if it is flat text.  [default: as -n]",
)
@click.option(
    "--weighting",
    type=click.Choice(["uniform", "counts", "scores", "average"]),
    help="How a list's entries count as evidence.  [default: counts for samples, else scores]",
)
@click.option(
    "--samples",
    type=click.IntRange(min=1),
    metavar="N",
    help="MBR: let N samples of a forest be the evidence, instead of its K best.",
)
@click.option("--seed", type=click.IntRange(min=0), help="Seeds the samples.  [default: 0]")
@click.option(
    "--mix",
    metavar="INPUT",
    multiple=True,
    help="Add another system's forests or lists to the evidence. Repeat the flag for several.",
)
@click.option(
    "--system-weights",
    type=Numbers(),
    help="The shares of the evidence and of each --mix.  [default: equal]",
)
@rule_options
@settings_option
@references_option
@evaluate_option
@deciding_options
@reading_options
def decode(
    inputs: Inputs,
    output: str,
    nbest: int | None,
    as_json: bool,
    ids: bool,
    resume: bool,
    **options: Any,
) -> None:
    """Choose an output for each sentence.

    INPUT is the evidence: forests, lattices or candidate lists, as files, folders or - for
    standard input. Parallel inputs align by position. They share the flags for reading, except
    that --format is for INPUT, and --logprobs and --kind for the evidence.
    """
    from forestmbr.corpus import decode as decoding

    context = click.get_current_context()
    if (context.default_map or {}).get("rule") not in (None, options["rule"]):
        # The settings are another rule's, so those that this one lacks are dropped.
        for name in options.keys() - {"rule", *rule_defaults(options["rule"])}:
            if context.get_parameter_source(name) == click.core.ParameterSource.DEFAULT_MAP:
                options[name] = None
    run = decoding.decode(list(inputs.paths), join=inputs.join, **inputs.options, **options)
    summary = run.write(output, nbest=nbest, as_json=as_json, ids=ids, resume=resume, progress=True)
    if summary.report is not None:
        click.echo(summary.report, err=True)
