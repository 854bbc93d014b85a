import itertools
import json
import sys
import threading
from pathlib import Path

import pytest

import forestmbr as fm
from forestmbr.corpus.workers import mapping as workers
from tests.corpus.corpora import samples, write_lines, write_lists

DATA = Path(__file__).parents[2] / "data"
LISTS = samples(40)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_files_and_objects_give_the_rule_s_decisions():
    expected = [fm.mbr(texts, metric="chrf") for texts in LISTS]
    systems = [write_lines(Path(f"{n}.txt"), lines) for n, lines in enumerate(zip(*LISTS))]  # noqa: B905
    for run in (
        fm.decode(write_lists(Path("in.jsonl"), LISTS), metric="chrf", jobs=1),
        fm.decode(iter(LISTS), metric=fm.CHRF(), jobs=1),
        fm.combine(systems, metric="chrf", jobs=1),
    ):
        for number, (found, wanted) in enumerate(zip(run, expected, strict=True)):
            assert (found.id, found.index) == (str(number), wanted.index)
            assert (found.hypotheses, list(found.gains)) == (LISTS[number], list(wanted.gains))


def test_new_interpreters_take_a_lambda_and_forests():
    forests = list(fm.read(DATA / "news.beams.jsonl"))
    options = {"rule": "mbr", "k": 5, "metric": lambda a, b: -abs(len(a) - len(b))}
    waiting = threading.Event()
    threading.Thread(target=waiting.wait).start()  # another thread rules out a fork
    try:
        found = [decision.text for decision in fm.decode(forests, jobs=2, **options)]
    finally:
        waiting.set()
    assert found == [fm.mbr(f, k=5, metric=options["metric"]).text for f in forests]


def test_a_small_input_starts_no_workers(monkeypatch):
    monkeypatch.setattr(workers, "Processes", None)
    assert len(list(fm.decode(LISTS[:2]))) == 2


def test_an_endless_input_is_read_only_as_needed():
    counter = itertools.count()
    lists = ([f"a {number}"] for number in counter)
    assert [d.text for d in itertools.islice(fm.decode(lists, jobs=1), 2)] == ["a 0", "a 1"]
    assert next(counter) < 5


def test_memory_stays_flat():
    """Counted in Python's objects. Its own caches fill during the first few thousand sentences."""
    lines = (f"{number} ||| a b ||| f= 1 ||| 0" for number in range(100_000))
    inputs = write_lines(Path("in.nbest"), lines)
    source = write_lines(Path("source"), ["x" * 30] * 100_000)
    run = fm.decode(inputs, source=source, rule="viterbi", jobs=1)
    next(iter(run))
    before = sys.getallocatedblocks()
    early, late = (sys.getallocatedblocks() for _ in itertools.islice(run, 4500, 7001, 2500))
    assert early - before < 30_000  # no file is read whole
    assert late - early < 2000  # and no sentence leaves an object behind


BAD_LINES = {
    b'{"samples": ["a", 1]}': "in.jsonl, line 3: 'samples' must be a list of strings",
    b'{"samples": ["\xff"]}': "in.jsonl, line 3: this is not UTF-8",
    b'{"samples": ["a\\nb"], "id": "q"}': "in.jsonl, line 3: sentence q: the text has a line break",
}


@pytest.mark.parametrize("line", BAD_LINES)
def test_a_bad_sentence_is_named_or_skipped(cli, line):
    Path("in.jsonl").write_bytes(b'{"samples": ["a"]}\n\n%b\n{"samples": ["b"]}\n' % line)
    stopped = cli("decode", "in.jsonl")
    assert (stopped.exit_code, stopped.stdout, stopped.stderr.count("\n")) == (2, "a\n", 1)
    assert BAD_LINES[line] in stopped.stderr
    skipped = cli("decode", "in.jsonl", "--skip-bad")
    assert (skipped.exit_code, skipped.stdout) == (0, "a\n\nb\n")
    assert BAD_LINES[line] in skipped.stderr
    assert skipped.stderr.endswith("whose output is empty: 1 of 3\n")


def test_an_error_in_a_metric_names_the_sentence_and_keeps_its_traceback():
    run = fm.decode([["ab"], ["a"]], metric=lambda a, b: 1 / (len(a) - 1))
    with pytest.raises(fm.InputError, match="item 1: sentence 1: ZeroDivisionError") as raised:
        list(run)
    assert "in <lambda>" in str(raised.value.__cause__)


def test_an_unreadable_file_in_a_folder_is_one_bad_sentence(cli):
    Path("in").mkdir()
    for name in "1", "2", "10":
        Path("in", f"{name}.forest").write_text(f"forestmbr 1\nforest {name}\nS -> w{name}\nend\n")
    Path("in", "2.forest").write_bytes(b"\x1f\x8b\x08")
    result = cli("decode", "in", "--skip-bad", "--json")
    records = list(map(json.loads, result.stdout.splitlines()))
    assert [(r["id"], r["text"]) for r in records] == [("1", "w1"), ("2", ""), ("10", "w10")]
    assert "2.forest" in records[1]["error"]


def test_skipping_everything_is_a_failure(cli):
    Path("out.txt").write_text("old")
    result = cli(
        "decode", DATA / "news.beams.jsonl", "--metric", "ter", "--skip-bad", "-o", "out.txt"
    )
    assert (result.exit_code, Path("out.txt").read_text()) == (2, "old")
    assert "all 8 sentences are bad" in result.stderr


def test_combine_skips_a_line_that_is_not_utf8(cli):
    Path("a").write_bytes(b"x\n\xe9\nz\n")
    Path("b").write_bytes(b"x\ny\nz\n")
    assert "a, line 2: this is not UTF-8" in cli("combine", "b", "a").stderr
    assert cli("combine", "b", "a", "--skip-bad").stdout == "x\n\nz\n"
    assert "standard input has 1 lines, but b has 3" in cli("combine", "b", "-", stdin="x").stderr


def test_a_reader_s_warning_comes_once(cli):
    write_lines(Path("in"), (f"{n} ||| a@@ b ||| F0= -1 ||| -1" for n in range(5)))
    assert cli("decode", "in").stderr.count("seem to be subwords") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": 0}, "jobs must be"),
        ({"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "--jobs is for this machine"),
        ({"metrik": "bleu"}, "there is no option metrik"),
        ({"rule": "viterbi", "metric": "bleu"}, "viterbi has no option metric"),
        ({"metric": "blue"}, "the metric must be one of"),
        ({"references": "gold.txt"}, "as lists"),
    ],
)
def test_bad_settings_are_refused_before_any_work(options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.decode(LISTS, **options)


def test_nbest_is_taken_whichever_rule_the_evidence_chooses():
    assert [d.text for d in fm.decode(LISTS[:1], nbest=2)] == [fm.mbr(LISTS[0]).text]
