"""The rules that search a whole forest: their time, memory and gain beside k-best reranking."""

import functools
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import forestmbr as fm
from benchmarks.smt import LARGE, cdec_forests, moses_lattices, moses_seconds, read_large
from benchmarks.timing import cpu_seconds, report

RULES = {
    "consensus": functools.partial(fm.consensus, search="forest"),
    "linear": fm.linear,
    "variational": fm.variational,
    "word-error": functools.partial(fm.word_error, k=1000),
}


def lattice_mbr():
    lattices = moses_lattices()
    assert all(fm.linear(lattice).exact for lattice in lattices)
    ours = cpu_seconds(lambda: [fm.linear(lattice).text for lattice in lattices]) / len(lattices)
    better = sum(
        fm.linear(lattice).gain > fm.linear(lattice, search="kbest", k=200).gain + 1e-9
        for lattice in lattices
    )
    peer = moses_seconds("lmbr")
    yield (
        f"{ours * 1e3:.2f}",
        f"{peer * 1e3:.0f}",
        f"{peer / ours:.0f}x",
        f"{better} of {len(lattices)}",
    )


def word_error_starts():
    lattices, gains = moses_lattices(), {}
    for k in None, 1000:

        def decide(k=k):
            return np.array([fm.word_error(lattice, k=k).gain for lattice in lattices])

        gains[k], seconds = decide(), cpu_seconds(decide, repeat=2) / len(lattices)
        large = fm.word_error(read_large("226k-arc lattice"), k=k).gain
        yield k or 1, f"{seconds * 1e3:.1f}", (gains[k] > gains[None] + 1e-9).sum(), f"{large:.4f}"


def forest_consensus(forests):
    settings = {
        "1,000 best": {},
        "10,000 best": {"k": 10_000},
        "whole forest": {"search": "forest"},
    }
    gains = {}
    for name, options in settings.items():

        def decide(options=options):
            return np.array([fm.consensus(forest, **options).gain for forest in forests])

        gains[name], seconds = decide(), cpu_seconds(decide, repeat=3)
        wins = [(gains[name] > other + 1e-9).sum() for other in gains.values()][:-1]
        yield name, f"{gains[name].mean():.6f}", f"{seconds:.2f}", *wins, *["-"] * (2 - len(wins))


def enumerable(forest, most=100_000):
    """Prune the forest until all its strings can be listed."""
    for threshold in (0, *np.geomspace(1e-5, 0.1, 25)):
        pruned = fm.prune(forest, threshold)
        if fm.inside_outside(pruned).num_derivations <= most:
            break
    return pruned


def optimum_rates(forests):
    for scale in 1.0, 0.3, 0.1:
        small = [enumerable(forest.scaled(scale)) for forest in forests]
        optima = np.array([fm.consensus(forest, k=10**7).gain for forest in small])
        row = [scale]
        for options in {}, {"search": "forest"}, {"search": "forest", "k": 1}:
            gains = np.array([fm.consensus(forest, **options).gain for forest in small])
            row.append(f"{(gains > optima - 1e-9).sum()} of {len(small)}")
        yield row


def run_large(name, rule):
    """Time a rule on a large input, in a process of its own so as to find its peak memory."""
    RULES[rule](moses_lattices()[0], k=1)  # load the kernels
    forest, start = read_large(name), time.process_time()
    decision = RULES[rule](forest)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    reranking = {"hypotheses": forest} if rule == "word-error" else {"search": "kbest"}
    reranked = RULES[rule](forest, **reranking)
    gains = f"{decision.gain:.4f}", f"{reranked.gain:.4f}"
    return name, rule, f"{seconds:.1f}", f"{peak:.2f}", *gains, ", ".join(decision.approximations)


def main():
    forests = cdec_forests()
    report(
        "Exact lattice MBR (target: 100x Moses, which reranks 200 strings)",
        ("ms a lattice", "Moses", "Speed-up", "Better than the 200 best"),
        lattice_mbr(),
    )
    report(
        "Consensus on the 70 forests",
        ("Hypotheses", "Mean gain", "Seconds", "Beats 1,000 best", "Beats 10,000 best"),
        forest_consensus(forests),
    )
    report(
        "Optima found, on forests and lattices pruned to 100,000 derivations (target: 99%)",
        ("Scale", "1,000 best", "Whole forest", "Whole forest, k = 1"),
        optimum_rates(forests + moses_lattices()),
    )
    report(
        "Word error on the 69 lattices",
        ("Starting points", "ms a lattice", "Better than one", "Gain on the 226k-arc lattice"),
        word_error_starts(),
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        report(
            "Large inputs (targets: 30 s and 2 GB; at 1.06M edges, 120 s and 4 GB)",
            ("Input", "Rule", "Seconds", "Peak GB", "Gain", "From the 1,000 best", "Approximate"),
            (pool.submit(run_large, name, rule).result() for name in LARGE for rule in RULES),
        )


if __name__ == "__main__":
    main()
