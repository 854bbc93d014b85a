"""Runs t5-small for the translation benchmarks, and stores what it computed. Runs resume."""

import functools
import json
import os
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import forestmbr as fm
from forestmbr.formats.lattices.history import history_line
from forestmbr.nmt.extra_steps import steps_for

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "
MAX_NEW_TOKENS = 256
RUNS = Path(__file__).parent / "runs"
ROWS = 80  # sentences in a batch, times the beam
SAMPLING_ROWS = 20  # about how many distinct prefixes one sentence's samples have at a step


def stock_model(name=MODEL):
    torch.set_num_threads(1)
    return AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)


@functools.cache
def model_and_tokenizer():
    """Load the model for untimed runs, with oneDNN's products: faster, and equal to rounding."""
    model, tokenizer = stock_model()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) and torch.backends.mkldnn.is_available():
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), ROWS)
            layer.forward = lambda x, weight=weight, bias=layer.bias: (
                torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
            )
    return model, tokenizer


@functools.cache
def lines(split, language):
    path = Path(os.environ["FORESTMBR_TEST_DATA"]) / "wmt" / f"{split}.{language}"
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def encoded(sources):
    return model_and_tokenizer()[1](
        [PREFIX + s for s in sources], return_tensors="pt", padding=True
    )


def batches(split, numbers, beam):
    """Return line numbers, grouped by length."""
    if not numbers:
        return []
    sources, size = lines(split, "en"), max(1, ROWS // beam)
    numbers = sorted(sorted(numbers), key=lambda n: encoded([sources[n]]).input_ids.numel())
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def histories(name):
    """Return a run's histories, by line number."""
    path = RUNS / f"{name}.jsonl"
    return {int(h.id): h for h in fm.nmt.read_histories(path)} if path.exists() else {}


def results(name):
    """Return what a run kept besides, by line number."""
    path = RUNS / f"{name}.results.jsonl"
    return dict(map(json.loads, path.read_bytes().splitlines())) if path.exists() else {}


def store(name, numbers, kept, extended=()):
    RUNS.mkdir(exist_ok=True)
    for number, history in zip(numbers, extended, strict=False):
        history.id = str(number)
        with (RUNS / f"{name}.jsonl").open("ab") as file:
            file.write(history_line(history))
    with (RUNS / f"{name}.results.jsonl").open("a") as file:
        file.writelines(json.dumps(pair) + "\n" for pair in zip(numbers, kept, strict=True))


class Remembering(fm.nmt.TransformersModel):
    """Sends each prefix to the model once, since variants mostly extend the same ones."""

    def __init__(self, sources, beam, **options):
        options |= {"num_beams": beam, "max_new_tokens": MAX_NEW_TOKENS}
        super().__init__(*model_and_tokenizer(), encoded(sources), **options)
        self.sources, self._known = sources, {}

    def continuations(self, prefixes, k):
        if new := [prefix for prefix in prefixes if prefix not in self._known]:
            self._known.update(zip(new, super().continuations(new, k), strict=True))
        return [self._known[prefix] for prefix in prefixes]


def later_stage(model, searched, **settings):
    steps = list(map(steps_for, model.sources, searched))
    outcomes = fm.nmt.later_stage(model, searched, steps=steps, **settings)
    return [outcome.decision.text for outcome in outcomes], [o.history for o in outcomes]


def run(split, beam, numbers, variants, name="beam", discarded=None, **options):
    """Search, and apply each ``variant(model, histories) -> results, histories`` to the search."""
    stem = f"{split}.{beam}."
    done = set.intersection(*(set(results(stem + part)) for part in (name, *variants)))
    for batch in batches(split, set(numbers) - done, beam):
        model = Remembering([lines(split, "en")[number] for number in batch], beam, **options)
        searched = model.search(discarded=discarded, resumable=bool(variants))
        store(stem + name, batch, [h.candidates().texts[0] for h in searched], searched)
        for label, variant in variants.items():
            store(stem + label, batch, *variant(model, searched))


def samples(split, numbers):
    """Return the rule sampling's evidence for each sentence, under its default settings."""
    name = f"{split}.samples"
    for batch in batches(split, set(numbers) - set(results(name)), SAMPLING_ROWS):
        sources = [lines(split, "en")[number] for number in batch]
        found = fm.nmt.translate(*model_and_tokenizer(), sources, prefix=PREFIX, rule="sampling")
        store(name, batch, [(t.samples.texts, t.samples.counts.tolist()) for t in found])
    return {
        number: fm.Candidates(texts, counts=counts, kind="samples")
        for number, (texts, counts) in results(name).items()
    }
