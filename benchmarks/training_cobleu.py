"""CoBLEU on cdec's 70 forests: five-fold cross-validation, and the cost of gradients."""

import json

import numpy as np
import torch

import forestmbr as fm
from benchmarks.timing import cpu_seconds, peer_data, report
from benchmarks.training_scores import Scorer
from forestmbr import training
from forestmbr.formats.weights import read_weights
from forestmbr.training.consensus_bleu import Corpus

FOLDS = 5


def cross_validated(forests, references, start, options):
    """Return each forest under weights trained without it, and the training folds' CoBLEU."""
    reweighted, scores = list(forests), []
    for fold in range(FOLDS):
        seen = [n for n in range(len(forests)) if n % FOLDS != fold]
        streams = [[stream[n] for n in seen] for stream in references]
        model = training.train_cobleu([forests[n] for n in seen], streams, weights=start, **options)
        scores.append(100 * np.exp(-np.array(model.losses)[[0, -1]]))
        reweighted[fold::FOLDS] = [f.with_weights(model.weights) for f in forests[fold::FOLDS]]
    return reweighted, np.mean(scores, 0)


def starting_points(weights):
    def perturbed(deviation, seed):
        noise = np.random.default_rng(seed).normal(0, deviation, len(weights))
        return dict(zip(weights, np.array(list(weights.values())) + noise, strict=True))

    yield "cdec's weights", weights, {}
    for seed in range(3):
        yield f"noise 0.5, seed {seed}", perturbed(0.5, seed), {}
    yield "all 0", dict.fromkeys(weights, 0.0), {}
    for seed in range(2):  # the default's 40 steps move a weight by 0.8 at most
        yield f"noise 2, seed {seed}; rate 0.2", perturbed(2.0, seed), {"learning_rate": 0.2}


def quality(forests, references, starts):
    scorer = Scorer(references, "tokens")
    viterbi = [fm.viterbi(forest).text for forest in forests]
    print(f"Viterbi with cdec's weights: {scorer.bleu(viterbi):.2f} BLEU")
    for name, start, options in starts:
        trained, scores = cross_validated(forests, references, start, options)
        before = [fm.consensus(forest.with_weights(start)).text for forest in forests]
        after = [fm.consensus(forest).text for forest in trained]
        yield (
            name,
            "{:.1f} → {:.1f}".format(*scores),
            f"{scorer.bleu(before):.2f} → {scorer.bleu(after):.2f}",
            scorer.difference(after, before),
            scorer.difference(after, viterbi),
        )


def speed(forests, references, weights):
    scores = [training.edge_scores(forest).requires_grad_() for forest in forests]
    wanted = [
        [words[n : n + 4] for words in map(str.split, golds) for n in range(len(words))]
        for golds in zip(*references, strict=True)
    ]
    corpus = Corpus(forests, references, weights, "bleu")
    vector = corpus.start.requires_grad_()

    def each(function):
        def work():
            for arguments in zip(forests, scores, wanted, strict=True):
                function(*arguments).sum().backward()

        return work

    for name, work in {
        "log_z": each(lambda forest, own, _: training.log_z(forest, own)),
        "edge_posteriors": each(lambda forest, own, _: training.edge_posteriors(forest, own)),
        "expected_counts of the references' n-grams": each(training.expected_counts),
        "a step of CoBLEU": lambda: corpus.log_score(vector, range(len(forests))).backward(),
    }.items():
        yield name, f"{1e3 * cpu_seconds(work):.0f} ms"


def main():
    torch.set_num_threads(1)
    folder = peer_data() / "smt" / "cdec"
    weights = read_weights(folder / "weights.txt")
    forests = list(fm.read(folder / "json", weights=weights))
    sentences = json.loads((folder / "sentences.json").read_bytes())
    references = list(zip(*(sentences[f.id]["references"] for f in forests), strict=True))
    edges = sum(forest.num_edges for forest in forests)
    title = f"Values and gradients for {len(forests)} forests, {edges:,} edges"
    report(title, ["Function", "CPU time"], speed(forests, references, weights))
    header = ["Start", "CoBLEU, training", "Consensus BLEU, held out", "Change", "Against Viterbi"]
    report("CoBLEU", header, list(quality(forests, references, starting_points(weights))))


if __name__ == "__main__":
    main()
