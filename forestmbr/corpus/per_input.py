"""Options for reading that have a value for each input, as systems' tables and scales differ."""

import os
from collections.abc import Collection, Sequence
from typing import Any

from forestmbr.core.errors import InputError
from forestmbr.core.options import options_of
from forestmbr.corpus.options import PER_INPUT
from forestmbr.formats.options import Options


class PerInput:
    def __init__(self, reading: dict[str, Any], from_settings: Collection[str]) -> None:
        """Remove such lists from the options. One that repeats a single value is that value."""
        self.values: dict[str, list[Any]] = {}
        self.tables: dict[str, str] = {}
        """The symbol tables by their use, once they are shared out."""
        self._from_settings = from_settings
        for name in PER_INPUT:
            if isinstance(reading.get(name), list | tuple):
                values = [None if each == "" else each for each in reading.pop(name)]
                if len(set(values)) != 1:
                    self.values[name] = values
                elif values[0] is not None:
                    reading[name] = values[0]

    def share_out(self, roles: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Return each role's values."""
        shares: dict[str, dict[str, Any]] = {role: {} for role in roles}
        for name, values in self.values.items():
            if len(values) != len(roles):
                flag = options_of(Options)[name].flag
                given = f"the setting {name}" if name in self._from_settings else flag
                inputs = f"{len(roles)} inputs take" if roles[1:] else "one input takes"
                raise InputError(
                    f"{given} has {len(values)} values, but {inputs if roles else 'no input takes'}"
                    " it; give one for all, or one each for INPUT, any --hypotheses or --evidence, "
                    "and each --mix"
                )
            for role, value in zip(roles, values, strict=True):
                if value is not None:
                    shares[role][name] = value
        for role, own in shares.items():
            if "symbols" in own:
                self.tables[f"symbols of {role}"] = os.fspath(own["symbols"])
        return shares
