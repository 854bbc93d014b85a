"""Time and memory of each rule on long inputs. Ten times the words may cost fifteen times as much.

Each cell is measured in a process of its own. "Allocated" is the peak of the rule's own arrays and
objects, touched or not; "process" is the peak resident size, with the libraries and the input.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
import tracemalloc

import forestmbr as fm
from benchmarks.long_data import SHAPES, noisy_copies, union_of_systems
from benchmarks.timing import report

ON_LATTICES = {
    "viterbi": fm.viterbi,
    "consensus": fm.consensus,
    "consensus-chrf": lambda lattice: fm.consensus(lattice, metric="chrf"),
    "consensus-forest": lambda lattice: fm.consensus(lattice, search="forest"),
    "consensus-forest-chrf": lambda lattice: fm.consensus(lattice, search="forest", metric="chrf"),
    "mbr": fm.mbr,
    "mbr-chrf": lambda lattice: fm.mbr(lattice, metric="chrf"),
    "linear": fm.linear,
    "variational": fm.variational,
    "word-error": fm.word_error,
    "fuse": fm.fuse,
}
ON_LISTS = {
    "word-error": fm.word_error,
    "by-spelling": lambda texts: fm.word_error(texts, by_spelling=True),
    "fuse": fm.fuse,
}
INPUTS = SHAPES | {"union": union_of_systems, "list": noisy_copies}


def rules_for(shape):
    return ON_LISTS if shape == "list" else ON_LATTICES


def measure(rule, shape, words):
    """Return the least CPU seconds, the two peaks in MB, and what fell short of exact."""
    decide = rules_for(shape)[rule]
    for size in 30, 300:  # loads the kernels for short inputs and for long ones
        decide(INPUTS[shape](size))
    evidence, times = INPUTS[shape](words), []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 1):  # the first may compile
        start = time.process_time()
        decision = decide(evidence)
        assert decision.text or (rule, shape) == ("variational", "sausage")  # its optimum is empty
        times.append(time.process_time() - start)
        approximations, decision = decision.approximations, None
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    tracemalloc.start()
    _ = decide(evidence).text
    return min(times), tracemalloc.get_traced_memory()[1] / 2**20, resident, approximations


def rows(rule, shape, sizes, timeout):
    """Yield a row for each size, up to the first that fails."""
    before = None
    for words in sizes:
        command = [sys.executable, "-m", "benchmarks.long", "--cell", rule, shape, str(words)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
            failure = done.returncode and (done.stderr.splitlines() or ["killed"])[-1]
        except subprocess.TimeoutExpired:
            failure = f"over {timeout:g} s"
        if failure:
            yield rule, shape, f"{words:,}", failure, *[""] * 5
            return
        seconds, allocated, resident, approximations = json.loads(done.stdout)
        growth = [f"{seconds / before[0]:.1f}x", f"{allocated / before[1]:.1f}x"] if before else []
        slower, larger = growth or ("", "")
        cells = f"{seconds:.3f}", slower, f"{allocated:.1f}", larger, f"{resident:.0f}"
        yield rule, shape, f"{words:,}", *cells, ", ".join(approximations)
        before = seconds, allocated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    rules = list(ON_LATTICES | ON_LISTS)
    parser.add_argument("--rules", nargs="+", choices=rules, default=rules)
    parser.add_argument("--shapes", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    parser.add_argument("--words", nargs="+", type=int, default=[1000, 10_000, 100_000])
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each cell")
    parser.add_argument("--cell", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        rule, shape, words = options.cell
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
        print(json.dumps(measure(rule, shape, int(words))))
        return
    header = "Rule", "Input", "Words", "CPU s", "Growth", "Allocated MB", "Growth", "Process MB"
    report(
        "Long inputs (targets: growth of at most 15x; under 2,000 MB at 100,000 words)",
        (*header, "Approximate"),
        (
            row
            for rule in options.rules
            for shape in options.shapes
            if rule in rules_for(shape)
            for row in rows(rule, shape, options.words, options.timeout)
        ),
    )


if __name__ == "__main__":
    main()
