"""Minimum expected word error on lattices (Xu, Povey, Mangu and Zhu 2011)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from forestmbr.core.errors import InputError, warn
from forestmbr.core.options import Option
from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import (
    NFC,
    K,
)

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence


BY_SPELLING = Option(
    "Align a list's words by their spelling, and let near spellings support each other.",
    flags=("--by-spelling/--no-by-spelling",),
    unset="off, unless the input is CTM or system weights are auto",
)
IGNORE_CASE = Option(
    "Vote whatever the case, and write each winner as most votes do.",
    flags=("--ignore-case/--no-ignore-case",),
    unset="off, unless the input is CTM",
)
CONFIDENCE_POWER = Option(
    "How much CTM's confidences count in the vote, from 0, for not at all, to 10.", "P", unset="1"
)


@rule("word-error", evaluate="wer")
def word_error(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    k: Annotated[int | None, K.but(unset="1 for a lattice, else 1000")] = None,
    by_spelling: Annotated[bool | None, BY_SPELLING] = None,
    word_weights: Mapping[str, float] | None = None,
    by_character: Annotated[
        bool, Option("Vote on characters, not words, as for Chinese. Spaces are no errors.")
    ] = False,
    ignore_case: Annotated[bool | None, IGNORE_CASE] = None,
    confidence_power: Annotated[float | None, CONFIDENCE_POWER] = None,
    nfc: Annotated[bool | None, NFC] = None,
) -> "Decision":
    """Choose the words with the fewest expected errors; the decision's risk is that number.

    Starting from the best path, it aligns the lattice with the current words and puts the
    likeliest word in each slot, until nothing changes. The result need not be a path. It comes
    with ``confidences`` and a ``confusion_network``. A lattice's k best strings are tried as other
    starting points, which can beat Kaldi's single descent.

    Args:
        evidence: A lattice or a list. Any other forest counts through its k best strings.
        hypotheses: Choose among these instead, a list or a forest's k best.
        word_weights: What a vote for each word counts, if not 1. They imply ``by_spelling``.
    """
    from forestmbr.core.forest import Forest
    from forestmbr.decoding.problem import pose
    from forestmbr.decoding.search.descent import fewest_errors
    from forestmbr.decoding.search.timed_voting import timed_vote
    from forestmbr.decoding.search.voters import Voters
    from forestmbr.decoding.search.voting import vote
    from forestmbr.metrics.splitting import unspaced_share

    timed = getattr(evidence, "timings", None) is not None
    if by_spelling is None:
        by_spelling = word_weights is not None or (timed and hypotheses is None and k is None)
    if ignore_case is None:
        ignore_case = timed
    if confidence_power is not None and not (timed and by_spelling and 0 <= confidence_power <= 10):
        raise InputError(
            "confidence_power is from 0 to 10, and is for a vote by spelling among CTM"
        )
    if word_weights is not None and not by_spelling:
        raise InputError("word_weights need by_spelling")
    if by_spelling and (isinstance(evidence, Forest) or hypotheses is not None or k is not None):
        raise InputError("by_spelling votes over a list, so it takes no forest, hypotheses or k")

    starts, k = (1, 1000) if k is None else (k, k)
    problem = pose(evidence, hypotheses, k=1 if hypotheses is None else k)
    if problem.empty:
        return problem.give_up("word-error")
    voters, known = Voters(by_character, ignore_case), problem.evidence
    if voters.fold and not isinstance(known, Forest) and known.entries.form == "ids":
        raise InputError(f"list {known.id}: token ids have no characters or case")
    texts = () if isinstance(known, Forest) or known.units == "tokens" else known.texts
    if not by_character and unspaced_share(texts) > 0.5:
        warn("the texts are in a script without spaces, so whole phrases vote; give --by-character")
    if by_spelling and timed:
        power = 1.0 if confidence_power is None else confidence_power
        return timed_vote(problem.listed, word_weights or {}, voters, power)
    if by_spelling:
        return vote(problem, word_weights or {}, voters)
    return fewest_errors(problem, voters, free=hypotheses is None, k=k, starts=starts)
