"""torch equals the compiled code. ``--gpu`` runs the cases for a GPU."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.core.devices import WITH_64_BITS
from forestmbr.metrics import device as device_module
from forestmbr.metrics.device_matches import exact_type
from tests.metrics.strategies import BLEUS, CHRFS, TEXT_LISTS, random_texts

pytestmark = pytest.mark.filterwarnings("ignore:the texts are in a script")
PAD = -100


def assert_close(found, expected):
    single = torch.is_tensor(found) and found.dtype == torch.float32
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7 if single else 1e-12)


def unpadded(ids):
    return [[str(symbol) for symbol in row if symbol != PAD] for row in ids.tolist()]


def random_ids(*shape, seed):
    ids = torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(seed))
    return torch.where(ids == 0, PAD, ids * 700_000_000)


@given(
    st.lists(st.tuples(TEXT_LISTS, TEXT_LISTS), min_size=1, max_size=3),
    st.one_of(BLEUS, CHRFS, st.just(fm.BLEU(smooth_method="add-k-all"))),
    st.booleans(),
    st.sampled_from([1.0, 1e-6]),
)
def test_a_ragged_batch_equals_its_sentences(device, sentences, metric, same, memory):
    hypotheses, evidence = zip(*sentences, strict=True)
    evidence = hypotheses if same else evidence
    found = fm.pairwise(
        hypotheses, evidence, metric=metric, batch=True, device=device, device_memory=memory
    )
    for matrix, own, others in zip(found, hypotheses, evidence, strict=True):
        assert_close(matrix, fm.pairwise(own, others, metric=metric))


@pytest.mark.parametrize("memory", [1.0, 2e-5])
@pytest.mark.parametrize("same", [False, True])
def test_padded_tensors_stay_on_their_device(device, memory, same):
    own = random_ids(3, 37, 12, seed=1).to(device)
    others = own if same else random_ids(3, 21, 9, seed=2).to(device)
    options = {"pad_id": PAD, "device": device, "device_memory": memory}
    found = fm.pairwise(own, others, **options)
    dtype = torch.float64 if device in WITH_64_BITS else torch.float32
    assert (found.device.type, found.dtype) == (device, dtype)
    for sentence in range(3):
        expected = fm.pairwise(unpadded(own[sentence]), unpadded(others[sentence]))
        assert_close(found[sentence].cpu(), expected)
    assert_close(fm.pairwise(own[2], others[2], **options).cpu(), expected)
    assert_close(fm.pairwise(own, others, pad_id=PAD).cpu(), found.cpu())
    by_words = fm.pairwise(own, others, metric="wer", pad_id=PAD)
    assert (by_words.device.type, by_words.dtype) == (device, dtype)
    assert_close(by_words.cpu(), fm.pairwise(own.cpu(), others.cpu(), metric="wer", pad_id=PAD))
    decision = fm.mbr(others[2], hypotheses=own[2], **options)
    assert_close(decision.gains, expected.mean(axis=1))


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_the_sentences_of_a_batch_may_differ_in_form(device, metric):
    raw, tokens = ["a, b", "a , b"], [["a,", "b"], ["a", ",", "b"]]
    lists = [raw, raw[::-1], tokens, [[1, 2], [2]], [], raw]
    found = fm.pairwise(lists, metric=metric, batch=True, device=device)
    for matrix, texts in zip(found, lists, strict=True):
        assert_close(matrix, fm.pairwise(texts, metric=metric))


def test_code_points_as_ids_give_chrf(device):
    texts = ["abcabcabd", "abcabd", "b"]
    ids = torch.tensor([[ord(c) for c in text.ljust(9)] for text in texts], device=device)
    found = fm.pairwise(ids.int(), metric="chrf", pad_id=ord(" "), device=device)
    assert_close(found.cpu(), fm.pairwise(texts, metric="chrf"))


@pytest.mark.parametrize("metric", ["bleu", "chrf++"])
@pytest.mark.parametrize("memory", [1.0, 0.002])
def test_the_device_and_the_cpu_choose_alike(device, metric, memory):
    texts = random_texts(400, seed=3)
    candidates = fm.Candidates(texts, scores=np.sin(np.arange(400)))
    expected = fm.mbr(candidates, metric=metric)
    with torch.autocast(device, dtype=torch.bfloat16):
        found = fm.mbr(candidates, metric=metric, device=device, device_memory=memory)
    assert_close(found.gains, expected.gains)
    assert found.ranking.tolist() == expected.ranking.tolist()


@pytest.mark.parametrize("length", [257, 2048, 2051, 3001])
def test_counts_stay_exact_in_the_types_that_a_gpu_uses(device, length, monkeypatch):
    as_on_gpu = lambda longest, _: exact_type(longest, torch.device("cuda"))  # noqa: E731
    monkeypatch.setattr(device_module, "exact_type", as_on_gpu)
    texts = ["a " * length, "a " * (length - 1) + "b", "b a " * 9]
    with torch.autocast(device, dtype=torch.bfloat16):
        found = fm.pairwise(texts, device=device, device_memory=1e-4)
    assert_close(found, fm.pairwise(texts))


def test_sides_without_texts_or_symbols(device):
    assert fm.pairwise([], ["a"], device=device).shape == (0, 1)
    assert fm.pairwise(["a"], [], device=device).shape == (1, 0)
    assert fm.pairwise([], [], batch=True, device=device) == []
    assert fm.pairwise([""], device=device).tolist() == [[0]]
    ragged = fm.pairwise([[], ["a"]], [["a"], ["a"]], batch=True, device=device)
    assert [matrix.tolist() for matrix in ragged] == [[], [[1]]]


def peak_bytes(work, device):
    if device not in ("cpu", "cuda"):
        pytest.skip("torch records no peak of memory for this device")
    if device == "cuda":
        work()  # cuBLAS takes its workspace
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max()


@pytest.mark.parametrize("metric", ["bleu", "bleu:smooth_method=exp", "chrf", "chrf:char_order=20"])
def test_the_memory_budget_is_kept(device, metric):
    texts, gibibytes = random_texts(1500, seed=4), 0.02
    options = {"metric": metric, "device": device}
    whole = peak_bytes(lambda: fm.mbr(texts, **options), device)
    tiled = peak_bytes(lambda: fm.mbr(texts, device_memory=gibibytes, **options), device)
    assert tiled < gibibytes * 2**30 < whole


def test_one_long_list_does_not_pad_the_whole_batch(device):
    lists, gibibytes = [random_texts(500, seed=5), *[["a b", "a"]] * 40], 0.01
    options = {"batch": True, "device": device, "device_memory": gibibytes}
    assert peak_bytes(lambda: fm.pairwise(lists, **options), device) < gibibytes * 2**30


@pytest.mark.parametrize(
    ("own", "others"), [((9000, 1, 1), (9000, 1, 1)), ((1, 1, 1), (1, 60000, 1))]
)
def test_the_budget_covers_the_padding_of_thin_matrices(device, own, others):
    sides = [torch.ones(shape, dtype=torch.int64, device=device) for shape in (own, others)]
    gibibytes, beside = 0.01, 250 * others[1]  # one sentence's numbered n-grams
    options = {"metric": "chrf", "device": device, "device_memory": gibibytes}
    assert peak_bytes(lambda: fm.pairwise(*sides, **options), device) < gibibytes * 2**30 + beside


@pytest.mark.parametrize("form", [lambda tensor: tensor, list])
def test_numbers_may_be_a_models_tensors(device, form):
    values = torch.tensor([2.0, 0.5], dtype=torch.bfloat16, device=device, requires_grad=True)
    candidates = fm.Candidates(["a", "b"], scores=form(-values), counts=form(values))
    assert (candidates.scores.tolist(), candidates.counts.tolist()) == ([-2, -0.5], [2, 0.5])
    for metric in (
        lambda own, other: values["ab".index(other)],
        fm.batched(lambda own, others, source: form(values[None])),
    ):
        assert fm.pairwise(["a"], ["a", "b"], metric=metric).tolist() == [[2, 0.5]]


@pytest.mark.parametrize("jobs", [1, 2])
def test_commands_on_a_gpu_choose_as_without(cli, tmp_path, gpu, jobs):
    """Workers start after this process has used the GPU, which a fork would not survive."""
    if gpu == "standin" and jobs > 1:
        pytest.skip("workers have no stand-in device")
    paths = [tmp_path / f"{seed}.txt" for seed in range(4)]
    for seed, path in enumerate(paths):
        path.write_text("".join(f"w1 {text}\n" for text in random_texts(60, seed=seed)))
    for command in (["decode", paths[0], "-n", 10], ["combine", *paths]):
        found = cli(*command, "--device", gpu, "--jobs", jobs)
        assert (found.exit_code, found.stdout) == (0, cli(*command, "--jobs", 1).stdout)


def test_a_gpu_whose_driver_cannot_start_is_absent(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(fm.InputError, match="can use 0 GPUs"):
        fm.mbr(["a"], device="cuda")


@pytest.mark.parametrize("device", [None, "cpu"])
def test_the_shapes_of_batches_of_ids(device):
    ids = torch.ones((2, 3, 4), dtype=torch.int64)
    assert fm.pairwise(ids[:0], device=device).shape == (0, 3, 3)
    ragged = fm.pairwise(ids, [[[1]], [[1], [2]]], device=device)
    assert [matrix.shape for matrix in ragged] == [(3, 1), (3, 2)]
    with pytest.raises(fm.InputError, match=r"the shape \(texts, length\), not \(2, 3, 4\)"):
        fm.mbr(ids, device=device)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "the device cuda:99 is absent"),
        ({"device": "gpu"}, "'gpu' is not a device"),
        ({"device": "mps:1"}, "the device mps:1 is absent"),
        ({"device": "meta"}, "'meta' is not a device"),
        ({"device": "cpu", "metric": "wer"}, "only BLEU and chrF run on a device"),
        ({"device": "cpu", "device_memory": 0}, "device_memory must be a positive"),
    ],
)
@pytest.mark.parametrize("function", [fm.mbr, fm.pairwise])
def test_a_device_that_cannot_serve_is_an_error(function, options, message):
    with pytest.raises(fm.InputError, match=message):
        function(["a"], **options)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        (torch.tensor([[1, -100]]), {}, "name any padding with pad_id"),
        (torch.tensor([[2**31]]), {}, "from 0 to 2147483647"),
        (torch.tensor([[1.5]]), {}, "whole numbers"),
        (torch.tensor([[1.0]]).bfloat16(), {}, "whole numbers"),
        (torch.tensor([1, 2]), {}, "must have the shape"),
        (torch.tensor([[1, 2]]), {"evidence": torch.tensor([1, 2])}, "must have the shape"),
        (torch.tensor([[1, 2]]), {"batch": True}, "must have the shape"),
        (torch.tensor([[1]]), {"metric": "chrf++"}, "word_order must be 0"),
        (torch.tensor([[1]]), {"metric": "bleu:lowercase=true"}, "cannot be lowercased"),
    ],
)
def test_bad_ids(device, ids, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.pairwise(ids, device=device, **options)
