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
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from benchmarks.timing import cpu_seconds, report
from benchmarks.voting import SETS, against, draws, records

WORD, PAUSE, HOUR = 0.36, 1.5, 3600  # seconds
ROVER = {"plain": "-m avgconf -a 0 -c 0.6", "simulated": "-m avgconf -a 0 -c 0.6 -T"}
"""The best of `settings`."""
USUAL = "-m meth1", "-m avgconf -a 0.5 -c 0.5", "-m maxconf -a 0.5 -c 0.5"
"""A majority, and votes that give the count and the confidences half each."""
PATIENCE = 60  # seconds
HEADER = "Words from", "WER", "Less ours", "NCE"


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
    """Run a command, and return its CPU time, which ``patience`` limits."""
    limit = ["prlimit", "--core=0", f"--cpu={patience}:"] if patience else []
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*limit, *map(str, command)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Scored(NamedTuple):
    """Sums for each clip. The rates are for all clips, and then for each resample of `draws`."""

    errors: np.ndarray
    words: np.ndarray
    right: np.ndarray
    wrong: np.ndarray
    surprise: np.ndarray

    def rates(self):
        counts = draws(len(self.words))
        return 100 * (counts @ self.errors) / (counts @ self.words)

    def entropies(self):
        counts = draws(len(self.words))
        right, wrong = counts @ self.right, counts @ self.wrong
        most = -sum(each * np.log(each / (right + wrong)) for each in (right, wrong))
        return 1 - counts @ self.surprise / most

    def cells(self, ours):
        rates, entropies = self.rates(), self.entropies()
        low, high = np.percentile(entropies[1:], [2.5, 97.5])
        difference = "" if ours is self else against(rates, ours.rates())
        return f"{rates[0]:.2f}", difference, f"{entropies[0]:.2f} [{low:.2f}, {high:.2f}]"


def sclite(path):
    """Score a CTM file against the ``ref.stm`` beside it."""
    command = "sctk", "sclite", "-r", path.parent / "ref.stm", "stm", "-h", path, "ctm", "-f", "0"
    done = subprocess.run([*command, "-o", "sum", "sgml", "stdout"], capture_output=True)
    output, rows = done.stdout.decode(errors="replace"), []
    for clip in re.findall(r"<PATH .*\n(.*)", output):
        marks = "".join(re.findall(r"(?:^|:)([CSDI]),", clip))
        stated = np.array(re.findall(r"\+[\d.]+,([\d.]+)", clip), float).clip(1e-7, 1 - 1e-7)
        right = np.array([mark == "C" for mark in marks if mark != "D"], bool)
        surprise = -np.log(np.where(right, stated, 1 - stated)).sum()
        errors, words = (len(marks) - marks.count(mark) for mark in "CI")
        rows.append([errors, words, right.sum(), (~right).sum(), surprise])
    scored = Scored(*np.array(rows).T)
    theirs = float(re.search(r"Sum/Avg.*\| *(\S+) *\|", output)[1])
    assert abs(scored.entropies()[0] - theirs) < 0.001, (scored.entropies()[0], theirs)
    return scored


def side_by_side(paths, settings):
    """Yield a row for our vote, for rover under each setting, and for each input."""
    output = paths[0].with_name("out.ctm")
    fm.combine(paths, jobs=1).write(output)
    ours = sclite(output)
    yield "forestmbr", *ours.cells(ours)
    for setting in settings:
        seconds_of(rover(paths, setting, output))
        yield f"`rover {setting}`", *sclite(output).cells(ours)
    for path in paths:
        yield f"input {path.stem}", *sclite(path).cells(ours)


def settings(folder):
    """Search rover's settings on a third of ``dev-clean``."""
    rows, output, table = records(SETS[0])[::3], folder / "out.ctm", []
    grids = {
        plain: (["avgconf"], [0], [0.4, 0.6, 0.8], [""]),
        simulated: (["avgconf", "maxconf", "meth1"], [0, 0.4], [0.4, 0.6, 0.8], [" -T"]),
    }
    for (timing, grid), systems in itertools.product(grids.items(), (3, 7)):
        paths = write_inputs(folder, rows, systems, timing)

        def rate(setting, paths=paths):
            seconds_of(rover(paths, setting, output))
            return round(sclite(output).rates()[0], 2), setting

        found = sorted(
            rate("-m {} -a {} -c {}{}".format(*each)) for each in itertools.product(*grid)
        )
        other = found[0][1].removesuffix(" -T") + " -T" * (timing is plain)
        tried = *found[:2], rate(other), rate("-m meth1")
        table.append([timing.__name__, systems, *(f"`{s}` {r}" for r, s in tried)])
    header = ["Input", "Systems", "Best", "Second", "Best, -T switched", "Plain majority"]
    report("rover's word error rate, %", header, table)


def quality(folder):
    for timing, systems in itertools.product((plain, simulated), (3, 7)):
        paths = write_inputs(folder, records(SETS[1]), systems, timing)
        rows = side_by_side(paths, [ROVER[timing.__name__], *USUAL])
        report(f"{SETS[1]}, {systems} systems, {timing.__name__}", HEADER, rows)


def speed(folder):
    report(
        "CPU seconds for one recording of 3 systems",
        ["Pauses, s", "Hours", "`rover`", "`rover -T`", "Ours, in process", "Ours, whole command"],
        itertools.chain(times(folder, PAUSE), times(folder, 0.5)),
    )


def times(folder, pause):
    """rover aligns what lies between pauses of a second, in quadratic time."""
    output, clips, stopped = folder / "out.ctm", records(SETS[0]) + records(SETS[1]), set()
    ends = np.cumsum([WORD * len(row["reference"].split()) + pause for row in clips])
    for hours in 0.1, 1, 10:
        rows, cells = clips[: ends.searchsorted(hours * HOUR)], []
        paths = write_inputs(folder, rows, 3, simulated, pause=pause, length=np.inf)
        for setting in ROVER.values():
            try:
                if setting not in stopped:
                    spent = seconds_of(rover(paths, setting, output), PATIENCE)
            except subprocess.CalledProcessError as error:
                if error.returncode != -signal.SIGXCPU:
                    raise
                stopped.add(setting)
            cells.append(f"over {PATIENCE}" if setting in stopped else f"{spent:.3g}")
        inside = cpu_seconds(lambda paths=paths: fm.combine(paths, jobs=1).write(output))
        command = sys.executable, "-m", "forestmbr", "combine", *paths, "-o", output
        whole = min(seconds_of(command) for _ in range(3))
        yield pause, hours, *cells, f"{inside:.3g}", f"{whole:.3g}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in settings, quality, speed:
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(Path(scratch))
