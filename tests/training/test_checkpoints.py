import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import forestmbr as fm
from forestmbr.metrics.neural.checkpoints import FORMAT
from forestmbr.training import GaussianPolicy, RiskEstimator, loop, train_cobleu, train_estimator
from tests.training import forks

STORED = Path(__file__).parent / "stored"
LISTS = [["a b c", "a c", "b"], ["a", "b a"], ["d e f g", "d e g", "e f"]]


def cobleu(**options):
    lattice = next(fm.read(Path(__file__).parents[2] / "data" / "weather.forest"))
    references = ["the weather is fine today", "the weather was fine", "a weather is find a day"]
    return train_cobleu([lattice] * 3, references, **{"batch_size": 2} | options)


def estimator(lists=LISTS, **options):
    return train_estimator(lists, **{"hidden": 3, "vocabulary": 5, "batch_size": 2} | options)


def policy(**options):
    return forks.trained(4, **{"batch_size": 2} | options)


def assert_same(model, other):
    assert model.losses == other.losses
    torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("train", [cobleu, estimator, policy])
@pytest.mark.parametrize("done", [0, 3])
def test_an_interrupted_run_resumes_to_the_same_result(train, done, tmp_path, monkeypatch):
    whole, step, steps = train(epochs=3), torch.optim.Adam.step, []

    def interrupted(adam):
        steps.append(step(adam))
        if len(steps) == done + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(torch.optim.Adam, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(epochs=3, checkpoint=tmp_path / "state")
    assert_same(train(epochs=3, checkpoint=tmp_path / "state"), whole)
    assert len(steps) == 6 + 1  # only the interrupted step is repeated
    assert_same(type(whole).load(tmp_path / "state"), whole)


@pytest.mark.parametrize("train", [cobleu, estimator, policy])
def test_only_the_seed_is_random(train):
    state = torch.get_rng_state()
    first = train(epochs=2)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert_same(train(epochs=2), first)
    assert train(epochs=2, seed=1).losses != first.losses


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"hidden": 4}, "hidden 3, not 4"),
        ({"learning_rate": 0.5}, "learning_rate"),
        ({"lists": LISTS[::-1]}, "other data"),
        ({"metric": "bleu:max_ngram_order=2"}, "other data"),
        ({"epochs": 1}, "past epoch 1"),
    ],
)
def test_another_run_leaves_a_checkpoint_alone(options, message, tmp_path):
    estimator(epochs=2, checkpoint=tmp_path / "state")
    before = (tmp_path / "state").read_bytes()
    with pytest.raises(fm.InputError, match=message):
        estimator(**{"epochs": 3} | options, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == before


def test_version_1_still_loads_and_resumes(tmp_path):
    expected = json.loads((STORED / "version1.json").read_bytes())
    metric = RiskEstimator.load(STORED / "version1-estimator.safetensors")
    np.testing.assert_allclose(
        fm.pairwise(LISTS[0], metric=metric), expected["estimator"], atol=1e-6
    )
    chooser = GaussianPolicy.load(STORED / "version1-policy.safetensors")
    np.testing.assert_allclose(chooser.weights(5 + np.eye(2, 8)), expected["policy"], atol=1e-5)
    (tmp_path / "state").write_bytes((STORED / "version1-cobleu.safetensors").read_bytes())
    resumed = cobleu(epochs=4, learning_rate=0.1, l2=0.0, checkpoint=tmp_path / "state")
    assert resumed.weights == pytest.approx(expected["cobleu"])


def rewritten(path, *, tensors=(), **header):
    with safetensors.safe_open(STORED / "version1-estimator.safetensors", "pt") as file:
        metadata = {FORMAT: json.dumps(json.loads(file.metadata()[FORMAT]) | header)}
    stored = safetensors.torch.load_file(STORED / "version1-estimator.safetensors")
    safetensors.torch.save_file(stored | dict(tensors), path, metadata)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_bytes(b""), "not a forestmbr checkpoint"),
        (lambda path: torch.save({}, path), "not a forestmbr checkpoint"),
        (lambda path: safetensors.torch.save_file({}, path), "not a forestmbr checkpoint"),
        (lambda path: rewritten(path) or path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: rewritten(path, version=2), "version 2"),
        (lambda path: rewritten(path, kind="policy"), "kind policy, not estimator"),
        (lambda path: rewritten(path, model={"hidden": 4000, "vocabulary": 5}), "damaged"),
        (lambda path: rewritten(path, model={"width": 3}), "damaged"),
        (lambda path: rewritten(path, tensors={"model.x": torch.ones(1)}), "damaged"),
        (lambda path: rewritten(path, tensors={"model.b": torch.tensor(np.nan)}), "not finite"),
    ],
)
def test_a_bad_file_gets_one_line(write, message, tmp_path):
    write(tmp_path / "model")
    with pytest.raises(fm.InputError, match=f"model: .*{message}") as caught:
        RiskEstimator.load(tmp_path / "model")
    assert "\n" not in str(caught.value)


def test_a_saved_model_is_not_a_run(tmp_path):
    model = estimator(epochs=1)
    model.save(tmp_path / "model")
    assert_same(RiskEstimator.load(tmp_path / "model"), model)
    with pytest.raises(fm.InputError, match="no run to resume"):
        estimator(epochs=1, checkpoint=tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("adam.v.exp_avg", torch.ones(7)),
        ("adam.v.exp_avg", torch.ones(3, dtype=torch.int64)),
        ("adam.v.step", None),
        ("losses", torch.tensor(1.0)),
        ("losses", torch.ones(2, 2)),
        ("losses", torch.ones(2).to(torch.float8_e4m3fn)),
    ],
)
def test_a_damaged_run_is_not_resumed(name, tensor, tmp_path):
    estimator(epochs=1, checkpoint=tmp_path / "whole")
    with safetensors.safe_open(tmp_path / "whole", "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load_file(tmp_path / "whole") | {name: tensor}
    kept = {key: value for key, value in tensors.items() if value is not None}
    safetensors.torch.save_file(kept, tmp_path / "state", metadata)
    with pytest.raises(fm.InputError, match=r"state: .*checkpoint"):
        estimator(epochs=2, checkpoint=tmp_path / "state")
