"""A rule that is declared once serves every command, with no other change."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROGRAM = """
import json, sys
from typing import Annotated
import numpy as np
from forestmbr.core.options import Option
from forestmbr.decoding.declaration import rule
from forestmbr.decoding.problem import pose

@rule("length")
def length(evidence, *, words: Annotated[int, Option("The ideal.", least=1, grid=(1, 2, 3))] = 1):
    problem = pose(evidence, None, k=10)
    return problem.decide("length", -np.abs([len(t) - words for t in problem.listed.tokens]))

from click.testing import CliRunner
from forestmbr.cli.main import main

results = [CliRunner().invoke(main, command.split()) for command in sys.argv[1:]]
print(json.dumps([result.output for result in results]))
"""
TEXTS = "a", "a b", "a b c"
CASES = {
    "decode flat -n 3 --rule length": "a\n" * 5,
    "decode flat -n 3 --rule length --words 2": "a b\n" * 5,
    "combine 0 1 2 --rule length --words 2": "a b\n" * 5,
    "tune flat -n 3 --rule length --references 2 --evaluate chrf -o s.toml": "words:3",
    "tune --combine 0 1 2 --rule length --references 1 --evaluate chrf -o c.toml": "words:2",
    "decode flat -n 3 --settings s.toml": "a b c\n" * 5,
    "combine 0 1 2 --settings s.toml --words 1": "a\n" * 5,
    "decode flat -n 3 --settings s.toml --references 2": "rule:length|words:3|",
    "decode flat -n 3 --rule length --words 0": "words must be a whole number of at least 1",
    "decode flat -n 3 --settings bad.toml": "bad.toml: words: words must be a whole number",
    "decode flat -n 3 --words 2": "has no option words; it belongs to length",
    "decode --help": "The rule length:\n  --words INTEGER  The ideal.  [default: 1]",
    "translate --help": "The rule length:",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("declared")
    for number, text in enumerate(TEXTS):
        (path / str(number)).write_text(f"{text}\n" * 5)
    (path / "flat").write_text("".join(f"{text}\n" for text in TEXTS) * 5)
    header = 'format = "forestmbr-settings"\nversion = 1\nrule = "length"\n'
    (path / "bad.toml").write_text(f"{header}words = 0")
    return path


@pytest.fixture(scope="module")
def printed(folder):
    command = [sys.executable, "-c", PROGRAM, *CASES]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(CASES, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize("command", CASES)
def test_a_new_rule(printed, command):
    assert CASES[command] in printed[command]


@pytest.mark.usefixtures("printed")
def test_tune_saves_the_new_option(folder):
    assert tomllib.loads(Path(folder, "s.toml").read_text())["words"] == 3
