import json
import subprocess
import sys

import pytest
import torch

import forestmbr as fm
from tests.nmt import tiny


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    for part in tiny.load("marian"):
        part.save_pretrained(path)
    return path


def test_t5_small_translates_and_its_histories_decode_without_torch(cli, tmp_path):
    source, histories, lattices = (tmp_path / n for n in ("in.en", "h.jsonl.gz", "l.forest"))
    source.write_bytes(b"\xef\xbb\xbfThe house is very small.\r\n\r\nThank you.")
    result = cli(
        *("translate", source, "--model", "google-t5/t5-small", "--rule", "later-stage"),
        *("--prefix", "translate English to German: "),
        *("--save-histories", histories, "--save-lattices", lattices),
    )
    assert result.stdout.split("\n")[:2] == ["Das Haus ist sehr klein.", ""]
    assert "Dank" in result.stdout.split("\n")[2]
    without_torch = "import sys; sys.modules['torch'] = None; import forestmbr.__main__"
    command = [sys.executable, "-c", without_torch, "decode", histories]
    decoded = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    assert decoded == cli("decode", lattices).stdout
    assert decoded.startswith("Das Haus ist sehr klein.\n\n")


def test_lines_come_out_in_order_as_json(cli, folder):
    lines = [*tiny.SOURCES[::-1], ""]
    arguments = "translate", "-", "--model", folder, "--max-new-tokens", 5, "--batch-size", 2
    records = cli(*arguments, "--json", stdin="\n".join(lines) + "\n").stdout.splitlines()
    assert [json.loads(record)["source"] for record in records] == lines
    assert [json.loads(record)["id"] for record in records] == list("0123")


def test_samples_are_saved_as_lattices(cli, folder, tmp_path):
    arguments = "translate", "-", "--model", folder, "--max-new-tokens", 5, "--rule", "sampling"
    text = cli(*arguments, "--save-lattices", tmp_path / "s.forest", stdin="a b").stdout
    (saved,) = fm.read(tmp_path / "s.forest")
    assert " ".join(text.split()) in {path.text for path in fm.kbest(saved)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "standard input, line 2: the input has 70 tokens"),
        (("--device", "abacus"), "the device 'abacus' cannot be used"),
        (("--model", "/no/such/folder"), "cannot load a text model"),
        (("--save-lattices", "out.unknown"), ".forest or .fmbr"),
        (("--save-lattices", "out.att"), ".forest or .fmbr"),
        (("--save-lattices", "out.nbest.gz"), ".forest or .fmbr"),
        (("--save-histories", "no/such/h.jsonl"), "its folder does not exist"),
        (("--samples", 3), "belongs to sampling"),
    ],
)
def test_bad_input_gets_one_line(cli, folder, arguments, message):
    model = () if "--model" in arguments else ("--model", folder)
    result = cli("translate", "-", *model, *arguments, stdin="a\n" + "a " * 70)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("family", ["t5", "marian", "gpt2"])
def test_an_incomplete_model_folder_gets_one_line(cli, tmp_path, family):
    def complaint():
        result = cli("translate", "-", "--model", tmp_path, "--max-new-tokens", 2, stdin="a")
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        return result.stderr

    model, tokenizer = tiny.load(family)
    model.save_pretrained(tmp_path)
    assert str(tmp_path) in complaint()
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert "cannot load a text model" in complaint()


@pytest.mark.parametrize(
    "flags",
    [
        ("-o", "in.forest"),
        ("--save-histories", "./in.forest"),
        ("--save-lattices", "in.forest"),
        ("--save-lattices", "x.forest", "-o", "x.forest"),
        ("--save-lattices", "x.forest", "--save-histories", "x.forest"),
        ("--save-lattices", "-"),
    ],
)
def test_no_file_is_written_over_another_of_the_run(cli, folder, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.forest").write_text("a b\n")
    result = cli("translate", "in.forest", "--model", folder, "--max-new-tokens", 3, *flags)
    assert result.exit_code == 2
    assert "is both" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"in.forest": "a b\n"}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_utf16_is_named_as_not_utf8(cli, folder, ending):
    result = cli("translate", "-", "--model", folder, stdin=f"a{ending}b{ending}".encode("utf-16"))
    assert "line 1: this is not UTF-8 text" in result.stderr


