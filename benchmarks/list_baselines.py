"""The papers' own ways of computing Bayes risks, to measure against."""

import math

import numba
import numpy as np

from forestmbr.metrics.bleu import BLEU
from forestmbr.ngrams.table import number_ngrams


def early_stopping_mbr(candidates):
    """Return the index that quadratic MBR picks, by Shu and Nakayama's appendix A.1, compiled.

    It shares the library's merging of duplicates and numbering of n-grams.
    """
    distinct, places = candidates.entries.distinct
    probabilities = np.bincount(places, candidates.probabilities)
    texts = BLEU().views[0].splitter.encode([distinct])
    _, ngrams = number_ngrams(texts, 4)
    # Likely texts come first: they give a low risk early, and pass it soonest.
    order = np.argsort(-probabilities, kind="stable")
    return int(np.argmax(places == _least_risk(texts.offsets, ngrams, probabilities, order)))


@numba.njit(error_model="numpy")
def _least_risk(offsets, ngrams, probabilities, order):
    for row in range(4):
        for text in order:
            ngrams[row, offsets[text] : max(offsets[text + 1] - row, offsets[text])].sort()
    best, least = -1, np.inf
    for own in order:
        risk = 0.0
        for other in order:
            risk += probabilities[other] * (1 - _bleu(offsets, ngrams, own, other))
            if risk > least:
                break
        if risk < least:
            best, least = own, risk
    return best


@numba.njit(error_model="numpy", inline="always")
def _bleu(offsets, ngrams, own, other):
    length, other_length = offsets[own + 1] - offsets[own], offsets[other + 1] - offsets[other]
    if length == 0:
        return 0.0
    product = 1.0
    for row in range(4):
        i, j, matches = offsets[own], offsets[other], 0
        while i < offsets[own + 1] - row and j < offsets[other + 1] - row:
            left, right = ngrams[row, i], ngrams[row, j]
            matches += left == right
            i += left <= right
            j += left >= right
        product *= (matches + (row > 0)) / (max(length - row, 0) + (row > 0))
    return math.exp(min(0.0, 1 - other_length / length)) * math.sqrt(math.sqrt(product))


def minimum_of_counts_gains(metric, texts, device):
    """Return uniform MBR gains by the N x N x M minimum of appendix A.2, a few rows at a time."""
    import torch

    (view,) = metric.views
    encoded = view.splitter.encode([texts])
    _, ngrams = number_ngrams(encoded, view.order)
    size, owners = encoded.size, np.repeat(np.arange(encoded.size), encoded.lengths)

    def matches():
        for ids in ngrams:
            cells = np.stack([owners[ids > 0], ids[ids > 0] - ids[ids > 0].min()])
            counts = torch.zeros(size, cells[1].max() + 1, dtype=torch.half, device=device)
            one = torch.ones((), dtype=torch.half, device=device)
            counts.index_put_(tuple(torch.from_numpy(cells).to(device)), one, accumulate=True)
            step = max(2**29 // counts.numel(), 1)
            parts = [torch.minimum(rows[:, None], counts).sum(2) for rows in counts.split(step)]
            yield torch.cat(parts)[None]

    lengths = torch.from_numpy(encoded.lengths).to(device)
    totals = torch.stack([(lengths - n).clamp(min=0) for n in range(view.order)]).double()
    scores = metric.from_match_tensors(matches(), totals[:, None, :, None], totals[:, None, None])
    return scores[0].mean(1).cpu().numpy()
