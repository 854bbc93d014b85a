"""The flags that `decode`, `combine` and `tune` share."""

from forestmbr.cli.options.flags import flags, together
from forestmbr.cli.options.inputs import reading_flags
from forestmbr.cli.options.rules import rule_flags, settings_flag
from forestmbr.corpus.options import Roles, Scoring, Working

deciding_flags = together(
    [
        flags(Scoring),
        settings_flag,
        rule_flags(),
        flags(Roles, "Evidence and hypotheses"),
        flags(Working, "Large corpora"),
        reading_flags,
    ]
)
