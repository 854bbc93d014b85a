"""Compares the translation rules' settings on the development set, at beam 5.

The defaults in ``forestmbr/nmt/defaults.py`` rest on its tables. It also tries uses of a history
that no rule has, from `benchmarks.translation_ideas`; none of them raises BLEU significantly.
"""

import itertools
from functools import cache, partial

import numpy as np

import forestmbr as fm
from benchmarks.timing import report
from benchmarks.translation_ideas import Setting, extend_dead_ends, locally_normalised, rescore
from benchmarks.translation_runs import (
    batches,
    histories,
    later_stage,
    lines,
    results,
    run,
    samples,
)
from benchmarks.translation_scores import HEADER, bleu_of, scored, with_length_penalty
from forestmbr.nmt.beam_rules import lattice_consensus
from forestmbr.nmt.defaults import PAPER_METRIC

WEIGHTS = [(0, 0), (0.3, 0.001), (1, 0.001), (1, 0.01)]
MORE_WEIGHTS = [(1, 0), (4, 0.003)]
SHORT = 21  # batches of the shortest sentences, for the costlier trials
GRID = (1, 2, 3), (0.5, 1), (0, 0.4, "neutral"), ("chrf", "chrf:word_order=2", "bleu"), (0, 30)


def variants(weights):
    return {f"later-finished-{a}-{b}": partial(later_stage, alpha=a, beta=b) for a, b in weights}


def later_rows(weights):
    return {
        f"later stage, α {a}, β {b}": results(f"dev.5.later-finished-{a}-{b}") for a, b in weights
    }


@cache
def stored_run(name):
    return histories(f"dev.5.{name}")


def each(run_name, numbers, decide, **options):
    stored = stored_run(run_name)
    return {number: decide(stored[number], **options) for number in numbers}


def consensus(history, **options):
    return lattice_consensus(history, **options).text


def against(evidence, history):
    return fm.consensus(evidence, hypotheses=history.candidates(), metric="chrf").text


def recombined(history, **options):
    return against(fm.nmt.lattice(history, **options), history)


def best_of_grid(numbers):
    grid = itertools.starmap(Setting, itertools.product(*GRID))
    found = {setting: each("beam", numbers, setting.choose) for setting in grid}
    best = sorted(found, key=lambda setting: -bleu_of("dev", numbers, found[setting]))
    print(f"the default is number {best.index(Setting()) + 1} of {len(best)} by BLEU")
    return {"the default": found[Setting()]} | {str(s): found[s] for s in best[:5]}


def all_sentences(numbers):
    beam = partial(each, "beam", numbers)
    systems = {"beam": results("dev.5.beam")}
    for penalty in (0, 0.6, 0.8, 1.2, 1.5, 2):
        systems[f"beam, length penalty {penalty}"] = beam(with_length_penalty, penalty=penalty)
    systems["MBR reranking"] = beam(
        lambda h: fm.mbr(h.candidates(), metric=PAPER_METRIC, weighting="average").text
    )
    systems["consensus"] = beam(consensus)
    for options in (
        {"metric": "bleu"},
        {"k": 30},
        {"scale": 0.5},
        {"word_reward": 0.2},
        {"word_reward": 0.4},
        {"k": 30, "word_reward": 0.4},
    ):
        systems[f"consensus, {described(options)}"] = beam(consensus, **options)
    for options in ({"recombine": False}, {"context": 1}, {"context": 3}, {"window": 0}):
        systems[f"consensus, {described(options)}"] = beam(recombined, **options)
    systems["consensus, 20 discarded a step"] = each("discarded-20", numbers, consensus)
    systems["consensus, arcs normalised"] = beam(lambda h: against(locally_normalised(h), h))
    drawn = samples("dev", numbers)
    systems["consensus, samples as evidence"] = beam(lambda h: against(drawn[int(h.id)], h))
    systems["sampling MBR"] = {n: fm.mbr(drawn[n], metric="chrf").text for n in numbers}
    return systems | later_rows(WEIGHTS)


def short_sentences(numbers):
    searched, rescored = stored_run("beam"), results("dev.5.rescored")
    lists = {}
    for number in numbers:
        own = searched[number].candidates()
        rows = [*zip(own.texts, own.scores, own.lengths, strict=True), *rescored[number]]
        texts, scores, lengths = zip(*rows, strict=True)
        lists[number] = fm.Candidates(texts, scores=scores, lengths=lengths)
    return {
        "beam": results("dev.5.beam"),
        "consensus": each("beam", numbers, consensus),
        "consensus, after extending dead ends": each("dead-ends", numbers, consensus),
        "10 recombined paths rescored, best average": {
            n: listed.texts[np.argmax(listed.scores / listed.lengths)]
            for n, listed in lists.items()
        },
        "10 recombined paths rescored, chrF MBR": {
            n: fm.mbr(listed, metric="chrf").text for n, listed in lists.items()
        },
        **later_rows(WEIGHTS + MORE_WEIGHTS),
    }


def described(options):
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in options.items())


def main():
    numbers = range(len(lines("dev", "en")))
    short = [number for batch in batches("dev", numbers, 5)[:SHORT] for number in batch]
    costly = {"dead-ends": extend_dead_ends, "rescored": rescore}
    run("dev", 5, short, variants(WEIGHTS + MORE_WEIGHTS) | costly)
    run("dev", 5, numbers, variants(WEIGHTS))
    run("dev", 5, numbers, {}, name="discarded-20", discarded=20)
    tables = (numbers, all_sentences), (short, short_sentences), (numbers, best_of_grid)
    for chosen, systems in tables:
        rows = scored("dev", chosen, systems(chosen))
        report(f"Development set, {len(chosen)} sentences", ["Setting", *HEADER], rows)


if __name__ == "__main__":
    main()
