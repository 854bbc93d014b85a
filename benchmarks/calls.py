"""How near a budget of calls comes to exact MBR, beside other ways to spend it.

python -m benchmarks.calls FOLDER keeps the costly matrices there, as they take minutes.
"""

import gzip
import json
import sys
import zlib
from pathlib import Path

import numpy as np

import forestmbr as fm
from benchmarks.calls_rivals import RIVALS, Case
from benchmarks.timing import peer_data, report

BERTSCORE = "bertscore:model=sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2,layer=9"
OTHER_MODEL = "bertscore:measure=recall"
DESIGNED_ON, HELD_OUT = [0, 1, 4, 5], [2, 3, 6, 7]
N = 256


def matrix(texts, metric, folder):
    path = folder / f"{zlib.crc32(json.dumps([metric, texts]).encode()):08x}.npy"
    if not path.exists():
        np.save(path, fm.pairwise(texts, metric=metric))
    return np.load(path)


def subsets(samples, metric, folder, count, size):
    """Yield cases of ``size`` random samples."""
    texts = list(dict.fromkeys(samples))
    costly, chrf = matrix(texts, metric, folder), matrix(texts, "chrf", folder)
    places, random = list(map(texts.index, samples)), np.random.default_rng(len(texts))
    for _ in range(count):
        kept, counts = np.unique(random.choice(places, size, replace=False), return_counts=True)
        kept, counts = random.permutation(np.c_[kept, counts]).T
        cells = np.ix_(kept, kept)
        yield Case(
            [texts[n] for n in kept], counts / size, costly[cells].astype(float), chrf[cells]
        )


def t5_cases(metric, folder, count, pool=None):
    with gzip.open(peer_data() / "candidates" / "t5-small.jsonl.gz") as lines:
        sets = [json.loads(line)["samples"][:pool] for line in lines]
    return [list(subsets(samples, metric, folder, count, N)) for samples in sets]


def system_cases(folder):
    paths = sorted((peer_data() / "wmt" / "wmt21.en-de" / "systems").iterdir())
    systems = [path.read_text("utf-8").split("\n")[:1000:8] for path in paths]
    return [
        list(subsets(list(each), BERTSCORE, folder, 1, len(paths)))
        for each in zip(*systems, strict=True)
    ]


def ours(case, calls, random):
    places, made = {text: n for n, text in enumerate(case.texts)}, []

    @fm.batched
    def metric(own, others, source):
        made.append(len(own) * len(others))
        return case.costly[np.ix_([places[t] for t in own], [places[t] for t in others])]

    decision = fm.mbr(
        fm.Candidates(case.texts, counts=case.probabilities), metric=metric, calls=calls
    )
    assert decision.calls == sum(made) <= calls
    return decision.index


def regrets(method, sentences, budget):
    """Return the exact gain that was lost, by sentence and subset."""

    def regret(case, seed):
        gains = case.costly @ case.probabilities
        return gains.max() - gains[method(case, budget(case), np.random.default_rng(seed))]

    return np.array(
        [
            [regret(case, [s, n]) for n, case in enumerate(cases)]
            for s, cases in enumerate(sentences)
        ]
    )


def with_interval(values, form):
    """Show the mean and its 95% interval, resampling the sentences and then their subsets."""
    random, (height, width) = np.random.default_rng(0), values.shape
    rows = random.integers(height, size=(2000, height, 1))
    means = values[rows, random.integers(width, size=(2000, height, width))].mean((1, 2))
    return f"{values.mean():{form}} ({{:{form}}} to {{:{form}}})".format(
        *np.quantile(means, [0.025, 0.975])
    )


def compare(title, sentences, budget, names=tuple(RIVALS), parts=(slice(None),)):
    """Each rival gets the setting that does best on these very cases."""

    def row(name, methods):
        lost = min((regrets(method, sentences, budget) for method in methods), key=np.mean)
        columns = (
            [(1000 * lost[part], ".3f") for part in parts],
            [(lost[part] < 1e-6, ".0%") for part in parts],
        )
        return name, *(with_interval(*each) for pair in zip(*columns, strict=True) for each in pair)

    methods = {name: RIVALS[name] for name in names} | {"--calls": [ours]}
    header = ["Method", *["Regret x 1000", "Exact"] * len(parts)]
    report(title, header, (row(*each) for each in methods.items()))


def main(folder):
    folder.mkdir(exist_ok=True)
    few, three = ("plain subsampling", "halving, control variate"), lambda _: int(0.03 * N * N)
    cases = t5_cases(BERTSCORE, folder, 50)
    compare("3%: all sentences, then those held out", cases, three, parts=(slice(None), HELD_OUT))
    compare("3% of the distinct pairs", cases, lambda case: int(0.03 * case.costly.size), few)
    compare("1%", cases, lambda _: int(0.01 * N * N), few)
    compare("WER, 3%", t5_cases("wer", folder, 25), three, few)
    compare("mBERT's recall, 3%", t5_cases(OTHER_MODEL, folder, 25, pool=320), three, few)
    compare("20 systems of WMT21, 25%", system_cases(folder), lambda _: 100, few)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
