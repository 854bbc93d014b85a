"""Against a real Dask scheduler and two worker processes, all on loopback."""

import contextlib
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import forestmbr as fm
from tests.corpus.corpora import (
    GATED,
    by_shared_words,
    pids,
    samples,
    start,
    wait_until,
    write_lines,
    write_lists,
)
from tests.nmt import tiny

distributed = pytest.importorskip("distributed")

LISTS = samples(400)
LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The scheduler's address, and the workers by process id. They cannot see the input."""
    monkeypatch.chdir(tmp_path)
    (home := tmp_path / "workers").mkdir()
    for folder in tmp_path, home:
        (folder / "gated.py").write_text(GATED)
    announcement = tmp_path / "scheduler.json"
    package = Path(fm.__file__).parents[1]
    with contextlib.ExitStack() as stack:

        def dask(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOCAL],
                cwd=home,
                env={**os.environ, "PYTHONPATH": str(package)},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0", "--scheduler-file", announcement)
        wait_until(lambda: announcement.exists() and announcement.read_text().endswith("}"))
        address = json.loads(announcement.read_text())["address"]
        workers = [dask("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, {worker.pid: worker for worker in workers}


def test_a_killed_worker_loses_nothing(cluster, tmp_path):
    address, client, workers = cluster
    home = tmp_path / "workers"
    write_lists(Path("in.jsonl"), LISTS)
    (home / "gate").touch()
    with start("decode", "in.jsonl", "--metric", "py:gated.metric", "--scheduler", address) as run:
        try:
            wait_until(lambda: pids(home, "held") and len(pids(home, "pid")) == 2)
            assert client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) <= 9
            workers[pids(home, "held").pop()].kill()
        finally:
            (home / "gate").unlink()
        output, _ = run.communicate(timeout=120)
    assert (run.returncode, output) == (0, by_shared_words(LISTS))
    assert pids(home, "held") == set(workers)
    assert not pids(tmp_path, "pid")

    # The survivor serves a Python client too, which stays open.
    lists = [*LISTS[:5], [1.5], *LISTS[5:9]]
    with pytest.warns(fm.InputWarning):
        found = [d.text for d in fm.decode(lists, scheduler=client, skip_bad=True)]
    assert found == [fm.mbr(texts).text if len(texts) > 1 else "" for texts in lists]
    assert client.status == "running"

    scored = [fm.Candidates(texts, scores=[0, -1, -2, -3]) for texts in LISTS[:6]]
    tuning = partial(fm.training.tune, scored, [texts[2] for texts in LISTS[:6]], folds=2)
    assert repr(tuning(scheduler=client)) == repr(tuning(jobs=1))
    for part in tiny.load("marian"):
        part.save_pretrained(tmp_path / "model")
    source = write_lines(Path("source"), tiny.SOURCES)
    translating = partial(fm.translate_file, tmp_path / "model", None, source, max_new_tokens=4)
    with pytest.warns(fm.InputWarning, match="max_new_tokens"):
        remote, local = (
            [d.text for d in translating(**how)] for how in ({"scheduler": client}, {})
        )
    assert remote == local


def test_a_malformed_address_gets_one_line(cli, tmp_path):
    path = write_lists(tmp_path / "in.jsonl", LISTS[:1])
    result = cli("decode", path, "--scheduler", "tpc://127.0.0.1:1")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "there is no Dask scheduler at tpc://" in result.stderr
