"""The command as a process of its own, with real workers."""

import os
import pickle
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from forestmbr.corpus.workers import mapping as workers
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

DATA = Path(__file__).parents[2] / "data"
LISTS = samples(300)
GATED_RUN = "decode", "in.jsonl", "--metric", "py:gated.metric"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lists(tmp_path / "in.jsonl", LISTS)
    (tmp_path / "gated.py").write_text(GATED)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


def test_any_number_of_workers_gives_the_same_bytes_and_messages(cli):
    forests = (DATA / "news.beams.jsonl").read_text().splitlines() * 3
    forests[13] = "{broken"
    write_lines(Path("forests"), forests)
    write_lines(Path("gold"), (DATA / "news.en").read_text().splitlines() * 3)
    flags = "forests", "--json", "--nbest", 2, "--skip-bad", "--references", "gold"
    alone = cli("decode", *flags, "--jobs", 1)
    output, messages = start("decode", *flags, "--jobs", 3).communicate()
    assert (output, alone.stdout.count("\n")) == (alone.stdout, 24)
    assert messages in alone.stderr
    assert "forests, line 14" in messages


@pytest.mark.skipif(workers.available_cores() < 2, reason="there is one core")
def test_all_cores_work_by_default(tmp_path):
    assert start(*GATED_RUN).communicate()[0] == by_shared_words(LISTS)
    assert len(pids(tmp_path, "pid")) >= 3


def test_work_in_flight_is_bounded():
    class Pool:
        batch_seconds = 1.0

        def workers(self):
            return 2

        def submit(self, batch):
            return batch

        def collect(self, batch):
            return pickle.loads(batch), 0.0

    items = iter(range(100_000))
    for number, result in enumerate(workers._spread(Pool(), items)):
        assert result == number
        assert 100_000 - items.__length_hint__() - number <= 2 * workers.BATCHES_PER_WORKER * 512


def test_head_ends_quietly(cli):
    cli("decode", "in.jsonl", "--jobs", 1)  # so that the command has no compiling to announce
    write_lists(Path("in.jsonl"), samples(20_000))
    with start("decode", "in.jsonl", "--jobs", 2) as run:
        assert all(run.stdout.readline() for _ in range(50))
        run.stdout.close()
        assert run.stderr.read() == ""


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9", "a worker dies"])
def test_an_ended_run_leaves_no_workers_and_resumes(ending, cli, tmp_path):
    Path("out.txt").write_text("old")
    Path("gate").touch()
    # A shell's background job ignores Ctrl-C, and the command would inherit that from the tests.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"start_new_session": True, "preexec_fn": heed_ctrl_c}
    with start(*GATED_RUN, "-j", 2, "-o", "out.txt", **options) as run:
        try:
            wait_until(lambda: pids(tmp_path, "held"))
            assert "another run is writing" in cli(*GATED_RUN, "-o", "out.txt").stderr
            if ending == "Ctrl-C":
                os.killpg(run.pid, signal.SIGINT)
            else:
                victim = run.pid if ending == "kill -9" else pids(tmp_path, "held").pop()
                os.kill(victim, signal.SIGKILL)
            messages = run.communicate(timeout=60)[1]
            wait_until(lambda: all(map(has_ended, pids(tmp_path, "pid"))))
        finally:
            Path("gate").unlink()
    assert "Traceback" not in messages
    assert ("worker process died" in messages) == (ending == "a worker dies")
    assert (run.returncode != 0, Path("out.txt").read_text()) == (True, "old")
    resumed = cli(*GATED_RUN, "-j", 1, "-o", "out.txt", "--resume")
    del sys.modules["gated"]
    assert "resuming after" in resumed.stderr
    assert Path("out.txt").read_text() == by_shared_words(LISTS)
    assert [path.name for path in tmp_path.glob("out*")] == ["out.txt"]
