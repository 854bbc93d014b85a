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
    result = cli("translate", "-", "--model", folder, *arguments, stdin="a\n" + "a " * 70)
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
