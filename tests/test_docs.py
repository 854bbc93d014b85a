"""Runs the ``python`` and ``console`` blocks of the manual and tutorials, beside a copy of data/.

An ``output`` block must equal what the ``python`` block before it printed. A tutorial must make
every picture that it shows; with FORESTMBR_UPDATE_PICTURES=1, those replace the committed ones.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = sorted((ROOT / "tutorials").glob("*.md"))
PAGES = MANUAL + TUTORIALS
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def matches(expected, printed):
    """A line of ``...`` stands for any lines."""
    lines = expected.splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, printed)


def check_session(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        done = subprocess.run(
            ["bash", "-c", command],
            env={**os.environ, "PATH": path},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert matches(expected, done.stdout), f"{command}\n{done.stdout}"


@each_page
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    text = page.read_text("utf-8")
    if page in TUTORIALS and "fm.draw(" in text and not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    if "$ sctk " in text and not shutil.which("sctk"):
        pytest.skip("SCTK is not installed")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    namespace, printed = {"__name__": "manual"}, ""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(block, str(page), "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "output":
            assert matches(block, printed), printed
        elif language == "console":
            check_session(block)
    for name in re.findall(r"\]\(images/([\w.-]+)\)", text) if page in TUTORIALS else ():
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
        if os.environ.get("FORESTMBR_UPDATE_PICTURES"):
            shutil.copy(tmp_path / name, page.parent / "images")


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([\w./-]+)[^)]*\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
