"""MBR over lists beside fastchrf and sacreBLEU: ``python -m benchmarks.lists [--plot FILE]``.

The quadratic peers would need hours, so they score ``--rows`` evenly spaced hypotheses against
all the evidence, and the time for those rows is scaled up. ``--rows 1024`` runs the sets whole.
"""

import argparse
import functools
import itertools
import os
import time
import tracemalloc
from pathlib import Path

for _pool in ("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[_pool] = "1"

import fastchrf  # noqa: E402
import numpy as np  # noqa: E402
import sacrebleu  # noqa: E402
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a  # noqa: E402
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp  # noqa: E402

import forestmbr as fm  # noqa: E402
from benchmarks.list_baselines import early_stopping_mbr  # noqa: E402
from benchmarks.list_data import resized, sample_sets  # noqa: E402
from benchmarks.timing import cpu_seconds, peer_data, report  # noqa: E402

PLOT_SIZES = (16, 64, 128, 256, 1019, 2048, 8192)


def ours(work):
    """Time forestmbr, forgetting between runs what was tokenised."""

    def afresh():
        Tokenizer13a.__call__.cache_clear()
        TokenizerRegexp.__call__.cache_clear()
        work()

    return cpu_seconds(afresh, repeat=7)


def timed(work, repeat=3):
    """Return a peer's least time in a few runs, and its result."""
    times = []
    for _ in range(repeat):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def spaced(texts, rows):
    return texts[:: max(len(texts) // rows, 1)]


def tokenized(texts):
    return list(map(Tokenizer13a(), texts))


def pairwise_chrf(texts, rows):
    some = spaced(texts, rows)
    seconds, scores = timed(lambda: fastchrf.pairwise_chrf([some], [texts])[0])
    if len(some) < len(texts):
        # Counting the evidence's n-grams happens once, so that part is not scaled.
        once, _ = timed(lambda: fastchrf.pairwise_chrf([some[:1]], [texts]))
        seconds = once + (seconds - once) * (len(texts) - 1) / (len(some) - 1)
    found = fm.pairwise(some, texts, metric="chrf")
    np.testing.assert_allclose(100 * found, scores, atol=1e-3)
    return ours(lambda: fm.pairwise(texts, metric="chrf")), seconds


def chrf_mbr(texts, rows):
    seconds, scores = timed(lambda: fastchrf.aggregate_chrf([texts], [texts])[0])
    np.testing.assert_allclose(100 * fm.consensus(texts, metric="chrf").gains, scores, atol=1e-3)
    return ours(lambda: fm.mbr(texts, metric="chrf").index), seconds


def pairwise_bleu(texts, rows, *, units):
    texts = tokenized(texts) if units == "tokens" else texts
    some = spaced(texts, rows if len(texts) < 2000 else rows // 4)
    tokenize = "none" if units == "tokens" else "13a"
    peer = sacrebleu.BLEU(tokenize=tokenize, smooth_method="add-k", effective_order=True)
    for text in texts:
        peer.tokenizer(text.rstrip())  # its cache would be warm for all rows but the first
    seconds, scores = timed(
        lambda: [[peer.sentence_score(own, [text]).score for text in texts] for own in some]
    )
    np.testing.assert_allclose(100 * fm.pairwise(some, texts, units=units), scores, atol=1e-7)
    return ours(lambda: fm.pairwise(texts, units=units)), seconds * len(texts) / len(some)


WORK = {
    "pairwise chrF / `fastchrf.pairwise_chrf`": pairwise_chrf,
    "pairwise BLEU, tokenised / sacreBLEU": functools.partial(pairwise_bleu, units="tokens"),
    "pairwise BLEU, raw / sacreBLEU": functools.partial(pairwise_bleu, units="text"),
}


def show(seconds):
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def compared(own, peer):
    return [show(own), show(peer), f"{peer / own:,.{int(peer / own < 20)}f}x"]


def against_peers(sets, rows):
    table = []
    for name, measure in WORK.items():
        whole = [measure(texts, rows) for texts in sets]
        cases = {"8 sets": whole, "fewest duplicates": whole[-1:]}
        for size in (16, 128):
            cases[f"8 sets, N = {size}"] = [measure(texts[:size], rows) for texts in sets]
        cases["N = 8,192"] = [measure(resized(sets[-1], 8192), rows)]
        for case, times in cases.items():
            table.append([name, case, *compared(*np.sum(times, axis=0))])
    report("Against the peers", ["Work / peer", "Texts", "forestmbr", "Peer", "Ratio"], table)


def consensus_against_mbr(sets):
    path = peer_data() / "smt" / "cdec" / "unique1000.txt.gz"
    k_best = [(item.texts, item.scores) for item in fm.read(path) if len(item) == 1000]
    samples = [(tokenized(texts[:1000]), None) for texts in sets]
    table = []
    for name, lists in (("cdec's 1,000 best", k_best), ("1,000 samples", samples)):
        times = []
        for texts, scores in lists:
            fresh = functools.partial(fm.Candidates, texts, scores=scores, units="tokens")
            exact = fm.mbr(fresh())
            assert exact.gains[early_stopping_mbr(fresh())] > exact.gain - 1e-9
            rules = fm.consensus, early_stopping_mbr, fm.mbr
            times.append([cpu_seconds(lambda r=rule, f=fresh: r(f()), 5) for rule in rules])
        consensus, quadratic, exact = np.mean(times, axis=0)
        slowest = show(max(row[0] for row in times))
        table.append([name, len(lists), slowest, *compared(consensus, quadratic), show(exact)])
    header = ["Lists", "Count", "Consensus, slowest", "Consensus, mean", "Early stopping"]
    report("Consensus BLEU, from tokenised strings", [*header, "Ratio", "`fm.mbr`"], table)


def exact_mbr(sets, sizes):
    """Time the choice from raw text, for a diverse set and a usual one, at each size."""
    table = []
    for (name, samples), size in itertools.product(
        {"diverse": sets[-1], "usual": sets[3]}.items(), sizes
    ):
        texts = resized(list(dict.fromkeys(samples)), size)
        repeat = 3 if size < 20_000 else 1
        peer, scores = timed(lambda t=texts: fastchrf.aggregate_chrf([t], [t])[0], repeat)
        np.testing.assert_allclose(
            100 * fm.consensus(texts, metric="chrf").gains, scores, atol=1e-3
        )
        times = {}
        for metric in "chrf", "bleu":
            if size < 20_000:
                decision = fm.mbr(texts, metric=metric)
                assert decision.index == decision.ranking[0]  # by bounds, then by the matrix
            times[metric] = ours(lambda t=texts, m=metric: fm.mbr(t, metric=m).text)
        tracemalloc.start()
        fm.mbr(texts, metric="chrf")
        peak = f"{tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB"
        tracemalloc.stop()
        table.append([name, f"{size:,}", *compared(times["chrf"], peer), show(times["bleu"]), peak])
    header = ["Samples", "N", "Exact chrF", "`aggregate_chrf`", "Ratio", "Exact BLEU"]
    report("Exact MBR", [*header, "Allocated for chrF"], table)


def plot(samples, rows, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator

    lists = [resized(samples, size) for size in PLOT_SIZES]
    chrf, aggregate = np.array([chrf_mbr(texts, rows) for texts in lists]).T
    peer_chrf = [pairwise_chrf(texts, rows)[1] for texts in lists]
    peer_bleu = [pairwise_bleu(texts, rows, units="text")[1] for texts in lists]
    bleu = [ours(functools.partial(fm.mbr, texts)) for texts in lists]
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.subplots()
    for label, times, colour, style, nudge in (
        ("sacreBLEU loop", peer_bleu, "#b45309", "--", 3),
        ("fastchrf, pairwise", peer_chrf, "#1d4ed8", "--", -3),
        ("fastchrf, aggregate\n(approximate)", aggregate, "#6b7280", "--", 4),
        ("forestmbr, exact chrF", chrf, "#1d4ed8", "-", 2),
        ("forestmbr, exact BLEU", bleu, "#b45309", "-", -4),
    ):
        axes.loglog(PLOT_SIZES, times, style, color=colour, marker="o", markersize=3.5)
        place = {"xytext": (8, nudge), "textcoords": "offset points", "va": "center"}
        weight = "bold" if style == "-" else "normal"
        axes.annotate(label, (PLOT_SIZES[-1], times[-1]), color=colour, weight=weight, **place)
    ticks = [16, 128, 1024, 8192]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_yticks([1e-3, 1e-2, 0.1, 1, 10, 60, 600, 3600])
    axes.set_yticklabels(["1 ms", "10 ms", "0.1 s", "1 s", "10 s", "1 min", "10 min", "1 h"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set(xlabel="N distinct candidates", ylabel="CPU time, one thread")
    axes.set_title("MBR for one sentence, from raw strings", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e5e7eb")
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=16, help="hypotheses that the peers score")
    parser.add_argument("--plot", type=Path, help="draw time against N instead of the tables")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1024, 4096, 16_384, 100_000])
    parser.add_argument("--exact-only", action="store_true", help="only the first table")
    arguments = parser.parse_args()
    if arguments.rows < 4:
        parser.error("--rows must be at least 4")
    sets = sample_sets()
    if arguments.plot:
        plot(sets[-1], arguments.rows, arguments.plot)
    else:
        exact_mbr(sets, arguments.sizes)
        if not arguments.exact_only:
            against_peers(sets, arguments.rows)
            consensus_against_mbr(sets)


if __name__ == "__main__":
    main()
