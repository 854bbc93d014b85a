"""What a reader may need to be told, because a file cannot say it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.kinds import Kind
from forestmbr.core.options import Option, check_fields, options_of
from forestmbr.core.units import Units

PathLike: TypeAlias = str | os.PathLike[str]
NodeTimes: TypeAlias = Literal["ends", "starts"]
K2Weights: TypeAlias = Literal["scores", "costs"]
PlfScores: TypeAlias = Literal["logs", "probabilities"]

FIELDS = ("id", "source", "samples", "logprobs", "counts", "systems")
BESIDE = "logprobs", "symbols", "requests"
"""The options that name a file to be read beside the input."""
SCALE = Option("Multiply every score; below 1 flattens.")
WORD_REWARD = Option("Add this for every word, after scaling.")
JOIN = Option("Rewrite a forest of subwords in these, before the word reward.")


def _renaming(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise InputError("write FIELD=NAME, as in samples=outputs")
    return role, name


def _base(text: str) -> float:
    return math.e if text == "e" else float(Option(name="the base", kind=float).parse(text))


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read`. ``None`` leaves the choice to the format.

    An option that some formats list in the catalog is refused for the others.
    """

    weights: Annotated[
        Mapping[str, float] | None,
        Option("Score by features alone, with these weights.", "FILE", repeat=True, table=float),
    ] = None
    scale: Annotated[float, SCALE] = 1.0
    word_reward: Annotated[float, WORD_REWARD] = 0.0
    units: Annotated[
        Units | None, Option("What the symbols are: final tokens, raw text, or subwords to join.")
    ] = None
    acceptor: Annotated[
        bool | None,
        Option("Whether arcs have one label or two.", flags=("--acceptor/--transducer",)),
    ] = None
    symbols: Annotated[
        PathLike | None, Option("The table that turns numbers into words.", "FILE", stored=False)
    ] = None
    acoustic_scale: Annotated[float | None, Option("Multiply the acoustic scores.")] = None
    lm_scale: Annotated[float | None, Option("Multiply the language-model scores.")] = None
    frame_shift: Annotated[
        float | None,
        Option("The seconds from frame to frame; 0.03 for most chain models.", "S", unset="0.01"),
    ] = None
    node_times: Annotated[
        NodeTimes | None,
        Option(
            "Whether a node's time is when its word ends, as in HTK, or starts.",
            unset="starts for Sphinx's files",
        ),
    ] = None
    plf_scores: Annotated[
        PlfScores | None, Option("Whether the scores are natural logs or plain probabilities.")
    ] = None
    k2_weights: Annotated[
        K2Weights | None,
        Option("Whether k2 printed its scores or, with openfst=True, costs.", unset="scores"),
    ] = None
    kind: Annotated[
        Kind | None,
        Option("Count samples, add up derivations' probabilities, or keep distinct strings."),
    ] = None
    num_candidates: Annotated[
        int | None,
        Option(
            "The lines for each sentence.", "N", ("-n", "--num-candidates"), least=1, stored=False
        ),
    ] = None
    logprobs: Annotated[
        PathLike | None, Option("Each line's natural-log probability.", "FILE", stored=False)
    ] = None
    field_names: Annotated[
        Mapping[str, str] | None,
        Option(
            f"The column, or a path such as a.b, that holds one of {', '.join(FIELDS)}.",
            "FIELD=NAME",
            ("--field",),
            repeat=True,
            table=str,
            parser=_renaming,
        ),
    ] = None
    requests: Annotated[
        PathLike | None,
        Option("A batch's input, which gives its results prompts and order.", "FILE", stored=False),
    ] = None
    keep_cut_off: Annotated[
        bool | None, Option("Keep the answers that reached the limit on tokens.")
    ] = None
    length_penalty: Annotated[
        float | None, Option("The scores were divided by the length to this power.")
    ] = None
    log_base: Annotated[
        float | None,
        Option("The scores' base: 2 since fairseq 0.10, and e before.", "2|e", parser=_base),
    ] = None
    from_settings: frozenset[str] = frozenset()
    """The options that a settings file gave. For another format they earn only a warning."""

    def __post_init__(self) -> None:
        check_fields(self)
        if self.log_base is not None and self.log_base <= 1:
            raise InputError(f"--log-base must be above 1, not {self.log_base}")
        if self.frame_shift is not None and not 0 < self.frame_shift <= 1:
            raise InputError(f"--frame-shift is in seconds, such as 0.03, not {self.frame_shift}")
        for role in self.field_names or ():
            check_choice("the field to rename", role, FIELDS)

    def values(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in options_of(Options)}

    def require_weights(self, place: str) -> None:
        """Refuse to go on without weights, for a reader that has found features and no scores."""
        if self.weights is None:
            raise InputError(
                f"{place}: there are features but no scores; give the features' weights "
                "with --weights FILE (in Python, weights=)"
            )
