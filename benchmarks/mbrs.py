"""Whole commands beside mbrs's: ``python -m benchmarks.mbrs path/to/mbrs-decode``.

mbrs needs older libraries, so it has an environment of its own. Times are CPU seconds, workers
included. Start-up is the same command on one sentence of two samples. Run each tool once
beforehand, so that it has compiled its code and downloaded the model.
"""

import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.list_data import sample_sets
from benchmarks.timing import report

SAMPLES = 64
ENCODER = "distilbert/distilbert-base-uncased"
WORK = {
    "BLEU": ("bleu:smooth_method=exp", "bleu --metric.num_workers 1"),
    "chrF": ("chrf", "chrf --metric.num_workers 1"),
    "chrF, mbrs with fastchrf": ("chrf", "chrf --metric.fastchrf true"),
    "BERTScore": (
        f"bertscore:model={ENCODER},layer=5",
        f"bertscore --metric.model_type {ENCODER} --metric.num_layers 5",
    ),
}


def run(command, sets):
    """Return a command's CPU seconds on these sets, and the records that it writes."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "samples.txt"), Path(folder, "out.jsonl")
        given.write_text("".join(f"{text.strip()}\n" for texts in sets for text in texts), "utf-8")
        arguments = [*shlex.split(command), given, "-n", str(len(sets[0])), "-o", written]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(arguments, env=os.environ | threads, check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return seconds, list(map(json.loads, written.read_bytes().splitlines()))


def rows(mbrs):
    sets = [samples[:SAMPLES] for samples in sample_sets()]
    for name, (own_flags, their_flags) in WORK.items():
        commands = (
            f"{sys.executable} -m forestmbr decode --json --jobs 1 --metric {own_flags}",
            f"{mbrs} --format json --metric {their_flags}",
        )
        starts = [run(each, [sets[-1][:2]])[0] for each in commands]
        (ours, found), (theirs, wanted) = (run(each, sets) for each in commands)
        assert [each["text"] for each in found] == [each["sentence"] for each in wanted]
        scale = 1 if name == "BERTScore" else 100
        gains = [each["expected_score"] / scale for each in wanted]
        np.testing.assert_allclose([each["gain"] for each in found], gains, atol=1e-5)
        times = [f"{t:.1f} s ({s:.1f})" for t, s in zip((ours, theirs), starts, strict=True)]
        yield name, *times, f"{theirs / ours:.1f}x"


if __name__ == "__main__":
    header = ["Metric", "forestmbr (start-up)", "mbrs (start-up)", "Ratio"]
    report(f"8 sentences of {SAMPLES} samples", header, rows(sys.argv[1]))
