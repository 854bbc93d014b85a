"""The stand-in device catches the mistakes that it is there for, planted in the library."""

import pytest
import torch

import forestmbr as fm
from benchmarks import device as benchmark
from forestmbr.core import devices
from forestmbr.metrics import device as risk_matrices
from forestmbr.metrics import device_matches

TEXTS = ["a b c", "a b", "c a b"]


def test_it_catches_a_tensor_left_on_the_host(stand_in, gpu, monkeypatch):
    assert fm.mbr(TEXTS, device=gpu).text == fm.mbr(TEXTS).text

    def half_moved(self, device):
        return self._replace(owners=self.owners.cpu(), columns=self.columns.to(device))

    monkeypatch.setattr(device_matches.Incidence, "to", half_moved)
    with pytest.raises(RuntimeError, match="two devices"):
        fm.mbr(TEXTS, device=gpu)


def test_it_catches_float64(stand_in, gpu, monkeypatch):
    monkeypatch.setattr(stand_in, "has_float64", False)
    monkeypatch.setattr(risk_matrices, "for_64_bits", lambda device: device)
    with pytest.raises(TypeError, match="no float64"):
        fm.mbr(TEXTS, device=gpu)


def test_it_catches_numpy_without_a_copy(stand_in, gpu):
    with pytest.raises(TypeError, match="copied to the host"):
        torch.ones(2, device=gpu).numpy()


def test_a_batch_takes_as_many_transfers_as_one_list(stand_in, gpu):
    counts = []
    for size in 1, 40:
        stand_in.transfers.clear()
        fm.pairwise([TEXTS] * size, batch=True, device=gpu)
        counts.append(dict(stand_in.transfers))
    assert counts[0] == counts[1]
    assert min(counts[0]["to device"], counts[0]["to host"]) > 0


def test_counts_too_large_for_float32_are_refused_without_float64(stand_in, gpu, monkeypatch):
    monkeypatch.setattr(devices, "WITH_64_BITS", {"cpu"})
    with pytest.raises(fm.InputError, match="at most 16,777,216 symbols"):
        device_matches.exact_type(2**24 + 1, torch.device(gpu))


def test_the_benchmark_finds_every_path_in_agreement(gpu):
    rows = list(benchmark.rows(torch.device(gpu), tiny=True))
    assert len(rows) > 25
    assert [row for row in rows if row[-1] != "ok"] == []


def test_the_benchmark_reports_a_wrong_answer(gpu):
    case = benchmark.Case("planted", lambda device: [0.0, 1e-6 if device else 0.0])
    assert benchmark.measured(case, gpu, tiny=True)[-1] == "DIFFERS (1 agree of 2)"
