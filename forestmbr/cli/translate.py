"""``forestmbr translate``: one translation for each line, by a transformers model."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import click

from forestmbr.cli.metric_names import METRIC
from forestmbr.cli.output import json_option, output_option, resume_option, skip_bad_option
from forestmbr.cli.settings import settings_option
from forestmbr.core.errors import require
from forestmbr.nmt import defaults as settings

_Command = Callable[..., None]
_POSITIVE, _NATURAL = click.IntRange(min=1), click.IntRange(min=0)


def _option(flag: str, kind: Any, text: str, default: object) -> Callable[[_Command], _Command]:
    """An option that is None unless it is given, so that another rule can refuse it."""
    metavar = "N" if isinstance(kind, click.IntRange) else None
    return click.option(flag, type=kind, metavar=metavar, help=f"{text}  [default: {default}]")


@click.command()
@click.argument("file")
@click.option("--model", required=True, metavar="NAME", help="A Hugging Face model, or its folder.")
@click.option(
    "--rule",
    type=click.Choice(list(settings.RULES)),
    default=settings.RULE,
    help="Plain beam search, MBR reranking, lattice consensus, later-stage MBR or sampling MBR.",
)
@click.option("--prefix", default="", show_default=False, help="Put this before each line.")
@click.option("--suffix", default="", show_default=False, help="Put this after each line.")
@click.option("--source-lang", metavar="CODE", help="NLLB and the like: such as eng_Latn.")
@click.option("--target-lang", metavar="CODE", help="NLLB and the like: such as deu_Latn.")
@_option("--beam", _POSITIVE, "The beam's size, B.", settings.BEAM)
@_option("--metric", METRIC, "As for decode.", "chrf; for mbr and later-stage, add-one BLEU")
@click.option("--device", default="cpu", help="The torch device for the model and the risks.")
@click.option(
    "--dtype",
    type=click.Choice(settings.DTYPES),
    default=settings.DTYPES[0],
    help="The model's precision. In half precision, a batch can sway its sentences' outputs.",
)
@_option("--batch-size", _POSITIVE, "Sentences in a batch.", f"{settings.BATCH_ROWS} / B")
@_option("--max-new-tokens", _POSITIVE, "The longest output.", settings.MAX_NEW_TOKENS)
@_option("-k", _NATURAL, "Consensus: choose among the lattice's N best paths too.", 0)
@_option("--scale", float, "Consensus: multiply the lattice's scores.", 1)
@_option("--word-reward", float, "Consensus: add this for every subword.", 0)
@_option("--steps", _NATURAL, "Later stage: the extra steps, T.", "the line's words")
@_option("--alpha", float, "Later stage: the weight of the risk.", settings.ALPHA)
@_option("--beta", float, "Later stage: the weight of the length penalty.", settings.BETA)
@click.option("--policy", metavar="FILE", help="Later stage: let this policy set alpha and beta.")
@_option("--evidence", click.Choice(settings.EVIDENCE), "Later stage: for the risk.", "finished")
@_option("--samples", _POSITIVE, "Sampling: how many.", settings.SAMPLES)
@_option("--epsilon", float, "Sampling: the least probability of a token.", settings.EPSILON)
@_option("--seed", _NATURAL, "Sampling: the seed.", 0)
@click.option("--save-lattices", metavar="PATH", help="Write lattices to this file, or folder/.")
@click.option("--save-histories", metavar="FILE", help="Write the beam histories to this file.")
@click.option(
    "--nbest", type=_POSITIVE, metavar="N", help="Write id ||| text ||| gain for N texts."
)
@settings_option
@json_option
@output_option
@resume_option
@skip_bad_option
def translate(
    file: str,
    model: str,
    device: str,
    dtype: str,
    save_lattices: str | None,
    save_histories: str | None,
    nbest: int | None,
    as_json: bool,
    output: str,
    resume: bool,
    skip_bad: bool,
    **options: Any,
) -> None:
    """Translate each line of FILE, or of standard input for -."""
    from forestmbr.corpus.translate import Translating
    from forestmbr.metrics.catalog import resolve_metric
    from forestmbr.nmt.loading import load

    # Whatever can be refused is refused before the model is loaded.
    own = settings.RuleOptions(**{f.name: options[f.name] for f in fields(settings.RuleOptions)})
    own.check(options["rule"])
    if own.metric is not None:
        resolve_metric(own.metric)
    if own.policy is not None:
        require("torch", extra="transformers")
        from forestmbr.training.policy import GaussianPolicy

        options["policy"] = GaussianPolicy.load(options["policy"])
    loading, known = (
        partial(load, model, device, dtype),
        {"model": model, "device": device, "dtype": dtype, "policy": own.policy},
    )
    saved = {"lattices": save_lattices, "histories": save_histories}
    run = Translating(loading, file, known, options, saved, skip_bad)
    run.write(output, nbest=nbest, as_json=as_json, resume=resume, progress=True)
