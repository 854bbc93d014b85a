"""The arguments and flags of every command that reads forests or lists."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import click

from forestmbr.cli.options.flags import Decorator, flag, flags, together
from forestmbr.core.files import protecting
from forestmbr.core.options import Option, options_of, take
from forestmbr.corpus.options import KEYS, REFERENCES, Roles
from forestmbr.formats.catalog import FORMAT, FORMATS, PARTICULAR
from forestmbr.formats.options import Options
from forestmbr.lm.options import Rescoring

_FORMAT = FORMAT.but(name="format", kind=Literal[tuple(FORMATS)])
inputs_argument = click.argument("paths", metavar="INPUT...", nargs=-1, required=True)
format_flag = flag(_FORMAT, "Reading")
references_flag = flag(REFERENCES.but(name="references"))
keys_flag = flag(KEYS.but(name="keys", kind=bool))
rescoring_flags = flags(Rescoring, "Rescoring")


def reading_flags(per_input: Sequence[str] = ()) -> Decorator:
    def one(name: str, option: Option) -> Decorator:
        formats = PARTICULAR.get(name, ())
        note = ", ".join(formats) if len(formats) < 6 else "lists"
        if name in per_input:
            option = option.but(repeat=True, repeated="Give it once, or once for each input.")
        return flag(option, "Reading", note=note)

    return together(one(name, option) for name, option in options_of(Options).items())


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Add INPUT... and the reading flags, and pass the command `Items` in their place.

    No output can then replace an input, and running out of memory names the sentence.
    """

    @functools.wraps(command)
    def reading(paths: Sequence[str], format: str | None, join: Any, **others: Any) -> None:
        from forestmbr.corpus.items import Items

        items = Items(paths, format, join, take(others, Options), take(others, Rescoring))
        beside = [*(others.get("references") or ()), *filter(None, [others.get("only")])]
        with protecting([*items.files, *beside]), items.naming_the_sentence():
            command(items, **others)

    join_flag = flags(Roles, "Reading", only="join")
    return together([inputs_argument, format_flag, reading_flags(), join_flag, rescoring_flags])(
        reading
    )
