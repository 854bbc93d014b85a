"""Writing Kaldi's text archives of compact lattices."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.lattices.att import is_number
from forestmbr.formats.lattices.frames import FRAME_SHIFT
from forestmbr.formats.lattices.links import Link, Links, as_links
from forestmbr.formats.lattices.openfst import are_label_numbers, writable_lattice
from forestmbr.formats.scan.source import quoted

_LATEST = 10**6  # seconds; every frame takes two bytes


def write(
    items: Iterable[Forest | Candidates], stream: IO[bytes], symbols: Vocabulary[str] | None = None
) -> None:
    """Write the words' numbers in ``symbols``, which grows, or without a table the words."""
    note, numbered = functools.cache(warn), None
    for item in items:
        lattice, words = writable_lattice(item, "kaldi")
        if lattice.id.split() != [lattice.id]:
            raise InputError(f"the id {quoted(lattice.id)} is no Kaldi key, which is one word")
        labels = {word: word if symbols is None else str(symbols[word] + 1) for word in words}
        if numbered is None and lattice.num_edges:
            numbered = bool(words or symbols is not None) and are_label_numbers(labels.values())
        if numbered and not are_label_numbers(labels.values()):
            raise InputError(
                f"sentence {lattice.id} has words, but those before it had numbers; "
                "write a symbol table with --write-symbols"
            )
        lines: Iterable[str] = ()
        if lattice.num_edges:
            plain = as_links(lattice, note)
            if plain.acoustic_scale != 1:
                note(
                    "Kaldi's acoustic costs are unscaled; for the same scores, read the output "
                    f"with --acoustic-scale {plain.acoustic_scale:.6g}"
                )
            if plain.times and plain.times[-1] > _LATEST:
                raise InputError(f"sentence {lattice.id} lasts too long to list its frames")
            lines = _lines(plain, labels, "0" if numbered else "<eps>")
        stream.write("".join([f"{lattice.id} \n", *lines, "\n"]).encode())


def _lines(plain: Links, labels: Mapping[str, str], empty: str) -> Iterator[str]:
    last = plain.num_states - 1
    frames = [round(time / FRAME_SHIFT) for time in plain.times or [0.0] * plain.num_states]

    def weight(link: Link) -> str:
        costs = f"{0.0 - link.lm!r},{0.0 - link.acoustic!r},".replace("inf", "Infinity")
        return costs + ("1_" * (frames[link.target] - frames[link.source]))[:-1]

    # Numerals need an <eps> before them, to show that they are words and not label numbers.
    if empty != "0" and all(map(is_number, labels)):
        yield f"{last + 1}\t0\t{empty}\t0,0,\n"
    endings = Counter(link.source for link in plain.links if link.target == last)
    are_final = max(endings.values()) == 1 and not any(
        link.word for link in plain.links if link.target == last
    )
    for link in plain.links:
        if are_final and link.target == last:
            yield f"{link.source}\t{weight(link)}\n"
        else:
            label = empty if link.word is None else labels[link.word]
            yield f"{link.source}\t{link.target}\t{label}\t{weight(link)}\n"
    if not are_final:
        yield f"{last}\t0,0,\n"
