"""COMET against the scores that its own code gave, on tiny random checkpoints that it wrote.

make_comet_answers.py made them.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import forestmbr as fm
from forestmbr.core.texts import as_texts
from forestmbr.metrics.catalog import resolve_metric

FOLDER = Path(__file__).parent / "comet"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
SOURCE, TEXTS = ANSWERS["source"], ANSWERS["texts"]
SCORES = {name: np.reshape(each, (len(TEXTS), -1)) for name, each in ANSWERS["scores"].items()}
COMET, KIWI = "comet:model=like-wmt22", "comet-qe:model=like-kiwi"

pytestmark = pytest.mark.filterwarnings("ignore:some texts are longer")


@pytest.fixture(autouse=True)
def beside_the_encoder(monkeypatch):
    monkeypatch.chdir(FOLDER)  # the checkpoints name it by a relative path


@pytest.mark.parametrize("model", ["like-wmt22", "like-wmt20", "one-layer"])
@pytest.mark.parametrize("memory", [1.0, 0.01])
def test_comet_equals_its_package(model, memory, device):
    options = {"source": SOURCE, "device": device, "device_memory": memory}
    matrix = fm.pairwise(TEXTS, metric=f"comet:model={model}", **options)
    assert matrix == pytest.approx(SCORES[model], abs=2e-6)


@pytest.mark.parametrize("model", ["like-kiwi", "like-kiwi-xl", "like-wmt20-qe"])
def test_quality_estimates_equal_its_package(model, device):
    decision = fm.mbr(TEXTS, metric=f"comet-qe:model={model}", source=SOURCE, device=device)
    assert decision.gains == pytest.approx(SCORES[model][:, 0], abs=2e-6)


def test_a_list_of_pairs_scores_as_in_the_matrix():
    rows, columns = np.array([2, 0, 2, 1]), np.array([4, 0, 1, 3])
    score = resolve_metric(COMET).pair_scorer(as_texts(TEXTS[:3]), as_texts(TEXTS[1:]), SOURCE)
    assert score(rows, columns) == pytest.approx(SCORES["like-wmt22"][rows, columns + 1], abs=2e-6)


def test_quality_filters_the_texts_for_comet(cli):
    best = np.argsort(-SCORES["like-kiwi"][:, 0])[:3]
    gains = SCORES["like-wmt22"][np.ix_(best, best)].mean(axis=1)
    record = json.dumps({"source": SOURCE, "samples": TEXTS})
    flags = ["--metric", COMET, "--filter", f"{KIWI}:3", "--json"]
    found = json.loads(cli("decode", "-", *flags, stdin=record).stdout)
    assert found["index"] == best[gains.argmax()]
    assert found["gain"] == pytest.approx(gains.max(), abs=2e-6)


def test_quality_is_a_term_of_a_sum(device):
    metric = f"0.5*chrf+{COMET}+0.25*{KIWI}"
    matrix = 0.5 * fm.pairwise(TEXTS, metric="chrf") + SCORES["like-wmt22"]
    matrix += 0.25 * SCORES["like-kiwi"]
    lists = [fm.Candidates(TEXTS, source=SOURCE)] * 2
    for decision in fm.decode(lists, metric=metric, device=device):
        assert decision.gains == pytest.approx(matrix.mean(axis=1), abs=4e-6)
    score = resolve_metric(metric).pair_scorer(as_texts(TEXTS), as_texts(TEXTS), SOURCE)
    assert score(np.array([1, 4]), np.array([2, 0])) == pytest.approx(
        matrix[[1, 4], [2, 0]], abs=4e-6
    )
    with pytest.raises(fm.InputError, match="needs the source"):
        fm.mbr(TEXTS, metric=metric)
    with pytest.raises(fm.InputError, match="run on a device"):
        fm.mbr(TEXTS, metric="chrf+wer", device=device)


@pytest.mark.parametrize("flag", ["--metric", "--shortlist", "--filter"])
def test_a_missing_source_is_named_before_any_model_is_loaded(cli, flag):
    metric = "comet-qe:model=./absent" + ("" if flag == "--metric" else ":4")
    result = cli("decode", "-", flag, metric, stdin='{"samples": ["a", "b"]}\n' * 2)
    assert result.exit_code == 2
    assert "needs the source text: give --source" in result.stderr


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("comet:model=like-kiwi", "write comet-qe:model=like-kiwi"),
        ("comet-qe:model=like-wmt22", "write comet:model=like-wmt22"),
        ("comet:model=./absent", "no such model folder"),
        ("comet:model=encoder", "encoder: cannot load the metric's model"),
    ],
)
def test_a_wrong_model_stops_even_a_run_that_skips_bad_sentences(metric, message):
    lists = [fm.Candidates(TEXTS, source=SOURCE)] * 3
    with pytest.raises(fm.InputError, match=message):
        next(iter(fm.decode(lists, metric=metric, skip_bad=True)))


@pytest.fixture
def checkpoint(tmp_path):
    shutil.copytree("like-wmt22", tmp_path / "model")
    return tmp_path / "model" / "checkpoints" / "model.ckpt"


def test_a_checkpoint_cannot_run_code(checkpoint, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(torch.load(checkpoint, weights_only=True) | {"extra": MakesFolder()}, checkpoint)
    with pytest.raises(fm.InputError, match="holds more than tensors"):
        fm.mbr(TEXTS, metric=f"comet:model={checkpoint}", source=SOURCE)
    assert not (tmp_path / "made").exists()


def test_a_changed_checkpoint_is_read_again_and_must_be_whole(checkpoint):
    metric = f"comet:model={checkpoint}"
    matrix = fm.pairwise(TEXTS, metric=metric, source=SOURCE)
    assert matrix == pytest.approx(SCORES["like-wmt22"], abs=2e-6)
    stored = torch.load(checkpoint, weights_only=True)
    del stored["state_dict"]["encoder.model.encoder.layer.1.output.dense.bias"]
    torch.save(stored, checkpoint)
    with pytest.raises(fm.InputError, match="lacks the weights"):
        fm.pairwise(TEXTS, metric=metric, source=SOURCE)
