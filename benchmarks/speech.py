"""Combining CTM files, beside SCTK's rover: errors and confidences by sclite, and speed.

``python -m benchmarks.speech quality`` runs one part; the others are ``settings`` and ``speed``.
It needs Debian's ``sctk``. All settings were chosen on ``dev-clean``, so ``dev-other`` is the test.

The transcriptions have no times or confidences, so both tools get the same made-up ones:

- ``plain`` spreads a text's words evenly over its clip, each with the confidence 0.9.
- ``simulated`` stands for recognisers, and looks at the reference. A word gets the time of the
  reference word that it is aligned with, give or take 40 ms, and a noisy confidence that is higher
  if it is right.
"""

import itertools
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from benchmarks.timing import cpu_seconds, report
from benchmarks.voting import SETS, against, draws, records

WORD, PAUSE, HOUR = 0.36, 1.5, 3600  # seconds
ROVER = {
    ("plain", 3): "-m avgconf -a 0 -c 0.6",
    ("plain", 7): "-m avgconf -a 0 -c 0.6",
    ("simulated", 3): "-m avgconf -a 0 -c 0.6 -T",
    ("simulated", 7): "-m avgconf -a 0 -c 0.6 -T",
}
"""The best of `settings`."""
PATIENCE = 300  # seconds


def plain(words, _, seconds, __):
    bounds = np.linspace(0, seconds, len(words) + 1)
    return bounds[:-1], bounds[1:], np.full(len(words), 0.9)


def simulated(words, reference, seconds, generator):
    places, right = np.zeros(len(words) + 1), np.zeros(len(words), bool)
    for tag, start, stop, first, last in Levenshtein.opcodes(words, reference):
        places[start:stop] = np.linspace(first, last, stop - start, endpoint=False)
        right[start:stop] = tag == "equal"
    starts = places[:-1] * seconds / len(reference) + generator.normal(0, 0.04, len(words))
    starts = np.sort(starts.clip(0, seconds - 0.1))
    ends = np.minimum(np.append(starts[1:], seconds), starts + WORD)
    # These are the true log odds of such a score, if one word in seven is wrong.
    odds = 1.8 + 1.5 * generator.normal(np.where(right, 0.75, -0.75))
    return starts, ends, 1 / (1 + np.exp(-odds))


