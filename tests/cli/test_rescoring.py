import json
import shutil
import tomllib
from pathlib import Path

import pytest

import forestmbr as fm
from tests.lm.models import arpa
from tests.nmt import tiny

DATA = Path(__file__).parents[2] / "data"
MODEL, DEV, GOLD = (DATA / "lm" / name for name in ("small.arpa", "dev.nbest", "dev.txt"))
TALK = DATA / "lattices" / "talk.slf"
FLAGS = "--rescore", MODEL, "--rescore-weight", 2, "--scale", 0.5, "--word-reward", 0.25


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    path = tmp_path_factory.mktemp("causal")
    for part in tiny.load("gpt2"):
        part.save_pretrained(path)
    return path


def records(result):
    assert result.exit_code == 0, result.stderr
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize(
    "command", ["decode --json", "decode --rule viterbi --json", "kbest", "stats", "ngrams", "draw"]
)
def test_the_flag_equals_rescoring_beforehand(cli, tmp_path, command):
    (lattice,) = fm.read(TALK)
    rescored = fm.rescore(lattice, MODEL, weight=2).scaled(0.5).with_word_reward(0.25)
    fm.write([rescored], saved := tmp_path / "talk.fmbr")
    found = cli(*command.split(), TALK, *FLAGS)
    assert found.exit_code == 0, found.stderr
    assert found.stdout != cli(*command.split(), TALK, *FLAGS[4:]).stdout
    assert found.stdout == cli(*command.split(), saved).stdout


def test_a_converted_lattice_keeps_the_feature(cli, tmp_path):
    cli("convert", TALK, *FLAGS, "-o", saved := tmp_path / "talk.forest")
    assert records(cli("kbest", saved, "--json")) == records(cli("kbest", TALK, *FLAGS, "--json"))


def test_feature_weights_may_name_the_model(cli, tmp_path):
    weights = tmp_path / "weights"
    for path, given in [
        (TALK, {"acoustic": 0.1, "rescore": 3}),
        (TALK, {"rescore": 3}),
        (DATA / "lattices" / "talk.plf", {"original": 0.5, "rescore": 3}),
    ]:
        weights.write_text("".join(f"{name} {weight}\n" for name, weight in given.items()))
        result = cli("kbest", path, "--rescore", MODEL, "--weights", weights, "--json")
        for each in records(result):
            wanted = sum(weight * each["features"].get(name, 0) for name, weight in given.items())
            assert each["score"] == pytest.approx(wanted)
        assert "weights" not in result.stderr
    assert "leave out --rescore-weight" in cli("kbest", TALK, *FLAGS, "--weights", weights).stderr


def test_subwords_are_joined_first(cli, tmp_path):
    pieces = fm.Candidates(["▁a ▁ni ce ▁day"], scores=[0], units="sentencepiece")
    fm.write([pieces.to_forest()], path := tmp_path / "pieces.forest")
    (score,) = fm.rescore(fm.Candidates(["a nice day"]), MODEL).scores
    flags = "--join", "words", "--json", *FLAGS
    (listed,) = records(cli("kbest", path, *flags))
    (decided,) = records(cli("decode", path, "--rule", "viterbi", *flags))
    assert listed["score"] == decided["gain"] == pytest.approx(score + 3 * 0.25)


@pytest.mark.parametrize("rule", ["viterbi", "consensus"])
def test_tune_finds_a_weight_that_decode_then_uses(tmp_path, rule):
    gold = GOLD.read_text().splitlines()
    lattices = [each.to_forest() for each in fm.read(DEV)]
    options = {"rule": rule, "rescore": MODEL, "jobs": 1}
    tuning = fm.training.tune(lattices, gold, evaluate="wer", folds=2, **options)
    assert tuning.score == 0 < tuning.comparison.results["viterbi"].score
    tuning.save(path := tmp_path / "settings.toml")
    stored = tomllib.loads(path.read_text())
    assert stored["rescore"] == str(MODEL)
    assert 0 < stored["rescore_weight"] < 1
    assert [each.text for each in fm.decode(lattices, settings=path, jobs=1)] == gold
    fixed = fm.training.tune(lattices, gold, folds=2, rescore_weight=9, **options)
    assert fixed.settings["rescore_weight"] == 9


