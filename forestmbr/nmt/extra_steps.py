"""Later-stage MBR decoding (Shu and Nakayama 2017, algorithm 1)."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, check_choice, check_count
from forestmbr.core.forest import Forest
from forestmbr.core.history import BeamHistory
from forestmbr.core.recombination import lattice
from forestmbr.core.scores import softmax
from forestmbr.core.units import Units
from forestmbr.decoding.expectations import consensus_metric, forest_gains, posteriors_in_units
from forestmbr.decoding.joinable import pruning_to_join
from forestmbr.decoding.problem import pose
from forestmbr.decoding.rules.consensus import consensus
from forestmbr.decoding.rules.mbr import mbr
from forestmbr.inference.inside_outside import Posteriors
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.pairwise import pairwise
from forestmbr.metrics.protocols import FeatureMetric, Metric
from forestmbr.nmt.defaults import ALPHA, BETA, EVIDENCE, PAPER_METRIC, POLICY_CLASH, Evidence
from forestmbr.nmt.step_model import Continuations, GrowingHistory, StepModel, WeightPolicy

_SHORTLIST = 3  # times the beam (footnote 3)


class Outcome(NamedTuple):
    decision: Decision
    history: BeamHistory
    """The search's history, and all that the later stage added to it."""


def later_stage(
    model: StepModel,
    histories: Sequence[BeamHistory],
    *,
    sources: Sequence[str] | None = None,
    steps: ArrayLike | None = None,
    alpha: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    policy: WeightPolicy | None = None,
    evidence: Evidence = "finished",
    metric: MetricLike = PAPER_METRIC,
    device: str | None = None,
) -> list[Outcome]:
    """Spend extra steps on the discarded hypotheses of lowest risk, then choose by risk.

    Args:
        model: Holds the inputs, in the order of their histories.
        histories: One beam search for each input. Their steps share calls to the model.
        sources: The inputs' texts, for the default steps and for a metric that reads them.
        steps: T. By default, the source's word count or else the best hypothesis's length.
        alpha: The weight of the risk in equation 2.
        beta: That of the length penalty. Each of these three is one value, or one per history.
        policy: Chooses alpha and beta for each input, from the model's ``pooled_inputs()``.
        evidence: The best B ``finished`` hypotheses so far, or the recombined ``lattice``.
        metric: The similarity whose complement is the loss.
        device: A torch device for risks against finished hypotheses.
    """
    check_choice("evidence", evidence, EVIDENCE)
    metric = resolve_metric(metric)
    if sources is not None and (isinstance(sources, str) or len(sources) != len(histories)):
        raise InputError(f"sources must be a text for each of the {len(histories)} histories")
    if len({history.units == "tokens" for history in histories}) > 1:
        raise InputError("the histories of one model must have the same units")
    texts = [None] * len(histories) if sources is None else sources
    if steps is None:
        steps = list(map(steps_for, texts, histories))
    if policy is not None:
        if alpha is not None or beta is not None:
            raise InputError(POLICY_CLASH)
        if not hasattr(model, "pooled_inputs"):
            raise InputError("a policy needs a model with the method pooled_inputs()")
        alpha, beta = policy.weights(model.pooled_inputs()).T
    alpha, beta = ALPHA if alpha is None else alpha, BETA if beta is None else beta
    columns = {"steps": steps, "alpha": alpha, "beta": beta}
    settings = zip(*(_each(name, v, len(histories)) for name, v in columns.items()), strict=True)
    searches = [
        _Search(history, model, _Settings(t, a, b, evidence, metric, device, source))
        for history, source, (t, a, b) in zip(histories, texts, settings, strict=True)
    ]
    widest = max((history.beam for history in histories), default=1)
    for step in range(1, max((search.settings.steps for search in searches), default=0) + 1):
        _find_risks([search for search in searches if search.draw_shortlist(step)])
        chosen = [(n, h) for n, search in enumerate(searches) for h in search.pop_best(step)]
        if not chosen:
            break
        prefixes = [(n, searches[n].tree.prefix(hypothesis)) for n, hypothesis in chosen]
        for (n, hypothesis), row in zip(chosen, model.continuations(prefixes, widest), strict=True):
            searches[n].push(hypothesis, row)
    return [search.outcome() for search in searches]


def steps_for(source: str | None, history: BeamHistory) -> int:
    """The source's word count or, where it has no spaces, the best hypothesis's length."""
    if source and (words := len(source.split())) > 1:
        return words
    return next((int(history.lengths[best]) for best in history.best_finished()), 0)


def length_neutral_lattice(history: BeamHistory) -> Forest:
    """The recombined lattice, with the best hypothesis's average cost refunded for each symbol.

    Equation 1 weighs by average log probabilities, which edges cannot carry. This is the nearest
    additive score, and without it the paths that skip words would dominate.
    """
    best = history.best_finished()[:1]
    return lattice(history).with_word_reward(-(history.scores / history.lengths)[best].sum())


class _Settings(NamedTuple):
    steps: int
    alpha: float
    beta: float
    evidence: Evidence
    metric: Metric
    device: str | None
    source: str | None


