"""Small files in the layouts of real tools, each with a command and its right result."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

_DATA = os.environ.get("FORESTMBR_TEST_DATA")
CASES = sorted(path.parent.name for path in Path(_DATA).glob("faults/*/command")) if _DATA else []


def in_a_shell(command):
    program = f'forestmbr() {{ {shlex.quote(sys.executable)} -m forestmbr "$@"; }}'
    return subprocess.run(
        ["sh", "-c", f"{program}\n{command}"], capture_output=True, encoding="utf-8", check=False
    )


@pytest.mark.parametrize("case", CASES or ["there are no cases"])
def test_the_right_result(case, peer_data, cli, monkeypatch):
    monkeypatch.chdir(peer_data / "faults" / case)
    command = Path("command").read_text("utf-8")
    # A new process takes a second or two, so only pipes and redirections get one.
    result = in_a_shell(command) if set(command) & set("|;&>") else cli(*shlex.split(command)[1:])
    if Path("expected").exists():
        assert result.stdout == Path("expected").read_text("utf-8"), result.stderr
    else:
        assert re.search(Path("expected-error").read_text("utf-8").strip(), result.stderr, re.I)
        assert "Traceback" not in result.stderr
