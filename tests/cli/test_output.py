"""No output destroys anything, and no id or text breaks its format."""

import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import forestmbr as fm
from tests.corpus.corpora import COMMAND, write_lines

DATA = Path(__file__).parents[2] / "data"
SETTINGS = 'format = "forestmbr-settings"\nversion = 1\n'


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "weather.forest", "weather.weights", "lattices/talk.ark.txt", "lattices/words.txt":
        shutil.copy(DATA / name, ".")
    for name, lines in {"a": "xy", "b": "xz", "gold": "x", "scores": "01"}.items():
        write_lines(Path(name), lines)
    Path("s.toml").write_text(SETTINGS)
    Path("soft").symlink_to("a")
    Path("hard").hardlink_to("a")
    Path("folder").mkdir()
    shutil.copy("weather.forest", "folder")
    shutil.copy("a", "out.partial")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def records(*samples, **fields):
    return json.dumps({"samples": samples, **fields}) + "\n"


@pytest.mark.parametrize(
    "command",
    [
        "decode a -n 2 -o a",
        "decode a -n 2 -o soft",
        "decode soft -n 2 -o ./a",
        "decode a -n 2 -o hard",
        "decode a -n 2 -o missing/../a",
        "kbest a -n 2 -o missing/../a",
        "decode out.partial -n 2 -o out",
        "decode a -n 2 --logprobs scores -o scores",
        "decode a -n 2 --hypotheses b -o b",
        "decode a -n 2 --mix b -o b",
        "decode a -n 2 --source gold -o gold",
        "decode a -n 2 --references gold -o gold",
        "decode a -n 2 --settings s.toml -o s.toml",
        "decode weather.forest --weights weather.weights -o weather.weights",
        "decode talk.ark.txt --symbols words.txt -o words.txt",
        "decode folder -o folder/weather.forest",
        "combine a b -o b",
        "tune a -n 1 --references b --folds 2 -o b",
        "tune a -n 1 --logprobs scores --references b --folds 2 -o scores",
        "kbest weather.forest --weights weather.weights -o weather.weights",
        "stats a -n 2 --references gold -o gold",
        "ngrams a -n 2 --only b -o b",
        "convert weather.forest -o weather.forest",
        "convert folder -o folder/",
        "convert talk.ark.txt --symbols words.txt -o x.att --write-symbols words.txt",
        "convert weather.forest -o x.att --write-symbols x.att",
        "draw weather.forest --to dot -o weather.forest",
        "train cobleu folder --references gold --weights weather.weights -o weather.weights",
        "train policy a --references b --model folder -o b",
        "translate a --model folder --settings s.toml -o s.toml",
        "translate a --model folder -o folder/weather.forest",
        "translate a --model folder -o out --save-histories out.partial",
        "translate a --model folder -o out --save-histories out.resume",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, command):
    before, result = contents(), cli(*command.split())
    assert (result.exit_code, contents()) == (2, before)
    assert " is both " in result.stderr


def test_python_runs_refuse_it_too():
    with pytest.raises(fm.InputError, match="both an input"):
        fm.combine(["a", "b"]).write("hard")


@pytest.mark.parametrize(
    ("script", "status", "name", "expected"),
    [
        ("echo old >log; $F decode a -n 2 -o /dev/stdout >>log", 0, "log", "old\nx\n"),
        ("echo old >log; $F kbest gold -n 1 -o /dev/fd/3 3>>log", 0, "log", "old\n0 ||| x "),
        (
            "mkfifo pipe; cat pipe >log & $F decode a -n 2 -o pipe; wait; test -p pipe",
            0,
            "log",
            "x\n",
        ),
        ("$F decode - -n 2 -o a <a", 2, "a", "x\ny\n"),
        ("$F decode a -n 2 >>a", 2, "a", "x\ny\n"),
    ],
)
def test_the_shell_s_redirections(script, status, name, expected):
    environment = {**os.environ, "F": " ".join(COMMAND)}
    assert subprocess.run(["bash", "-c", script], env=environment).returncode == status
    assert Path(name).read_text().startswith(expected)
    assert Path("a").read_text() == "x\ny\n"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
@pytest.mark.parametrize("name", ["out.txt", "out.gz"])
@pytest.mark.parametrize("command", ["decode", "kbest"])
def test_a_file_keeps_its_mode_and_a_link_stays_one(cli, command, name, mode):
    Path(name).write_text("old")
    Path(name).chmod(mode)
    Path("link").symlink_to(name)
    assert cli(command, "a", "-n", 2, "-o", "link").exit_code == 0
    assert (stat.S_IMODE(Path(name).stat().st_mode), Path("link").is_symlink()) == (mode, True)
    assert Path(name).read_bytes() != b"old"


def test_json_has_no_nan_at_any_depth(cli):
    line = records("a", meta={"loss": float("nan"), "bounds": [0.5, [-float("inf")]]})
    found = json.loads(cli("decode", "-", "--json", stdin=line).stdout, parse_constant=pytest.fail)
    assert found["meta"] == {"loss": None, "bounds": [0.5, [None]]}


@pytest.mark.parametrize("command", ["decode --nbest 1", "kbest", "convert --to nbest"])
@pytest.mark.parametrize("bad", ["a\nb", "a\rb", "a ||| b"])
def test_an_id_or_text_cannot_add_a_line_or_field_to_an_nbest_list(cli, command, bad):
    name, *flags = command.split()
    for line in records("x", id=bad), records(bad):
        result = cli(name, "-", *flags, stdin=line)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_nor_can_the_id_of_a_skipped_sentence(cli):
    result = cli("decode", "-", "--nbest", 1, "--skip-bad", stdin=records("x", id="a\n|||b"))
    assert result.stdout == "a__b |||  ||| 0\n"


def test_tables_escape_ids_and_texts(cli):
    line = records("x\ty\nz", id="a b\tc\nd")
    header, row = cli("stats", "-", stdin=line).stdout.splitlines()
    assert len(header.split()) == len(row.split())
    assert {row.count("\t") for row in cli("ngrams", "-", stdin=line).stdout.splitlines()} == {2}


SPACED = " if ready:\n\tgo(1,  2) "


@pytest.mark.parametrize(
    "command",
    [
        "kbest in -k 1",
        "decode in --rule word-error",
        "decode in --rule linear",
        "decode in --rule viterbi",
        "decode in --mix in",
        "decode in --mix in --hypotheses in",
        "decode converted.forest",
    ],
)
def test_no_command_alters_a_text_s_spacing(cli, command):
    Path("in").write_text(records(SPACED, SPACED, "other"))
    cli("convert", "in", "-k", 2, "-o", "converted.forest")
    record = json.loads(cli(*command.split(), "--json").stdout)
    assert record["text"] == record.get("viterbi", SPACED) == SPACED


@pytest.mark.parametrize(
    ("command", "greedy"),
    [
        ("decode", "forestmbr.metrics.pairwise.expected_gains"),
        ("tune --references gold2 --folds 2 -o out", "forestmbr.metrics.pairwise.expected_gains"),
        ("kbest", "forestmbr.kbest"),
        ("stats", "forestmbr.inside_outside"),
    ],
)
def test_running_out_of_memory_names_the_sentence(cli, monkeypatch, command, greedy):
    monkeypatch.setattr(greedy, lambda *_, **__: bytearray(2**60))
    monkeypatch.setattr("forestmbr.decoding.lookahead.matrices", lambda *_: bytearray(2**60))
    write_lines(Path("gold2"), "xy")
    name, *flags = command.split()
    result = cli(name, "-", *flags, stdin=records("x", id="huge") + records("y"))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "sentence huge: out of memory" in result.stderr


def test_a_missing_folder_does_not_become_a_file(cli):
    assert (cli("kbest", "a", "-n", 2, "-o", "new/").exit_code, Path("new").exists()) == (2, False)
