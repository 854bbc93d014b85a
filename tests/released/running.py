"""Running a case, and describing all that it did as lines of text."""

import contextlib
import gzip
import json
import re
import shlex
import shutil
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import forestmbr as fm
from forestmbr.cli.main import main
from tests.released.calls import names

HERE = Path(__file__).parent
ANSWERS, STORED = HERE / "answers.txt", HERE / "stored.zip"

_REPORTED = re.compile(
    r" ± |^(forestmbr|settings|sacreBLEU): \S+\|\S|resuming after|^They|^On held"
)
_FIELDS = {
    "Decision": "id rule text index hypotheses gains exact approximations confidences",
    "Derivation": "text score features",
    "Candidates": "id texts scores kind probabilities",
    "Translation": "text decision",
    "Summary": "sentences skipped report",
}


def listed(name):
    lines = (HERE / name).read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


@contextlib.contextmanager
def inside(folder):
    """Work in the folder, and leave it as it was, since a case's files all start with "out"."""
    sys.path.insert(0, str(folder))
    with contextlib.chdir(folder):
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            for path in Path().glob("out*"):
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def run_command(case):
    """The status, standard output, any report and the files. No message's wording counts."""
    lines = []
    for command in case.split(" && "):
        arguments, _, stdin = command.partition(" < ")
        stdin = Path(stdin).read_bytes() if stdin else None
        result = CliRunner().invoke(main, shlex.split(arguments), stdin, catch_exceptions=False)
        lines += _section(f"status {result.exit_code}", result.stdout)
        if report := list(filter(_REPORTED.search, result.stderr.splitlines())):
            lines += ["-- report", *report]
    return lines + _files()


def evaluate(expression, **variables):
    with warnings.catch_warnings(action="ignore", category=fm.InputWarning):
        return eval(expression, names() | variables)


def run_call(expression, **variables):
    try:
        value = evaluate(expression, **variables)
    except fm.InputError:
        return ["-- InputError"]
    reports = []
    shown = json.dumps(_plain(value, reports), ensure_ascii=False)
    return [shown, *(line for text in reports for line in _section("text", text)), *_files()]


def _plain(value, reports):
    """Texts of several lines go to ``reports``, where their signatures can be seen."""
    kind = type(value).__name__
    if kind in _FIELDS:
        return [_plain(getattr(value, name), reports) for name in _FIELDS[kind].split()]
    if kind == "Tuning":
        value = repr(value)
    if isinstance(value, str) and "\n" in value:
        reports.append(value.removesuffix("\n") + "\n")
        return "text"
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item, reports) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item, reports) for item in value]
    return value


def _files():
    lines = []
    for path in sorted(filter(Path.is_file, [*Path().glob("out*"), *Path().glob("out/*")])):
        data = path.read_bytes()
        if path.suffix == ".fmbr":
            data = b""  # its case reads it back
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
        lines += _section(f"file {path.as_posix()}", text)
    return lines


def _section(title, text):
    *lines, rest = text.split("\n")
    return [f"-- {title}", *lines, *([rest, "-- no final newline"] if rest else [])]
