"""Writing HTK's Standard Lattice Format, with the words on the links."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import IO

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import warn
from forestmbr.core.forest import Forest
from forestmbr.formats.lattices.links import Link, Links, as_links
from forestmbr.formats.lattices.openfst import writable_lattice

_SPECIAL = re.compile(r"""\\|(?<![^=])["']|([\x00- ])""")


def write(items: Iterable[Forest | Candidates], stream: IO[bytes]) -> None:
    note = functools.cache(warn)
    for item in items:
        lattice, words = writable_lattice(item, "slf")
        lines = ["VERSION=1.0", *[f"UTTERANCE={_escaped(lattice.id)}"] * bool(lattice.id)]
        lines += _body(as_links(lattice, note), words) if lattice.num_edges else ["N=0 L=0"]
        stream.write("\n".join([*lines, ""]).encode())


def _body(plain: Links, words: list[str]) -> Iterator[str]:
    links, size, times, scale = plain
    if (
        len(links) > 1
        and links[-1] == Link(size - 2, size - 1, None)
        and (not times or times[-1] == times[-2])
        and all(link.target < size - 1 for link in links[:-1])
    ):  # this is the reader's own link out of the end node
        links, size = links[:-1], size - 1
    yield f"lmscale=1.0 acscale={scale!r}"
    yield f"N={size} L={len(links)}"
    for node in range(size):
        yield f"I={node} t={round(times[node], 9)!r}" if times else f"I={node}"
    spelled = {word: _escaped(word) for word in words}
    for number, (source, target, word, acoustic, lm) in enumerate(links):
        label = "!NULL" if word is None else spelled[word]
        yield f"J={number} S={source} E={target} W={label} a={acoustic!r} l={lm!r}"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda m: f"\\{ord(m[1]):03o}" if m[1] else f"\\{m[0]}", text)
