"""``forestmbr kbest``."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import forestmbr as fm
from forestmbr.cli.options.flags import Sectioned
from forestmbr.cli.options.inputs import with_inputs
from forestmbr.cli.options.outputs import json_flag, output_flag
from forestmbr.core.errors import InputError, warn
from forestmbr.core.files import writing
from forestmbr.formats.output.lines import barred_line, json_line

if TYPE_CHECKING:
    from forestmbr.corpus.items import Items


@click.command(cls=Sectioned)
@click.option("-k", default=10, type=click.IntRange(1), help="How many for each sentence.")
@click.option("--unique", is_flag=True, help="List each string once, by its best derivation.")
@click.option("--features/--no-features", default=True, help="Leaving them out is quicker.")
@json_flag
@output_flag
@with_inputs
def kbest(inputs: Items, k: int, unique: bool, features: bool, as_json: bool, output: str) -> None:
    """List the best derivations or strings.

    Each line is id ||| text ||| features ||| score.
    """
    from forestmbr.formats.lists.nbest import feature_field

    def line(id: str, text: str, vector: dict[str, float], score: float) -> bytes:
        if as_json:
            return json_line({"id": id, "text": text, "features": vector, "score": score}).encode()
        try:
            return barred_line(id, text, feature_field(vector), f"{score:.12g}").encode()
        except InputError as error:
            raise InputError(f"sentence {id!r}: {error}") from None

    with writing(output) as stream:
        for evidence in inputs:
            id, best = evidence.id, None
            for best in fm.kbest(evidence, k, unique=unique):
                stream.write(line(id, best.text, best.features if features else {}, best.score))
            if best is None:
                warn(f"sentence {id} has no derivation; an impossible entry keeps its place")
                stream.write(line(id, "", {}, float("-inf")))
