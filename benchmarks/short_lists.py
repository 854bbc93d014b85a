"""Exact MBR over many short lists, beside fastchrf's approximation: CPU time on one thread.

Each side is timed once, with its kernels compiled.
``python -m benchmarks.short_lists 2000 sizes`` runs one part, on fewer lists than 20,000.
"""

import functools
import json
import os
import random
import string
import sys
import tempfile
import time
from pathlib import Path

os.environ["RAYON_NUM_THREADS"] = "1"

import fastchrf
import numpy as np

import forestmbr as fm
from benchmarks.corpora import OURS, PEAK, run
from benchmarks.list_data import forget_tokenised, sample_sets
from benchmarks.timing import report

CHECKED = 100
"""How many lists' gains are held against fastchrf's exact matrix."""


@functools.lru_cache(1)
def short_lists(count, sizes):
    """Return draws from the sample sets, repeats included.

    Each list has its letters shuffled. That keeps its matches, but it shares no words with others.
    """
    sets, chance, letters, lists = sample_sets(), random.Random(0), string.ascii_lowercase, []
    for number in range(count):
        cipher = "".join(chance.sample(letters, len(letters)))
        table = bytes.maketrans(letters.encode(), cipher.encode())
        texts = chance.sample(sets[number % len(sets)], chance.choice(sizes))
        lists.append([text.encode().translate(table).decode() for text in texts])
    return lists


def seconds(work):
    forget_tokenised()
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


@functools.cache
def peer(count, sizes):
    lists = short_lists(count, sizes)
    return seconds(lambda: fastchrf.aggregate_chrf(lists, lists))[0]


def choices(lists, **options):
    return [decision.text for decision in fm.decode(lists, jobs=1, **options)]


def check(lists):
    exact = fastchrf.pairwise_chrf(lists, lists)
    for decision, matrix in zip(fm.decode(lists, metric="chrf", jobs=1), exact, strict=True):
        np.testing.assert_allclose(100 * decision.gains, np.mean(matrix, axis=1), atol=1e-3)


def row(name, ours, theirs, count):
    return [name, f"{ours:.2f} s", f"{1e6 * ours / count:.0f} µs", f"{theirs / ours:.1f}x"]


def sizes(count, _):
    rows = []
    for name, shape in ("8", (8,)), ("16", (16,)), ("64", (64,)), ("1 to 64", range(1, 65)):
        share = count if max(shape) <= 16 else count // 4
        lists, theirs = short_lists(share, shape), peer(share, shape)
        check(lists[: CHECKED * 16 // max(shape)])
        for metric in "chrf", "bleu":
            alone = [fm.mbr(texts, metric=metric).text for texts in lists[:CHECKED]]
            assert choices(lists[:CHECKED], metric=metric) == alone
            ours = seconds(functools.partial(choices, lists, metric=metric))[0]
            rows.append(
                [f"{share:,} of {name}", f"{theirs:.1f} s", *row(metric, ours, theirs, share)]
            )
    header = ["Lists", "aggregate_chrf", "Metric", "fm.decode", "A list", "Ratio"]
    report("From lists in memory", header, rows)


def written(path, lines):
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in lines)
    return path


def as_json(path, records):
    return written(path, (json.dumps(record, ensure_ascii=False) for record in records))


def inputs(count, folder):
    """Time whole processes. Equal scores cost as much as any, and leave the choices comparable."""
    lists, theirs = short_lists(count, (16,)), peer(count, (16,))
    check(lists[:CHECKED])
    plain = as_json(folder / "a.jsonl", ({"samples": texts} for texts in lists))
    scored = ({"samples": texts, "logprobs": [-12.345678] * 16} for texts in lists)
    flat = written(folder / "flat.txt", (text for texts in lists for text in texts))
    nbest = (
        f"{id} ||| {text} ||| lm=-30.25 tm=-4.5 ||| -12.345678"
        for id, texts in enumerate(lists)
        for text in texts
    )
    files = [written(folder / f"{n}.txt", own) for n, own in enumerate(zip(*lists, strict=True))]
    commands = {
        "JSON Lines": ["decode", plain],
        "with log probabilities": [
            *("decode", as_json(folder / "b.jsonl", scored), "--kind", "derivations")
        ],
        "flat text, -n 16": ["decode", flat, "-n", 16],
        "n-best with features": ["decode", written(folder / "a.nbest", nbest)],
        "combine, 16 files": ["combine", *files],
    }
    output, expected, rows = folder / "out.txt", choices(lists, metric="chrf"), []
    for name, arguments in commands.items():
        command = *arguments, "--metric", "chrf", "-j", 1, "-o", output
        if b"compiling" in (cost := run(OURS, *command)).messages:
            cost = run(OURS, *command)
        assert output.read_text("utf-8").split("\n")[:-1] == expected, name
        rows.append(row(name, cost.cpu, theirs, count))
    title = f"The command on {count:,} lists of 16, beside {theirs:.1f} s of aggregate_chrf"
    report(title, ["Input", "Whole process", "A list", "Ratio"], rows)


def memory(count, folder):
    lists, peaks, totals = short_lists(count, (16,)), [], (count // 10, count, count * 10)
    for total in totals:
        path = as_json(folder / "a.jsonl", ({"samples": lists[n % count]} for n in range(total)))
        command = "decode", path, "--metric", "chrf", "-j", 1, "-o", folder / "out.txt"
        cost = run(PEAK, sys.executable, "-m", "forestmbr", *command)
        peaks.append([f"{total:,}", f"{cost.cpu:.1f} s", f"{int(cost.output)} MiB"])
    report("The command as the corpus grows", ["Lists of 16", "CPU time", "Peak memory"], peaks)


if __name__ == "__main__":
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 20_000)
    named = [word for word in sys.argv[1:] if not word.isdigit()]
    with tempfile.TemporaryDirectory() as scratch:
        for part in sizes, inputs, memory:
            if part.__name__ in named or not named:
                part(count, Path(scratch))
