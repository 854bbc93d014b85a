"""Evidence and decisions from one beam history. They need no model."""

import itertools

from forestmbr.core.decision import Decision
from forestmbr.core.forest import Forest
from forestmbr.core.history import BeamHistory
from forestmbr.core.kinds import Join, Weighting
from forestmbr.core.recombination import lattice
from forestmbr.decoding.rules.consensus import consensus
from forestmbr.inference.kbest import kbest
from forestmbr.inference.subwords import join_subwords
from forestmbr.lm.options import Rescoring
from forestmbr.lm.rescoring import rescored
from forestmbr.metrics.catalog import MetricLike
from forestmbr.nmt.defaults import CONSENSUS_METRIC


def beam_choice(history: BeamHistory) -> Decision:
    """Rank the finished hypotheses as the search itself did."""
    best = history.best_finished()
    gains = history.scores[best] / history.lengths[best] ** history.length_penalty
    return Decision(id=history.id, rule="beam", hypotheses=history.candidates().texts, gains=gains)


def beam_lattice(
    history: BeamHistory,
    scale: float,
    word_reward: float,
    join: Join | None,
    rescoring: Rescoring | None = None,
) -> Forest:
    """Return the recombined lattice, as reading the stored history with these options would."""
    found = join_subwords(lattice(history), into=join) if join else lattice(history)
    found = rescored(found, rescoring) if rescoring else found
    return found.scaled(scale).with_word_reward(word_reward)


def lattice_consensus(
    history: BeamHistory,
    *,
    metric: MetricLike = CONSENSUS_METRIC,
    k: int = 0,
    scale: float = 1.0,
    word_reward: float = 0.0,
    join: Join | None = None,
    weighting: Weighting | None = None,
    rescoring: Rescoring | None = None,
) -> Decision:
    """Choose among the finished hypotheses and the lattice's ``k`` best paths, by consensus.

    The evidence is the lattice or, since a weighting is for lists, the finished hypotheses.
    """
    finished = history.candidates()
    if weighting is not None:
        listed = rescored(finished, rescoring) if rescoring else finished
        listed = listed.scaled(scale).with_word_reward(word_reward)
        return consensus(listed, metric=metric, weighting=weighting)
    evidence = beam_lattice(history, scale, word_reward, join, rescoring)
    paths = itertools.islice(kbest(evidence, unique=True), k) if k else ()
    texts = dict.fromkeys([*finished.texts, *(path.text for path in paths)])
    return consensus(evidence, hypotheses=list(texts), metric=metric)
