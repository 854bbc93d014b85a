"""The rules by name. This module is light, so that the command line can list them."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from forestmbr.core.errors import InputError, check_choice

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.decision import Decision
    from forestmbr.core.forest import Forest

RULES = ("viterbi", "mbr", "consensus", "linear", "variational", "word-error")
"""Each is the function of that name in the module of that name, with ``_`` for ``-``."""


def apply_rule(
    rule: str | None,
    evidence: Forest | Candidates,
    *,
    source: str | None = None,
    nbest: int | None = None,
    **options: Any,
) -> Decision:
    """Decide by the named rule: by default, consensus for a forest and MBR for a list.

    An option that is ``None`` keeps the rule's default, and one that the rule lacks is an error.
    The source, and how many texts will be ranked, go to the rules that can use them.
    """
    rule = rule or default_rule(evidence)
    function, accepted = _load(rule)
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        if name not in accepted:
            others = " or ".join(other for other in RULES if name in _load(other)[1])
            raise InputError(f"the rule {rule} has no option {name}; it belongs to {others}")
    if "source" in accepted:
        options["source"] = source
    if nbest is not None and "nbest" in accepted:
        options["nbest"] = nbest
    return function(evidence, **options)


def default_rule(evidence: Forest | Candidates) -> str:
    from forestmbr.core.forest import Forest

    return "consensus" if isinstance(evidence, Forest) else "mbr"


def rule_defaults(rule: str) -> dict[str, Any]:
    """The default of each of a rule's options."""
    parameters = _load(rule)[1].values()
    return {each.name: each.default for each in parameters if each.kind == each.KEYWORD_ONLY}


@functools.cache
def _load(rule: str) -> tuple[Callable[..., Decision], Mapping[str, inspect.Parameter]]:
    check_choice("the rule", rule, RULES)
    name = rule.replace("-", "_")
    function = getattr(importlib.import_module(f"forestmbr.decoding.rules.{name}"), name)
    return function, inspect.signature(function).parameters
