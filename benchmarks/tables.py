"""Whole runs over a Parquet file with a sample a row: time and peak memory, at two sizes.

Each group is 16 real samples of one sentence. The first choices are checked against fastchrf.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import fastchrf
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import peer_data, report

GROUP = 16
# A small parent, because a process's peak memory counts that of the one that started it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def write_input(path, groups):
    """Write one row group, the worst case for a reader. A number sets each group apart."""
    with gzip.open(peer_data() / "candidates" / "t5-small.jsonl.gz") as lines:
        pools = [json.loads(line)["samples"] for line in lines]
    rng, prompts, texts = np.random.default_rng(0), [], []
    for group in range(groups):
        pool = pools[group % len(pools)]
        prompts += [f"prompt {group}"] * GROUP
        texts += [f"{group}. {pool[n]}" for n in rng.integers(len(pool), size=GROUP)]
    table = pa.table({"prompt": prompts, "completion": texts, "reward": rng.random(len(texts))})
    pq.write_table(table, path, row_group_size=len(texts))
    return [texts[start : start + GROUP] for start in range(0, min(groups, 100) * GROUP, GROUP)]


def measure(folder, groups, jobs):
    source, output = folder / "in.parquet", folder / "out.parquet"
    firsts = write_input(source, groups)
    command = [sys.executable, "-m", "forestmbr", "decode", source, "-o", output, "-j", str(jobs)]
    command += ["--metric", "chrf", "--field", "id=prompt", "--field", "samples=completion"]
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], stdout=subprocess.PIPE, check=True
    )
    table = pq.read_table(output)
    assert table["id"].to_pylist() == [f"prompt {group}" for group in range(groups)]
    theirs = np.mean(fastchrf.pairwise_chrf(firsts, firsts), axis=2) / 100
    chosen = theirs[np.arange(len(firsts)), table["index"].to_numpy()[: len(firsts)]]
    assert np.allclose(chosen, theirs.max(axis=1))
    return (
        f"{groups * GROUP:,}",
        f"{groups:,}",
        jobs,
        *(f"{float(x):.0f}" for x in done.stdout.split()),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure(Path(name), 10, 1)  # compiles the kernels
        report(
            "Parquet to Parquet under chrF",
            ["Rows", "Groups", "Jobs", "Wall s", "CPU s", "Largest process, MiB"],
            (measure(Path(name), groups, 2) for groups in (6_250, 62_500)),
        )
