"""``forestmbr translate``: one translation for each line, by a transformers model."""

from typing import Any

import click

import forestmbr as fm
from forestmbr.cli.options.deciding import rule_flags, settings_flag
from forestmbr.cli.options.flags import Sectioned, flag, flags, together
from forestmbr.cli.options.outputs import run_flags, write_run
from forestmbr.core.errors import InputError
from forestmbr.core.options import given, options_of
from forestmbr.corpus.options import Working
from forestmbr.decoding.catalog import Rule
from forestmbr.nmt.defaults import RULE
from forestmbr.nmt.generation import WARPERS, out_of_range
from forestmbr.nmt.loading import Loading
from forestmbr.nmt.presets import Prompting, translation_rules

model_flag = click.option(
    "--model", required=True, metavar="NAME", help="A Hugging Face model, or its folder."
)
_JOBS = options_of(Working)["jobs"].but(help="Worker processes, each with the model.", unset="1")
jobs_flag = flag(_JOBS, "Large corpora")
saving_flags = together(
    [
        click.option(
            "--save-lattices", metavar="PATH", help="Write lattices to this file, or folder/."
        ),
        click.option(
            "--save-histories", metavar="FILE", help="Write the beam histories to this file."
        ),
        click.option(
            "--save-samples", metavar="FILE", help="Write the samples as JSON Lines, for decode."
        ),
    ]
)


@click.command(cls=Sectioned)
@click.argument("file")
@model_flag
@run_flags
@saving_flags
@flags(Loading, "The model")
@flags(Prompting, "The model")
@settings_flag
@rule_flags(
    translation_rules(),
    default=f"{RULE}, or sampling with --temperature, --top-k, --top-p or --save-samples",
)
@jobs_flag
@flags(Working, "Large corpora", only="scheduler skip_bad")
def translate(file: str, model: str, **options: Any) -> None:
    """Translate each line of FILE, or answer it. Also named generate.

    FILE is - for standard input. With --chat, each line is a user's message, or a JSON object with
    messages.

    The rule beam is plain beam search, and mbr reranks its finished hypotheses, unless -k, --scale,
    --word-reward, --join or --samples asks for the lattice. Consensus chooses among those
    hypotheses and the lattice's K best. The rules later-stage and sampling go on using the model.
    The others decide on the beam's lattice, as decode does.
    """
    # As keywords these are also transformers' own, and so get only a warning where they are idle.
    if shaping := given({name: options.get(name) for name in WARPERS}):
        options["rule"] = Rule(options["rule"] or "sampling", shaping, translation_rules()).name
    for complaint in out_of_range(shaping).values():
        raise InputError(complaint)
    write_run(fm.translate_file, model, None, file, **options)
