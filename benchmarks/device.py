"""Check every device path against the CPU, and time both: ``python -m benchmarks.device cuda``.

All texts and models are generated. Times are on the wall clock, from the host's input to the result
on the host. The CPU's are on one thread for BLEU, chrF and ROUGE, and on torch's threads otherwise.
The exit status is 1 if any path fails or disagrees.
"""

import argparse
import contextlib
import copy
import functools
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers

import forestmbr as fm
from benchmarks import device_models as models
from benchmarks.list_baselines import minimum_of_counts_gains
from benchmarks.list_data import forget_tokenised
from benchmarks.long_data import noisy_copies, pinched_lattice
from benchmarks.timing import report
from forestmbr import training
from forestmbr.core.devices import WITH_64_BITS, find_device
from forestmbr.core.texts import as_texts
from forestmbr.metrics.catalog import resolve_metric

COMET = Path(__file__).parents[1] / "tests/metrics/neural/comet"
EXACT, SINGLE = 1e-9, 1e-3


class Case(NamedTuple):
    name: str
    work: Callable
    """Takes a device, or None for the CPU, and returns an array for each sentence."""
    tolerance: float = EXACT
    share: float = 1.0
    """Of sentences that must agree. Rounding can turn a model's search at a near tie."""


def lists(count, size, words=25):
    return [noisy_copies(words, size, 0.3, seed) for seed in range(count)]


def gains(sets, device, **options):
    return [each.gains for each in fm.decode(sets, device=device, jobs=1, **options)]


def matrices(sets, device, **options):
    return fm.pairwise(sets, batch=True, device=device, **options)


def from_ids(ids, device):
    return fm.pairwise(ids.to(device or "cpu"), pad_id=0, device=device).mean(2).cpu().numpy()


def by_minimum(texts, device):
    if device is None:
        return [fm.mbr(texts).gains]
    return [minimum_of_counts_gains(fm.BLEU(), as_texts(texts), device)]


def counting(device, tiny):
    short = lists(3 if tiny else 2000, 16)
    for metric in "bleu", "chrf":
        for size in (20,) if tiny else (128, 1024, 8192):
            sets = lists(1, size)
            yield Case(f"{metric}, every gain of {size:,}", partial(gains, sets, metric=metric))
        yield Case(f"{metric}, {len(short):,} lists of 16", partial(gains, short, metric=metric))
    sets = lists(2, 9) if tiny else lists(32, 256)
    shape = f"{len(sets)} lists of {len(sets[0])}"
    for metric in "bleu:smooth_method=exp", "chrf++", "rouge2", "bleu+chrf":
        yield Case(f"{metric}, matrices of {shape}", partial(matrices, sets, metric=metric))
    tiled = partial(matrices, sets[:2], device_memory=1e-5 if tiny else 1e-3)
    yield Case("bleu, matrices in small tiles", tiled)
    ids = torch.from_numpy(np.random.default_rng(0).zipf(1.5, (len(sets), len(sets[0]), 30)) % 999)
    yield Case(f"bleu, ids of {shape}", partial(from_ids, ids), 1e-6)
    yield Case("chrf, fusing 2 lists", partial(gains, short[:2], rule="fuse", metric="chrf"))
    if device.type in WITH_64_BITS:
        (texts,) = lists(1, 20 if tiny else 1024)
        name = f"bleu of {len(texts):,}, by the paper's minimum of counts"
        yield Case(name, partial(by_minimum, texts))


def encoded_afresh(sets, metric, device):
    """Score with the model loaded, but none of its encodings kept."""
    metric.encoder._kept.clear()
    return matrices(sets, device, metric=metric, source="the source")


def on(model):
    """Return a function that gives the model on a device, and moves it there only once."""
    return functools.cache(lambda device: copy.deepcopy(model).to(device or "cpu"))


def pretrained(folder, tiny):
    sets, layer = lists(2, 4) if tiny else lists(4, 128), models.save_encoder(folder, tiny)
    for name, spec in {
        "embeddings": f"embedding:model={folder}",
        "BERTScore": f"bertscore:model={folder},layer={layer}",
        "COMET, a toy model": "comet:model=like-wmt22",
        "COMET-QE, a toy model": "comet-qe:model=like-kiwi",
    }.items():
        with contextlib.chdir(COMET):  # its checkpoints name their encoder by a relative path
            work = partial(encoded_afresh, sets, resolve_metric(spec))
            yield Case(f"{name}, {len(sets)} lists of {len(sets[0])}", work, SINGLE)


