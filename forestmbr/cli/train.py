"""``forestmbr train``: feature weights by CoBLEU, the risk estimator and the weight policy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from forestmbr import training
from forestmbr.cli.metric_names import METRIC
from forestmbr.cli.options.inputs import Inputs, reading_options
from forestmbr.cli.references import read_references, references_option
from forestmbr.core.errors import InputError, require
from forestmbr.nmt import defaults as settings
from forestmbr.training.defaults import COBLEU, ESTIMATOR, POLICY

if TYPE_CHECKING:
    from forestmbr.metrics.neural.trainable import Trainable

_POSITIVE = click.IntRange(min=1)


@click.group()
def train() -> None:
    """Learn feature weights, a risk estimator or a policy.

    Run the same command again to resume after an interruption.
    """


def _trainer(
    defaults: Mapping[str, Any], loss: str, *, logarithmic: bool = False, runs_model: bool = False
) -> Callable[[Callable[..., Trainable]], Callable[..., None]]:
    """Add the flags that all trainers share, and write the model that the command returns."""

    def decorate(command: Callable[..., Trainable]) -> Callable[..., None]:
        @click.option(
            "-o", "--output", required=True, metavar="FILE", help="Write the result here."
        )
        @click.option("--epochs", default=defaults["epochs"], help="Passes over the sentences.")
        @click.option("--batch-size", default=defaults["batch_size"], help="Sentences in a step.")
        @click.option("--learning-rate", default=defaults["learning_rate"], help="Adam's.")
        @click.option("--seed", default=0, help="The same seed gives the same result.")
        @click.option(
            "--checkpoint",
            metavar="FILE",
            help="Resume from this file, and keep it for more --epochs.  "
            "[default: OUTPUT.checkpoint, removed at the end]",
        )
        @click.option("--plot", metavar="FILE", help="Draw the losses.  [default: OUTPUT.png]")
        @functools.wraps(command)
        def run(output: str, checkpoint: str | None, plot: str | None, **options: Any) -> None:
            from forestmbr.training.plotting import check_plot, plot_losses

            state, plot = checkpoint or f"{output}.checkpoint", plot or f"{output}.png"
            _check_files(output, state, plot)
            for module in ["matplotlib", "safetensors", "torch"] + ["transformers"] * runs_model:
                require(module, extra="train,transformers" if runs_model else "train")
            check_plot(plot)
            model = command(checkpoint=state, progress=True, **options)
            model.save(output)
            plot_losses(model.losses, loss, plot, logarithmic=logarithmic)
            if checkpoint is None:
                Path(state).unlink()
            size = len(model.losses) // options["epochs"]
            size = size if options["epochs"] > 1 else (size + 1) // 2
            first, last = (sum(part) / size for part in (model.losses[:size], model.losses[-size:]))
            click.echo(
                f"{loss}: {first:.4f} at first, {last:.4f} at last; wrote {output} and {plot}"
            )

        return run

    return decorate


def _check_files(*paths: str) -> None:
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("the result, the checkpoint and the plot need a file each")
    for path in paths:
        if path == "-" or Path(path).is_dir():
            raise InputError(f"{path}: name a file to write")
        if not Path(path).parent.is_dir():
            raise InputError(f"{path}: its folder does not exist")


@train.command()
@references_option
@click.option("--metric", default="bleu", metavar="NAME", help="Such as bleu:tokenize=zh.")
@click.option("--l2", default=COBLEU["l2"], help="Penalise the squared distance from --weights.")
@reading_options
@_trainer(COBLEU, "-log CoBLEU")
def cobleu(inputs: Inputs, references: Sequence[str], **options: Any) -> Trainable:
    """Fit feature weights for consensus decoding.

    Training starts from --weights times --scale, or else from 0. Decode with the file that it
    writes as --weights, and with no scale.
    """
    from forestmbr.formats.weights import read_weights

    if not references:
        raise click.UsageError("Missing option '--references'.")
    if inputs.options["word_reward"]:
        raise InputError("CoBLEU scores by features alone; leave out --word-reward")
    given, scale = inputs.options["weights"], inputs.options["scale"]
    weights = (
        {name: scale * weight for name, weight in read_weights(given).items()} if given else {}
    )
    inputs = replace(inputs, options={**inputs.options, "weights": weights or None})
    model: Trainable = training.train_cobleu(
        inputs, read_references(references), weights=weights, **options
    )
    return model


@train.command()
@click.option("--metric", default="bleu", metavar="NAME", help="The token-overlap metric to learn.")
@click.option("--hidden", default=ESTIMATOR["hidden"], help="The LSTM's width.")
@click.option("--vocabulary", default=ESTIMATOR["vocabulary"], help="Token ids for a sentence.")
@reading_options
@_trainer(ESTIMATOR, "squared error", logarithmic=True)
def estimator(inputs: Inputs, **options: Any) -> Trainable:
    """Fit an LSTM to a metric, on pairs of each sentence's texts.

    Use the file that it writes as --metric estimator:FILE.
    """
    model: Trainable = training.train_estimator(inputs, **options)
    return model


@train.command()
@click.argument("file")
@references_option
@click.option("--model", required=True, metavar="NAME", help="A Hugging Face model, or its folder.")
@click.option("--prefix", default="", show_default=False, help="As for translate.")
@click.option("--suffix", default="", show_default=False, help="As for translate.")
@click.option("--source-lang", metavar="CODE", help="As for translate.")
@click.option("--target-lang", metavar="CODE", help="As for translate.")
@click.option("--beam", type=_POSITIVE, metavar="N", help="As for translate.")
@click.option("--metric", type=METRIC, help="As for translate: for the risks.")
@click.option("--device", default="cpu", help="As for translate.")
@click.option("--max-new-tokens", type=_POSITIVE, metavar="N", help="As for translate.")
@click.option("--steps", type=_POSITIVE, metavar="N", help="As for translate.")
@click.option("--evidence", type=click.Choice(settings.EVIDENCE), help="As for translate.")
@click.option("--alpha", default=settings.ALPHA, help="The risk's weight before training.")
@click.option("--beta", default=settings.BETA, help="The length penalty's weight before training.")
@click.option("--reward", type=METRIC, default="bleu", help="Scores outputs against references.")
@click.option("--pairs", default=POLICY["pairs"], help="Pairs of actions to try on each sentence.")
@_trainer(POLICY, "reward lost to beam search", runs_model=True)
def policy(
    file: str, references: Sequence[str], model: str, device: str, **options: Any
) -> Trainable:
    """Learn the later stage's two weights for each line of FILE, by REINFORCE.

    Use the file that it writes as translate --rule later-stage --policy FILE.
    """
    from forestmbr.formats.scan.source import read_lines
    from forestmbr.nmt.loading import load
    from forestmbr.training.references import reference_streams

    if not references:
        raise click.UsageError("Missing option '--references'.")
    sources = read_lines(file)
    streams = reference_streams(read_references(references), len(sources))
    trained: Trainable = training.train_policy(*load(model, device), sources, streams, **options)
    return trained
