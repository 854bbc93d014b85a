"""A rule with its options, as a run holds it and sends it to workers."""

import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.decoding.catalog import RULES, apply_rule, rule_defaults
from forestmbr.metrics.catalog import resolve_metric


class Rule:
    """Checks what it can before any sentence is read. Without a name, the evidence chooses."""

    def __init__(self, name: str | None, options: Mapping[str, Any]) -> None:
        self.name = name
        self.options = {key: value for key, value in options.items() if value is not None}
        for key in self.resolved:
            if not any(
                key in rule_defaults(rule) for rule in ([name] if name else ("mbr", "consensus"))
            ):
                if not (others := [rule for rule in RULES if key in rule_defaults(rule)]):
                    raise InputError(f"there is no option {key}")
                which = f"the rule {name}" if name else "the default rule"
                raise InputError(
                    f"{which} has no option {key}; it belongs to {' or '.join(others)}"
                )

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads a named metric itself, which is better than being sent its model."""
        return {"name": self.name, "options": self.options}

    @cached_property
    def resolved(self) -> dict[str, Any]:
        if "metric" not in self.options:
            return self.options
        return self.options | {"metric": resolve_metric(self.options["metric"])}

    def apply(self, evidence: Forest | Candidates, **others: Any) -> Decision:
        return apply_rule(self.name, evidence, **self.resolved | others)

    def uses_torch(self) -> bool:
        """Then one process has the GPU or all cores already, and more would each need a model."""
        metric = self.resolved.get("metric")
        built_in = type(metric).__module__.startswith("forestmbr.metrics.")
        own = metric is not None and (hasattr(metric, "function") or not built_in)
        return "device" in self.options or (own and "torch" in sys.modules)
