"""The spaces that some tokenisers remove after decoding, as in "it 's done ." to "it's done."."""

import functools

from forestmbr.core.units import Units, symbol_bytes

# In the order in which transformers' clean_up_tokenization_spaces applies them.
_UNTIDY = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_BEGINNINGS = tuple({text[:end] for text in _UNTIDY for end in range(1, len(text))})
_LETTERS = frozenset("".join(_UNTIDY))

Symbols = tuple[str, ...]
OPENING: Symbols = ("",)


def tidied(text: str) -> str:
    for untidy in _UNTIDY:
        text = text.replace(untidy, untidy.strip())
    return text


@functools.lru_cache(maxsize=2**16)
def release(held: Symbols, units: Units, *, last: bool) -> tuple[Symbols, Symbols]:
    """Tidy a stream of symbols: returns those that are settled, and those to hold back.

    Symbols are held for as long as what follows might remove a space from them. The stream starts
    with `OPENING`, since the spaces around a text are stripped before it is tidied.
    """
    parts = [symbol and symbol_bytes(symbol, units).decode("latin-1") for symbol in held]
    text = "".join(parts)
    body = text.lstrip(" ") if held[:1] == OPENING else text
    inner = body.rstrip(" ") if last else body
    tidy = text.removesuffix(body) + tidied(inner) + body.removeprefix(inner)
    settled, start = [], 0
    for symbol, part in zip(held, parts, strict=True):
        end = start
        for character in part:
            end += tidy.startswith(character, end)
        settled.append(symbol if end - start == len(part) else _symbol(tidy[start:end], units))
        start = end
    cut = len(held)
    if not last and (not body or text.endswith(_BEGINNINGS) or tidy.endswith(_BEGINNINGS)):
        # Tidying does not reach across a character that is in none of the patterns.
        firm = (i for i in range(cut) if settled[i] == held[i] and set(parts[i]) - _LETTERS)
        cut = max(firm, default=0)
    return tuple(filter(None, settled[:cut])), held[cut:]


def _symbol(part: str, units: Units) -> str:
    """The symbol for the bytes, read as Latin-1, that are left of one that lost a space."""
    text = part.encode("latin-1").decode(errors="replace")
    if units == "bpe":
        return f"{text}@@"
    if units == "wordpiece":
        return f"##{text}"
    # A byte-level symbol that is not in that scheme's alphabet stands for itself.
    return text.replace(" ", "▁") if units == "sentencepiece" else text
