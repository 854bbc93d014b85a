"""The LSTM risk estimator on t5-small's output: its error, its choices and its speed.

It needs the stored runs of `benchmarks.translation` and `benchmarks.training_policy`.
Arguments: the split to measure on, and a learning rate.
"""

import sys
from functools import partial

import numpy as np
import torch

import forestmbr as fm
from benchmarks.timing import cpu_seconds, peer_data, report
from benchmarks.translation_runs import RUNS, histories, lines, results, run
from benchmarks.translation_scores import HEADER, scored
from forestmbr.nmt.defaults import PAPER_METRIC
from forestmbr.training import train_estimator
from forestmbr.training.defaults import ESTIMATOR

STRIDES = {5: 1, 20: 6, 100: 72}  # every n-th sentence, since pairs grow as B squared
LONG_SENTENCES = 48  # the policy's training stored only short ones


def trained(learning_rate):
    long = [n for n, source in enumerate(lines("train", "en")) if len(source.split()) > 30]
    run("train", 5, long[:LONG_SENTENCES], {})
    lists = [
        history.candidates(np.flatnonzero(history.is_whole).tolist())
        for _, history in sorted(histories("train.5.beam").items())
    ]
    pairs = sum(min(len(set(candidates.texts)), 32) ** 2 for candidates in lists)
    print(f"training on {pairs:,} pairs from {len(lists):,} sentences")
    checkpoint = RUNS / f"estimator-{learning_rate}.safetensors"
    options = {"learning_rate": learning_rate, "checkpoint": checkpoint, "progress": True}
    return train_estimator(lists, metric=PAPER_METRIC, **options)


def ranks(values):
    """Rank the values. Ties share their mean rank."""
    _, places, counts = np.unique(values.round(9), return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[places]


def errors(lists, estimator):
    """Measure errors on pairs of different texts. The floor is the mean of both directions."""
    lists = [texts for c in lists if len(texts := list(dict.fromkeys(c.texts))) > 1]
    exact, found = (fm.pairwise(lists, metric=m, batch=True) for m in (PAPER_METRIC, estimator))

    def flat(matrices):
        return np.concatenate([matrix[~np.eye(len(matrix), dtype=bool)] for matrix in matrices])

    true = flat(exact)
    cells = [f"{len(true):,}", f"{true.std():.3f}"]
    for values in (flat(found), flat([(matrix + matrix.T) / 2 for matrix in exact])):
        error = np.sqrt(np.mean((values - true) ** 2))
        cells += [f"{error:.3f}", f"{np.corrcoef(ranks(values), ranks(true))[0, 1]:.3f}"]
    return cells


def speeds(estimator):
    lists = fm.read(peer_data() / "candidates" / "t5-small.jsonl.gz")
    samples = max((list(dict.fromkeys(candidates.texts)) for candidates in lists), key=len)
    for size in (5, 20, 100, 1000):
        texts = samples[:size]
        exact, approximate = (
            cpu_seconds(partial(fm.pairwise, texts, metric=m)) for m in (PAPER_METRIC, estimator)
        )
        ratio = f"{approximate / exact:.1f}"
        yield len(texts), f"{1e3 * exact:.2f} ms", f"{1e3 * approximate:.2f} ms", ratio


def main(split="test", learning_rate=ESTIMATOR["learning_rate"]):
    torch.set_num_threads(1)
    estimator, rows = trained(float(learning_rate)), []
    for beam, stride in STRIDES.items():
        stored = histories(f"{split}.{beam}.beam")
        lists = {n: history.candidates() for n, history in stored.items() if n % stride == 0}
        if not lists:
            continue
        exact, approximate = (
            {n: fm.mbr(c, metric=metric, weighting="average").text for n, c in lists.items()}
            for metric in (PAPER_METRIC, estimator)
        )
        systems = {"MBR reranking": exact, "MBR reranking, estimator": approximate}
        searched = {"beam search": results(f"{split}.{beam}.beam")}
        for compared in (systems, searched | systems):
            table = scored(split, sorted(lists), compared)
            report(f"B = {beam}, {len(lists)} sentences", ["Rule", *HEADER], table)
        alike = (
            f"{np.mean([texts[n] == exact[n] for n in lists]):.0%}"
            for texts in (approximate, searched["beam search"])
        )
        rows.append([beam, *errors(lists.values(), estimator), *alike])
    header = ["B", "Pairs", "RMSE of the mean", "RMSE", "Spearman", "Floor: RMSE", "Spearman"]
    report("Against exact BLEU", [*header, "Same choice", "Beam's is the same"], rows)
    report("One matrix", ["Distinct texts", "Exact", "Estimator", "Ratio"], speeds(estimator))


if __name__ == "__main__":
    main(*sys.argv[1:])