def test_combined_lines_are_weighted_by_the_model(cli, tmp_path):
    files = [tmp_path / name for name in "abc"]
    for file, line in zip(files, ["an ice day", "an ice day", "a nice day"], strict=True):
        file.write_text(f"it is {line}\n" * 2)
    assert cli("combine", *files).stdout == files[0].read_text()
    assert cli("combine", *files, *FLAGS).stdout == files[2].read_text()
    tuning = "--references", files[2], "--folds", 2, "-o", tmp_path / "settings"
    cli("tune", "--combine", *files, "--system-weights", "1,1,1", "--rescore", MODEL, *tuning)
    again = cli("combine", *files, "--settings", tmp_path / "settings")
    assert (again.stdout, again.stderr) == (files[2].read_text(), "")


@pytest.mark.parametrize("command", ["decode", "kbest", f"tune --references {GOLD} --folds 2"])
def test_the_model_is_not_overwritten(cli, tmp_path, command):
    model = shutil.copy(MODEL, tmp_path)
    assert cli(*command.split(), DEV, "--rescore", model, "-o", model).exit_code
    assert Path(model).read_bytes() == MODEL.read_bytes()


def test_a_run_does_not_resume_with_another_model(cli, tmp_path):
    model, output = Path(shutil.copy(MODEL, tmp_path)), tmp_path / "out"
    (lists := tmp_path / "lists").write_text(DEV.read_text() + "4 ||| a ||| am=0 ||| nan\n")
    command = "decode", lists, "--rescore", model, "-o", output, "--resume", "-j", 1
    assert "NaN" in cli(*command).stderr
    model.write_text(MODEL.read_text().replace("-99", "-98"))
    assert "rescore was #" in cli(*command).stderr


def test_faults_of_the_model_and_its_flags_stop_a_run(cli, tmp_path):
    (model := tmp_path / "model").write_text(MODEL.read_text().replace("-99", "x"))
    result = cli("decode", DEV, "--rescore", model, "--skip-bad")
    assert result.exit_code
    assert f"{model}, line 7: 'x' is not a number" in result.stderr
    assert "needs --rescore MODEL" in cli("decode", DEV, "--rescore-weight", 2).stderr
    assert "takes no k" in cli("stats", DEV, "--rescore", MODEL, "--rescore-k", 2).stderr


def test_a_causal_model_is_said_to_be_approximate(cli, causal):
    flags = "--rescore", causal, "--rescore-k", 1, "--json"
    for inputs in [TALK], [DEV], [DEV, "--mix", DEV, "--rule", "fuse"]:
        for record in records(cli("decode", *inputs, *flags)):
            assert "rescoring" in record["approximations"]
    assert "rescoring is approximate" in cli("kbest", TALK, *flags).stderr


@pytest.mark.parametrize("rule", ["viterbi", "mbr", "consensus"])
def test_translate_rescores_the_lattice(cli, causal, tmp_path, rule):
    words = ["<s>", "</s>", *tiny.PIECES[4:]]
    (model := tmp_path / "lm").write_text(arpa({(w,): (-n / 2, 0) for n, w in enumerate(words)}))
    histories, choice = tmp_path / "histories", ("--rule", rule, "--json")
    search = "translate", "-", "--model", causal, "--max-new-tokens", 4, *choice
    (plain,) = records(cli(*search, stdin="a\n"))
    choice += ("-k", 100) * (rule == "consensus")
    flags = *choice, "--rescore", model, *FLAGS[2:]
    (found,) = records(cli(*search, *flags, "--save-histories", histories, stdin="a\n"))
    (decoded,) = records(
        cli("decode", histories, *flags, *("--metric", "chrf") * (rule == "consensus"))
    )
    assert found["gain"] == pytest.approx(decoded["gain"]) != plain["gain"]


def test_training_fits_the_weight(cli, tmp_path):
    flags = "--rescore", MODEL, "--references", GOLD, "--epochs", 3
    cli("train", "cobleu", DEV, *flags, "-o", weights := tmp_path / "weights")
    assert fm.read_weights(weights)["rescore"] > 0


@pytest.mark.parametrize("weighting", ["counts", "uniform"])
def test_a_weighting_that_ignores_the_model_gets_a_warning(cli, weighting):
    flags = "-n", 2, "--rescore", MODEL, "--weighting", weighting
    assert "--rescore does not weigh" in cli("decode", "-", *flags, stdin="a\nbeach\n").stderr
