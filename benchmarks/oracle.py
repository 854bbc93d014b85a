"""The oracle by word errors beside Kaldi's ``lattice-oracle``, which must be on the PATH.

Both read the same text archive, which forestmbr wrote. A reference is a sampled path with a tenth
of its words replaced. Kaldi's time is its whole process; ours is reading and searching.
"""

import random
import re
import resource
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import forestmbr as fm
from benchmarks.long_data import wide_lattice
from benchmarks.timing import cpu_seconds, report

LONGEST_FOR_KALDI = (
    1000  # it composes the lattice with the whole reference, which grows as a square
)


def kaldi_errors(archive, references):
    """Return the errors, and the CPU seconds."""
    command = ["lattice-oracle", f"ark:{archive}", f"ark:{references}", "ark:/dev/null"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    return int(re.search(r"Overall %WER \S+ \[ (\d+)", log)[1]), spent


def row(folder, words, count):
    archive, golds, chance = folder / "lattices.ark", folder / "references", random.Random(0)
    lattices = (replace(wide_lattice(words, n), id=str(n)) for n in range(count))
    fm.write(lattices, archive, symbols=folder / "words")
    paths = [next(iter(fm.sample(lattice, 1))).tokens for lattice in fm.read(archive)]
    texts = [" ".join(w if chance.random() > 0.1 else "99999" for w in path) for path in paths]
    golds.write_text("".join(f"{n} {text}\n" for n, text in enumerate(texts)))

    def errors():
        pairs = zip(fm.read(archive), texts, strict=True)
        return sum(fm.oracle(*pair, metric="word-edits").risk for pair in pairs)

    kaldi = ""
    if words <= LONGEST_FOR_KALDI:
        theirs, seconds = kaldi_errors(archive, golds)
        assert theirs == errors()
        kaldi = f"{seconds:.2f}"
    return [count, f"{words:,}", f"{errors():.0f}", f"{cpu_seconds(errors, 3):.2f}", kaldi]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (20, 500), (100, 100), (1000, 1), (10_000, 1)
        rows = [row(Path(scratch), *size) for size in sizes]
    report(
        "CPU seconds, 8 arcs a word", ["Lattices", "Words", "Errors", "forestmbr", "Kaldi"], rows
    )
