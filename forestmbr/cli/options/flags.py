"""From a declared option to a flag, and help in sections."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from forestmbr.core.errors import InputError
from forestmbr.core.options import Option, dashed, options_of

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Flag(click.Option):
    """A flag that is ``None`` unless it is given, so that settings and defaults can fill it in."""

    def __init__(self, names: list[str], *, section: str, **attributes: Any) -> None:
        super().__init__(names, **attributes)
        self.section = section


class Sectioned(click.Command):
    """A command whose help lists its flags under their sections, and that drops no value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _refuse_repeats(args, ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=24)


def _refuse_repeats(args: list[str], ctx: click.Context) -> None:
    """Click keeps a flag's last value. So parse first with flags that keep them all."""
    options = [each for each in ctx.command.params if isinstance(each, click.Option)]
    keepers: list[click.Parameter] = []
    for n, option in enumerate(options):
        for side, names in (f"on{n}", option.opts), (f"off{n}", option.secondary_opts):
            if names:
                how: Any = {"count": True} if option.is_flag else {"multiple": True}
                keepers.append(click.Option([*names, side], **how))
    lenient = {"ignore_unknown_options": True, "resilient_parsing": True}
    keeper = click.Command(None, lenient, params=keepers, add_help_option=False)
    found = keeper.make_context(None, list(args)).params
    for n, option in enumerate(options):
        values, name = found[f"on{n}"], option.opts[-1]
        if values and found.get(f"off{n}"):
            ctx.fail(f"{name} and {option.secondary_opts[-1]} are both given; give one")
        if not (option.is_flag or option.multiple) and len(set(values or ())) > 1:
            first, second, *_ = dict.fromkeys(values)
            ctx.fail(f"{name} is given twice, as {first} and as {second}, and takes one value")


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, option: Option) -> None:
        self.name, self._option = {float: "float", int: "integer"}.get(option.kind, "text"), option

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            return self._option.parse(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


def flag(
    option: Option, section: str = "Options", *, note: str | None = None, **attributes: Any
) -> Decorator:
    """Add a flag for an option. The note, by default the option's default, follows its help."""
    note = note or (option.shown_default and f"default: {option.shown_default}")
    text = option.help + f" {option.repeated}" * option.repeat + f"  [{note}]" * bool(note)
    attributes |= {"help": text, "metavar": option.metavar, "default": None}
    if option.kind is bool:
        attributes["is_flag"] = True
    else:
        attributes["type"] = click.Choice(option.choices) if option.choices else _Parsed(option)
    if option.repeat:
        gather: Any = _table if option.table and option.parser else list
        attributes |= {"multiple": True, "callback": lambda _, __, values: gather(values) or None}
    names = option.flags or [f"--{dashed(option.name)}"]
    return click.option(*names, option.name, cls=Flag, section=section, **attributes)


def _table(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.setdefault(key, value) != value:
            raise click.BadParameter(f"{key} is given twice, as {table[key]} and as {value}")
    return table


def flags(declarer: Callable[..., Any], section: str = "Options", only: str = "") -> Decorator:
    """Add a flag for each option of a function or dataclass, or for those named in ``only``."""
    options = options_of(declarer)
    return together(flag(options[name], section) for name in only.split() or options)


def together(decorators: Iterable[Decorator]) -> Decorator:
    ordered = list(decorators)[::-1]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in ordered:
            command = decorator(command)
        return command

    return decorate