def test_a_half_precision_checkpoint_runs_in_float32_unless_asked(cli, tmp_path):
    model, tokenizer = tiny.load("llama", dtype=torch.bfloat16)
    for part in model, tokenizer:
        part.save_pretrained(tmp_path)

    def gains(*flags):
        flags += "--model", tmp_path, "--max-new-tokens", 6, "--rule", "beam", "--nbest", 3
        lines = cli("translate", "-", *flags, stdin="\n".join(tiny.SOURCES)).stdout.splitlines()
        return [float(line.rpartition("|||")[2]) for line in lines]

    assert len(gains()) == 9
    assert gains() == gains("--dtype", "float32") != gains("--dtype", "bfloat16")
    assert gains() == pytest.approx(gains("--batch-size", 1), abs=1e-4)


@pytest.fixture(scope="module")
def stored(folder):
    """The arguments that translate a few lines, their beam histories, and references."""
    source, histories, gold = (folder.parent / name for name in ("in", "histories", "gold"))
    source.write_text("\n".join(tiny.SOURCES))
    gold.write_text("a b\n" * len(tiny.SOURCES))
    run = fm.translate_file(folder, None, source, max_new_tokens=6, save_histories=histories)
    with pytest.warns(fm.InputWarning, match="max_new_tokens"):
        run.write(folder.parent / "out")
    return ("translate", source, "--model", folder, "--max-new-tokens", 6), histories, gold


@pytest.mark.parametrize(
    "flags",
    [
        "--rule viterbi",
        "--rule fuse -k 5",
        "--rule mbr -k 10",
        "--rule mbr --samples 5 --shortlist chrf:2",
        "--rule consensus --search forest -k 2",
        "--rule linear --order 2",
        "--rule variational --search kbest -k 5",
        "--rule word-error --join words",
    ],
)
def test_tuned_settings_translate_as_they_decode(cli, stored, tmp_path, flags):
    (translating, histories, gold), settings = stored, tmp_path / "s.toml"
    cli("tune", histories, *flags.split(), "--references", gold, "--folds", 2, "-o", settings)
    found = cli(*translating, "--settings", settings, "--nbest", 3)
    expected = cli("decode", histories, "--settings", settings, "--nbest", 3)
    assert (found.exit_code, found.stdout) == (0, expected.stdout)


def test_settings_that_were_tuned_on_other_files_are_taken_too(cli, stored, tmp_path):
    lists, settings = "".join(f"{n} ||| a ||| f= 1 ||| -1\n" for n in range(3)), tmp_path / "s"
    flags = "--rule", "consensus", "--weighting", "average", "--kind", "distinct", "--folds", 2
    cli("tune", "-", *flags, "--references", stored[2], "-o", settings, stdin=lists)
    result = cli(*stored[0], "--settings", settings)
    assert (result.exit_code, result.stdout.count("\n")) == (0, 3)
    assert "the setting kind is not used" in result.stderr


def test_each_worker_loads_the_model_once_and_the_output_is_the_same(cli, folder, tmp_path):
    (source := tmp_path / "in").write_text("\n".join([*tiny.SOURCES, "", "a " * 70] * 6))
    arguments = "translate", source, "--model", folder, "--max-new-tokens", 4, "--batch-size", 2
    arguments += "--skip-bad", "--json"
    noting = """
import os, forestmbr.corpus.translate as translate
def load(*arguments, real=translate.load):
    os.write(2, b"loaded by %d\\n" % os.getpid())
    return real(*arguments)
translate.load = load
import forestmbr.__main__
"""
    command = [sys.executable, "-c", noting, *map(str, arguments), "--jobs", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    loads = [line for line in done.stderr.splitlines() if line.startswith("loaded by")]
    assert len(loads) == len(set(loads)) == 2
    assert done.stdout == cli(*arguments).stdout
    assert done.stdout.count("\n") == 30


def test_running_out_of_memory_names_a_line(cli, stored, monkeypatch):
    monkeypatch.setattr(fm.nmt.TransformersModel, "search", lambda *_, **__: torch.empty(2**60))
    result = cli(*stored[0])
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "the batch of line 3: out of memory" in result.stderr


def test_samples_vote_on_their_answers(cli, folder):
    arguments = "translate", "-", "--model", folder, "--rule", "sampling", "--samples", 8
    flags = "--max-new-tokens", 3, "--extract", "^.", "--json", "--nbest", 8, "--diversity", 0.3
    record = json.loads(cli(*arguments, *flags, stdin=tiny.SOURCES[0] + "\n").stdout)
    votes = record["votes"]
    assert record["answer"] == record["text"][0]
    assert record["gain"] == pytest.approx(max(votes.values()) / sum(votes.values()))
    assert sorted(entry["text"][0] for entry in record["nbest"]) == sorted(votes)
