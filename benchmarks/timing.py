"""What the benchmarks share: the peers' data, a timer and a table."""

import itertools
import os
import sys
import time
from pathlib import Path


def peer_data():
    folder = os.environ.get("FORESTMBR_TEST_DATA")
    if not folder:
        sys.exit("set FORESTMBR_TEST_DATA to the folder of other decoders' outputs")
    return Path(folder)


def cpu_seconds(work, repeat=5):
    """Return the least CPU time of several calls, after one that warms up."""
    work()
    times = []
    for _ in range(repeat):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def report(title, header, rows):
    print(f"\n## {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
