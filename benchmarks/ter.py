"""The pairwise TER matrix beside sacreBLEU's: ``python -m benchmarks.ter``.

The texts are WMT21 systems' outputs, joined to make paragraphs. sacreBLEU scores a seeded sample of
the pairs, on which the answers must be equal, and its time is scaled to all the distinct pairs.
"""

import itertools
import random
import time

import numpy as np
import sacrebleu
from sacrebleu.tokenizers.tokenizer_ter import TercomTokenizer

import forestmbr as fm
from benchmarks.timing import cpu_seconds, peer_data, report


def times(texts, pairs):
    def ours():
        TercomTokenizer.__call__.cache_clear()
        return fm.pairwise(texts, metric="ter")

    peer, matrix = sacrebleu.TER(), ours()
    cells = list(itertools.permutations(range(len(texts)), 2))
    sample = random.Random(0).sample(cells, min(pairs, len(cells)))
    start = time.process_time()
    scores = [peer.sentence_score(texts[i], [texts[j]]).score for i, j in sample]
    theirs = (time.process_time() - start) * len(cells) / len(sample)
    assert [matrix[cell] for cell in sample] == [1 - score / 100 for score in scores]
    return cpu_seconds(ours), theirs


def row(label, sets, pairs):
    sets = [texts for texts in (list(dict.fromkeys(texts)) for texts in sets) if len(texts) > 1]
    ours, theirs = np.mean([times(texts, pairs) for texts in sets], axis=0)
    words = np.mean([len(text.split()) for texts in sets for text in texts])
    seconds = f"{1000 * ours:,.2f} ms", f"{1000 * theirs:,.0f} ms"
    return label, f"{words:,.0f}", *seconds, f"{theirs / ours:,.0f}x"


def rows():
    files = sorted((peer_data() / "wmt/wmt21.en-de/systems").iterdir())
    systems = [path.read_text(encoding="utf-8").splitlines() for path in files]

    def sets(number, texts, lines):
        return [
            [" ".join(system[first : first + lines]) for system in systems[:texts]]
            for first in range(0, 900, 900 // number)
        ]

    yield row("4 sentences", sets(50, 4, 1), 12)
    yield row("20 sentences", sets(20, 20, 1), 40)
    yield row("4 paragraphs", sets(3, 4, 8), 3)
    yield row("20 paragraphs", sets(3, 20, 8), 3)
    yield row("4 documents", sets(1, 4, 80), 1)


if __name__ == "__main__":
    report("TER", ["Texts in a list", "Words a text", "forestmbr", "sacreBLEU", "Ratio"], rows())
