"""Weights learned without references: on crowd transcriptions, on WMT systems, and their cost.

``python -m benchmarks.voting speech`` runs one part. The speech settings were chosen on
``dev-clean``, so ``dev-other`` is the test.
"""

import gzip
import json
import math
import random
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import sacrebleu
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from benchmarks.corpora import PEAK, run
from benchmarks.timing import peer_data, report
from forestmbr.corpus.evaluation import Evaluator
from forestmbr.decoding import reliability
from forestmbr.decoding.search import voting

SETS = "dev-clean", "dev-other"
CER = "cer:whitespace=false"
AUTO = {"rule": "word-error", "system_weights": "auto"}


def lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        return stream.read().decode().split("\n")[:-1]


def records(name):
    return list(map(json.loads, lines(peer_data() / "speech" / f"{name}.jsonl.gz")))


def draws(size):
    """All sentences once, then 1,000 resamples of them."""
    resamples = np.random.default_rng(0).multinomial(size, [1 / size] * size, 1000)
    return np.vstack([np.ones(size, int), resamples])


def against(scores, baseline):
    low, high = np.percentile((scores - baseline)[1:], [2.5, 97.5])
    return f"{scores[0] - baseline[0]:+.2f} [{low:+.2f}, {high:+.2f}]"


def transcriptions(lists, folder):
    """Each method's decisions. All but the first few leave one idea out of ``auto``."""

    def decode(**options):
        return list(fm.decode(lists, jobs=1, **options))

    def vote(systems, **options):
        return [fm.word_error(each.with_system_weights(systems), **options) for each in lists]

    yield "`word-error`, `auto`", decode(**AUTO)
    yield "`word-error`", decode(rule="word-error")
    yield "`word-error --by-spelling`", decode(rule="word-error", by_spelling=True)
    yield "`mbr`, `wer`", decode(metric="wer")
    yield "`mbr`, `word-edits`", decode(metric="word-edits")
    yield "`mbr`, `word-edits`, `auto`", decode(metric="word-edits", system_weights="auto")
    learned = fm.decode(lists, jobs=1, **AUTO).write(folder / "out").learned
    yield "without word weights", vote(learned.systems, by_spelling=True)
    yield "without those and spelling (`--no-by-spelling`)", decode(**AUTO, by_spelling=False)
    with patch.object(voting, "_NEAR_SUPPORT", 0):
        yield "without support from near spellings", decode(**AUTO)
    with patch.object(reliability, "_CLOSE", -1):
        yield "without looking for copies", decode(**AUTO)
    with patch.object(reliability, "_AGREEMENT_POWER", 0.0), without_compiling():
        yield "counting errors in contested slots too", decode(**AUTO)
    odds = {name: max(math.log(1 / rate - 1), 0.01) for name, rate in learned.error_rates.items()}
    yield "with log-odds weights", vote(odds, word_weights=learned.words)


def without_compiling():
    """A compiled kernel would keep the constant that it was compiled with."""
    return patch.object(reliability, "_contradictions", reliability._contradictions.py_func)


def speech(folder):
    table, calibration = {}, []
    for name in SETS:
        rows = records(name)
        lists = [fm.Candidates(row["samples"], systems=row["systems"]) for row in rows]
        references, counts = [row["reference"].split() for row in rows], draws(len(rows))
        best = None
        for method, decisions in transcriptions(lists, folder):
            pairs = zip(decisions, references, strict=True)
            errors = [Levenshtein.distance(each.text.split(), gold) for each, gold in pairs]
            rates = 100 * (counts @ errors) / (counts @ list(map(len, references)))
            table.setdefault(method, []).append(f"{rates[0]:.2f}")
            table[method].append("" if best is None else against(rates, best))
            if best is None:
                best = rates
                calibration.append([name, *accuracy_by_confidence(decisions, references)])
    header = ["Method", *(cell for name in SETS for cell in (name, "against the first row"))]
    report("Word error rate, %", header, [[method, *cells] for method, cells in table.items()])
    bins = ["below 0.5", "0.5 to 0.7", "0.7 to 0.9", "0.9 and above"]
    report("Words that are right, by confidence", ["", *bins], calibration)


def accuracy_by_confidence(decisions, references):
    right = []
    for decision, reference in zip(decisions, references, strict=True):
        words = decision.text.split()
        wrong = {op.src_pos for op in Levenshtein.editops(words, reference) if op.tag != "insert"}
        right += [position not in wrong for position in range(len(words))]
    bins = np.digitize([c for each in decisions for c in each.confidences], [0.5, 0.7, 0.9])
    return [f"{share:.0%}" for share in np.bincount(bins, right) / np.bincount(bins)]


