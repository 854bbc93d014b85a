"""The flags for deciding. Those that choose a rule and set its options follow its declaration."""

from collections.abc import Mapping
from typing import Literal

from forestmbr.cli.options.flags import Decorator, flag, flags, together
from forestmbr.cli.options.inputs import reading_flags, rescoring_flags
from forestmbr.core.options import Option
from forestmbr.corpus.options import PER_INPUT, Roles, Scoring, Working
from forestmbr.decoding.catalog import RULE, RULES, all_options
from forestmbr.decoding.declaration import Declaration

_SETTINGS = Option(
    "Fill in the flags that are not given from this file, as tune writes it.", "FILE"
)
settings_flag = flag(_SETTINGS.but(name="settings"), "Choosing")


def rule_flags(
    rules: Mapping[str, Declaration] = RULES, *, default: str | None = None
) -> Decorator:
    """Add --rule and every rule's options."""
    kind = Literal[tuple(sorted(rules))]  # type: ignore[valid-type]
    added = [flag(RULE.but(name="rule", kind=kind, unset=default or RULE.unset), "Choosing")]
    for name, option in all_options(rules[name] for name in sorted(rules)).items():
        takers: dict[str | None, list[str]] = {}  # by their default
        for rule in sorted(rule for rule in rules if name in rules[rule].options):
            takers.setdefault(rules[rule].options[name].shown_default, []).append(rule)
        (first, *others) = [rule for group in takers.values() for rule in group]
        notes = (", ".join(group) + f": {value}" * bool(value) for value, group in takers.items())
        section = "Choosing" if others else f"The rule {first}"
        added.append(flag(option, section, note="; ".join(notes) if others else None))
    return together(added)


deciding_flags = together(
    [
        flags(Scoring),
        settings_flag,
        rule_flags(),
        flags(Roles, "Evidence and hypotheses"),
        flags(Working, "Large corpora"),
        rescoring_flags,
        reading_flags(PER_INPUT),
    ]
)
"""Those that `decode`, `combine` and `tune` share."""
