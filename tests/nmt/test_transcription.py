import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from forestmbr.inference import subwords
from forestmbr.nmt import spoken_words
from forestmbr.nmt.clips import check_clip, read_clip
from forestmbr.nmt.spoken_words import decide, respelled, spoken
from forestmbr.nmt.transcribing import Transcribing
from tests.decoding import test_joinable
from tests.nmt import tiny_whisper as whisper
from tests.nmt.tiny_whisper import RATE, noise

pytestmark = pytest.mark.filterwarnings("ignore:.*reached max_new_tokens")
CLIPS = [noise(0), noise(1, 1.0)]
WAYS = pytest.mark.parametrize("way", [{}, {"rule": "beam"}, {"samples": 8}], ids=str)


def transcribe(clips=CLIPS, device="cpu", **options):
    return fm.nmt.transcribe(*whisper.load(device), clips, **options)


@pytest.mark.parametrize("language", [None, "en", "German"])
@pytest.mark.parametrize("beam", [1, 4])
def test_the_rule_beam_gives_what_whispers_own_generate_does(language, beam):
    model, processor = whisper.load()
    found = transcribe(rule="beam", beam=beam, language=language)
    for clip, each in zip(CLIPS, found, strict=True):
        output = model.generate(
            whisper.features(clip), num_beams=beam, language=language, task="transcribe"
        )
        assert each.text == processor.decode(output[0], skip_special_tokens=True).strip()


def test_samples_score_as_under_teacher_forcing():
    model, _ = whisper.load()
    (found,) = transcribe(CLIPS[:1], samples=8, language="de")
    assert sum(found.samples.counts) == 8 >= len(found.samples) > 1
    prompt = [whisper.START, whisper.DE, whisper.TRANSCRIBE, whisper.NO_TIMES]
    listed = zip(
        found.samples.texts, map(int, found.samples.lengths), found.samples.scores, strict=True
    )
    for text, length, score in listed:
        text, tokens = ("" if text[0] in ".,z" else "Ġ") + text.replace(" ", "Ġ"), []
        while text:
            tokens.append(next(n for n, w in enumerate(whisper.WORDS) if text.startswith(w)))
            text = text.removeprefix(whisper.WORDS[tokens[-1]])
        tokens += [whisper.END] * (length - len(tokens))
        ids = torch.tensor([prompt + tokens[:-1]])
        logits = model(whisper.features(CLIPS[0]), decoder_input_ids=ids).logits[0, 3:].detach()
        logits[:, whisper.SUPPRESSED] = logits[0, whisper.END] = -torch.inf
        forced = logits.log_softmax(-1)[range(length), tokens].sum().item()
        assert score == pytest.approx(forced, abs=1e-4)


def test_consensus_has_no_more_expected_errors_than_the_best_path():
    for found in transcribe():
        paths = list(fm.kbest(spoken_words.length_neutral_lattice(found.history)))
        shares = np.exp([path.score for path in paths])
        risk, best_paths = (
            np.average(
                [Levenshtein.distance(spoken(text), spoken(p.text)) for p in paths], weights=shares
            )
            for text in (found.text, paths[0].text)
        )
        assert 0 < risk <= best_paths + 1e-9
        assert found.decision.risk >= risk - 1e-9  # on a lattice it is an upper bound


@WAYS
@pytest.mark.parametrize("bare", [False, True])
def test_each_written_word_has_a_confidence(way, bare):
    for found in transcribe(bare=bare, **way):
        shares = found.decision.confidences
        assert len(shares) == len(found.text.split()) > 0
        assert 0 < min(shares) <= max(shares) <= 1 + 1e-9
        assert not bare or found.text.split() == spoken(found.text)


def history(shares):
    """A search that found these texts, whose tokens are words."""
    steps = list(zip(*([*text.split(), "</s>"] for text in shares), strict=True))
    parents = [[0] * len(shares)] + [list(range(len(shares)))] * (len(steps) - 1)
    scores = [np.log(list(shares.values()))] * len(steps)
    return fm.nmt.history_from_steps(steps, parents, scores, end="</s>", units="text")


def test_a_branch_that_ends_early_does_not_win_by_its_shortness():
    # "Bye." has most of the mass, but the worse mean, by which the beam ranks.
    tokens = [["Bye."], ["</s>", "Thanks"], ["for"], ["calling."], ["</s>"]]
    scores = [[-0.1], [-2.0, -0.6], [-1.3], [-2.0], [-2.5]]
    parents = [[0], [0, 0], [1], [0], [0]]
    searched = fm.nmt.history_from_steps(tokens, parents, scores, end="</s>", units="text")
    assert fm.word_error(fm.nmt.lattice(searched)).text == "Bye."
    assert decide(searched, Transcribing()).text == "Bye. Thanks for calling."


