"""``forestmbr train``: feature weights by CoBLEU, the risk estimator and the weight policy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from forestmbr import training
from forestmbr.cli.options.flags import Sectioned, flag, flags, together
from forestmbr.cli.options.inputs import keys_flag, with_inputs
from forestmbr.cli.translate import model_flag
from forestmbr.core.errors import InputError, require
from forestmbr.core.files import check_outputs, protecting, target_of
from forestmbr.core.options import given
from forestmbr.corpus.options import REFERENCES
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.nmt.defaults import ALPHA, BETA
from forestmbr.nmt.loading import Loading
from forestmbr.nmt.presets import Prompting, translation_rules
from forestmbr.training.defaults import COBLEU, ESTIMATOR, POLICY

if TYPE_CHECKING:
    from forestmbr.corpus.items import Items
    from forestmbr.metrics.neural.trainable import Trainable

_STAGE = translation_rules()["later-stage"].options
_references_flag = together([flag(REFERENCES.but(name="references"), required=True), keys_flag])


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
        def run(
            *inputs: Items, output: str, checkpoint: str | None, plot: str | None, **options: Any
        ) -> None:
            from forestmbr.training.plotting import check_plot, plot_losses

            state, plot = checkpoint or f"{output}.checkpoint", plot or f"{output}.png"
            check_outputs({"result": output, "checkpoint": state, "plot": plot})
            for path in output, state, plot:
                if path == "-" or target_of(path).is_dir():
                    raise InputError(f"{path}: name a file to write")
            for module in ["matplotlib", "safetensors", "torch"] + ["transformers"] * runs_model:
                require(module, extra="train,transformers" if runs_model else "train")
            check_plot(plot)
            model = command(*inputs, checkpoint=state, progress=True, **options)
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


def _protecting_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Keep the policy's outputs off the files that it reads."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        metrics = (resolve_metric(options[name]) for name in ("metric", "reward") if options[name])
        files = [options["file"], *options["references"], *Path(options["model"]).glob("*")]
        with protecting([*files, *(path for metric in metrics for path in metric.files)]):
            command(**options)

    return run


@train.command(cls=Sectioned)
@_references_flag
@click.option("--metric", default="bleu", metavar="NAME", help="Such as bleu:tokenize=zh.")
@click.option("--l2", default=COBLEU["l2"], help="Penalise the squared distance from --weights.")
@with_inputs
@_trainer(COBLEU, "-log CoBLEU")
def cobleu(inputs: Items, references: Sequence[str], **options: Any) -> Trainable:
    """Fit feature weights for consensus decoding.

    Training starts from --weights times --scale, or else from 0. Decode with the file that it
    writes as --weights, and with no scale.
    """
    paths, reading = list(map(Path, references)), inputs.options
    if reading.word_reward:
        raise InputError("CoBLEU scores by features alone; leave out --word-reward")
    weights = {name: reading.scale * weight for name, weight in (reading.weights or {}).items()}
    inputs.options = replace(reading, weights=weights or None)
    if inputs.rescorer is not None:
        inputs.rescorer = replace(inputs.rescorer, reading=inputs.options)
        how = inputs.rescorer.how
        weights = weights | {how.feature: reading.scale * (how.rescore_weight or 0.0)}
    model: Trainable = training.train_cobleu(inputs, paths, weights=weights, **options)
    return model


@train.command(cls=Sectioned)
@click.option("--metric", default="bleu", metavar="NAME", help="The token-overlap metric to learn.")
@click.option("--hidden", default=ESTIMATOR["hidden"], help="The LSTM's width.")
@click.option("--vocabulary", default=ESTIMATOR["vocabulary"], help="Token ids for a sentence.")
@with_inputs
@_trainer(ESTIMATOR, "squared error", logarithmic=True)
def estimator(inputs: Items, **options: Any) -> Trainable:
    """Fit an LSTM to a metric, on pairs of each sentence's texts.

    Use the file that it writes as --metric estimator:FILE.
    """
    model: Trainable = training.train_estimator(inputs, **options)
    return model


@train.command(cls=Sectioned)
@click.argument("file")
@_references_flag
@model_flag
@flags(Loading, "As for translate", only="device")
@flags(Prompting, "As for translate", only="prefix suffix source_lang target_lang max_new_tokens")
@together(
    flag(_STAGE[name], "As for translate") for name in ("beam", "metric", "steps", "evidence")
)
@click.option("--alpha", default=ALPHA, help="The risk's weight before training.")
@click.option("--beta", default=BETA, help="The length penalty's weight before training.")
@click.option("--reward", metavar="NAME", default="bleu", help="Scores outputs against references.")
@click.option("--pairs", default=POLICY["pairs"], help="Pairs of actions to try on each sentence.")
@_protecting_sources
@_trainer(POLICY, "reward lost to beam search", runs_model=True)
def policy(
    file: str, references: Sequence[str], model: str, device: str | None, **options: Any
) -> Trainable:
    """Learn the later stage's two weights for each line of FILE, by REINFORCE.

    Use the file that it writes as translate --rule later-stage --policy FILE.
    """
    from forestmbr.nmt.loading import load
    from forestmbr.training.references import sources_and_references

    sources, streams = sources_and_references(file, references, options.pop("keys"))
    loaded = load(model, device or "cpu")
    trained: Trainable = training.train_policy(*loaded, sources, streams, **given(options))
    return trained
