"""The folder that every case runs in: ``inputs/``, a seeded corpus and two random models."""

import copy
import json
import random
import shutil
import zlib
from pathlib import Path

import numpy as np
import torch

from forestmbr.training import GaussianPolicy
from tests.nmt import tiny

GOLD = [
    "the cat sat on a mat",
    "The dog ran home, fast.",
    "we saw a big café there",
    "a cat and a dog ran",
    "it is not so big now",
    "they sat at home all day",
]
OTHER_WORDS = ["the", "a", "cats", "Dog", "sat down", "big", "at", "ran.", "", ""]


def write_inputs(folder):
    shutil.copytree(Path(__file__).parent / "inputs", folder, dirs_exist_ok=True)
    for name, lines in _files():
        (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    for family in "marian", "gpt2":
        model, tokenizer = tiny.load(family)
        model = _seeded(copy.deepcopy(model))
        if family == "marian":  # favour whole words and the end, so that BLEU has work to do
            model.final_logits_bias[0, 8:13] = 2.5
            model.final_logits_bias[0, tokenizer.eos_token_id] = 3.0
        model.save_pretrained(folder / family)
        tokenizer.save_pretrained(folder / family)
    _seeded(GaussianPolicy(width=16, alpha=5.0, beta=2.0)).save(folder / "policy.safetensors")


@torch.no_grad()
def _seeded(module):
    """Unlike torch's initialisers, this generator is promised never to change."""
    for name, values in module.named_parameters():
        if values.dim() == 1:
            values.fill_(name.endswith("weight"))
        elif "embed_positions" not in name:
            generator = np.random.RandomState(zlib.crc32(name.encode()))
            values.copy_(torch.tensor(generator.normal(0, 0.3, values.shape)))
    return module


def _files():
    draw = random.Random(0).random  # the one method whose sequence Python keeps

    def other():
        return OTHER_WORDS[int(draw() * len(OTHER_WORDS))]

    def noisy(gold):
        return " ".join(" ".join(w if draw() < 0.7 else other() for w in gold.split()).split())

    def scored(penalty=0.0):
        lm, tm = round(-draw(), 3), round(-draw() - penalty, 3)
        return f"{lm + tm:.3f}", f"lm={lm} tm={tm}"

    def lattices(spell=str):
        yield "forestmbr 1"
        for number, gold in enumerate(GOLD):
            yield f"lattice s{number}"
            for i, word in enumerate(gold.split()):
                for words, penalty in (word, 0), (other(), 0.2), (word if i % 2 else other(), 1):
                    yield f"{i} -> {i + 1} {spell(words)} | {' '.join(scored(penalty))}"
            yield f"final {i + 1}\nend"

    def forests():
        yield "forestmbr 1"
        for number, gold in enumerate(map(str.split, GOLD)):
            yield f"forest s{number}"
            for rule in "[A] [B]", "[B] [A]", f"[A] {other()} [B]":
                yield f"S -> {rule} | {' '.join(scored())}"
            for head, words in 3 * [("A", gold[:3]), ("B", gold[3:])]:
                yield f"{head} -> {noisy(' '.join(words))} | {' '.join(scored())}"
            yield "end"

    def pieces(words):
        return " ".join(f"▁{word[:2]} {word[2:]}" for word in words.split())

    yield "gold.txt", GOLD
    for name in "gold2.txt", "source.txt", "a.txt", "b.txt", "c.txt", "d.txt":
        yield name, list(map(noisy, GOLD))
    yield "lattices.forest", list(lattices())
    yield "pieces.forest", list(lattices(pieces))
    yield "trees.forest", list(forests())
    lists = [[noisy(gold) for _ in range(5)] for gold in GOLD]
    rows = [(number, text, *scored()) for number, texts in enumerate(lists) for text in texts]
    yield "list.nbest", [f"{n} ||| {text} ||| {names} ||| {sum}" for n, text, sum, names in rows]
    yield "flat.txt", [text for _, text, _, _ in rows]
    yield "flat.logprobs", [score for _, _, score, _ in rows]
    yield "flat3.txt", [noisy(gold) for gold in GOLD for _ in range(3)]
    yield "bpe.txt", [text.replace("a", "a@@ ").replace("@@  ", " ") + " ." for _, text, *_ in rows]
    records = []
    for number, gold in enumerate(GOLD):
        texts, scores = [noisy(gold) for _ in range(4)], [float(scored()[0]) for _ in range(4)]
        record = {"id": f"u{number}", "source": noisy(gold), "domain": "pets"}
        records.append(record | {"samples": texts + texts[3:], "logprobs": scores + scores[3:]})
    yield "samples.jsonl", list(map(json.dumps, records))
    yield "bad.jsonl", [json.dumps(r) for r in (*records[:2], {"samples": [1]}, *records[3:])]
    yield "renamed.jsonl", [json.dumps({"key": r["id"], "tries": r["samples"]}) for r in records]
    yield "some.ngrams", ["the", "a cat", "never seen"]
    yield "tiny.txt", ["the end.", "a", "", "a b 12, the bats at a tab"]
    yield "too-long.txt", ["a b", "a " * 70, "the end"]
