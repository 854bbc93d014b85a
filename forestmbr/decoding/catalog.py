"""The rules by name, and a rule with its options. Every file in ``rules/`` declares one."""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.options import Option, given, with_implied
from forestmbr.decoding import rules
from forestmbr.decoding.declaration import RULES as RULES
from forestmbr.decoding.declaration import Declaration

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.decision import Decision
    from forestmbr.core.forest import Forest

for _module in pkgutil.iter_modules(rules.__path__):
    importlib.import_module(f"{rules.__name__}.{_module.name}")

FOR_FORESTS, FOR_LISTS = "consensus", "mbr"
RULE = Option("How to choose.", unset=f"{FOR_FORESTS} for a forest, {FOR_LISTS} for a list")


class Rule:
    """A rule with its options, which are checked before any sentence is read.

    Without a name, each sentence's evidence chooses the rule. An option that is ``None`` keeps its
    default.
    """

    def __init__(
        self,
        name: str | None,
        options: Mapping[str, Any],
        catalog: Mapping[str, Declaration] = RULES,
    ) -> None:
        self.name, self.options = name, given(options)
        if name is not None:
            check_choice("the rule", name, sorted(catalog))
        self._rules = [catalog[each] for each in ([name] if name else [FOR_FORESTS, FOR_LISTS])]
        self._declared = all_options(self._rules)
        for key, value in self.options.items():
            if not any(key in each.defaults for each in self._rules):
                raise _foreign(key, name, catalog)
            if key in self._declared:
                self._declared[key].check(value)
        self.options = with_implied(self.options, self._declared)
        self.loaded  # noqa: B018 (a wrong metric is refused now)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what was loaded. A worker loads a metric sooner than it is sent its model."""
        return {key: value for key, value in vars(self).items() if key != "loaded"}

    @cached_property
    def loaded(self) -> dict[str, Any]:
        """The options, with objects in place of the names of metrics and the like."""
        loaders = {key: option.loader for key, option in self._declared.items() if option.loader}
        return {k: loaders[k](v) if k in loaders else v for k, v in self.options.items()}

    @property
    def files(self) -> dict[str, list[str]]:
        """The files that each option was loaded from."""
        found = {key: list(getattr(value, "files", ())) for key, value in self.loaded.items()}
        return {key: paths for key, paths in found.items() if paths}

    @property
    def all_files(self) -> list[str]:
        return [path for paths in self.files.values() for path in paths]

    def uses_torch(self) -> bool:
        """Return whether the rule runs on torch. If so, a run defaults to one process."""
        models = (getattr(value, "uses_torch", False) for value in self.loaded.values())
        return "device" in self.options or any(models)

    def declaration(self, evidence: object) -> Declaration:
        if self.name is not None:
            return self._rules[0]
        from forestmbr.core.forest import Forest

        return self._rules[0 if isinstance(evidence, Forest) else 1]

    def apply(
        self,
        evidence: "Forest | Candidates",
        *,
        source: str | None = None,
        nbest: int | None = None,
        **changes: Any,
    ) -> "Decision":
        """Decide. The source, and how many texts will be ranked, go to rules that can use them."""
        rule, options = self.declaration(evidence), self.loaded | given(changes)
        nbest = options.pop("nbest", nbest)
        for key in options.keys() - rule.defaults.keys():
            raise _foreign(key, rule.name, RULES)
        for key, value in ("source", source), ("nbest", nbest):
            if value is not None and key in rule.defaults:
                options[key] = value
        decision: Decision = rule.function(evidence, **options)
        return decision


def all_options(declarations: Iterable[Declaration]) -> dict[str, Option]:
    """Return the options of several rules. Of those that share a name, the first stands."""
    options: dict[str, Option] = {}
    for each in declarations:
        options |= {key: option for key, option in each.options.items() if key not in options}
    return options


def _foreign(key: str, name: str | None, catalog: Mapping[str, Declaration]) -> InputError:
    others = " or ".join(rule for rule in sorted(catalog)[::-1] if key in catalog[rule].defaults)
    if not others:
        return InputError(f"there is no option {key}")
    which = f"the rule {name}" if name else "the default rule"
    return InputError(f"{which} has no option {key}; it belongs to {others}")
