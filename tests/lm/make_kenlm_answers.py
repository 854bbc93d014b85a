"""Generates models, and records what KenLM gives each path of one lattice.

Run ``python -m tests.lm.make_kenlm_answers`` where the package kenlm is installed.
"""

import itertools
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import kenlm

from tests.lm.models import arpa, random_model

SLOTS = [["a", "b a", ""], ["b", "x"], ["a b", "", "</s> a"], ["b", "a <s>", "<unk>"]]


def whole(seed, order, words):
    """A model in which each n-gram's suffix is listed too, as estimation leaves it."""
    model = random_model(seed, order, words, holes=0)
    return {each[start:]: (-1.25, -0.5) for each in model for start in range(len(each))} | model


def without_a_bigram(model):
    """Drop one that starts a trigram and ends an earlier one, which KenLM needs to load it."""
    trigrams = [each for each in model if len(each) == 3]
    gone = next(g[:2] for n, g in enumerate(trigrams) if g[:2] in [h[1:] for h in trigrams[:n]])
    return {words: numbers for words, numbers in model.items() if words != gone}


MODELS = {
    "bigrams": arpa(whole(1, 2, ["a", "b", "<unk>"])),
    "no <unk>": arpa(whole(5, 4, ["a", "b"])),
    "<UNK>": arpa(whole(3, 3, ["a", "b", "<UNK>"])),
    "5-grams": arpa(whole(6, 5, ["a", "b"])),
    "pruned": arpa(without_a_bigram(whole(5, 3, ["a", "b"]))),
}

if __name__ == "__main__":
    cases = {}
    for name, text in MODELS.items():
        with tempfile.NamedTemporaryFile("w") as file:
            print(text, file=file, flush=True)
            model = kenlm.Model(file.name)
        paths = [" ".join(" ".join(path).split()) for path in itertools.product(*SLOTS)]
        cases[name] = {"arpa": text, "log10": {path: model.score(path) for path in paths}}
    answers = {"kenlm": version("kenlm"), "slots": SLOTS, "cases": cases}
    Path(__file__).with_name("kenlm.json").write_text(json.dumps(answers) + "\n")
