"""Corpus BLEU for the training benchmarks, and paired bootstrap intervals of its differences."""

import numpy as np

from forestmbr.corpus.evaluation import Evaluator

RESAMPLES = 1000


class Scorer:
    def __init__(self, references, units="text"):
        self._evaluator = Evaluator("bleu", references, units)
        size = len(references[0])
        self._draws = np.random.default_rng(0).multinomial(size, [1 / size] * size, RESAMPLES)

    def statistics(self, texts):
        return np.array([self._evaluator.statistics(*pair) for pair in enumerate(texts)])

    def bleu(self, texts):
        return self._evaluator.score(self.statistics(texts).sum(0))

    def difference(self, texts, baseline):
        """Return a difference in BLEU, with its 95% interval."""
        own, other = (
            np.array(list(map(self._evaluator.score, self._draws @ self.statistics(side))))
            for side in (texts, baseline)
        )
        low, high = np.percentile(own - other, [2.5, 97.5])
        return f"{self.bleu(texts) - self.bleu(baseline):+.2f} [{low:+.2f}, {high:+.2f}]"
