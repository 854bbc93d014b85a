"""A run encodes across sentences, and still treats each sentence as its own."""

import json
from pathlib import Path

import pytest

import forestmbr as fm
from forestmbr.core import batches
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.metrics.neural import encoders
from forestmbr.metrics.neural.comet_model import CometModel

COMET, KIWI = "comet:model=like-wmt22", "comet-qe:model=like-kiwi"
WORDS = ["das", "museum", "ist", "zu", "am", "montag", "geschlossen"]
RECORDS = [
    {"source": f"on {word}", "samples": [f"{word} {other}" for other in WORDS[:3]] + ["ja", "ja"]}
    for word in WORDS
]
LISTS = [fm.Candidates(each["samples"], source=each["source"]) for each in RECORDS]


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """What a freshly loaded model was given to encode, each time."""
    monkeypatch.chdir(Path(__file__).parent / "comet")
    monkeypatch.setattr(batches, "MOST_SENTENCES", 3)
    encoders._loaded.cache_clear()
    seen, encode = [], CometModel.encode

    def spy(self, inputs, placement):
        seen.append(list(inputs))
        return encode(self, inputs, placement)

    monkeypatch.setattr(CometModel, "encode", spy)
    return seen


def written(path, lines):
    path.write_text("".join(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in lines))
    return path


@pytest.mark.parametrize(
    "options", [{"metric": COMET}, {"metric": KIWI}, {"metric": "chrf", "filter": f"{KIWI}:2"}]
)
def test_each_text_is_encoded_once_in_a_batch_of_sentences(passes, options):
    decisions = list(fm.decode(LISTS, **options))
    inputs = [each for one in passes for each in one]
    assert len(passes) == 3
    assert len(inputs) == len(set(inputs))
    encoders._loaded.cache_clear()
    for decision, each in zip(decisions, LISTS, strict=True):
        assert decision.gains == pytest.approx(fm.mbr(each, **options).gains, abs=1e-5)
    assert encoders._loaded.cache_info().misses == 1


def test_what_a_filter_drops_is_never_encoded(passes):
    decisions = list(fm.decode(LISTS, metric=COMET, filter="chrf:2"))
    left = {text for decision in decisions for text, _ in decision.top(9)}
    assert {each for one in passes for each in one} == left | {each.source for each in LISTS}


def test_old_encodings_make_room_but_never_those_of_the_batch(passes):
    list(fm.decode(LISTS, metric=COMET, device="cpu", device_memory=1e-6))
    assert len(passes) == 3
    assert set(resolve_metric(COMET).encoder._kept) == {LISTS[-1].source, *LISTS[-1].texts}


def test_a_bad_sentence_costs_its_batch_nothing(tmp_path):
    good = [decision.text for decision in fm.decode(LISTS, metric=COMET)]
    lines = [*RECORDS]
    lines[1], lines[3] = "{broken", {"samples": ["no", "source"]}
    path = written(tmp_path / "in.jsonl", lines)
    lists = [*LISTS[:4], fm.Candidates(["\ud800", "fails the tokeniser"], source=""), *LISTS[5:]]
    for corpus, bad in (path, {1, 3}), (lists, {4}):
        with pytest.warns(fm.InputWarning, match="output is empty"):
            texts = [decision.text for decision in fm.decode(corpus, metric=COMET, skip_bad=True)]
        assert texts == ["" if n in bad else text for n, text in enumerate(good)]


def test_a_run_resumes_within_a_batch(tmp_path, passes):
    path, output = written(tmp_path / "in.jsonl", [*RECORDS[:4], "{", *RECORDS[4:]]), tmp_path / "o"
    with pytest.raises(fm.InputError, match="line 5"):
        fm.decode(path, metric=COMET).write(output)
    encoders._loaded.cache_clear()
    passes.clear()
    with pytest.warns(fm.InputWarning):
        fm.decode(path, metric=COMET, skip_bad=True).write(output, resume=True)
    assert {each for one in passes for each in one}.isdisjoint(e.source for e in LISTS[:4])
    good = [fm.mbr(each, metric=COMET).text for each in LISTS]
    assert output.read_text().splitlines() == [*good[:4], "", *good[4:]]


def test_sentences_before_a_failed_read_still_come():
    def failing():
        yield from LISTS[:2]
        raise OSError("gone")

    run = iter(fm.decode(failing(), metric=COMET))
    assert [next(run).text, next(run).text] == [fm.mbr(x, metric=COMET).text for x in LISTS[:2]]
    with pytest.raises(OSError, match="gone"):
        next(run)


def test_long_sentences_make_short_batches(passes, monkeypatch, tmp_path):
    monkeypatch.setattr(batches, "MOST_CHARACTERS", 10)
    list(fm.decode(written(tmp_path / "in.jsonl", RECORDS), metric=COMET))
    assert len(passes) == len(RECORDS)
