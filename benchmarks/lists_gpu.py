"""The tests and the benchmark for a real GPU: ``python -m benchmarks.lists_gpu``.

Times are on the wall clock, from the host's input to the result on the host.
"""

import argparse
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np
import torch

import forestmbr as fm
from benchmarks.list_baselines import minimum_of_counts_gains
from benchmarks.list_data import forget_tokenised, resized, sample_sets
from benchmarks.timing import report
from forestmbr.core.texts import as_texts

PAD = -1
METRICS = {"BLEU": fm.BLEU(), "chrF": fm.CHRF()}


def timed(work, repeat):
    """Return the median time, and the result."""
    times = []
    for _ in range(repeat):
        forget_tokenised()
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def assert_agree(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert np.abs(one - other).max() <= 1e-9


def compare(work, device):
    """Return the times of one thread and of the device, once their answers agree."""
    assert_agree(work(device), work(None))
    return timed(partial(work, None), 5)[0], timed(partial(work, device), 9)[0]


def cells(cpu, gpu):
    return [milliseconds(cpu), milliseconds(gpu), f"{cpu / gpu:.1f}x"]


def milliseconds(seconds):
    return f"{1000 * seconds:,.1f} ms"


def encoded(metric, texts):
    return metric.views[0].splitter.encode([as_texts(texts)])


def padded_ids(metric, texts):
    sequences = encoded(metric, texts)
    ids = np.full((sequences.size, sequences.lengths.max()), PAD, np.int32)
    ids[np.arange(ids.shape[1]) < sequences.lengths[:, None]] = sequences.symbols
    return ids


def decision_gains(metric, texts, device):
    return [fm.mbr(texts, metric=metric, pad_id=PAD, device=device).gains]


def batch_matrices(metric, lists, device):
    return fm.pairwise(lists, metric=metric, batch=True, device=device)


def batch_gains(metric, ids, device):
    if device is None:
        return fm.pairwise(ids, metric=metric, pad_id=PAD).mean(2)
    matrices = fm.pairwise(torch.from_numpy(ids), metric=metric, pad_id=PAD, device=device)
    return matrices.mean(2).cpu().numpy()


def one_list(samples, sizes, device):
    for name, metric in METRICS.items():
        for size in sizes:
            texts = resized(samples, size)
            times = compare(partial(decision_gains, metric, texts), device)
            splitting, _ = timed(partial(encoded, metric, texts), 9)
            yield [name, "strings", f"{len(texts):,}", *cells(*times), milliseconds(splitting)]
        times = compare(partial(decision_gains, metric, padded_ids(metric, texts)), device)
        yield [name, "ids", f"{len(texts):,}", *cells(*times), "none"]


def batches(sets, sizes, device):
    for name, metric in METRICS.items():
        for size in sizes:
            lists = [s[i : i + size] for s in sets for i in range(0, len(s) - size + 1, size)]
            shape = f"{len(lists):,} × {size:,}"
            times = compare(partial(batch_matrices, metric, lists), device)
            yield [name, "strings to matrices", shape, *cells(*times)]
            ids = padded_ids(metric, [text for texts in lists for text in texts])
            times = compare(partial(batch_gains, metric, ids.reshape(len(lists), size, -1)), device)
            yield [name, "ids to gains", shape, *cells(*times)]


def against_the_paper(samples, sizes, device):
    for name, metric in METRICS.items():
        minimum_of_counts_gains(metric, as_texts(samples[:200]), device)
        for size in sizes:
            texts = resized(samples, size)
            gpu, expected = timed(partial(decision_gains, metric, texts, device), 9)
            work = partial(minimum_of_counts_gains, metric, as_texts(texts), device)
            paper, found = timed(work, 1 if size > 2000 else 3)
            assert_agree([found], expected)
            yield [name, f"{len(texts):,}", *cells(paper, gpu)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries the benchmark without a GPU")
    parser.add_argument("--size", type=int, default=8192, help="the longest list")
    parser.add_argument("--no-tests", action="store_true")
    arguments = parser.parse_args()
    device, largest, name = arguments.device, arguments.size, "the CPU"
    if device != "cpu":
        if not torch.cuda.is_available():
            print("skipped: torch sees no GPU")
            return
        if not arguments.no_tests:
            subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/metrics"], check=True)
        name = torch.cuda.get_device_name(device)
    print(f"On {name}, with torch {torch.__version__}")

    def up_to_largest(*sizes):
        return [*(size for size in sizes if size < largest), largest]

    sets, times = sample_sets(), ["One thread", "GPU", "Ratio"]
    rows = one_list(sets[-1], up_to_largest(16, 128, 256, 512, 1024, 2048, 4096), device)
    report("One list", ["Metric", "Input", "N", *times, "Splitting on the host"], rows)
    rows = batches(sets, [size for size in (16, 128, 1000) if size <= largest], device)
    report("A batch", ["Metric", "Work", "Lists × N", *times], rows)
    rows = against_the_paper(sets[-1], up_to_largest(1024), device)
    report("Against the minimum of counts", ["Metric", "N", "Minimum", "Product", "Ratio"], rows)


if __name__ == "__main__":
    main()
