"""Settings files and signatures: the options that change a run's answers."""

import hashlib
import os
import tomllib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from forestmbr.core.errors import InputError, warn
from forestmbr.core.files import writing
from forestmbr.core.options import Option, dashed, given, options_of, shown
from forestmbr.corpus.options import PER_INPUT, Roles
from forestmbr.decoding.catalog import RULES, all_options
from forestmbr.decoding.declaration import Declaration
from forestmbr.formats.options import Options, PathLike
from forestmbr.lm.options import Rescoring
from forestmbr.metrics.catalog import runs_code

NAME, VERSION = "forestmbr-settings", 1


def read_settings(path: PathLike) -> dict[str, Any]:
    """Return a file's values, unchecked, by their keyword names."""
    try:
        settings = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: this is not TOML in UTF-8: {error}") from None
    if settings.pop("format", None) != NAME:
        raise InputError(f'{path}: a settings file needs the line format = "{NAME}"')
    if (found := settings.pop("version", None)) != VERSION:
        raise InputError(f"{path}: this release reads settings of version {VERSION}, not {found!r}")
    return {name.replace("-", "_"): value for name, value in settings.items()}


def inherited(
    path: PathLike | None, flags: Mapping[str, Any], rules: Mapping[str, Declaration] = RULES
) -> dict[str, Any]:
    """Return the checked settings of a file that the flags do not override.

    If the flags name another rule, the file's options that this rule lacks are left out.
    """
    if path is None:
        return {}
    stored, flags = read_settings(path), given(flags)
    rule = str(flags.get("rule") or stored.get("rule"))
    own = rules[rule].options if rule in rules else {}
    known, values = storable(rules) | dict(own), {}
    for name, value in stored.items():
        try:
            if name not in known or not known[name].stored:
                raise InputError(f"this command has no setting {name!r}")
            values[name] = _value(known[name], value)
        except InputError as error:
            raise InputError(f"{path}: {name}: {error}") from None
    foreign = all_options(rules.values()).keys() - own if stored.get("rule", rule) != rule else ()
    return {name: value for name, value in values.items() if name not in (*flags, *foreign)}


def for_plain_lines(stored: Mapping[str, Any], *, rescored: bool) -> dict[str, Any]:
    """Leave out, with a warning, the settings that need scores or a forest."""
    reading = options_of(Options)
    idle = {name for name in reading if stored.get(name) not in (None, reading[name].default)}
    idle -= set() if "join" in stored else {"units"}  # with it, they are those of a forest
    idle -= {"scale", "word_reward"} if rescored else set()
    idle |= {name for name, value in stored.items() if _needs_scores(name, value)}
    for name in sorted(idle):
        warn(f"the setting {name} is not used, as the systems' files are plain lines")
    if "units" not in idle and (units := stored.get("units")) not in (None, "text", "tokens"):
        warn(f"the settings join each line's {units} pieces; for whole words, give --units text")
    return {name: value for name, value in stored.items() if name not in idle}


def _needs_scores(name: str, value: object) -> bool:
    pairs = ("search", "forest"), ("weighting", "scores"), ("weighting", "average")
    return name in ("join", "samples") or (name, value) in pairs


def storable(rules: Mapping[str, Declaration] = RULES) -> dict[str, Option]:
    """Return the options that a settings file can hold."""
    options = {"rule": Option(name="rule"), **options_of(Options), **options_of(Roles)}
    options |= options_of(Rescoring)
    return {
        name: each for name, each in (options | all_options(rules.values())).items() if each.stored
    }


def _value(option: Option, stored: Any) -> Any:
    if isinstance(stored, dict):
        kinds = {float: (int, float), str: (str,)}.get(option.table or object, ())
        if not kinds or not all(type(value) in kinds for value in stored.values()):
            raise InputError("this is not a table that it can take")
        return stored
    if isinstance(stored, list) and option.name in PER_INPUT:
        return [_value(option, str(each)) for each in stored]
    text = ",".join(map(str, stored)) if isinstance(stored, list) else str(stored)
    if runs_code(text):
        raise InputError(f"a settings file cannot run code; give it as {option.flag} instead")
    value = option.parse(text)
    option.check(value)
    return dict([value]) if option.repeat and option.parser else value


def write_settings(settings: Mapping[str, Any], path: PathLike) -> None:
    """Write a settings file. A value that is Python code, or names some, is left out."""
    entries = {"format": NAME, "version": VERSION}
    for name, value in settings.items():
        if _is_plain(value):
            entries[name] = value
        else:
            warn(f"{path} cannot hold this {name}, so give it again when you decode")
    with writing(path) as stream:
        tomli_w.dump(entries, stream)


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, int | float) for item in value)
    return isinstance(value, str | int | float | dict) and not runs_code(value)


def signature(settings: Mapping[str, Any]) -> str:
    """Return one line to quote in a paper, in the style of sacreBLEU's. Tables are digested."""
    parts = (f"{dashed(name)}:{_brief(value)}" for name, value in given(settings).items())
    return "|".join([*parts, f"version:{version('forestmbr')}"])


def file_digest(path: PathLike) -> bytes:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def fingerprint(path: PathLike) -> str:
    """Name a file by its content, for a signature."""
    return f"#{file_digest(path).hex()[:8]}" if Path(path).is_file() else os.fspath(path)


def _brief(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_brief, value))
    if not isinstance(value, Mapping):
        rounded = isinstance(value, float) and float(shown(value)) != value
        return str(value) if rounded else shown(value)
    return f"#{hashlib.sha256(repr(sorted(value.items())).encode()).hexdigest()[:8]}"
