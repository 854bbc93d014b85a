"""Fusion against selection: python -m benchmarks.fusion quality|models|speed [SET...]

Settings are tuned on lines 1, 3, 5... of each WMT set, and all scores are those of the others.
``quality`` saves its outputs under benchmarks/runs/, where ``models`` reads them.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from xopen import xopen

import forestmbr as fm
from benchmarks.list_data import forget_tokenised, sample_sets
from benchmarks.timing import cpu_seconds, peer_data, report
from forestmbr.corpus.evaluation import Evaluator
from forestmbr.decoding.rules.fuse import SPACED

# Each set is also tried without the systems that lead it by far on the tuning lines.
LEADERS = {"wmt24.en-es": 1, "wmt21.en-de": 3, "wmt24.en-zh": 2}
OUTPUTS = Path(__file__).parent / "runs"
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def lines(path):
    with xopen(path, "rb") as file:
        return file.read().decode().split("\n")[:-1]


def load(name):
    folder = peer_data() / "wmt" / name
    systems = {p.name.split(".txt")[0]: lines(p) for p in sorted(folder.glob("systems/*"))}
    return systems, [lines(path) for path in sorted(folder.glob("ref*"))]


def resampled(size):
    """How often each sentence is in each of 1,000 resamples, which all comparisons share."""
    return np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), 1000)


def interval(differences, digits=2):
    return "[{:+.{n}f}, {:+.{n}f}]".format(*np.percentile(differences, [2.5, 97.5]), n=digits)


def quality(name):
    systems, references = load(name)
    bleu = "bleu:tokenize=zh" if name.endswith("zh") else "bleu"
    scorers = [Evaluator(metric, references, "text") for metric in (bleu, "chrf")]
    dev, test = (range(first, len(references[0]), 2) for first in (0, 1))
    known = {}

    def statistics(scorer, sentences, texts):
        for key in zip([scorer] * len(texts), sentences, texts, strict=True):
            if key not in known:
                known[key] = scorer.statistics(*key[1:])
        return np.array([known[scorer, *key] for key in zip(sentences, texts, strict=True)])

    def lists(names, sentences):
        return [fm.Candidates([systems[n][i] for n in names], systems=names) for i in sentences]

    def decode(names, **options):
        return [decision.text for decision in fm.decode(lists(names, test), jobs=1, **options)]

    def tuned(names, **options):
        gold = [lines[::2] for lines in references]
        found = fm.training.tune(lists(names, dev), gold, evaluate=bleu, folds=2, jobs=1, **options)
        print(
            options, found.settings.get("length_ratio"), found.comparison, sep="\n", file=sys.stderr
        )
        return decode(names, **found.settings)

    def on_dev(texts):
        return scorers[0].score(statistics(scorers[0], dev, texts).sum(axis=0))

    ranked = sorted(systems, key=lambda system: -on_dev(systems[system][::2]))
    draws = resampled(len(test))
    for dropped in 0, LEADERS[name]:
        names = sorted(ranked[dropped:])
        outputs = {
            f"best system, {ranked[dropped]}": systems[ranked[dropped]][1::2],
            "mbr": decode(names, rule="mbr", metric=bleu),
            "fuse": decode(names, rule="fuse"),
            "mbr, tuned": tuned(names, rule="mbr", metric=bleu),
            "fuse, tuned": tuned(names, rule="fuse"),
        }
        rows, scores = [], {}
        for label, texts in outputs.items():
            counts = [statistics(scorer, test, texts) for scorer in scorers]
            pairs = list(zip(scorers, counts, strict=True))
            scores[label] = np.array([list(map(s.score, draws @ c)) for s, c in pairs])
            rows.append([label, " / ".join(f"{s.score(c.sum(axis=0)):.2f}" for s, c in pairs)])
            for baseline in next(iter(outputs)), label.replace("fuse", "mbr"):
                gains = map(interval, scores[label] - scores[baseline])
                rows[-1].append(" / ".join(gains) if baseline != label else "")
            rows[-1].append(f"{counts[0][:, 0].sum() / counts[0][:, 1].sum():.3f}")
        header = ["Output", "BLEU / chrF", "Less the best system", "Less mbr", "Length"]
        report(f"{name}, without its {dropped} best", header, rows)
        if not dropped:
            OUTPUTS.mkdir(exist_ok=True)
            (OUTPUTS / f"{name}.json").write_text(json.dumps(outputs))


def models(name, size=60):
    """Scores that nothing optimised, on lines where untuned fusion made a new text."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModelForCausalLM, AutoTokenizer

    (systems, references), outputs = load(name), json.loads((OUTPUTS / f"{name}.json").read_text())
    given = list(zip(*systems.values(), strict=True))[1::2]
    new = [i for i, text in enumerate(outputs["fuse"]) if text not in given[i]]
    chosen = new[:: max(len(new) // size, 1)][:size]
    encode = partial(SentenceTransformer(ENCODER).encode, normalize_embeddings=True)
    targets = encode([references[0][1::2][i] for i in chosen])
    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32)

    @torch.no_grad()
    def surprise(text):
        ids = torch.tensor([tokenizer.encode(f"\n{text}")])
        return model(ids, labels=ids).loss.item() * (ids.numel() - 1), ids.numel() - 1

    rows, draws, found = [], resampled(len(chosen)), {}
    for label in "mbr", "fuse":
        texts = [outputs[label][i] for i in chosen]
        cosines, (nats, tokens) = (
            (encode(texts) * targets).sum(1),
            np.transpose([*map(surprise, texts)]),
        )
        found[label] = draws @ cosines / len(chosen), np.exp(draws @ nats / (draws @ tokens))
        rows.append([label, f"{cosines.mean():.4f}", f"{np.exp(nats.sum() / tokens.sum()):.2f}"])
    cosine, perplexity = np.subtract(found["fuse"], found["mbr"])
    rows.append(["fuse less mbr", interval(cosine, 4), interval(perplexity)])
    title = f"{name}: {len(chosen)} of the {len(new)} new texts in {len(given)} lines"
    report(title, ["Output", "Cosine with the reference", "Perplexity"], rows)


def speed(name):
    paragraphs = list(zip(*load(name)[0].values(), strict=True))

    def joined(count):
        return [[" ".join(texts) for texts in zip(*paragraphs[:count], strict=True)]]

    ends = np.cumsum([len(texts[0].split()) for texts in paragraphs])
    cases = {
        "3 systems, a paragraph": [texts[:3] for texts in paragraphs[::4]],
        "all systems, a paragraph": paragraphs[::4],
        "all systems, 1,000 words": joined(ends.searchsorted(1000) + 1),
        "all systems, 10,000 words": joined(ends.searchsorted(10_000) + 1),
        "256 samples": [samples[:256] for samples in sample_sets()],
    }
    same = partial(fm.mbr, metric=SPACED)
    rules = fm.fuse, same, partial(fm.fuse, metric="bleu"), fm.mbr
    rows = []
    for label, lists in cases.items():
        assert all(fm.fuse(texts).gain >= same(texts).gain - 1e-9 for texts in lists[:20])

        def run(rule, lists=lists):
            forget_tokenised()
            return [rule(texts).text for texts in lists]

        seconds = [cpu_seconds(partial(run, rule), repeat=2) / len(lists) for rule in rules]
        rows.append([label, *(f"{1000 * each:.1f}" for each in seconds)])
    report("Milliseconds", ["Input", "fuse", "mbr, same metric", "fuse, BLEU", "mbr, BLEU"], rows)


if __name__ == "__main__":
    part, *names = sys.argv[1:] or ["quality"]
    for name in names or (["wmt24.en-es"] if part == "speed" else LEADERS):
        {"quality": quality, "models": models, "speed": speed}[part](name)
