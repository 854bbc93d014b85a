"""MBR by embeddings, BERTScore and COMET, beside each one's own package, on the same texts.

    OMP_NUM_THREADS=1 python -m benchmarks.pretrained [PYTHON]

PYTHON is the interpreter of another environment, with unbabel-comet. Models are loaded first.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from bert_score import BERTScorer
from sentence_transformers import SentenceTransformer

import forestmbr as fm
from benchmarks.list_data import sample_sets
from benchmarks.timing import peer_data, report

MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
SOURCE = "The source makes no difference to the time."


def timed(work):
    """Time one call only, since a second would find the texts encoded."""
    start = time.process_time()
    return work(), time.process_time() - start


def row(work, metric, lists, peer, theirs, seconds):
    fm.mbr(["warm", "up"], metric=metric, source="first")
    corpus = [fm.Candidates(texts, source=SOURCE) for texts in lists]
    ours, taken = timed(lambda: [each.gains for each in fm.decode(corpus, metric=metric)])
    error = np.abs(np.concatenate(ours) - np.concatenate(theirs)).max()
    assert error < 1e-5, error
    return work, f"{taken:.2f}", peer, f"{seconds:.2f}", f"{seconds / taken:.1f}x", f"{error:.0e}"


def embeddings(work, lists):
    model = SentenceTransformer(MINILM, device="cpu")
    model.encode(["warm", "up"])

    def gains(texts):
        vectors = model.encode(texts)
        return model.similarity(vectors, vectors).mean(1).numpy()

    found = timed(lambda: list(map(gains, lists)))
    return row(work, f"embedding:model={MINILM}", lists, "sentence-transformers", *found)


def bertscore(work, texts):
    scorer = BERTScorer(model_type=DISTILBERT, num_layers=5, device="cpu")
    scorer.score(["warm"], ["up"])
    pairs = list(map(list, zip(*itertools.product(texts, texts), strict=True)))
    found = timed(lambda: [scorer.score(*pairs)[2].reshape(len(texts), -1).mean(1).numpy()])
    return row(work, f"bertscore:model={DISTILBERT}", [texts], "bert-score", *found)


def comet(work, texts, python):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, Path(__file__).with_name("comet_peer.py"), folder]
        done = subprocess.run(
            command, input=json.dumps([SOURCE, texts]), capture_output=True, text=True, check=True
        )
        gains, seconds = json.loads(done.stdout.splitlines()[-1])
        return row(work, f"comet:model={folder}", [texts], "comet-mbr", [gains], seconds)


def rows(python=None):
    sets = sample_sets()
    distinct = list(dict.fromkeys(sets[-1]))
    files = sorted((peer_data() / "wmt" / "wmt21.en-de" / "systems").iterdir())[:4]
    systems = zip(*(path.read_text("utf-8").splitlines()[:100] for path in files), strict=True)
    yield embeddings("Cosine, 8 lists of 64 samples", [samples[:64] for samples in sets])
    yield embeddings("Cosine, 100 lists of 4 systems' outputs", list(map(list, systems)))
    yield bertscore("BERTScore, 128 distinct samples", distinct[:128])
    if python:
        yield comet("COMET, 64 distinct samples", distinct[:64], python)


if __name__ == "__main__":
    header = "Work", "CPU seconds", "Peer", "CPU seconds", "Ratio", "Largest difference in a gain"
    report("Pretrained metrics", header, rows(*sys.argv[1:]))
