"""Why a rule chose what it did, and not the model's best."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, count
from typing import Any

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision, gain_at
from forestmbr.core.forest import Forest
from forestmbr.core.units import split_tokens
from forestmbr.decoding.catalog import Rule
from forestmbr.decoding.expectations import forest_in_units
from forestmbr.decoding.joinable import pruning_to_join
from forestmbr.decoding.rules.fuse import default_metric
from forestmbr.decoding.rules.viterbi import viterbi
from forestmbr.inference.evidence import as_forest
from forestmbr.metrics.protocols import FeatureMetric, View
from forestmbr.metrics.splitting import Words
from forestmbr.ngrams.expectation import expected_ngrams

_MOST_NGRAMS = 10


def explain(
    decision: Decision,
    evidence: Forest | Candidates,
    rule: Rule,
    source: str | None,
    spellings: Mapping[str, str],
) -> dict[str, Any]:
    """Return the Viterbi text, its gain by the same rule, and the n-grams that differ most.

    An n-gram's ``effect`` is the change in its matches with the evidence, min(count, expected
    count), from the Viterbi text to the choice.
    """
    best = viterbi(evidence).respelled(spellings)
    if best.text == decision.text:
        return {"viterbi": best.text, "viterbi_gain": decision.gain, "ngrams": []}
    gain = _gain_among(decision, best.text)
    if gain is None:
        search = "kbest" if "search" in rule.options else None
        scored = Candidates([best.text], scores=[best.gain])  # for a rule's model weight
        # A vote takes no hypotheses. Its gain is the plain rule's: by the expected errors.
        voted = rule.options.get("by_spelling") or "word_weights" in rule.options
        plain = Rule(rule.name, {}) if voted else rule
        gain = plain.apply(evidence, hypotheses=scored, source=source, search=search).gain

    options = rule.loaded
    if decision.rule == "fuse" and evidence.units != "tokens":
        options = {"metric": default_metric([decision.text, best.text])} | options
    splitter, order, _ = _view(decision.rule, options)
    ours, theirs = (
        _count(
            [part for token in split_tokens(text) for part in splitter.split_token(token)]
            if evidence.units == "tokens"
            else splitter.split(text),
            order,
        )
        for text in (decision.text, best.text)
    )
    changed = [ngram for ngram in ours | theirs if ours[ngram] != theirs[ngram]]
    split = pruning_to_join(partial(forest_in_units, splitter=splitter), as_forest(evidence))
    expected = expected_ngrams(split, ngrams=changed)
    effects = {g: min(ours[g], expected[g]) - min(theirs[g], expected[g]) for g in changed}
    ngrams = [
        {"ngram": " ".join(ngram), "expected_count": expected[ngram], "effect": effects[ngram]}
        for ngram in sorted(changed, key=lambda ngram: -abs(effects[ngram]))[:_MOST_NGRAMS]
    ]
    return {"viterbi": best.text, "viterbi_gain": gain, "ngrams": ngrams}


def _gain_among(decision: Decision, text: str) -> float | None:
    # A forest's best string comes first, and then the others need not be spelled.
    if decision.hypotheses[0] == text:
        return gain_at(decision, 0)
    position = dict(zip(decision.hypotheses, count())).get(text)
    return None if position is None else gain_at(decision, position)


def _view(rule: str, options: dict[str, Any]) -> View:
    if rule == "word-error":
        return View(Words(tokenize="none"), 1)
    metric = options.get("metric")
    if isinstance(metric, FeatureMetric):
        return metric.views[0]
    return View(Words(tokenize=options.get("tokenize") or "13a"), options.get("order") or 4)


def _count(symbols: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    shifted = [symbols[start:] for start in range(order)]
    return Counter(chain(*(zip(*shifted[:n], strict=False) for n in range(1, order + 1))))