class _Search:
    """One sentence's H, the open hypotheses, and E, the finished ones."""

    def __init__(self, history: BeamHistory, model: StepModel, settings: _Settings) -> None:
        check_count("steps", settings.steps, least=0)
        self.settings, self.tree = settings, GrowingHistory(history, model)
        self._history, self._beam = history, history.beam
        self.units: Units = "tokens" if history.units == "tokens" else "text"
        is_open = history.is_dead_end & (history.lengths < model.max_steps)
        self._open = [(-self.tree.average(h), h) for h in np.flatnonzero(is_open).tolist()]
        heapq.heapify(self._open)
        self._finished = history.best_finished()
        self.evidence = self._best_finished()
        self.risks: dict[int, float] = {}  # under the present evidence
        self.unweighed: list[int] = []
        self._shortlist: list[int] = []
        self._lattice: tuple[Forest, list[Posteriors]] | None = None

    def draw_shortlist(self, step: int) -> bool:
        """Take the open hypotheses with the best averages as the shortlist (footnote 3).

        Returns whether some of it is `unweighed`, and needs `risks`.
        """
        steps, alpha, _, evidence = self.settings[:4]
        size = min(_SHORTLIST * self._beam, len(self._open)) if step <= steps else 0
        self._shortlist = [heapq.heappop(self._open)[1] for _ in range(size)]
        if size and evidence == "finished" and (best := self._best_finished()) != self.evidence:
            self.evidence, self.risks = best, {}
        self.unweighed = [h for h in self._shortlist if h not in self.risks]
        return bool(alpha and self.evidence and self.unweighed)

    def pop_best(self, step: int) -> list[int]:
        """Return the shortlist's B best, and put the rest back (lines 6 and 7).

        Ties go to the better average, and then to the older hypothesis.
        """
        (steps, alpha, beta), shortlist = self.settings[:3], self._shortlist
        if not shortlist:
            return []
        averages = np.array([self.tree.average(h) for h in shortlist])
        penalties = (steps - step) * np.array([self.tree.lengths[h] for h in shortlist])  # eq. 3
        risks = np.array([self.risks.get(hypothesis, 1.0) for hypothesis in shortlist])
        ranking = np.argsort(-(averages - alpha * risks - beta * penalties), kind="stable")  # eq. 2
        for place in ranking[self._beam :].tolist():
            heapq.heappush(self._open, (-self.tree.average(shortlist[place]), shortlist[place]))
        return [shortlist[place] for place in ranking[: self._beam]]

    def push(self, parent: int, continuations: Continuations) -> None:
        """Add a hypothesis's B best children to the open or the finished ones (lines 8 to 10)."""
        for child, is_whole in self.tree.extend(parent, continuations[: self._beam]):
            if is_whole:
                self._finished.append(child)
            else:
                heapq.heappush(self._open, (-self.tree.average(child), child))

    def outcome(self) -> Outcome:
        """Choose the finished hypothesis of lowest risk (lines 11 and 12)."""
        history, texts = self.tree.frozen(), self._candidates(self._finished)
        *_, evidence, metric, device, source = self.settings
        if evidence == "lattice":
            decision = consensus(length_neutral_lattice(history), hypotheses=texts, metric=metric)
        else:
            decision = mbr(
                self._candidates(self._best_finished()),
                hypotheses=texts,
                metric=metric,
                weighting="average",
                source=source,
                device=device,
            )
        return Outcome(replace(decision, rule="later-stage"), history)

    def lattice_gains(self, metric: FeatureMetric) -> Floats:
        """Return the gains of the unweighed against the beam's lattice, which is prepared once."""
        if self._lattice is None:
            self._lattice = pruning_to_join(
                lambda forest: (forest, list(posteriors_in_units(forest, metric))),
                length_neutral_lattice(self._history),
            )
        forest, views = self._lattice
        return forest_gains(pose(forest, self._candidates(self.unweighed), k=1), metric, views)

    def _best_finished(self) -> list[int]:
        """Return the B finished hypotheses with the best averages.

        More evidence than that does harm (section 5.2).
        """
        return heapq.nlargest(self._beam, self._finished, key=self.tree.average)

    def _candidates(self, hypotheses: list[int]) -> Candidates:
        return Candidates(
            [self.tree.text(h) for h in hypotheses],
            scores=[self.tree.scores[h] for h in hypotheses],
            lengths=[self.tree.lengths[h] for h in hypotheses],
            units=self.units,
            id=self._history.id,
        )


def _find_risks(searches: Sequence[_Search]) -> None:
    """Give the searches' unweighed hypotheses their risks (equation 1).

    The sentences share one call, since a GPU's time goes into starting it.
    """
    if not searches:
        return
    *_, evidence, metric, device, _ = searches[0].settings
    if evidence == "lattice":
        gains = [search.lattice_gains(consensus_metric(metric)) for search in searches]
    else:
        matrices = pairwise(
            [list(map(search.tree.text, search.unweighed)) for search in searches],
            [list(map(search.tree.text, search.evidence)) for search in searches],
            metric=metric,
            units=searches[0].units,
            source=[search.settings.source for search in searches],  # type: ignore[misc]
            batch=True,
            device=device,
        )
        averages = (np.array(list(map(s.tree.average, s.evidence))) for s in searches)
        gains = list(map(np.matmul, matrices, map(softmax, averages)))
    for search, found in zip(searches, gains, strict=True):
        search.risks.update(zip(search.unweighed, (1 - found).tolist(), strict=True))


def _each(name: str, values: ArrayLike, count: int) -> list[Any]:
    array = np.asarray(values)
    if array.shape not in ((), (count,)) or array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be one number, or one for each of the {count} histories")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    return list(np.broadcast_to(array, count).tolist())
