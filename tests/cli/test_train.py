import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import forestmbr as fm
from forestmbr.formats.weights import read_weights
from forestmbr.training import GaussianPolicy, RiskEstimator, loop
from tests.nmt import tiny

DATA = Path(__file__).parents[2] / "data"
LATTICE = DATA / "weather.forest"
COBLEU = "train", "cobleu", LATTICE, "--references", "gold", "-o", "out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gold").write_bytes(b"\xef\xbb\xbfthe weather is find a day\r\n")


def files():
    return {path.name for path in Path().iterdir()}


def test_cobleu_writes_weights_that_decode_takes(cli):
    Path("start").write_text("acoustic 2\nlm 2\nunseen 3\n")
    result = cli(*COBLEU, "--weights", "start", "--scale", 0.5, "--learning-rate", 0.05)
    assert result.stdout.startswith("-log CoBLEU: ")
    assert files() == {"gold", "start", "out", "out.png"}
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert read_weights("out")["unseen"] == 1.5
    assert cli("decode", LATTICE, "--weights", "start").stdout == "the weather is fine today\n"
    assert cli("decode", LATTICE, "--weights", "out").stdout == "the weather is find a day\n"


def test_the_same_command_resumes(cli, monkeypatch):
    cli(*COBLEU[:-1], "whole", "--epochs", 6, "--plot", "loss.svg")
    step, steps = torch.optim.Adam.step, []

    def interrupted(adam):
        steps.append(step(adam))
        if len(steps) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(torch.optim.Adam, "step", interrupted)
    assert cli(*COBLEU, "--epochs", 6).exit_code == 1
    assert files() == {"gold", "whole", "loss.svg", "out.checkpoint"}
    assert cli(*COBLEU, "--epochs", 6).exit_code == 0
    assert len(steps) == 7
    assert Path("out").read_text() == Path("whole").read_text()


def test_an_estimator_is_a_metric_on_the_command_line(cli):
    cli("train", "estimator", LATTICE, "-o", "lstm", "--hidden", 4, "--epochs", 2)
    forest, estimator = next(fm.read(LATTICE)), RiskEstimator.load("lstm")
    decode = "decode", LATTICE, "--rule", "mbr", "--json"
    record = json.loads(cli(*decode, "--metric", "estimator:lstm").stdout)
    assert record["gain"] == pytest.approx(fm.mbr(forest, metric=estimator).gain)
    record = json.loads(cli(*decode, "--shortlist", "estimator:lstm:1").stdout)
    assert record["text"] == fm.mbr(forest, metric=estimator).text
    assert fm.mbr(forest, metric="estimator:lstm").gain == fm.mbr(forest, metric=estimator).gain
    assert fm.mbr(forest, shortlist="estimator:lstm:1").text == record["text"]
    assert "is both" in cli(*decode, "--metric", "estimator:lstm", "-o", "lstm").stderr
    assert cli("combine", "gold", "gold", "--metric", "estimator:lstm").stdout.startswith("the")
    assert "gold: not a forestmbr checkpoint" in cli(*decode, "--metric", "estimator:gold").stderr


@pytest.mark.parametrize("family", ["marian", "gpt2"])
def test_translate_takes_a_trained_policy(cli, family, device):
    for part in tiny.load(family):
        part.save_pretrained("model")
    Path("text").write_text("\n".join([*tiny.SOURCES, "", ""]))
    shared = "text", "--model", "model", "--max-new-tokens", 5, "--beam", 2, "--device", device
    trained = cli("train", "policy", *shared, "--references", "text", "-o", "policy", "--alpha", 7)
    assert trained.exit_code == 0, trained.stderr
    assert GaussianPolicy.load("policy").config["alpha"] == 7

    # Far enough from the defaults to change what the later stage extends.
    GaussianPolicy(width=16, alpha=-50, beta=-5).save("policy")
    later = "translate", *shared, "--rule", "later-stage", "--nbest", 50
    chosen = cli(*later, "--policy", "policy").stdout
    assert chosen == cli(*later, "--alpha", -50, "--beta", -5).stdout != cli(*later).stdout
    assert cli(*later, "--policy", "policy", "--beta", 1).exit_code == 2
    assert cli("translate", *shared, "--rule", "mbr", "--policy", "policy").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--word-reward", 1], "leave out --word-reward"),
        (["--plot", "loss.txt"], "must end in .png"),
        (["--checkpoint", "out"], "both the result and the checkpoint"),
        (["--checkpoint", "gold"], "gold is both an input and an output"),
        (["--checkpoint", "state.gz"], "cannot be compressed"),
        (["-o", "absent/out"], "folder does not exist"),
        (["-o", "-"], "name a file"),
        (["--epochs", 0], "epochs must be"),
        ([LATTICE], "--references has 1 sentences, but the input has more"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, arguments, message):
    result = cli(*(COBLEU[:-2] if "-o" in arguments else COBLEU), *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert files() == {"gold"}


def test_without_torch_the_message_names_the_extra():
    program = "import sys; sys.modules['torch'] = None; import forestmbr.__main__"
    command = [sys.executable, "-c", program, *map(str, COBLEU)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert 'pip install ".[train]"' in result.stderr


@pytest.mark.parametrize("module", ["matplotlib", "safetensors", "torch", "transformers"])
def test_the_policy_asks_for_both_of_its_extras_at_once(cli, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    result = cli("train", "policy", "gold", "--references", "gold", "--model", "m", "-o", "out")
    assert result.exit_code == 2
    assert 'pip install ".[train,transformers]"' in result.stderr


def test_a_file_that_is_no_checkpoint_is_left_alone(cli):
    Path("notes").write_text("mine")
    assert "notes: not a forestmbr checkpoint" in cli(*COBLEU, "--checkpoint", "notes").stderr
    assert Path("notes").read_text() == "mine"