def gradients(forest, device):
    scores = training.edge_scores(forest).float().to(device or "cpu").requires_grad_()
    counts = training.expected_counts(forest, scores, fm.viterbi(forest).text.split())
    values = training.log_z(forest, scores), training.edge_posteriors(forest, scores), counts
    sum(value.square().sum() for value in values).backward()
    return [each.numpy(force=True) for each in (*values, scores.grad)]


def trained(tiny):
    torch.manual_seed(0)
    sets = lists(1, 4 if tiny else 512, 5 if tiny else 25)
    estimator = on(training.RiskEstimator(hidden=8 if tiny else 256, vocabulary=64))
    yield Case(
        "risk estimator", lambda device: matrices(sets, None, metric=estimator(device)), 0.02
    )
    policy = training.GaussianPolicy(width=64, alpha=1, beta=0)
    torch.nn.init.normal_(policy.actor[-1].weight)
    placed = on(policy)
    yield Case("policy", lambda device: placed(device).weights(np.eye(64)), SINGLE)
    yield Case("gradients of a lattice", partial(gradients, pinched_lattice(20)), SINGLE)


def searched(search, model, words, sources, device, **options):
    return [each.decision.gains for each in search(model(device), words, sources, **options)]


def rescored(model, words, sets, device):
    return [fm.rescore(fm.Candidates(each), (model(device), words)).scores for each in sets]


def searching(tiny):
    sources = [texts[0] for texts in lists(2 if tiny else 16, 1, 4 if tiny else 15)]
    limit = {"max_new_tokens": 4 if tiny else 16}
    for name, build in ("T5", models.encoder_decoder), ("GPT-2", models.causal):
        model, words = build(tiny)
        model = on(model)
        for rule in "beam", "mbr", "consensus", "later-stage", "sampling":
            options = {"rule": rule, **limit} | ({"samples": 8} if rule == "sampling" else {})
            work = partial(searched, fm.nmt.translate, model, words, sources, **options)
            yield Case(f"{name}, {rule}, {len(sources)} sentences", work, SINGLE, 0.85)
    sets = lists(2, 4, 4) if tiny else lists(2, 100)
    work = partial(rescored, model, words, sets)
    yield Case(f"GPT-2, rescoring 2 lists of {len(sets[0])}", work, 0.05)
    model, processor = models.whisper(tiny)
    clips = [(np.sin(np.arange(16_000) / pitch), 16_000) for pitch in range(2, 3 if tiny else 10)]
    work = partial(searched, fm.nmt.transcribe, on(model), processor, clips, **limit)
    yield Case(f"Whisper, {len(clips)} clips", work, SINGLE, 0.85)


def timed(work, device, tiny):
    """Return the result, and the least time of two to five runs, which end after two seconds."""
    times = []
    while len(times) < (1 if tiny else 2) or (not tiny and len(times) < 5 and sum(times) < 2):
        forget_tokenised()
        start = time.perf_counter()
        result = work(device)
        times.append(time.perf_counter() - start)
    return result, min(times)


def measured(case, device, tiny):
    """Return the times and the verdict."""
    (expected, cpu), (found, gpu) = (timed(case.work, each, tiny) for each in (None, device))
    agree = [
        np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=0, atol=case.tolerance)
        for one, other in zip(found, expected, strict=True)
    ]
    verdict = "ok" if np.mean(agree) >= case.share else "DIFFERS"
    count = "" if all(agree) else f" ({sum(agree)} agree of {len(agree)})"
    times = f"{1000 * cpu:,.1f}", f"{1000 * gpu:,.1f}", f"{cpu / gpu:.1f}x"
    return *(("", "", "") if tiny else times), verdict + count  # a single run is mostly warm-up


def rows(device, tiny=False):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(max_new_tokens|some texts are longer)")
        for cases in (
            counting(device, tiny),
            pretrained(folder, tiny),
            trained(tiny),
            searching(tiny),
        ):
            for case in cases:
                try:
                    yield case.name, *measured(case, device, tiny)
                except Exception:  # one path's failure should not hide the others' results
                    traceback.print_exc()
                    yield case.name, "", "", "", "FAILS"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="cuda, cuda:1 or mps; cpu tries it without a GPU")
    parser.add_argument("--tiny", action="store_true", help="check on tiny inputs and models")
    arguments, verdicts = parser.parse_args(), []
    try:
        device = find_device(arguments.device)
    except fm.InputError as error:
        parser.error(str(error))
    transformers.logging.disable_progress_bar()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    report(
        f"On {name}, with torch {torch.__version__} and {torch.get_num_threads()} CPU threads",
        ["Path", "CPU, ms", "Device, ms", "Speed-up", "Answers"],
        (verdicts.append(row[-1]) or row for row in rows(device, arguments.tiny)),
    )
    sys.exit(not all(verdict.startswith("ok") for verdict in verdicts))


if __name__ == "__main__":
    main()
