from pathlib import Path

import pytest

import forestmbr as fm
from forestmbr.corpus.drafts import Sink
from forestmbr.corpus.translate import translate_file
from forestmbr.nmt import presets
from tests.corpus.corpora import write_lines
from tests.nmt import tiny

pytestmark = pytest.mark.filterwarnings("ignore::forestmbr.InputWarning")
OPTIONS = {"max_new_tokens": 4, "batch_size": 2}


def test_resuming_in_the_middle_of_a_window_completes_every_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presets, "_WINDOW", 2)
    lines = [*tiny.SOURCES, "a " * 70, *tiny.SOURCES, "", *tiny.SOURCES]
    model, names = tiny.load("marian"), ("out.jsonl", "lattices.forest", "histories.jsonl")
    saving = {"save_lattices": names[1], "save_histories": names[2]}
    run = translate_file(*model, write_lines(Path("in"), lines), skip_bad=True, **saving, **OPTIONS)
    assert run.write(names[0], as_json=True)[:2] == (len(lines), 1)
    expected = [Path(name).read_bytes() for name in names]
    assert [forest.id for forest in fm.read(names[1])] == list(map(str, range(len(lines))))
    good = [line if len(line) < 140 else "" for line in lines]
    assert [d.text for d in run] == [t.text for t in fm.nmt.translate(*model, good, **OPTIONS)]
    for name in names:
        Path(name).unlink()

    def add(sink, *parts, real=Sink.add, **flags):
        if sink.done.sentences == 6:
            raise KeyboardInterrupt
        real(sink, *parts, **flags)

    with monkeypatch.context() as patch:
        patch.setattr(Sink, "add", add)
        with pytest.raises(KeyboardInterrupt):
            run.write(names[0], as_json=True)
    assert run.write(names[0], as_json=True, resume=True)[:2] == (len(lines), 1)
    assert [Path(name).read_bytes() for name in names] == expected
