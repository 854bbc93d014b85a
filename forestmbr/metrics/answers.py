"""Finding the final answer in a sample, and spelling equal answers alike."""

import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial
from typing import TypeAlias

from forestmbr.core.errors import InputError

Extractor: TypeAlias = Callable[[str], str | None]
ExtractorLike: TypeAlias = str | re.Pattern[str] | Extractor

_SEPARATOR = r"(?:,\\!|,|\{,\}|\\,|[\xa0\u2009\u202f])"
_WHOLE = rf"(?:\d{{1,3}}(?:,\d\d){{0,3}}(?:{_SEPARATOR}\d{{3}}(?!\d))+|\d+)"
_DECIMAL = rf"(?:{_WHOLE}(?:\.\d+)?|(?<![\w.)])\.\d+)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
_NUMBER = re.compile(
    rf"""
    (?<![A-Za-z\d])(?<![A-Za-z]_)(?<![A-Za-z}}]\^)(?<![A-Za-z}}][_^]\{{)  # not CO2, x_1 or m^2
    (?P<minus>(?<![)\]}}%-])[-−–](?:\\?[$€£¥₹])?)?                      # nor the dash in (a)-3
    (?:
        (?:(?P<whole>\d+)[ ]?)?
        \\[dt]?frac[ ]?(?P<above>\{{-?{_DECIMAL}\}}|\d)[ ]?(?P<below>\{{-?{_DECIMAL}\}}|\d)
      | (?:(?P<units>\d+)[ ](?=\d\d?/\d))?(?P<value>{_DECIMAL})(?:[ ]?[/⁄][ ]?(?P<over>{_DECIMAL}))?
    )""",
    re.VERBOSE,
)
_MOST_DIGITS = 500
"""A longer number is left as it is written, as Python refuses to convert thousands of digits."""
_BRACES = re.compile(r"\\(?:boxed|fbox)\s*\{|\\.|[{}]", re.DOTALL)
_STYLED = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm)|mbox)\s*\{([^{}]*)\}")
_LAYOUT = re.compile(r"\\(?:left|right|displaystyle)(?![a-z])|(?<!\\)\\[!,;:]|(?<=\\)[dt](?=frac)")
_MARKS = re.compile(r"\\?[$€£¥₹%]|\^\{?\\circ\}?|°|\*\*")


def extractor(given: ExtractorLike) -> Extractor:
    """Return the function for a name or a regular expression. A function is left as it is."""
    if callable(given):
        return given
    if not isinstance(given, str | re.Pattern):
        raise InputError(f"extract must be a name, a pattern or a function, not {given!r}")
    if given in ("last-number", "boxed"):
        return last_number if given == "last-number" else boxed
    if isinstance(given, str) and re.fullmatch(r"[\w-]*", given):  # it could match only itself
        raise InputError(f"extract takes last-number, boxed or a regular expression, not {given!r}")
    try:
        return partial(last_match, re.compile(given))
    except re.error as error:
        raise InputError(f"extract: {given!r} is not a regular expression: {error}") from None


def last_number(text: str) -> str | None:
    numbers = list(_NUMBER.finditer(text))
    return _spelled(numbers[-1]) if numbers else None


def boxed(text: str) -> str | None:
    r"""Return what the last complete ``\boxed{}`` that is not empty holds, without its layout."""
    opened, boxes = [], []
    for brace in _BRACES.finditer(text):
        if brace[0].endswith("{") and brace[0] != r"\{":
            opened.append(brace)
        elif brace[0] == "}" and opened and (opening := opened.pop())[0] != "{":
            boxes.append((opening.end(), brace.start()))
    answers = (_plain_latex(text[start:end]) for start, end in sorted(boxes, reverse=True))
    return next(filter(None, answers), None)


def last_match(pattern: re.Pattern[str], text: str) -> str | None:
    """Return the last match that is not blank or, if there are groups, the first that it filled."""
    matches = reversed(list(pattern.finditer(text)))
    parts = (part for match in matches for part in match.groups() or [match[0]] if part)
    return next(filter(None, map(canonical, parts)), None)


def canonical(answer: str) -> str:
    """Drop outer spaces and a final full stop. Spell a number in one way, without $ or %."""
    answer = answer.strip().removesuffix(".").removesuffix("。").rstrip()
    number = _NUMBER.fullmatch(_MARKS.sub("", answer).strip().removeprefix("+"))
    return _spelled(number) if number else answer


def _plain_latex(formula: str) -> str:
    words = canonical(_LAYOUT.sub("", _STYLED.sub(r"\1", formula))).split()
    # A space matters between two words or numbers, and in a list such as 1, 234.
    return re.sub(r"(?<![^\W_]) (?!\d{3})| (?![^\W_])|(?<![\w,]) ", "", " ".join(words))


def _spelled(number: re.Match[str]) -> str:
    """Spell the exact value as a decimal if it has an end, and otherwise as a fraction."""
    if len(number[0]) > _MOST_DIGITS:
        return number[0]
    whole, above, below = (
        Fraction(re.sub(rf"{_SEPARATOR}|[{{}}]", "", part))
        for part in (
            number["whole"] or number["units"] or "0",
            number["above"] or number["value"],
            number["below"] or number["over"] or "1",
        )
    )
    if not below:
        return number[0]
    value = (whole + above / below) * (-1 if number["minus"] else 1)
    if number["units"] and above >= below:  # no mixed number, but two
        value = above / below
    digits = value.denominator.bit_length()
    if pow(10, digits, value.denominator):
        return str(value)
    exactly = Context(prec=value.numerator.bit_length() + digits)
    return f"{exactly.divide(Decimal(value.numerator), value.denominator):f}"
