"""Options, declared once as annotated parameters or fields.

Flags, help, settings keys, checks, docstrings and tuning grids all follow from a declaration::

    def rule(evidence, *, k: Annotated[int, Option("How many.", least=1)] = 1000): ...

Annotations are read as they stand, so a module that declares options must not postpone them with
``from __future__ import annotations``. Quote the types that are slow to import instead.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from types import UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from forestmbr.core.errors import InputError, check_choice, check_count

Declarer = TypeVar("Declarer", bound=Callable[..., Any])


@dataclass(frozen=True, repr=False)
class Option:
    help: str = ""
    metavar: str | None = None
    flags: tuple[str, ...] = ()
    """By default, the name after two dashes."""
    least: int = 0
    """Of a whole number."""
    unset: str | None = None
    """What the default, ``None``, stands for."""
    grid: Sequence[Any] = ()
    """The values that `tune` tries."""
    stored: bool = True
    """Whether settings hold it. Not so what says where the data is, or how fast the work goes."""
    repeat: bool = False
    """Whether the flag may be given several times."""
    repeated: str = "Repeat it for several."
    table: type | None = None
    """The type of the values, if it can be a mapping from names."""
    parser: Callable[[str], Any] | None = None
    """Reads the value from text, where its type does not say how."""
    loader: Callable[[Any], Any] | None = None
    """Turns the value into the object that it names. A run calls it once in each process."""
    implies: tuple[tuple[str, Any], ...] = ()
    """The defaults that other options take once this one is given."""
    # These come from the parameter.
    name: str = ""
    kind: Any = str
    default: Any = None

    def __repr__(self) -> str:
        return "..."

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def flag(self) -> str:
        """The long flag, for a message."""
        return self.flags[-1].replace("/", " or ") if self.flags else f"--{dashed(self.name)}"

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    @property
    def shown_default(self) -> str | None:
        blank = self.default is None or self.default is False
        return self.unset or (None if blank else shown(self.default) or None)

    def parse(self, text: str) -> Any:
        """Read a value as a flag, a settings file or a metric's name gives it."""
        if self.parser is not None:
            return self.parser(text)
        if self.kind is bool:
            check_choice(self.name, text.lower(), ("true", "false"))
            return text.lower() == "true"
        if self.kind not in (int, float):
            return text
        try:
            return self.kind(text)
        except ValueError:
            number = "a whole number" if self.kind is int else "a number"
            raise InputError(f"{text!r} is not valid: {self.name} must be {number}") from None

    def check(self, value: Any, label: str | None = None) -> None:
        if value is None:
            return
        if self.kind is int and isinstance(value, Number | str):
            check_count(label or self.name, value, least=self.least)  # type: ignore[arg-type]
        elif self.kind is float and isinstance(value, float) and not math.isfinite(value):
            label = label or f"the {self.name.replace('_', ' ')}"
            raise InputError(f"{label} must be a finite number, not {value}")
        elif self.choices:
            check_choice(label or self.name, value, self.choices)


def options_of(declarer: Callable[..., Any]) -> Mapping[str, Option]:
    """Return the options among a function's parameters, or a dataclass's fields."""
    return _options_of(declarer)


@functools.cache
def _options_of(declarer: Any) -> Mapping[str, Option]:
    options = {}
    for name, parameter in inspect.signature(declarer).parameters.items():
        if get_origin(parameter.annotation) is Annotated:
            kind, option = get_args(parameter.annotation)
            # Other types are given as text, and one that quotes a name could not be pickled.
            plain = (kind := bare(kind)) in (bool, int, float) or get_origin(kind) is Literal
            kind = kind if plain else str
            options[name] = option.but(name=name, kind=kind, default=parameter.default)
    return options


def bare(kind: Any) -> Any:
    """Return a type without its ``| None``."""
    parts = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return parts[0] if parts[1:] == (type(None),) else kind


def check_fields(instance: Any) -> None:
    """Check a dataclass's options, and name a wrong one by its flag."""
    for name, option in options_of(type(instance)).items():
        option.check(getattr(instance, name), option.flag if option.kind is float else name)


def take(keywords: dict[str, Any], declarer: Callable[..., Any]) -> dict[str, Any]:
    """Remove the keywords that a function or dataclass declares, and return those that are set."""
    taken = {name: keywords.pop(name, None) for name in options_of(declarer)}
    return given(taken)


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the keywords that are ``None``, so that they keep their defaults."""
    return {name: value for name, value in keywords.items() if value is not None}


def with_implied(keywords: Mapping[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """Add the defaults that the given options imply."""
    named = options.keys() & given(keywords)
    return {key: value for name in named for key, value in options[name].implies} | dict(keywords)


def documented(*declarers: Callable[..., Any]) -> Callable[[Declarer], Declarer]:
    """End a function's docstring, whose last section must be Args, with these options' help."""

    def decorate(function: Declarer) -> Declarer:
        lines = [inspect.cleandoc(function.__doc__ or "")]
        for declarer in declarers:
            for name, option in options_of(declarer).items():
                unset = f" Default: {option.unset}." if option.unset else ""
                choices = f" One of {', '.join(option.choices)}." if option.choices else ""
                lines.append(f"    {name}: {option.help}{choices}{unset}")
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise InputError(f"give numbers such as 2,1,1, not {text!r}") from None


def dashed(name: str) -> str:
    return name.replace("_", "-")


def shown(value: object) -> str:
    """Spell a value as a flag would give it."""
    if isinstance(value, list | tuple):
        return ",".join(map(shown, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