def translation(_):
    rows = []
    for name in "wmt24.en-es", "wmt21.en-de", "wmt24.en-zh":
        root, tokenize = peer_data() / "wmt" / name, "zh" if name.endswith("zh") else "13a"
        systems = {path.name: lines(path)[1::2] for path in sorted((root / "systems").iterdir())}
        references = [lines(path)[1::2] for path in sorted(root.glob("ref*"))]
        bleu = sacrebleu.BLEU(tokenize=tokenize, references=references)
        counts = draws(len(references[0]))

        def scores(systems, bleu=bleu, counts=counts, tokenize=tokenize):
            """BLEU on every resample, with equal weights and with ``auto``."""
            lists = [fm.Candidates(t, systems=systems) for t in zip(*systems.values(), strict=True)]
            for system_weights in None, "auto":
                options = {"metric": fm.BLEU(tokenize=tokenize), "system_weights": system_weights}
                texts = [each.text for each in fm.decode(lists, jobs=1, **options)]
                totals = counts @ np.array(bleu._extract_corpus_statistics(texts, None))
                yield np.array([bleu._compute_score_from_stats(t).score for t in totals.tolist()])

        generator = random.Random(0)
        fives = [dict(generator.sample(sorted(systems.items()), 5)) for _ in range(8)]
        cases = {
            f"all {len(systems)}": [systems],
            "five at random, mean of 8 draws": fives,
            "the same, with 4 copies of the worst": [with_copies(five, bleu) for five in fives],
        }
        for case, choices in cases.items():
            equal, auto = np.mean([list(scores(choice)) for choice in choices], axis=0)
            rows.append([name, case, f"{equal[0]:.2f}", f"{auto[0]:.2f}", against(auto, equal)])
    report("BLEU of MBR", ["Set", "Systems", "Equal weights", "`auto`", "Difference"], rows)


def characters(_):
    """Voting by character on Chinese. Nothing is tuned; the lines are those of `translation`."""
    root, rows = peer_data() / "wmt/wmt24.en-zh", []
    systems = {path.name: lines(path)[1::2] for path in sorted((root / "systems").iterdir())}
    references = lines(root / "refA.txt")[1::2]
    judges = [Evaluator(m, [references], "text") for m in ("bleu:tokenize=zh", "chrf", CER)]
    counts = draws(len(references))

    def scores(texts):
        totals = ((j, counts @ list(map(j.statistics, range(len(texts)), texts))) for j in judges)
        return [np.array(list(map(judge.score, own))) for judge, own in totals]

    lists = [fm.Candidates(texts, systems=systems) for texts in zip(*systems.values(), strict=True)]
    voting = {"rule": "word-error", "by_character": True}
    methods = {
        "`word-error --by-character`": voting,
        "the same, with `--by-spelling`": voting | {"by_spelling": True},
        "the same, with `auto` weights": voting | {"system_weights": "auto"},
        "`word-error`": {"rule": "word-error"},
        "`mbr`, `char-edits`": {"metric": "char-edits:whitespace=false"},
        "`mbr`, BLEU": {"metric": "bleu:tokenize=zh"},
    }
    found = {
        method: scores([each.text for each in fm.decode(lists, jobs=1, **options)])
        for method, options in methods.items()
    }
    found["the best system"] = max(map(scores, systems.values()), key=lambda own: own[0][0])
    first = next(iter(found.values()))
    for method, own in found.items():
        rows.append([method, *(f"{score[0]:.2f}" for score in own), *map(against, own, first)])
    names = "BLEU", "chrF", "CER"
    report("wmt24.en-zh", ["Method", *names, *(f"{n} less the first" for n in names)], rows)


def with_copies(systems, bleu):
    """Each copy drops one word in 50, or one character if there are no spaces."""
    worst = min(systems.values(), key=lambda texts: bleu.corpus_score(texts, None).score)
    space, generator = "" if bleu.tokenizer_signature == "zh" else " ", random.Random(0)
    pieces = [text.split(space) if space else text for text in worst]
    return systems | {
        f"copy {n}": [space.join(w for w in text if generator.random() > 0.02) for text in pieces]
        for n in range(4)
    }


def cost(folder):
    """Larger inputs repeat the sentences, but deal the transcribers out anew."""
    rows, given, generator = [], records(SETS[0]), random.Random(0)
    for size in len(given) // 10, len(given), 10 * len(given):
        with (folder / "in.jsonl").open("w") as stream:
            for number in range(size):
                row = given[number % len(given)]
                if number >= len(given):
                    names = [generator.choice(given)["systems"][0] for _ in row["samples"]]
                    row = row | {"systems": names}
                stream.write(json.dumps(row) + "\n")
        command = sys.executable, "-m", "forestmbr", "decode", folder / "in.jsonl", "-j", 1
        command += "--rule", "word-error", "--system-weights", "auto"
        if not rows:
            run(PEAK, *command)  # compiles the kernels
        spent = run(PEAK, *command)
        rows.append([f"{size:,}", f"{spent.cpu:.1f} s", f"{int(spent.output)} MiB"])
    report("The whole command, in one process", ["Sentences", "CPU time", "Peak memory"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in speech, translation, characters, cost:
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(Path(scratch))
