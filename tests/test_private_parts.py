"""What the project assumes of numba's and sacreBLEU's private parts, within their bounds.

Before raising a bound in pyproject.toml, run this, core/test_jit.py and training/test_tuning.py.
"""

import inspect

import numba
import pytest
import sacrebleu


def test_numba_s_cache_has_the_parts_that_kernels_replace():
    cache = numba.njit(cache=True)(test_numba_s_cache_has_the_parts_that_kernels_replace)._cache
    assert list(inspect.signature(cache._cache_file.load).parameters) == ["key"]
    assert list(inspect.signature(cache._cache_file.save).parameters) == ["key", "data"]
    assert len(inspect.signature(cache._load_overload).parameters) == 2
    assert "_nrt" in dir(numba.core.cpu.CPUTargetOptions)


@pytest.mark.parametrize("metric", [sacrebleu.BLEU(), sacrebleu.CHRF(word_order=2)])
def test_sacrebleu_s_sentence_statistics_add_up_to_its_corpus_score(metric):
    texts, gold = ["a b c d e", "f g h i"], [["a b c d x", "f g h i j"]]
    rows = metric._extract_corpus_statistics(texts, gold)
    expected = metric.corpus_score(texts, gold).score
    assert (
        metric._compute_score_from_stats(list(map(sum, zip(*rows, strict=True)))).score == expected
    )
    metric._ref_cache = metric._cache_references(gold)
    assert metric.corpus_score(texts, None).score == expected
