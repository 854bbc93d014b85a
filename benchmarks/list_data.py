"""Sample sets of any size, and a fresh start for each timed run on them."""

import gzip
import json

import numpy as np
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp

from benchmarks.timing import peer_data


def sample_sets():
    """Return eight sets of about 1,024 t5-small samples; the last has the fewest duplicates."""
    with gzip.open(peer_data() / "candidates" / "t5-small.jsonl.gz") as lines:
        sets = [json.loads(line)["samples"] for line in lines]
    return sorted(sets, key=lambda samples: len(set(samples)) / len(samples))


def resized(samples, size):
    """Return the first samples or, if there are too few, distinct splices of two samples each."""
    if size <= len(samples):
        return samples[:size]
    random, words = np.random.default_rng(0), [sample.split() for sample in samples]
    texts = dict.fromkeys(samples)
    while len(texts) < size:
        head, tail = (words[index] for index in random.integers(len(words), size=2))
        cut = random.random()
        texts[" ".join(head[: int(cut * len(head))] + tail[int(cut * len(tail)) :])] = None
    return list(texts)


def forget_tokenised():
    """Empty sacreBLEU's caches, which would carry one run's work over to the next."""
    Tokenizer13a.__call__.cache_clear()
    TokenizerRegexp.__call__.cache_clear()