def write_inputs(folder, rows, systems, timing, *, pause=PAUSE, length=HOUR):
    """String the clips into recordings. Returns the CTM files, and writes ``ref.stm``."""
    generator, texts, segments = np.random.default_rng(0), [[] for _ in range(systems)], []
    recording, now = 0, 0.0
    for row in rows:
        samples, reference = [s.split() for s in row["samples"]], row["reference"].split()
        seconds, name = WORD * max(np.median(list(map(len, samples))), 1), f"r{recording:05} 1"
        segments.append(f"{name} s {now:.2f} {now + seconds:.2f} {row['reference']}\n")
        for text, words in zip(texts, samples, strict=False):
            columns = zip(words, *timing(words, reference, seconds, generator), strict=True)
            text += (f"{name} {now + a:.2f} {b - a:.2f} {w} {c:.3f}\n" for w, a, b, c in columns)
        now += seconds + pause
        if now >= length:
            recording, now = recording + 1, 0.0
    (folder / "ref.stm").write_text("".join(segments), "utf-8")
    paths = [folder / f"{number}.ctm" for number in range(systems)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text("".join(text), "utf-8")
    return paths


def rover(paths, setting, output):
    inputs = [part for path in paths for part in ("-h", path, "ctm")]
    return ["/usr/lib/sctk/bin/rover", *inputs, "-o", output, "-f", "0", *setting.split()]


def seconds_of(command, patience=None):
    """Run a command, and return its CPU time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=patience)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sclite(path):
    """Return each clip's errors and reference words, and the normalised cross entropy."""
    command = "sctk", "sclite", "-r", path.parent / "ref.stm", "stm", "-h", path, "ctm", "-f", "0"
    done = subprocess.run([*command, "-o", "sum", "pralign", "stdout"], capture_output=True)
    output = done.stdout.decode(errors="replace")
    counts = np.array(re.findall(r"^Scores: \(.*\) (\d+) (\d+) (\d+) (\d+)", output, re.M), int)
    entropy = float(re.search(r"Sum/Avg.*\| *(\S+) *\|", output)[1])
    return counts[:, 1:].sum(1), counts[:, :3].sum(1), entropy


def settings(folder):
    """Search rover's settings on a third of ``dev-clean``."""
    rows, output, table = records(SETS[0])[::3], folder / "out.ctm", []
    grids = {
        plain: (["avgconf"], [0], [0.4, 0.6, 0.8], [""]),
        simulated: (["avgconf", "maxconf", "meth1"], [0, 0.4], [0.3, 0.5, 0.7], [" -T"]),
    }
    for (timing, grid), systems in itertools.product(grids.items(), (3, 7)):
        paths = write_inputs(folder, rows, systems, timing)

        def rate(setting, paths=paths):
            seconds_of(rover(paths, setting, output))
            errors, words, _ = sclite(output)
            return round(100 * errors.sum() / words.sum(), 2), setting

        found = sorted(
            rate("-m {} -a {} -c {}{}".format(*each)) for each in itertools.product(*grid)
        )
        other = found[0][1].removesuffix(" -T") + " -T" * (timing is plain)
        tried = *found[:2], rate(other), rate("-m meth1")
        table.append([timing.__name__, systems, *(f"`{s}` {r}" for r, s in tried)])
    header = ["Input", "Systems", "Best", "Second", "Best, -T switched", "Plain majority"]
    report("rover's word error rate, %", header, table)


def quality(folder):
    table, output = [], folder / "out.ctm"
    for timing, systems, name in itertools.product((plain, simulated), (3, 7), SETS):
        rows = records(name)
        paths, counts = write_inputs(folder, rows, systems, timing), draws(len(rows))
        seconds_of(rover(paths, ROVER[timing.__name__, systems], output))
        theirs = sclite(output)
        fm.combine(paths, jobs=1).write(output)
        ours = sclite(output)
        rates = [100 * (counts @ errors) / (counts @ words) for errors, words, _ in (theirs, ours)]
        cells = [*(f"{each[0]:.2f}" for each in rates), against(*rates[::-1]), theirs[2], ours[2]]
        table.append([timing.__name__, systems, name, *cells])
    header = ["Input", "Systems", "Set", "rover's WER", "Ours", "Difference", "rover's NCE", "Ours"]
    report("Errors and confidences", header, table)


def speed(folder):
    table, output, clips = [], folder / "out.ctm", records(SETS[0]) + records(SETS[1])
    for pause, systems in itertools.product((PAUSE, 0.5), (3, 7)):
        patient = True
        ends = np.cumsum([WORD * len(row["reference"].split()) + pause for row in clips])
        for hours in 0.1, 1, 10:
            rows = clips[: ends.searchsorted(hours * HOUR)]
            paths = write_inputs(folder, rows, systems, simulated, pause=pause, length=np.inf)
            inside = cpu_seconds(lambda paths=paths: fm.combine(paths, jobs=1).write(output))
            command = sys.executable, "-m", "forestmbr", "combine", *paths, "-o", output
            whole, theirs = min(seconds_of(command) for _ in range(3)), None
            try:
                if patient:
                    theirs = seconds_of(rover(paths, ROVER["simulated", systems], output), PATIENCE)
            except subprocess.TimeoutExpired:
                patient = False
            cells = [
                f"{ours:.3f} s" + (f" ({theirs / ours:.1f}x)" if theirs else "")
                for ours in (inside, whole)
            ]
            table.append(
                [pause, systems, hours, f"{theirs:.2f} s" if theirs else "stopped", *cells]
            )
    header = ["Pauses, s", "Systems", "Hours", "rover", "Ours, in process", "Ours, whole command"]
    report("CPU time for one recording", header, table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in settings, quality, speed:
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(Path(scratch))
