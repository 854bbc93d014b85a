"""``forestmbr transcribe``: Whisper's consensus transcript of each clip."""

from typing import Any

import click

from forestmbr.cli.options.flags import Sectioned, flag, flags
from forestmbr.cli.options.outputs import run_flags, write_run
from forestmbr.cli.translate import jobs_flag, model_flag, saving_flags
from forestmbr.core.options import options_of
from forestmbr.corpus.options import Roles, Scoring, Working
from forestmbr.nmt.loading import Loading
from forestmbr.nmt.transcribing import Transcribing


@click.command(cls=Sectioned)
@click.argument("audio", nargs=-1, required=True)
@model_flag
@run_flags
@saving_flags
@flags(Scoring, only="references")
@flag(options_of(Scoring)["evaluate"].but(unset="wer"))
@flags(Roles, only="keys")
@flags(Loading, "The model")
@flags(Transcribing, "Choosing")
@jobs_flag
@flags(Working, "Large corpora", only="skip_bad")
def transcribe(audio: tuple[str, ...], model: str, **options: Any) -> None:
    """Transcribe clips of up to 30 seconds with Whisper.

    Each gets the words with the fewest expected errors over the beam's lattice, or over samples.
    A clip's id is its file's stem, and --json has each word's confidence.
    """
    from forestmbr.corpus.transcribe import Transcription

    write_run(Transcription, model, audio, **options)
