"""What `transcribe` is told. This module is light, so that --help is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

from forestmbr.core.errors import InputError
from forestmbr.core.options import Option, check_fields
from forestmbr.nmt import defaults


@dataclass(frozen=True, kw_only=True)
class Transcribing:
    rule: Annotated[
        Literal["word-error", "beam"],
        Option("Consensus by fewest expected word errors, or plain beam search's text."),
    ] = "word-error"
    beam: Annotated[
        int | None, Option("The beam's size.", "N", least=1, unset=str(defaults.BEAM))
    ] = None
    scale: Annotated[
        float | None, Option("Multiply the lattice's log probabilities by this.", unset="1")
    ] = None
    samples: Annotated[
        int | None, Option("Take this many samples as the evidence, and no beam.", "N", least=1)
    ] = None
    epsilon: Annotated[
        float | None,
        Option("The least probability of a sampled token.", unset=str(defaults.EPSILON)),
    ] = None
    seed: Annotated[int | None, Option("The samples' seed.", "N", least=0, unset="0")] = None
    language: Annotated[
        str | None, Option("What is spoken, such as en or german.", "CODE", unset="detected")
    ] = None
    bare: Annotated[
        bool, Option("Write words, and read references, in lower case and without punctuation.")
    ] = False
    max_new_tokens: Annotated[
        int | None, Option("The longest output.", "N", least=1, unset="all that the model takes")
    ] = None

    def __post_init__(self) -> None:
        check_fields(self)
        sampling = self.samples is not None
        for name in ("beam", "scale") if sampling else ("epsilon", "seed"):
            if getattr(self, name) is not None:
                raise InputError(f"--{name} {'cannot go with' if sampling else 'needs'} --samples")
        if sampling and self.rule == "beam":
            raise InputError("the rule beam draws no samples")
        if self.epsilon is not None and not defaults.LEAST_EPSILON <= self.epsilon <= 1:
            raise InputError(f"epsilon must be from {defaults.LEAST_EPSILON} to 1")
