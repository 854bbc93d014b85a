"""Scoring texts by a transformers causal model, which reads each distinct prefix once."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.errors import InputError, SetupError

BATCH_ROWS = 128


class _Branch(NamedTuple):
    """Texts that go on after ``depth`` tokens, and the row of the cache that holds each's."""

    depth: int
    texts: Longs
    rows: Longs
    cache: Any


class CausalModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer, name = model, tokenizer, model.name_or_path or "the model"
        if (end := tokenizer.eos_token_id) is None or model.config.is_encoder_decoder:
            raise SetupError(f"{name}: rescoring needs a causal language model with an end token")
        self._begin = end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        self._end = end
        self._limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        with self._running():
            probe = self._forward(np.array([[self._begin, 0], [self._begin, 1]]), use_cache=True)
        # transformers also loads BERT and the like as causal models, though they look ahead.
        first, second = probe.logits[:, 0].float()
        if not torch.allclose(first, second, atol=1e-4, rtol=1e-4):
            raise SetupError(f"{name}: this model looks ahead, so it is no causal language model")
        # A model takes its cache by the name that it gives it, which depends on the release.
        self._cache = next((key for key in probe if hasattr(probe[key], "reorder_cache")), "")

    def log_probs(self, texts: Sequence[str]) -> Floats:
        """Return each text's log probability, from the start token up to and with the end token."""
        if not texts:
            return np.zeros(0)
        spelled = self._tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)
        rows = [[self._begin, *ids, self._end] for ids in spelled["input_ids"]]
        lengths = np.array([len(row) - 1 for row in rows])  # the end is never read
        if self._limit and 0 < self._limit < lengths.max():
            raise InputError(
                f"a text takes {lengths.max():,} tokens, but the language model reads at most "
                f"{self._limit:,}"
            )
        tokens = np.array([row + [self._end] * (lengths.max() + 1 - len(row)) for row in rows])
        with self._running():
            if self._cache:
                return self._by_prefixes(tokens, lengths)
            return np.array([self._whole(np.array([row])) for row in rows])

    def _by_prefixes(self, tokens: Longs, lengths: Longs) -> Floats:
        """Read what all texts share at once, and then their trie, a level at a time."""
        totals, texts = np.zeros(len(tokens)), np.arange(len(tokens))
        shared = int(np.logical_and.accumulate((tokens == tokens[0]).all(0))[: lengths.min()].sum())
        output = self._forward(tokens[:1, :shared], use_cache=True)
        totals += _picked(output.logits[0], np.arange(shared), tokens[:, 1 : shared + 1]).sum(1)
        pending = [_Branch(shared, texts, np.zeros_like(texts), output[self._cache])]
        while pending:
            depth, texts, rows, cache = pending.pop()
            texts, rows = texts[lengths[texts] > depth], rows[lengths[texts] > depth]
            if not len(texts):
                continue
            pairs = np.stack([rows, tokens[texts, depth]], axis=1)
            prefixes, places = np.unique(pairs, axis=0, return_inverse=True)
            places = places.ravel()
            if len(prefixes) > BATCH_ROWS:
                first = places < len(prefixes) // 2
                pending.append(_Branch(depth, texts[~first], rows[~first], copy.deepcopy(cache)))
                pending.append(_Branch(depth, texts[first], rows[first], cache))
                continue
            cache.reorder_cache(torch.tensor(prefixes[:, 0], device=self._model.device))
            output = self._forward(prefixes[:, 1:], depth, use_cache=True, **{self._cache: cache})
            totals[texts] += _picked(output.logits[:, -1], places, tokens[texts, depth + 1])
            pending.append(_Branch(depth + 1, texts, places, output[self._cache]))
        return totals

    def _whole(self, row: Longs) -> float:
        """Score a text alone, for a model that has no cache to share."""
        logits = self._forward(row[:, :-1], use_cache=False).logits[0]
        return float(_picked(logits, np.arange(len(logits)), row[0, 1:]).sum())

    def _forward(self, tokens: Longs, cached: int = 0, **options: Any) -> Any:
        ids = torch.tensor(tokens, device=self._model.device)
        mask = ids.new_ones(len(ids), cached + ids.shape[1])
        return self._model(input_ids=ids, attention_mask=mask, **options)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        training = self._model.training
        self._model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self._model.train(training)


def _picked(logits: torch.Tensor, rows: Longs, tokens: Longs) -> Floats:
    """Return the log probability of each token in its row."""
    picked = logits.float().log_softmax(-1)[torch.tensor(rows), torch.tensor(tokens)]
    return picked.cpu().numpy().astype(np.float64)
