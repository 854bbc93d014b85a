"""A user's metrics, for ``--metric py:own_metrics.NAME``."""

import forestmbr as fm


def overlap(a, b):
    return len(set(a.split()) & set(b.split())) / (1 + len(set(a.split()) | set(b.split())))


def _with_source(hypotheses, evidence, source):
    return [[overlap(a, b) + overlap(a, source) for b in evidence] for a in hypotheses]


with_source = fm.batched(_with_source)
