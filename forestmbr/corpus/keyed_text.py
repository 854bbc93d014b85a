"""Whether the lines of flat text (``-n``) have keys, as a recogniser's best outputs do."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from forestmbr.corpus.inputs import Input
from forestmbr.corpus.lines import SAMPLE, Lines, is_filler, sample_of_keys
from forestmbr.formats.pieces import Piece
from forestmbr.formats.scan.source import Cut, is_regular

_HEAD = 2 * SAMPLE  # few, as a sentence may have thousands of lines


class _FirstLines(Lines):
    """The first line of each sentence. Of a pipe, only the head is looked at."""

    def __init__(self, text: Input, keys: bool | None) -> None:
        super().__init__(text.name, keys)
        self._text, self.head = text, list(_first_lines(text.ahead(_HEAD)))

    def __iter__(self) -> Iterator[bytes]:
        again = all(map(is_regular, self._text.files or ()))
        return _first_lines(self._text.afresh()) if again else iter(self.head)

    def take_keys(self, known: Sequence[str], others: Sequence[Lines]) -> None:
        """Settle, by the keys of other formats or else by those of other texts."""
        if (guess := self.guess) is None:
            return
        theirs = [each.guess for each in others if each.guess]
        if self.keys:  # which may be meant for the others alone
            known = [*known, *(key for each in theirs for key in each.keys)]
            if known and not (guess.named or self._hits(guess.layout, known)):
                return
        elif not known and self.starts_with_labels:
            labels = (zip(guess.keys, each.keys, strict=False) for each in theirs if each.named)
            if all(own == other for own, other in chain.from_iterable(labels)):
                return
        self.settle(known or sample_of_keys(others))


def settle_flat_text(inputs: Sequence[Input], beside: Sequence[Lines], keys: bool | None) -> None:
    """Give each flat text its layout. Alone, it has keys only if that is said."""
    if keys is False or not (keys or beside or inputs[1:]):
        return
    texts = {each: _FirstLines(each, keys) for each in inputs if each.is_flat_text()}
    for text, lines in texts.items():
        known = [key for each in inputs if each not in texts for key in each.first_keys(SAMPLE)]
        lines.take_keys(known, [each for each in [*texts.values(), *beside] if each is not lines])
        text.layout = lines.layout


def _first_lines(pieces: Iterable[Piece]) -> Iterator[bytes]:
    cuts = (each.content for each in pieces if isinstance(each.content, Cut))
    return (line for cut in cuts if not is_filler(line := cut.data.partition(b"\n")[0]))
