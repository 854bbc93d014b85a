"""``forestmbr kbest``."""

import click

import forestmbr as fm
from forestmbr.cli.options.inputs import Inputs, reading_options
from forestmbr.cli.output import json_line, json_option, open_output, output_option


@click.command()
@click.option("-k", default=10, type=click.IntRange(1), help="How many for each sentence.")
@click.option("--unique", is_flag=True, help="List each string once, by its best derivation.")
@click.option("--features/--no-features", default=True, help="Leaving them out is quicker.")
@json_option
@output_option
@reading_options
def kbest(inputs: Inputs, k: int, unique: bool, features: bool, as_json: bool, output: str) -> None:
    """List the best derivations or strings.

    Each line is id ||| text ||| features ||| score.
    """
    from forestmbr.core.errors import warn
    from forestmbr.formats.lists.nbest import nbest_line

    with open_output(output) as stream:

        def write(id: str, text: str, vector: dict[str, float], score: float) -> None:
            if as_json:
                stream.write(
                    json_line({"id": id, "text": text, "features": vector, "score": score})
                )
            else:
                stream.write(nbest_line(id, text, vector, score) + "\n")

        for evidence in inputs:
            best = None
            for best in fm.kbest(evidence, k, unique=unique):
                write(evidence.id, best.text, best.features if features else {}, best.score)
            if best is None:
                warn(
                    f"sentence {evidence.id} has no derivation; an impossible entry keeps its place"
                )
                write(evidence.id, "", {}, float("-inf"))
