"""Commands, calls and stored files give the answers that they gave in the released commit."""

import json
import math
import pickle
import re
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.released.calls import CALLS, PICKLES
from tests.released.corpus import write_inputs
from tests.released.running import ANSWERS, STORED, inside, listed, run_call, run_command

_, *_PARTS = re.split(r"^=== (.*)\n", ANSWERS.read_text("utf-8"), flags=re.MULTILINE)
RECORDED = {
    case: text.split("\n")[:-1] for case, text in zip(_PARTS[::2], _PARTS[1::2], strict=True)
}
SIGNATURE = re.compile(r"(forestmbr|settings|sacreBLEU): (\S+\|.*)")
FRACTION = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?|-?\d+e-\d+)")
SINGLE_PRECISION = re.compile("translat|estimator|policy|device")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_inputs(path := tmp_path_factory.mktemp("released"))
    return path


@pytest.fixture(autouse=True)
def _inside(folder):
    with inside(folder):
        yield
    sys.modules.pop("own_metrics", None)  # other tests write a module of that name


def check(case, lines):
    tolerance = 1e-4 if SINGLE_PRECISION.search(case) else 1e-6
    recorded = RECORDED[case]
    lines = list(without_new_settings(lines, recorded))
    # A line that agrees is replaced by its record, so that a failure shows only real changes.
    pairs = zip(lines, recorded, strict=False)
    settled = [old if agrees(new, old, tolerance) else new for new, old in pairs]
    assert settled + lines[len(recorded) :] == recorded


def without_new_settings(lines, recorded):
    """A settings file, which is a case's last, may gain keys and change their order."""
    if (title := "-- file out.toml") not in lines or title not in recorded:
        return lines
    start = lines.index(title)
    now, old = tomllib.loads("\n".join(lines[start + 1 :])), recorded[recorded.index(title) + 1 :]
    kept = [line for line in old if tomllib.loads(line).items() <= now.items()]
    return [*lines[:start], title, *kept]


def agrees(new, old, tolerance):
    """A signature may gain keys, and a fraction may differ as it does between processors."""
    if (was := SIGNATURE.fullmatch(old)) and (now := SIGNATURE.fullmatch(new)):
        lost = set(was[2].split("|")) - set(now[2].split("|"))
        return was[1] == now[1] and all(part.startswith("version:") for part in lost)
    if '"nbest": [' in old:  # each ranked entry has gained its index
        new = re.sub(r', "index": \d+(?=\})', "", new)
    news, olds = FRACTION.split(new), FRACTION.split(old)
    return news[::2] == olds[::2] and all(
        is_close(*pair, tolerance) for pair in zip(news[1::2], olds[1::2], strict=True)
    )


def is_close(new, old, tolerance):
    """Of four or more decimals, the last may round the other way."""
    decimals = max(len(number.partition(".")[2]) for number in (new, old))
    rounding = 1.01 * 10**-decimals if decimals >= 4 else 0
    return math.isclose(float(new), float(old), rel_tol=tolerance, abs_tol=tolerance + rounding)


@pytest.mark.parametrize("command", listed("commands.txt"))
def test_command(command):
    check(command, run_command(command))


@pytest.mark.parametrize("call", CALLS)
def test_call(call):
    check(call, run_call(call))


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_loads_and_works(name):
    with zipfile.ZipFile(STORED) as archive:
        loaded = pickle.loads(archive.read(f"{name}.pickle"))
    check(f"{name}.pickle", run_call(PICKLES[name][1], it=loaded))


@pytest.mark.parametrize(("number", "command"), list(enumerate(listed("interrupted.txt"))))
def test_an_interrupted_run_is_finished(number, command):
    with zipfile.ZipFile(STORED) as archive:
        for stored in zipfile.Path(archive, f"interrupted/{number}/").iterdir():
            Path(stored.name).write_bytes(stored.read_bytes())
    # Only the release that began a run finishes it, and a new number alone should not fail here.
    (record,) = Path().glob("out*.resume")
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"release": version("forestmbr")})
    )
    lines = run_command(f"{command} --resume")
    assert any("resuming after 2 " in line for line in lines)
    check(f"{command} --resume", lines)
