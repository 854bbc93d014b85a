import gzip
import json
import shutil
from pathlib import Path

import pytest

import forestmbr as fm
from forestmbr.corpus import drafts as resuming
from tests.corpus.corpora import samples, start, write_lines, write_lists

LISTS = samples(30)


class Overlap:
    """A metric that Ctrl-C hits in sentence 20, and that notes the sentences it sees."""

    def __init__(self, *, stop):
        self.stop, self.seen = stop, set()

    def score(self, a, b):
        self.seen.add(int(a.split()[0][1:]))
        if self.stop and 20 in self.seen:
            raise KeyboardInterrupt
        return len(set(a.split()) & set(b.split()))


def run(output="out.txt", *, stop=False, resume=False, nbest=None, metric=None, **options):
    metric = metric or Overlap(stop=stop).score
    decoding = fm.decode("in.jsonl", metric=metric, jobs=1, references=["gold"], **options)
    return decoding.write(output, resume=resume, nbest=nbest)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lists(Path("in.jsonl"), LISTS)
    write_lines(Path("gold"), [texts[1] for texts in LISTS])


@pytest.fixture
def _interrupted():
    Path("out.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        run(stop=True)


@pytest.mark.parametrize("name", ["out.txt", "out.gz"])
def test_a_resumed_run_does_only_the_rest_and_ends_alike(name):
    unbroken = run(name)
    expected = Path(name).read_bytes()
    assert (gzip.decompress(expected) if name == "out.gz" else expected).count(b"\n") == 30
    with pytest.raises(KeyboardInterrupt):
        run(name, stop=True)
    Path(name).unlink()
    with Path(f"{name}.partial").open("ab") as draft:
        draft.write(b"what kill -9 leaves: half a li")
    metric = Overlap(stop=False)
    assert run(name, resume=True, metric=metric.score) == unbroken
    assert (Path(name).read_bytes(), metric.seen) == (expected, set(range(20, 30)))
    assert sorted(path.name for path in Path().iterdir()) == ["gold", "in.jsonl", name]


def test_the_record_is_kept_up_while_the_run_goes_on(monkeypatch):
    """What lies on the disk in the middle of a run is what kill -9 would leave."""
    monkeypatch.setattr(resuming, "_SAVE_SECONDS", 0)

    def metric(a, b):
        if a.startswith("s20 "):
            record = json.loads(Path("out.txt.resume").read_text())
            assert record["done"]["sentences"] == Path("out.txt.partial").read_text().count("\n")
            checked.append(record["done"]["sentences"])
        return 0

    checked = []
    run(metric=metric)
    assert set(checked) == {20}


def replace(name, old, new):
    return lambda: Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.usefixtures("_interrupted")
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (replace("in.jsonl", "s29", "s28"), {}, "the input has changed"),
        (replace("gold", "s0", "s1"), {}, "--references has changed"),
        (replace("out.txt.partial", "s3", "s4"), {}, "out.txt.partial has changed"),
        (replace("out.txt.resume", '"version": 1', '"version": 2'), {}, "records of version 1"),
        (replace("out.txt.resume", '"done"', '"gone"'), {}, "out.txt.resume is damaged"),
        (list, {"scale": 0.5}, "the setting scale was 1.0, and is now 0.5"),
        (list, {"nbest": 2}, "the setting nbest was not given"),
        (list, {"metric": "chrf"}, "the setting metric"),
    ],
)
def test_a_change_is_refused_and_nothing_is_lost(change, options, message):
    change()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(fm.InputError, match=message):
        run(resume=True, **options)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("_interrupted")
def test_without_resume_a_run_starts_afresh():
    with pytest.warns(fm.InputWarning, match="starting afresh"):
        assert run(metric="chrf").sentences == 30
    assert Path("out.txt").read_text().splitlines() == [
        fm.mbr(texts, metric="chrf").text for texts in LISTS
    ]


def test_a_run_that_a_bad_sentence_stopped_can_go_on_past_it(cli):
    write_lists(Path("in.jsonl"), [["a"], [1], ["b"]])
    assert cli("decode", "in.jsonl", "-o", "out.txt").exit_code == 2
    result = cli("decode", "in.jsonl", "-o", "out.txt", "--resume", "--skip-bad")
    assert "resuming after 1 " in result.stderr
    assert Path("out.txt").read_text() == "a\n\nb\n"


def test_a_record_of_version_1_is_still_read(cli):
    for path in (Path(__file__).parent / "stored").iterdir():
        shutil.copy(path, path.name)
    replace("out.txt.resume", "RELEASE", resuming.version("forestmbr"))()
    result = cli("combine", "system.txt", "-o", "out.txt", "--resume", "--skip-bad")
    assert "resuming after 1 " in result.stderr
    assert Path("out.txt").read_text() == "one\n\nthree\n"


def test_a_full_disk(cli):
    resource = pytest.importorskip("resource")
    write_lists(Path("in.jsonl"), samples(1500))
    expected = cli("decode", "in.jsonl", "-j", 1).stdout
    Path("out.txt").write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    _, messages = start("decode", "in.jsonl", "-o", "out.txt", preexec_fn=limit).communicate()
    assert messages.endswith("out.txt: File too large; make room, then give --resume\n")
    assert Path("out.txt").read_text() == "old"
    assert cli("decode", "in.jsonl", "-j", 1, "-o", "out.txt", "--resume").exit_code == 0
    assert Path("out.txt").read_text() == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["in.jsonl"], "needs an output file"), (["-", "-o", "out.txt"], "unlike standard input")],
)
def test_what_cannot_be_resumed(cli, flags, message):
    assert message in cli("decode", *flags, "--resume").stderr
