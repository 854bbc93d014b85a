"""The pairwise ROUGE matrix beside rouge-score: ``python -m benchmarks.rouge``.

rouge-score scores a few hypotheses against all the evidence, and its time is scaled to all rows.
"""

import time

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

import forestmbr as fm
from benchmarks.list_data import sample_sets
from benchmarks.timing import cpu_seconds, report
from forestmbr.metrics.rouge import _stemmer

ROWS = 4


def times(name, texts, stem):
    def ours():
        _stemmer().cache_clear()
        return fm.pairwise(texts, metric=f"{name}:use_stemmer={stem}")

    scorer, rows = RougeScorer([name], use_stemmer=stem), slice(None, None, len(texts) // ROWS)
    start = time.process_time()
    scores = [[scorer.score(e, h)[name].fmeasure for e in texts] for h in texts[rows]]
    theirs = (time.process_time() - start) * len(texts) / len(scores)
    np.testing.assert_allclose(ours()[rows], scores, atol=1e-12)
    return cpu_seconds(ours), theirs


def row(name, label, sets, stem=False):
    ours, theirs = np.sum([times(name, texts, stem) for texts in sets], axis=0)
    return name, label, f"{1000 * ours:,.1f} ms", f"{theirs:,.1f} s", f"{theirs / ours:,.0f}x"


def rows():
    sets = sample_sets()
    summaries = ["\n".join(texts[n] for texts in sets[-4:]) for n in range(256)]
    for name in "rouge1", "rouge2", "rougeL":
        yield row(name, "8 sets", sets)
        yield row(name, "fewest duplicates", sets[-1:])
        yield row(name, "fewest duplicates, stemmed", sets[-1:], stem=True)
        yield row(name, "fewest duplicates, N = 128", [sets[-1][:128]])
    yield row("rougeLsum", "256 texts of four lines", [summaries])


if __name__ == "__main__":
    report("ROUGE", ["Metric", "Texts", "forestmbr", "rouge-score", "Ratio"], rows())