def test_case_and_punctuation_split_no_votes():
    shares = {"A cat sat.": 0.4, "The cat, sat.": 0.35, "the Cat sang!": 0.25}
    samples = fm.Candidates(list(shares), counts=[8, 7, 5], kind="samples", units="text")
    for evidence in history(shares), samples:
        decision = decide(evidence, Transcribing())
        assert decision.text == "The cat, sat."
        assert decision.confidences == pytest.approx([0.6, 1, 0.75])
    decision = decide(history(shares), Transcribing(rule="beam"))
    assert decision.text == "A cat sat."
    assert decision.confidences == pytest.approx([0.4, 1, 0.75])


def test_a_compound_is_as_sure_as_its_least_sure_part():
    decision = decide(
        history({"ill-disposed - men": 0.7, "well-disposed , men": 0.3}), Transcribing()
    )
    assert decision.confidences == pytest.approx([0.7, 1, 1])


TEXTS = st.text("aB1 .,'-!猫狗%", max_size=12)


@given(TEXTS, st.lists(TEXTS, min_size=1, max_size=3))
def test_putting_punctuation_back_changes_no_word(chosen, written):
    assert spoken(respelled(spoken(chosen), written)) == spoken(chosen)


def test_a_lattice_with_too_many_words_is_pruned(monkeypatch):
    monkeypatch.setattr(subwords, "FREE_EDGES", 0)
    monkeypatch.setattr(
        spoken_words, "length_neutral_lattice", lambda _: test_joinable.lattice(1e-7)
    )
    with pytest.warns(fm.InputWarning, match="too many words"):
        decision = decide(history({"das Haus": 0.4, "ein Heim": 0.3}), Transcribing(bare=True))
    assert decision.text == "ein haus"
    assert "evidence" in decision.approximations


def test_a_clips_samples_depend_on_the_seed_and_not_on_its_place():
    first, second = transcribe(CLIPS[:1] * 2, samples=8)
    (other,) = transcribe(CLIPS[:1], samples=8, seed=1)
    assert first.samples.texts == second.samples.texts != other.samples.texts


@WAYS
def test_a_gpu_transcribes_as_the_cpu_does(gpu, way):
    for ours, theirs in zip(transcribe(device=gpu, **way), transcribe(**way), strict=True):
        assert ours.text == theirs.text
        assert ours.decision.confidences == pytest.approx(theirs.decision.confidences, abs=1e-3)


@pytest.mark.parametrize(
    ("suffix", "rate"), [("wav", 8000), ("flac", 44_100), ("ogg", RATE), ("mp3", 48_000)]
)
def test_a_file_is_mixed_down_and_resampled(tmp_path, suffix, rate):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    soundfile.write(path := tmp_path / f"é.{suffix}", np.outer(tone(rate), [0.6, 0.2]), rate)
    inner = slice(200, -200)
    assert read_clip(path, 0, RATE)[inner] == pytest.approx(0.4 * tone(RATE)[inner], abs=0.02)


@pytest.mark.parametrize(
    ("clip", "message"),
    [
        ((np.zeros(30 * 8000 + 1), 8000), "clip 1: it lasts 30.1 s, but Whisper hears 30 s"),
        (noise(0, 2), "clip 1: this model hears 1 s"),
        ((np.zeros(0), RATE), "no sound"),
        ((np.zeros(99, np.int16), RATE), "as floats"),
        ((np.zeros((2, 99)), RATE), "a column for each channel"),
        ((np.full(99, np.nan), RATE), "not finite"),
        ((np.zeros(99), 0), "sampling rate"),
        (np.zeros(99), "clip 1: give a file, or a pair"),
        ({"array": np.zeros(99), "sampling_rate": RATE}, "clip 1: give a file, or a pair"),
        ((), "clip 1: give a file, or a pair"),
        ("absent.wav", "absent.wav: there is no such file"),
        (__file__, "cannot read it as WAV"),
    ],
)
def test_a_bad_clip_is_named_with_its_cause(clip, message):
    with pytest.raises(fm.InputError, match=message):
        transcribe([CLIPS[0], clip])


def test_exactly_30_seconds_are_allowed():
    check_clip((np.zeros(30 * 8000), 8000), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 4, "beam": 2}, "--beam cannot go with --samples"),
        ({"seed": 1}, "--seed needs --samples"),
        ({"samples": 4, "seed": -1}, "seed"),
        ({"samples": 4, "epsilon": 0.0}, "epsilon must be"),
        ({"language": "fr"}, "no language 'fr'"),
        ({"max_new_tokens": 9}, "at most this model's 8"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fm.InputError, match=message):
        transcribe(**options)


def test_an_output_that_is_cut_gets_a_warning():
    with pytest.warns(fm.InputWarning, match="clip 0: the output reached max_new_tokens, 1"):
        transcribe(CLIPS[:1], max_new_tokens=1)
