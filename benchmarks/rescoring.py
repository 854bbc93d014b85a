"""Reading ARPA models and rescoring lattices, beside KenLM: ``python -m benchmarks.rescoring``.

A model lists every n-gram, up to order 4, of a generated text and of samples from the lattices, so
that their nodes do split. Its numbers are random. KenLM cannot rescore a lattice, so it scores the
1,000 best paths, on which the answers must agree.
"""

import math
import tempfile
from pathlib import Path

import kenlm
import numpy as np

import forestmbr as fm
from benchmarks.long_data import vocabulary, wide_lattice, zipf_words
from benchmarks.timing import cpu_seconds, report
from forestmbr.lm.arpa import read_arpa

ORDER, PATHS = 4, 1000


def write_model(path, size, lattices):
    """Write the model of a text of so many words, and return its number of n-grams."""
    random, names = np.random.default_rng(1), np.array([*vocabulary(), "<s>", "</s>"], object)
    ids = {word: n for n, word in enumerate(names)}
    samples = (each.tokens for lattice in lattices for each in fm.sample(lattice, 4))
    drawn = [ids[word] for text in samples for word in text]
    text = np.concatenate([[ids["<s>"]], zipf_words(random, size), drawn, [ids["</s>"]]])
    orders = [np.arange(len(names))[:, None]] + [
        np.unique(np.lib.stride_tricks.sliding_window_view(text, order), axis=0)
        for order in range(2, ORDER + 1)
    ]
    with path.open("w") as file:
        counts = (f"ngram {order}={len(rows)}" for order, rows in enumerate(orders, 1))
        print("\\data\\", *counts, sep="\n", file=file)
        for order, rows in enumerate(orders, 1):
            print(f"\n\\{order}-grams:", file=file)
            numbers = -4 * random.random((2, len(rows)))
            line = "{1:.6f}\t{0}\n" if order == ORDER else "{1:.6f}\t{0}\t{2:.6f}\n"
            file.writelines(map(line.format, map(" ".join, names[rows]), *numbers))
        print("\n\\end\\", file=file)
    return sum(map(len, orders))


def load_peer(path):
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), config)


def reading(path, count):
    ours, theirs = (cpu_seconds(lambda f=f: f(path), repeat=1) for f in (read_arpa, load_peer))
    size = sum(column.nbytes for column in read_arpa(path).trie)
    return f"{count:,}", f"{ours:.2f} s", f"{theirs:.2f} s", f"{size / 1e6:,.0f} MB"


def rescoring(lattice, path, peer):
    rescored = fm.rescore(lattice, path)
    best = list(fm.kbest(rescored, PATHS))
    texts = [each.text for each in best]
    # KenLM's own total is in single precision, which a long text outgrows.
    wanted = [math.log(10) * sum(score for score, *_ in peer.full_scores(text)) for text in texts]
    np.testing.assert_allclose([each.features["rescore"] for each in best], wanted, rtol=1e-6)
    ours = cpu_seconds(lambda: fm.rescore(lattice, path))
    theirs = cpu_seconds(lambda: list(map(peer.score, texts)), repeat=2)
    sizes = len(best[0].tokens), lattice.num_edges, rescored.num_edges
    return *(f"{size:,}" for size in sizes), f"{1000 * ours:,.2f} ms", f"{1000 * theirs:,.1f} ms"


if __name__ == "__main__":
    lattices = [wide_lattice(words) for words in (30, 300, 3000)]
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.arpa") for size in (40_000, 400_000, 4_000_000)}
        rows = (reading(path, write_model(path, size, lattices)) for size, path in paths.items())
        report("Reading a model", ["N-grams", "forestmbr", "KenLM", "Our arrays"], rows)
        path = paths[4_000_000]
        peer = load_peer(path)
        header = ["Words", "Arcs", "Arcs after", "forestmbr, all paths", f"KenLM, {PATHS:,} paths"]
        report("Rescoring", header, (rescoring(lattice, path, peer) for lattice in lattices))
