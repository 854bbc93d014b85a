"""The arguments and flags of every command that reads forests or lists."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import click

from forestmbr.cli.output import progress
from forestmbr.core.units import UNITS
from forestmbr.formats.catalog import FORMATS
from forestmbr.formats.options import FIELDS, KINDS, PLF_SCORES, Options

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.forest import Forest


@dataclass(frozen=True)
class Inputs:
    """A command's reweighted forests and lists. Iterating reads them, and shows progress."""

    paths: Sequence[str]
    options: Mapping[str, Any]
    """The keywords of `read`."""
    join: Literal["words", "characters"] | None = None

    def __iter__(self) -> Iterator[Forest | Candidates]:
        from forestmbr.formats.read import count_sentences, read

        items = read(self.paths, **self.options) if self.join is None else self._joined(self.join)
        return iter(progress(items, total=count_sentences(self.paths, self.options["format"])))

    def _joined(self, into: Literal["words", "characters"]) -> Iterator[Forest | Candidates]:
        """The word reward comes last, so that it counts what the subwords were joined into."""
        from forestmbr.core.forest import Forest
        from forestmbr.formats.read import read
        from forestmbr.inference.subwords import join_subwords

        for item in read(self.paths, **{**self.options, "word_reward": 0.0}):
            if not isinstance(item, Forest):
                raise click.UsageError("--join is for forests; --units joins a list's subwords")
            yield join_subwords(item, into=into).with_word_reward(self.options["word_reward"])


def _field_names(_: object, __: object, pairs: Sequence[str]) -> dict[str, str] | None:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write FIELD=NAME, as in samples=outputs")
    return dict(pair.split("=", 1) for pair in pairs) or None


def _log_base(_: object, __: object, base: str | None) -> float | None:
    return None if base is None else math.e if base == "e" else float(base)


_PARAMETERS = (
    click.argument("paths", metavar="INPUT...", nargs=-1, required=True),
    click.option(
        "--format",
        type=click.Choice(list(FORMATS)),
        metavar="NAME",
        help=f"The input's format, if its content does not settle it: {', '.join(FORMATS)}.",
    ),
    click.option("--weights", metavar="FILE", help="Score by features, with these weights."),
    click.option("--scale", default=1.0, help="Multiply every score; below 1 flattens."),
    click.option("--word-reward", default=0.0, help="Add this for every word, after scaling."),
    click.option(
        "--units",
        type=click.Choice(UNITS),
        help="What the input's symbols are: final tokens, raw text, or subwords to be joined.",
    ),
    click.option(
        "--join",
        type=click.Choice(["words", "characters"]),
        help="Rewrite a forest of subwords in these, before the word reward.",
    ),
    click.option(
        "--acceptor/--transducer", default=None, help="OpenFst: whether arcs have one label or two."
    ),
    click.option("--symbols", metavar="FILE", help="OpenFst, Kaldi: the symbol or word table."),
    click.option("--acoustic-scale", type=float, help="Speech: multiply the acoustic scores."),
    click.option("--lm-scale", type=float, help="Speech: multiply the language-model scores."),
    click.option(
        "--plf-scores",
        type=click.Choice(PLF_SCORES),
        help="PLF: whether the scores are natural logs or plain probabilities.",
    ),
    click.option(
        "--kind",
        type=click.Choice(KINDS),
        help="Lists: count samples, add up derivations' probabilities, or keep distinct strings.",
    ),
    click.option(
        "-n",
        "--num-candidates",
        type=int,
        metavar="N",
        help="Flat text, CTranslate2: the lines for each sentence.",
    ),
    click.option("--logprobs", metavar="FILE", help="Flat text: each line's log probability."),
    click.option(
        "--field",
        "field_names",
        multiple=True,
        metavar="FIELD=NAME",
        callback=_field_names,
        help=f"JSON Lines: the file's name for one of {', '.join(FIELDS)}.",
    ),
    click.option(
        "--length-penalty",
        type=float,
        help="Neural n-best lists: the scores were divided by the length to this power.",
    ),
    click.option(
        "--log-base",
        type=click.Choice(["2", "e"]),
        callback=_log_base,
        help="fairseq: the scores' base, 2 since version 0.10 and e before.",
    ),
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add INPUT... and the shared flags, and pass the command ``inputs`` in their place."""

    @functools.wraps(command)
    def with_inputs(paths: Sequence[str], **arguments: Any) -> None:
        names = ["format", *(field.name for field in fields(Options))]
        options = {name: arguments.pop(name) for name in names}
        inputs = Inputs(paths, options, arguments.pop("join"))
        command(inputs=inputs, **arguments)

    decorated: Callable[..., None] = with_inputs
    for parameter in reversed(_PARAMETERS):
        decorated = parameter(decorated)
    return decorated
