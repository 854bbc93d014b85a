"""Corpus scores against references, and sacreBLEU's paired bootstrap between outputs.

Sentence statistics come from private methods of sacreBLEU, so pyproject.toml bounds its version.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import sacrebleu
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.base import Metric, Score
from sacrebleu.significance import PairedTest

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, warn
from forestmbr.core.units import Units
from forestmbr.decoding.accents import mixes_forms
from forestmbr.decoding.catalog import RULES, Rule
from forestmbr.metrics.answers import Extractor, canonical
from forestmbr.metrics.bleu import BLEU
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.chrf import CHRF
from forestmbr.metrics.error_rates import CER, WER
from forestmbr.metrics.exact import Exact
from forestmbr.metrics.splitting import Splitter, Words


class Result(NamedTuple):
    """A score out of 100, half of its 95% interval, and the p-value against the first output."""

    score: float
    interval: float
    p_value: float | None


@dataclass(frozen=True)
class Comparison:
    metric: str
    signature: str
    results: dict[str, Result]

    def __str__(self) -> str:
        width, lines = max(map(len, self.results)), []
        baseline = next(iter(self.results.values())).score
        for name, (score, interval, p_value) in self.results.items():
            line = f"{name:<{width}}  {self.metric} {score:6.2f} ± {interval:.2f}"
            if p_value is not None:
                verdict = "" if p_value < 0.05 else ", not significant"
                line += f"  {score - baseline:+.2f} (p = {p_value:.3f}{verdict})"
            lines.append(line)
        return "\n".join([*lines, f"sacreBLEU: {self.signature}"])


class Evaluator:
    """Corpus BLEU, chrF, WER, CER or accuracy. Each stream of references has a line a sentence."""

    def __init__(
        self,
        metric: MetricLike,
        references: Sequence[Sequence[str]],
        units: Units,
        extract: Extractor | None = None,
    ) -> None:
        self.metric = resolve_metric(metric)
        self._scorer = _corpus_metric(self.metric, units, extract)
        self._references = references
        self.sign = -1 if isinstance(self._scorer, _CorpusWER) else 1
        """Multiplies scores so that higher is better."""

    def statistics(self, sentence: int, text: str) -> Floats:
        """Return what one sentence adds to the corpus's counts."""
        own = [[stream[sentence]] for stream in self._references]
        return np.array(self._scorer._extract_corpus_statistics([text], own)[0], np.float64)

    def score(self, statistics: Floats) -> float:
        return float(self._scorer._compute_score_from_stats(statistics.tolist()).score)

    def best(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> dict[str, list[str]]:
        """Return the best of several outputs, under its name. A row has each one's sentence."""
        columns = [[row[n] if row else "" for row in rows] for n in range(len(names))]
        if len(names) == 1:
            return {names[0]: columns[0]}
        scorer = self._scorer
        scorer._ref_cache = scorer._cache_references(self._references)
        best = int(np.argmax([self.sign * scorer.corpus_score(c, None).score for c in columns]))
        return {f"best system, {names[best]}": columns[best]}

    def compare(self, outputs: Mapping[str, Sequence[str]]) -> Comparison:
        """Compare each output with the first, by 1,000 resamples."""
        if mixes_forms(chain(*outputs.values(), *self._references)):
            warn(
                "the outputs and references mix composed and decomposed accents (Unicode's NFC "
                "and NFD), which sacreBLEU's scores count as errors"
            )
        logging.getLogger("sacrebleu").setLevel(logging.WARNING)
        test = PairedTest(list(outputs.items()), {"": self._scorer}, self._references, "bs")
        signatures, table = test()
        ((metric, signature),) = signatures.items()
        results = {}
        for name, found in zip(outputs, table[metric], strict=True):
            # sacreBLEU calls a difference of exactly 0 significant, as no resample exceeds it.
            same = found.p_value is not None and found.score == table[metric][0].score
            results[name] = Result(found.score, float(found.ci), 1.0 if same else found.p_value)
        return Comparison(metric, str(signature), results)


def evaluator_for(
    rule: Rule,
    name: str,
    metric: MetricLike | None,
    references: Sequence[Sequence[str]],
    units: Units,
) -> Evaluator:
    """Judge a rule's outputs by the metric or, without one, as suits it: a vote by accuracy."""
    own, extract = rule.loaded.get("metric"), rule.loaded.get("extract")
    usual: MetricLike = (
        own if isinstance(own, Exact) else "exact" if extract else RULES[name].evaluate
    )
    if rule.options.get("by_character"):
        usual = CER(whitespace=False)
    return Evaluator(metric or usual, references, units, extract)


def _corpus_metric(metric: object, units: Units, extract: Extractor | None) -> Any:
    if isinstance(metric, Exact):
        return _Accuracy(metric, extract)
    if isinstance(metric, CHRF):
        return sacrebleu.CHRF(**asdict(metric))
    if isinstance(metric, CER):
        return _CorpusWER(metric.splitter, "CER")
    if not isinstance(metric, BLEU | WER):
        raise InputError("a corpus is evaluated by bleu, chrf, wer, cer or exact")
    tokenize = "none" if units == "tokens" else metric.tokenize
    if isinstance(metric, WER):
        return _CorpusWER(Words(tokenize=tokenize, lowercase=metric.lowercase), "WER")
    return sacrebleu.BLEU(
        lowercase=metric.lowercase,
        tokenize=tokenize,
        max_ngram_order=metric.max_ngram_order,
        force=True,
    )


class _CorpusWER(Metric):  # type: ignore[misc]
    """Errors over reference words, as a sacreBLEU metric. The closest reference counts."""

    def __init__(self, splitter: Splitter, name: str) -> None:
        super().__init__()
        self._split, self._name = splitter.split, name

    def _preprocess_segment(self, text: str) -> str:
        return text

    def _extract_reference_info(self, references: Sequence[str]) -> dict[str, Any]:
        return {"references": list(map(self._split, references))}

    def _compute_segment_statistics(self, text: str, known: dict[str, Any]) -> list[int]:
        own = self._split(text)
        return min([Levenshtein.distance(own, words), len(words)] for words in known["references"])

    def _compute_score_from_stats(self, statistics: Sequence[float]) -> Any:
        return Score(self._name, 100 * statistics[0] / max(statistics[1], 1))

    def _aggregate_and_compute(self, statistics: Sequence[Sequence[float]]) -> Any:
        return self._compute_score_from_stats(np.sum(statistics, axis=0).tolist())


class _Accuracy(Metric):  # type: ignore[misc]
    """The share of outputs whose answer is a reference's. A reference may be the bare answer."""

    def __init__(self, exact: Exact, extract: Extractor | None) -> None:
        super().__init__()
        self._compared, self._extract = exact.compared, extract

    def _preprocess_segment(self, text: str) -> str:
        return text

    def _extract_reference_info(self, references: Sequence[str]) -> dict[str, Any]:
        if self._extract is not None:
            references = [self._extract(text) or canonical(text) for text in references]
        return {"answers": set(map(self._compared, references))}

    def _compute_segment_statistics(self, text: str, known: dict[str, Any]) -> list[int]:
        answer = text if self._extract is None else self._extract(text)
        return [int(answer is not None and self._compared(answer) in known["answers"]), 1]

    def _compute_score_from_stats(self, statistics: Sequence[float]) -> Any:
        return Score("accuracy", 100 * statistics[0] / max(statistics[1], 1))

    def _aggregate_and_compute(self, statistics: Sequence[Sequence[float]]) -> Any:
        return self._compute_score_from_stats(np.sum(statistics, axis=0).tolist())
