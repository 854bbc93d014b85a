"""Each translation rule's time against plain generate(): one thread's, or the wall's on a GPU."""

import argparse
import time
from collections import defaultdict

import numpy as np

import forestmbr as fm
from benchmarks.timing import report
from benchmarks.translation_runs import MAX_NEW_TOKENS, MODEL, PREFIX, ROWS, lines, stock_model

RULES = {
    "recording": {"rule": "beam"},
    "MBR reranking": {"rule": "mbr"},
    "lattice consensus": {"rule": "consensus"},
    "later stage": {"rule": "later-stage"},
    "later stage, lattice evidence": {"rule": "later-stage", "evidence": "lattice"},
}


def spread_batches(tokenizer, size, count):
    """Return batches of like length, from the middles of equal parts of the test set."""
    sources = sorted(lines("test", "en"), key=lambda source: len(tokenizer.encode(source)))
    middles = (np.arange(count) + 0.5) / count * len(sources)
    return [sources[start : start + size] for start in (middles - size / 2).astype(int)]


def timed(model, tokenizer, beam, batches, rounds):
    """Return each round's seconds. generate() runs first and last, to show how far times drift."""
    clock = time.process_time if model.device.type == "cpu" else time.perf_counter

    def translate(rule, batches):
        if rule in RULES:
            sources = [source for batch in batches for source in batch]
            options = {"prefix": PREFIX, "beam": beam, "batch_size": len(batches[0])}
            fm.nmt.translate(model, tokenizer, sources, **options, **RULES[rule])
            return
        for batch in batches:
            inputs = tokenizer([PREFIX + s for s in batch], return_tensors="pt", padding=True)
            options = {"num_beams": beam, "max_new_tokens": MAX_NEW_TOKENS}
            output = model.generate(**inputs.to(model.device), **options)
            tokenizer.batch_decode(output, skip_special_tokens=True)

    order, seconds = ["generate", *RULES, "generate, again"], defaultdict(list)
    for rule in order:
        translate(rule, [["The museum will stay closed until the spring."]])
    for rule in order * rounds:
        start = clock()
        translate(rule, batches)
        seconds[rule].append(clock() - start)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beams", type=int, nargs="*", default=[5, 20, 100])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rows", type=int, default=ROWS, help="a batch's sentences times B")
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=1, help="the median counts")
    arguments = parser.parse_args()
    model, tokenizer = stock_model(arguments.model)
    model.to(arguments.device)
    for beam in arguments.beams:
        batches = spread_batches(tokenizer, max(1, arguments.rows // beam), arguments.batches)
        seconds = timed(model, tokenizer, beam, batches, arguments.rounds)
        count = sum(map(len, batches))
        each = {rule: 1000 * np.median(times) / count for rule, times in seconds.items()}
        plain = (each["generate"] + each["generate, again"]) / 2
        rows = [[rule, f"{ms:,.1f}", f"{ms / plain:.2f}"] for rule, ms in each.items()]
        title = f"B = {beam}, {count} sentences, {len(batches[0])} a batch, on {arguments.device}"
        report(title, ["Rule", "Milliseconds a sentence", "Ratio"], rows)


if __name__ == "__main__":
    main()
