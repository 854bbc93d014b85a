"""The weight policy for t5-small: trains it, and compares it with fixed weights on the test set.

It needs the stored runs of `benchmarks.translation`. Training and decoding both resume.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.timing import report
from benchmarks.translation_runs import (
    RUNS,
    Remembering,
    batches,
    histories,
    later_stage,
    lines,
    results,
    store,
)
from benchmarks.translation_scores import HEADER, scored
from forestmbr.nmt.defaults import ALPHA, BETA
from forestmbr.training.defaults import POLICY
from forestmbr.training.loop import Schedule
from forestmbr.training.policy_training import fit_policy

BEAM, SENTENCES, MOST_WORDS = 5, 1024, 30
START = {"alpha": ALPHA, "beta": BETA}


class Storing(Remembering):
    """Keeps the training set's histories, on which the estimator is trained."""

    def search(self):
        searched = super().search()
        numbers = list(map(lines("train", "en").index, self.sources))
        store(f"train.{BEAM}.beam", numbers, [h.candidates().texts[0] for h in searched], searched)
        return searched


def trained():
    sources, references = lines("train", "en"), lines("train", "de")
    short = [n for n in range(0, len(sources), 2) if len(sources[n].split()) <= MOST_WORDS]
    usual = {name: POLICY[name] for name in ("epochs", "batch_size", "learning_rate")}
    RUNS.mkdir(exist_ok=True)
    return fit_policy(
        lambda batch: Storing(batch, BEAM),
        [sources[n] for n in short[:SENTENCES]],
        [[references[n] for n in short[:SENTENCES]]],
        Schedule(**usual, seed=0, checkpoint=RUNS / "policy.safetensors", progress=True),
        **START,
        pairs=POLICY["pairs"],
        reward="bleu",
        stage={},
        setup={},
    )


def expansions(position, searched, extended):
    """Return what a stored later stage asked of the model, with the answers."""
    found = defaultdict(list)
    for h in range(len(searched), len(extended)):
        *prefix, token = extended.prefix(h)
        found[position, tuple(prefix)].append((token, float(extended.log_probs[h])))
    return found


def decode(split, policy, fixed):
    name = f"{split}.{BEAM}.later-policy"
    numbers = set(results(f"{split}.{BEAM}.{fixed}")) - set(results(name))
    if not numbers:
        return
    searched, extended = histories(f"{split}.{BEAM}.beam"), histories(f"{split}.{BEAM}.{fixed}")
    for batch in batches(split, numbers, BEAM // 2):  # large batches, as most answers are known
        model = Remembering([lines(split, "en")[n] for n in batch], BEAM)
        for position, n in enumerate(batch):
            model._known |= expansions(position, searched[n], extended[n])
        texts, _ = later_stage(model, [searched[n] for n in batch], policy=policy)
        weights = policy.weights(model.pooled_inputs())
        store(name, batch, zip(texts, weights.tolist(), strict=True))


def main(split="test", fixed="later-finished"):
    policy = trained()
    gains = -100 * np.array(np.array_split(policy.losses, 4)).mean(1)
    print("sentence BLEU over beam search in each quarter of training:", gains.round(2))
    decode(split, policy, fixed)
    found = results(f"{split}.{BEAM}.later-policy")
    texts = {n: text for n, (text, _) in found.items()}
    systems = {
        "beam search": results(f"{split}.{BEAM}.beam"),
        "later stage, fixed weights": results(f"{split}.{BEAM}.{fixed}"),
        "later stage, learned policy": texts,
    }
    for first in range(2):
        rows = scored(split, sorted(found), dict(list(systems.items())[first:]))
        report(f"B = {BEAM}, {len(found)} sentences", ["Rule", *HEADER], rows)
    changed = sum(text != systems["later stage, fixed weights"][n] for n, text in texts.items())
    print(f"\n{changed} outputs differ from those of the fixed weights")
    chosen = np.percentile([weights for _, weights in found.values()], [5, 50, 95], axis=0).T
    rows = [(name, *row.round(4)) for name, row in zip(START, chosen, strict=True)]
    report("The policy's choices", ["Weight", "5%", "Median", "95%"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
