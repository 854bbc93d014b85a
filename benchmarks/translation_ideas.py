"""Other uses of a history, which the tuning benchmark compares with the rules."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

import forestmbr as fm
from benchmarks.translation_runs import encoded, model_and_tokenizer
from forestmbr.core.history import START
from forestmbr.core.recombination import CONTEXT, NO_JOINT, WINDOW, joints
from forestmbr.nmt.extra_steps import steps_for
from forestmbr.nmt.step_model import GrowingHistory

RESCORED = 10


class Setting(NamedTuple):
    """Options of lattice consensus. A "neutral" reward is the best hypothesis's average cost."""

    context: int = CONTEXT
    scale: float = 1
    reward: float | str = 0
    metric: str = "chrf"
    k: int = 0

    def __str__(self):
        changed = (f"{n} {v}" for n, v in self._asdict().items() if v != self._field_defaults[n])
        return ", ".join(changed) or "the default"

    def choose(self, history):
        best = history.best_finished()[0]
        refund = -self.scale * history.scores[best] / history.lengths[best]
        evidence = fm.nmt.lattice(history, context=self.context).scaled(self.scale)
        evidence = evidence.with_word_reward(refund if self.reward == "neutral" else self.reward)
        paths = [path.text for path in itertools.islice(fm.kbest(evidence, unique=True), self.k)]
        texts = [*history.candidates().texts, *paths]
        return fm.consensus(evidence, hypotheses=texts, metric=self.metric).text


def locally_normalised(history):
    """Return the lattice as a sampler would see it: each state's arcs add up to 1."""
    forest = fm.nmt.lattice(history)
    arcs, states = np.diff(forest.graph.tail_offsets) > 0, forest.graph.tails
    scores = forest.scores.copy()
    scores[arcs] -= np.log(np.bincount(states, np.exp(scores[arcs]))[states])
    return replace(forest, scores=scores)


def extend_dead_ends(model, histories):
    """Spend the later stage's steps on the most probable branches that the lattice leaves out."""
    trees = [GrowingHistory(history, model) for history in histories]
    steps = list(map(steps_for, model.sources, histories))
    for step in range(max(steps)):
        chosen = [
            (n, hypothesis)
            for n, tree in enumerate(trees)
            if step < steps[n]
            for hypothesis in best_dead_ends(tree.frozen())
        ]
        rows = model.continuations([(n, trees[n].prefix(h)) for n, h in chosen], histories[0].beam)
        for (n, hypothesis), row in zip(chosen, rows, strict=True):
            trees[n].extend(hypothesis, row)
    return [None] * len(trees), [tree.frozen() for tree in trees]


def best_dead_ends(history):
    """Rank dead ends by how little they lag behind the best hypothesis that is no longer."""
    survivors = joints(history, CONTEXT, WINDOW, [()] * len(history))
    joined = set(np.flatnonzero(survivors != NO_JOINT).tolist())
    for hypothesis, parent in enumerate(history.parents.tolist()):
        if parent in joined:
            joined.add(hypothesis)
    leading = np.full(history.lengths.max() + 1, -np.inf)
    np.maximum.at(leading, history.lengths, history.scores)
    leading = np.maximum(leading, history.scores[history.best_finished()].max())
    ranked = np.argsort(leading[history.lengths] - history.scores, kind="stable")
    return [h for h in ranked[history.is_dead_end[ranked]].tolist() if h not in joined][
        : history.beam
    ]


@torch.no_grad()
def rescore(model, histories):
    """Return the best recombined paths, each with its true log probability and length."""
    network, rescored = model_and_tokenizer()[0], []
    for source, history in zip(model.sources, histories, strict=True):
        exact = set(map(history.prefix, np.flatnonzero(history.is_whole)))
        paths = {
            tuple(history.tokens[[e for e in path.edges if e != START][::-1]].tolist()): path.text
            for path in itertools.islice(fm.kbest(fm.nmt.lattice(history)), 100)
        }
        new = [tokens for tokens in paths if tokens not in exact][:RESCORED]
        rescored.append([])
        if new:
            labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, new)), True, -100)
            states = network.get_encoder()(**encoded([source])).last_hidden_state
            logits = network(
                encoder_outputs=(states.expand(len(new), -1, -1),),
                decoder_input_ids=network.prepare_decoder_input_ids_from_labels(labels),
            ).logits
            costs = torch.nn.functional.cross_entropy(
                logits.flatten(0, 1), labels.flatten(), reduction="none"
            )
            scores = (-costs.view(labels.shape).sum(1)).tolist()
            rescored[-1] += [(paths[t], s, len(t)) for t, s in zip(new, scores, strict=True)]
    return rescored, ()
