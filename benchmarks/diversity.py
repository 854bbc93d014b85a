"""What a diverse top 4 gains and costs, on WMT24's systems: ``python -m benchmarks.diversity``."""

import numpy as np
from xopen import xopen

import forestmbr as fm
from benchmarks.timing import peer_data, report

SIZE = 4


def lines(path):
    with xopen(path, encoding="utf-8", newline="\n") as stream:
        return [line.removesuffix("\n") for line in stream]


def measures(decision, reference, diversity):
    texts = [text for text, _ in fm.diverse(decision, SIZE, diversity=diversity)]
    quality = fm.pairwise(texts, [reference], metric="chrf")
    return fm.pairwise(texts)[~np.eye(SIZE, dtype=bool)].mean(), quality.mean(), quality.max()


def rows():
    folder = peer_data() / "wmt" / "wmt24.en-es"
    systems = zip(*map(lines, sorted((folder / "systems").iterdir())), strict=True)
    cases = [
        (fm.mbr(texts, metric="chrf"), reference)
        for texts, reference in zip(systems, lines(folder / "refA.txt"), strict=True)
        if len(set(texts)) > SIZE
    ]
    plain = 100 * np.array([measures(*case, 0) for case in cases])
    yield f"0 ({len(cases)} segments)", *(f"{mean:.1f}" for mean in plain.mean(0))
    for diversity in 0.1, 0.2, 0.3, 0.4:
        change = 100 * np.array([measures(*case, diversity) for case in cases]) - plain
        errors = 1.96 * change.std(0) / len(cases) ** 0.5
        yield diversity, *map("{:+.1f} ± {:.1f}".format, change.mean(0), errors)


if __name__ == "__main__":
    report("A diverse top 4", ["Diversity", "BLEU among them", "Mean chrF", "Best chrF"], rows())
