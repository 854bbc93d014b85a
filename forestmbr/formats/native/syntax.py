"""The tokens of the native text format, for its reader and its writer."""

import json
import re

from forestmbr.core.errors import InputError
from forestmbr.formats.scan.json_values import parse_json
from forestmbr.formats.scan.source import BLANKS, quoted

ARROW, BAR, BULLET = "->", "|", "*"

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"#.*|(?:\[|@\w+=)?{_STRING}[^ \t\r]*|[^ \t\r]+")
_ESCAPED_BLANKS = {ord(blank): f"\\u{ord(blank):04x}" for blank in BLANKS}
_BARE = re.compile(r'[^ "#\[@][^ ]*')


def plain_line(line: str, place: str) -> str:
    """The line without its comment, and with no blank inside a token."""
    tokens = _TOKEN.findall(line)
    if tokens[-1][0] == "#":
        comment = tokens.pop()
        if (tokens[:1] == [BULLET] or tokens[1:2] == [ARROW]) and BAR not in tokens:
            raise InputError(
                f"{place}: {quoted(comment)} could be words or a comment; "
                f"put such a word in double quotes, or a {BAR} before the comment"
            )
    return " ".join(token.translate(_ESCAPED_BLANKS) for token in tokens)


def unescaped(token: str, place: str) -> str:
    """The string that a token stands for."""
    if not token.startswith('"'):
        return token
    if not re.fullmatch(_STRING, token):
        raise InputError(
            f"{place}: {quoted(token)} is not one string in double quotes; "
            'a word that starts with a quote is written like "\\"this"'
        )
    string: str = parse_json(token, place)
    return string


def escaped(string: str) -> str:
    """A token that stands for this string wherever it is put."""
    if _BARE.fullmatch(string) and string.isprintable() and string not in (ARROW, BAR):
        return string
    return json.dumps(string, ensure_ascii=False)
