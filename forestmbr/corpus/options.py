"""The options of a run, beside those of its rule and its readers. This module is light."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, TypeAlias, Union

from forestmbr.core.errors import InputError
from forestmbr.core.kinds import Join
from forestmbr.core.options import Option, check_fields, numbers
from forestmbr.formats.options import JOIN, PathLike
from forestmbr.metrics.catalog import MetricLike

if TYPE_CHECKING:
    from distributed import Client

    from forestmbr.core.candidates import Candidates
    from forestmbr.core.forest import Forest

Evidence: TypeAlias = Union["Forest", "Candidates", Iterable[str]]
Corpus: TypeAlias = PathLike | Iterable[PathLike] | Iterable[Evidence] | Iterable[Any]
SystemWeights: TypeAlias = Sequence[float] | Mapping[str, float] | Literal["auto"]
AUTO: Final = "auto"

_FILE = Option(metavar="FILE", stored=False)
_LINES = Option(
    "Its lines a sentence, if it is flat text.", "N", least=1, unset="as -n", stored=False
)
REFERENCES = _FILE.but(
    help="Gold texts: a line for each sentence, plain or with a key as in Kaldi's text or trn.",
    repeat=True,
)
KEYS = Option(
    "Join inputs on their keys, even on numbers or the first field of a line of text; or pair them "
    "by position, and keep lines whole.",
    flags=("--keys/--no-keys",),
    unset="as the content shows",
    stored=False,
)
PER_INPUT = "symbols", "scale", "acoustic_scale", "lm_scale", "frame_shift"
"""The options for reading that may have a value for each input."""


def _system_weights(text: str) -> SystemWeights:
    if text == AUTO:
        return AUTO
    if "=" not in text:
        return numbers(text)
    pairs = [part.rpartition("=") for part in text.split(",")]
    weights = {name.strip(): numbers(weight) for name, _, weight in pairs}
    if "" in weights or len(weights) < len(pairs) or set(map(len, weights.values())) != {1}:
        raise InputError(f"give each name one weight, as in a=2,b=1, not {text!r}")
    return {name: weight for name, (weight,) in weights.items()}


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What is read beside the main input."""

    hypotheses: Annotated[
        Corpus | None, _FILE.but(help="Choose among these lists or forests instead.")
    ] = None
    num_hypotheses: Annotated[int | None, _LINES] = None
    evidence: Annotated[
        Corpus | None,
        _FILE.but(help="Take the evidence from here, and only the hypotheses from the input."),
    ] = None
    num_evidence: Annotated[int | None, _LINES] = None
    mix: Annotated[
        Sequence[Corpus],
        _FILE.but(help="Add another system's forests or lists to the evidence.", repeat=True),
    ] = ()
    system_weights: Annotated[
        SystemWeights | None,
        Option(
            "How much each system counts. Give numbers for the evidence or each combined file, and "
            "then each mix; or NAME=W for those, or for the sources in the records' systems; or "
            "auto, to learn them from the input without references.",
            "W,W,...",
            unset="1 each",
            table=float,
            parser=_system_weights,
        ),
    ] = None
    source: Annotated[
        PathLike | None, _FILE.but(help="The source sentences, for a batched metric.")
    ] = None
    keys: Annotated[bool | None, KEYS] = None
    join: Annotated[Join | None, JOIN] = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.hypotheses is not None and self.evidence is not None:
            raise InputError(
                "INPUT is the evidence or the hypotheses: give only one of those flags"
            )
        for role in "hypotheses", "evidence":
            if getattr(self, role) is None and getattr(self, f"num_{role}") is not None:
                raise InputError(f"--num-{role} describes --{role} FILE, which is not given")
        check_list("mix", self.mix)


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How the outputs are judged."""

    references: Annotated[Sequence[PathLike], REFERENCES] = ()
    evaluate: Annotated[
        MetricLike | None,
        Option(
            "The corpus score against them: bleu, chrf, wer, cer or exact, with any options.",
            "NAME",
            unset="wer or cer for the rule word-error, exact for a vote, else bleu",
            stored=False,
        ),
    ] = None

    def __post_init__(self) -> None:
        check_list("references", self.references)
        if self.evaluate is not None and not self.references:
            raise InputError("--evaluate needs --references")


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Whether the chosen words get times, which the evidence must then have."""

    times: Annotated[
        bool, Option("Find each word's time and confidence, as CTM does anyway.", stored=False)
    ] = False
    segments: Annotated[
        PathLike | None,
        _FILE.but(help="Kaldi's segments, so that times count from the start of each recording."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Working:
    """Who does the work, and what a bad sentence does to it."""

    jobs: Annotated[
        int | None,
        Option(
            "Worker processes.",
            "N",
            ("-j", "--jobs"),
            least=1,
            unset="all cores, unless the input is small or torch is used",
            stored=False,
        ),
    ] = None
    scheduler: Annotated[
        "str | Client | None", Option("Use this Dask scheduler's workers.", "ADDRESS", stored=False)
    ] = None
    skip_bad: Annotated[
        bool, Option("Give a bad sentence an empty output and a warning, and go on.", stored=False)
    ] = False

    def __post_init__(self) -> None:
        check_fields(self)
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("--jobs is for this machine; with --scheduler, Dask has the workers")


def check_list(name: str, value: object) -> None:
    if isinstance(value, str | os.PathLike):
        raise InputError(f"give {name} and other repeated files as lists, even of one")
