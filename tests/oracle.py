"""The brute-force answers that the tests compare with."""

from collections import Counter

from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.testing.enumeration import Case, Path, Rule, expectation, log_total, weighted
from forestmbr.testing.strategies import WORDS, cases

__all__ = [
    "WORDS",
    "Case",
    "Path",
    "Rule",
    "any_cases",
    "cases",
    "expectation",
    "log_total",
    "ngram_counts",
    "timed_lattices",
    "timed_paths",
    "weighted",
]


def any_cases(**options):
    return st.one_of(cases(**options), cases(lattice=True, **options))


def ngram_counts(tokens, order):
    return Counter(
        tuple(tokens[start : start + n])
        for n in range(1, order + 1)
        for start in range(len(tokens) - n + 1)
    )


@st.composite
def timed_lattices(draw, words=("a", "b", "c"), units="tokens"):
    """Lattices whose arcs have a word at most, which may leave a pause on either side."""
    builder, last = fm.LatticeBuilder(), draw(st.integers(1, 5))
    pause = st.sampled_from([0, 0, 0.25])
    for source in range(last):
        for target in source + 1, *draw(st.lists(st.integers(source + 1, last), max_size=2)):
            word = draw(st.sampled_from([*words, ""] if source else words))
            time = source + draw(pause), target - draw(pause)
            builder.add_arc(source, target, word, score=-draw(st.integers(0, 8)) / 4, time=time)
    builder.add_final(last)
    return builder.build(0, units=units)


def timed_paths(lattice):
    """Every path of a lattice, sorted: its words, each with any start and end, and its score."""
    edges = list(lattice.edges())
    times = [()] * len(edges) if lattice.times is None else lattice.times.round(6).tolist()
    spoken = [
        [(w, *t) for w in e.rhs if isinstance(w, str)] for e, t in zip(edges, times, strict=True)
    ]
    paths = Case([Rule(e.head, e.rhs, e.score, {}) for e in edges], lattice.num_nodes - 1).paths()
    return sorted(
        (tuple(word for edge in path.edges[::-1] for word in spoken[edge]), round(path.score, 6))
        for path in paths
    )
