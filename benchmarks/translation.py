"""Table 1 of Shu and Nakayama (2017) for t5-small, on the test set. Arguments: beam sizes."""

import sys
from functools import partial

import forestmbr as fm
from benchmarks.timing import report
from benchmarks.translation_ideas import Setting
from benchmarks.translation_runs import histories, later_stage, lines, results, run
from benchmarks.translation_scores import HEADER, scored, with_length_penalty
from forestmbr.nmt.beam_rules import lattice_consensus
from forestmbr.nmt.defaults import PAPER_METRIC

STRIDES = {5: 1, 20: 1, 100: 6}  # the widest beam translates every n-th sentence
# The development set's best.
TUNED_PENALTY = 1.5
TUNED_SETTING = Setting(context=3, reward="neutral", metric="chrf:word_order=2", k=30)
TUNED_BEAM = f"beam, length penalty {TUNED_PENALTY} (tuned)"
VARIANTS = {
    "later-finished": later_stage,
    "later-lattice": partial(later_stage, evidence="lattice"),
}


def systems(beam, numbers):
    penalised = f"penalty-{TUNED_PENALTY}"
    run("test", beam, numbers, VARIANTS)
    run("test", beam, numbers, {}, name=penalised, length_penalty=TUNED_PENALTY)
    stored = histories(f"test.{beam}.beam")

    def each(decide):
        return {number: decide(stored[number]) for number in numbers}

    return {
        "beam search": results(f"test.{beam}.beam"),
        TUNED_BEAM: results(f"test.{beam}.{penalised}"),
        "beam, reranked without a penalty": each(partial(with_length_penalty, penalty=0)),
        "MBR reranking": each(
            lambda h: fm.mbr(h.candidates(), metric=PAPER_METRIC, weighting="average").text
        ),
        "lattice consensus": each(lambda history: lattice_consensus(history).text),
        "lattice consensus, tuned": each(TUNED_SETTING.choose),
        "fuse": each(lambda history: fm.fuse(fm.nmt.lattice(history)).text),
        "later stage": results(f"test.{beam}.later-finished"),
        "later stage, lattice evidence": results(f"test.{beam}.later-lattice"),
    }


def copies(texts, numbers):
    """Count outputs that repeat the source, which a wide beam finds and the model scores highly."""
    return sum(texts[number] == lines("test", "en")[number] for number in numbers)


def main(beams):
    for beam in beams:
        numbers = range(0, len(lines("test", "en")), STRIDES[beam])
        found = systems(beam, numbers)
        if beam != 5:
            run("test", 5, numbers, {})
            found["beam search, B = 5"] = results("test.5.beam")
        title = f"B = {beam}, {len(numbers)} sentences"
        rows = zip(scored("test", numbers, found), found.values(), strict=True)
        report(title, ["Rule", *HEADER, "Copies"], [[*r, copies(t, numbers)] for r, t in rows])
        for baseline in list(found)[1:3]:
            rivals = {name: found[name] for name in (baseline, "lattice consensus", "later stage")}
            report(f"{title}: {baseline}", ["Rule", *HEADER], scored("test", numbers, rivals))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or STRIDES)
