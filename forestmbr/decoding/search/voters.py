"""What votes in the rule word-error: words or characters, with or without their case.

A symbol has a *written* form and a *folded* one. Folded symbols are aligned and voted on, and each
winner is then written as most of its votes were. A written character has any space before it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import forest_in_units
from forestmbr.inference.subwords import spaced_characters, split_spaced
from forestmbr.metrics.splitting import Characters, Splitter, Words


class Voters(NamedTuple):
    by_character: bool = False
    ignore_case: bool = False

    @property
    def fold(self) -> bool:
        return self.by_character or self.ignore_case

    @property
    def splitter(self) -> Splitter:
        """It gives the folded symbols."""
        if self.by_character:
            return Characters(lowercase=self.ignore_case)
        return Words(tokenize="none", lowercase=self.ignore_case)

    def of_words(self, words: Sequence[str]) -> Sequence[str]:
        return split_spaced(" " + " ".join(words)) if self.by_character else words

    def of_lattice(self, lattice: Forest) -> Forest:
        if self.by_character:
            return spaced_characters(lattice)
        return forest_in_units(lattice, Words(tokenize="none"))

    def folded(self, symbol: str) -> str:
        symbol = symbol[-1] if self.by_character else symbol
        return symbol.lower() if self.ignore_case else symbol

    def text(self, symbols: Iterable[str]) -> str:
        return "".join(symbols).lstrip() if self.by_character else " ".join(symbols)


def as_most_wrote(folded: Sequence[str], votes: Iterable[tuple[int, str, float]]) -> list[str]:
    """Write each symbol, given the position, written form and weight of every vote for it."""
    tallies = [defaultdict[str, float](float) for _ in folded]
    for position, written, weight in votes:
        tallies[position][written] += weight
    return [
        max(sorted(tally), key=lambda written: round(tally[written], 9), default=symbol)
        for symbol, tally in zip(folded, tallies, strict=True)
    ]
