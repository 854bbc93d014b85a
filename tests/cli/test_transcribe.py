import json

import numpy as np
import pytest
import soundfile

import forestmbr as fm
from tests.nmt import tiny, tiny_whisper


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("whisper")
    for part in tiny_whisper.load():
        part.save_pretrained(path)
    return "--model", path


@pytest.fixture
def clips(tmp_path):
    paths = [tmp_path / "utt1.wav", tmp_path / "utt2.flac"]
    for seed, path in enumerate(paths):
        soundfile.write(path, *tiny_whisper.noise(seed, 0.5 + seed / 2))
    return paths


@pytest.fixture
def long(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(31 * 8000), 8000)
    return tmp_path / "long.wav"


@pytest.mark.filterwarnings("ignore:.*reached max_new_tokens")
@pytest.mark.parametrize("samples", [None, 6])
def test_json_has_the_librarys_words_and_confidences(cli, model, clips, tmp_path, samples):
    flags = ["--samples", samples, "--save-samples"] if samples else ["--save-histories"]
    lines = cli("transcribe", *clips, *model, "--json", *flags, tmp_path / "saved.jsonl").stdout
    expected = fm.nmt.transcribe(*tiny_whisper.load(), clips, samples=samples)
    for path, line, found in zip(clips, lines.splitlines(), expected, strict=True):
        record = json.loads(line)
        assert (record["id"], record["file"], record["text"]) == (path.stem, str(path), found.text)
        assert record["confidences"] == pytest.approx(found.decision.confidences)
    assert [each.id for each in fm.read(tmp_path / "saved.jsonl")] == ["utt1", "utt2"]


@pytest.mark.parametrize("layout", ["{0}\n{1}\n", "utt2 {1}\nutt1 {0}\n", "{1} (utt2)\n{0} (utt1)"])
def test_references_join_on_the_files_stems(cli, model, clips, tmp_path, layout):
    arguments = "transcribe", *clips, *model, "--bare"
    texts = cli(*arguments, "--rule", "beam").stdout.splitlines()
    assert texts[0] != texts[1]
    (tmp_path / "text").write_text(layout.format(*(f"{text.upper()}!" for text in texts)))
    assert "beam search  WER   0.00" in cli(*arguments, "--references", tmp_path / "text").stderr


def test_what_can_be_refused_is_before_the_model_loads(cli, clips, long, tmp_path):
    (tmp_path / "text").write_text("utt1 a cat\nutt3 a dog\n")
    for arguments, message in [
        ([long], "long.wav: it lasts 31.0 s, but Whisper hears 30 s at a time"),
        (["--references", tmp_path / "text"], "lacks the key 'utt2'"),
        (["--save-samples", tmp_path / "s.jsonl"], "--save-samples needs --samples"),
        (["--keys"], "need --references"),
        (["--ctm"], "CTM needs word times"),
        (["-o", clips[0]], "input"),
    ]:
        result = cli("transcribe", *clips, "--model", tmp_path / "absent", *arguments)
        assert result.exit_code
        assert message in result.stderr


def test_a_skipped_clip_keeps_its_line(cli, model, clips, long, tmp_path):
    saving = "--save-lattices", tmp_path / "all.forest"
    result = cli("transcribe", long, clips[0], *model, "--skip-bad", *saving)
    assert [bool(line) for line in result.stdout.splitlines()] == [False, True]
    assert "31.0 s" in result.stderr
    assert [each.id for each in fm.read(tmp_path / "all.forest")] == ["long", "utt1"]


def test_a_text_model_is_refused(cli, clips, tmp_path):
    tiny.load("t5")[0].save_pretrained(tmp_path / "t5")
    result = cli("transcribe", *clips, "--model", tmp_path / "t5")
    assert "cannot load Whisper: it is a t5 model" in result.stderr
