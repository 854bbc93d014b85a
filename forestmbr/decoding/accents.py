"""Texts that look alike, but spell an accent as one character or as two."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain
from typing import Any
from unicodedata import is_normalized, normalize

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import warn
from forestmbr.core.forest import Forest
from forestmbr.core.units import split_tokens
from forestmbr.decoding.problem import as_item
from forestmbr.inference.rewriting import rewrite

composed = partial(normalize, "NFC")

# The bytes that open, in UTF-8, a character that can join the one before it.
_JOINERS = b"\xcc\xcd\xd6\xd7\xd9\xe0\xe1\xe3\xf0"


def is_composed(strings: Iterable[str]) -> bool:
    return is_normalized("NFC", " ".join(strings))


def mixes_forms(strings: Iterable[str]) -> bool:
    """Return whether some accents are composed, and others not."""
    text = " ".join(strings)
    if text.isascii() or not any(map(text.encode(errors="ignore").__contains__, _JOINERS)):
        return False
    # Only the test for NFD is quick in Indic scripts, so that for NFC sees each word once.
    if is_normalized("NFD", text) or is_composed(words := set(text.split())):
        return False
    # NFC also takes some letters apart, as Devanagari's with a nukta. Alone, that is no mixture.
    forms = list(map(composed, words))
    return len(set(forms)) < len(words) or any(map(int.__lt__, map(len, forms), map(len, words)))


def strings_of(given: Any) -> Iterable[str]:
    """Return the texts or words of evidence in any form. Token ids have none."""
    if given is None:
        return ()
    if isinstance(given, Candidates):
        return () if given.entries.form == "ids" else given.entries.strings
    if isinstance(given, Forest):
        return given.words
    if hasattr(given, "forest"):  # derivations
        return strings_of(given.forest)
    if not isinstance(given, list | tuple) or not given:
        return ()
    if hasattr(given[0], "forest"):
        return strings_of(given[0])
    parts = (each if isinstance(each, list | tuple) else [each] for each in given)
    return filter(str.__instancecheck__, chain.from_iterable(parts))


def warn_of_mixture(evidence: Any, hypotheses: Any) -> None:
    if mixes_forms(chain(strings_of(evidence), strings_of(hypotheses))):
        # It names no sentence, so that a run shows it once.
        warn(
            "the texts mix composed and decomposed accents (Unicode's NFC and NFD), which look "
            "alike but do not match; --nfc (in Python, nfc=True) compares them as equal"
        )


class Composed(Mapping[str, str]):
    """Evidence and hypotheses in NFC. It maps a text in NFC to its first spelling among them."""

    def __init__(self, evidence: Any, hypotheses: Any, pad_id: int | None = None) -> None:
        known = as_item(evidence, None, pad_id)
        apart = hypotheses is not None and hypotheses is not evidence
        self._given = [as_item(hypotheses, known.units, pad_id), known] if apart else [known]
        self.evidence = _composed(known)
        self.hypotheses = _composed(self._given[0]) if apart else None

    @cached_property
    def _spellings(self) -> dict[str, str]:
        texts = [text for item in self._given for text in strings_of(item)]
        whole = [*texts, *split_tokens(" ".join(texts))][::-1]
        return dict(zip(map(composed, whole), whole, strict=True))

    def __getitem__(self, text: str) -> str:
        """A text that is new, or comes from a forest, is respelled word by word."""
        if (known := self._spellings.get(text)) is not None:
            return known
        return " ".join(self._spellings.get(word, word) for word in text.split(" "))

    def __iter__(self) -> Iterator[str]:
        return iter(self._spellings)

    def __len__(self) -> int:
        """Return 0 if nothing was respelled, so that there is nothing to undo."""
        unchanged = all(is_composed(strings_of(each)) for each in self._given)
        return 0 if unchanged else len(self._spellings)


def _composed(item: Forest | Candidates) -> Forest | Candidates:
    if is_composed(strings_of(item)):
        return item
    if isinstance(item, Forest):
        return rewrite(item, lambda word: [composed(word)], units=item.units)
    return item.with_texts(list(map(composed, item.texts)))
