"""MBR over the answers that samples give, which still chooses a whole sample."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from forestmbr.core.arrays import Bools, Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision, rank
from forestmbr.core.errors import InputError, warn
from forestmbr.core.texts import Texts
from forestmbr.decoding.problem import Problem
from forestmbr.metrics.answers import Extractor, ExtractorLike, extractor
from forestmbr.metrics.exact import Exact
from forestmbr.metrics.protocols import Metric, QualityMetric


@dataclass(frozen=True, eq=False)
class Ballot(Problem):
    """A problem whose texts are answers. A sample without one neither votes nor can be chosen."""

    answers: list[str | None]
    """Of each hypothesis."""
    shares: dict[str, float]
    """The probability that the evidence gives each answer."""
    rewards: Floats
    """What each hypothesis gains as a whole sample, whatever the evidence."""

    @cached_property
    def texts(self) -> Texts:
        stand_in = next((answer for answer in self.answers if answer is not None), "")
        return Texts([stand_in if each is None else each for each in self.answers], "text")

    @cached_property
    def distribution(self) -> tuple[Texts, Floats]:
        shares = np.array(list(self.shares.values()))
        return Texts(list(self.shares), "text"), shares / shares.sum()

    @property
    def allowed(self) -> Bools:
        answered: Bools = super().allowed & [answer is not None for answer in self.answers]
        return answered if answered.any() else super().allowed

    @property
    def undecided(self) -> bool:
        """Whether the evidence or the hypotheses lack any answer, so that nothing is compared."""
        return not self.shares or all(answer is None for answer in self.answers)

    def abstain(self, rule: str) -> Decision:
        warn("in some sentences no sample has an answer, so there is no vote; check the extraction")
        return self.decide(rule, np.zeros(len(self.answers)))

    def decide(self, rule: str, gains: Floats) -> Decision:
        decision = super().decide(rule, gains + self.rewards)
        return replace(decision, answers=self.answers, votes=self._votes())

    def _votes(self) -> dict[str, float]:
        """Share out the evidence's total count, so that plain samples have a vote each."""
        assert isinstance(self.evidence, Candidates)
        counts = None if self.weighting == "uniform" else self.evidence.counts
        counts = np.ones(len(self.evidence)) if counts is None else counts
        total = (counts[self.kept[1]] if self.kept else counts).sum()
        answers, votes = list(self.shares), total * np.array(list(self.shares.values()))
        rounded = {answers[place]: float(f"{votes[place]:.10g}") for place in rank(votes).tolist()}
        return {answer: int(n) if n.is_integer() else n for answer, n in rounded.items()}


def on_answers(
    problem: Problem, metric: Metric, extract: ExtractorLike | None, source: str | None
) -> tuple[Ballot, Metric]:
    """Return the problem over answers, and the part of the metric that compares them.

    Terms that score a hypothesis alone still read the whole sample.
    """
    (samples, places), (evidence, probabilities) = problem.texts.distinct, problem.distribution
    if extract is not None and evidence.form == "ids":
        raise InputError("answers are extracted from text, not from token ids")
    texts = dict.fromkeys([*samples.strings, *evidence.strings])
    find = None if extract is None else extractor(extract)
    found = {text: _answer(text, find, metric) for text in texts}
    shares: dict[str, float] = {}
    for text, probability in zip(evidence.strings, probabilities.tolist(), strict=True):
        if (answer := found[text]) is not None:
            shares[answer] = shares.get(answer, 0.0) + probability
    alone = metric.with_terms(lambda term: term if isinstance(term, QualityMetric) else _Nothing())
    ballot = Ballot(
        **{each.name: getattr(problem, each.name) for each in fields(problem)},
        answers=[found[text] for text in problem.texts.strings],
        shares=shares,
        rewards=alone.expected_gains(samples, evidence, probabilities, source)[places],
    )
    return ballot, metric.with_terms(lambda t: _Nothing() if isinstance(t, QualityMetric) else t)


def _answer(text: str, find: Extractor | None, metric: Metric) -> str | None:
    answer = text if find is None else find(text)
    if not isinstance(answer, str | None):
        raise InputError(f"extract must return a string or None, not {answer!r}")
    return metric.compared(answer) if answer and isinstance(metric, Exact) else answer


class _Nothing(QualityMetric):
    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        return np.zeros(len(hypotheses))
