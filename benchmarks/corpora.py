"""Whole processes over corpora: beside fastchrf, on one core and on all, and their memory.

Wall-clock figures need an otherwise idle machine. ``python -m benchmarks.corpora scaling`` runs one
part.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.list_data import sample_sets
from benchmarks.timing import peer_data, report
from forestmbr.corpus.workers.processes import available_cores

# The command, which also says what CPU time its workers spent.
OURS = """
import atexit, os, sys
from forestmbr.cli.main import main
atexit.register(lambda: print(sum(os.times()[2:4]), file=sys.stderr))
main()
"""
FASTCHRF = """
import sys, fastchrf
files = [open(name, encoding="utf-8").read().split("\\n")[:-1] for name in sys.argv[1:]]
rows = [list(row) for row in zip(*files)]
for row, matrix in zip(rows, fastchrf.pairwise_chrf(rows, rows)):
    gains = [sum(scores) / (100 * len(row)) for scores in matrix]
    print(next(text for text, gain in zip(row, gains) if gain >= max(gains) - 1e-9))
"""
# A small parent, because a process's peak memory counts that of the one that started it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    output: bytes
    messages: bytes

    @property
    def own_cpu(self):
        return self.cpu - float(self.messages.split()[-1])


def run(program, *arguments):
    before, start = os.times(), time.perf_counter()
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, check=True)
    wall, after = time.perf_counter() - start, os.times()
    return Cost(wall, sum(after[2:4]) - sum(before[2:4]), done.stdout, done.stderr)


def systems():
    return sorted((peer_data() / "wmt" / "wmt21.en-de" / "systems").iterdir())


def combining(_):
    ours = min(run(OURS, "combine", *systems(), "--metric", "chrf") for _ in range(4))
    theirs = run(FASTCHRF, *systems())
    pairs = list(zip(ours.output.splitlines(), theirs.output.splitlines(), strict=True))
    assert all(a == b for a, b in pairs), f"{sum(a != b for a, b in pairs)} choices differ"
    report(
        f"Exact chrF MBR over 20 systems, {len(pairs):,} sentences, {available_cores()} cores",
        ["", "forestmbr combine", "fastchrf.pairwise_chrf", "Ratio"],
        [
            [name, f"{a:.2f} s", f"{b:.1f} s", f"{b / a:.1f}x"]
            for name, a, b in zip(["Wall clock", "CPU time"], ours, theirs, strict=False)
        ],
    )


def scaling(folder):
    """Time one core and all. The serial share is the feeding process's CPU time, with start-up."""
    sets, cdec = sample_sets(), peer_data() / "smt" / "cdec"
    with (folder / "samples.jsonl").open("w") as stream:
        for number in range(4000):
            start = number // len(sets)
            stream.write(json.dumps({"samples": sets[number % len(sets)][start:][:256]}) + "\n")
    cases = {
        "cdec forests, consensus BLEU": [*[cdec / "json"] * 16, "--weights", cdec / "weights.txt"],
        "256 samples, MBR BLEU": [folder / "samples.jsonl"],
        "256 samples, MBR chrF": [folder / "samples.jsonl", "--metric", "chrf"],
    }
    rows = []
    for name, arguments in cases.items():
        every, one = run(OURS, "decode", *arguments), run(OURS, "decode", *arguments, "-j", 1)
        if b"compiling" in every.messages:
            every = run(OURS, "decode", *arguments)
        assert one.output == every.output
        count = one.output.count(b"\n")
        times = f"{one.wall:.1f} s", f"{every.wall:.1f} s", f"{one.wall / every.wall:.2f}x"
        costs = f"{every.own_cpu / every.cpu:.0%}", f"{count * 3600 / every.cpu:,.0f}"
        rows.append([name, f"{count:,}", *times, *costs])
    header = ["Input", "Sentences", "--jobs 1", f"{available_cores()} cores", "Speed-up"]
    report("decode", [*header, "Serial share", "Sentences per core-hour"], rows)


def memory(folder):
    columns = [path.read_bytes().splitlines() for path in systems()[:2]]
    rows = {"combine": [], "decode": []}
    for size in 10_000, 100_000:
        files = folder / "a.txt", folder / "b.txt"
        for path, lines in zip(files, columns, strict=True):
            path.write_bytes(b"".join(lines[n % len(lines)] + b"\n" for n in range(size)))
        flat = files[0], "-n", 1, "--rule", "viterbi", "--source", files[1]
        for command, arguments in ("combine", files), ("decode", flat):
            process = sys.executable, "-m", "forestmbr", command, *arguments, "-o", folder / "out"
            rows[command].append(f"{int(run(PEAK, *process).output)} MiB")
    header = ["Command", "10,000 sentences", "100,000 sentences"]
    report("Peak memory of the largest process", header, [[c, *row] for c, row in rows.items()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in combining, scaling, memory:
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(Path(scratch))
