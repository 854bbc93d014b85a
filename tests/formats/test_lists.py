"""N-best lists and candidates."""

import json
import math

import numpy as np
import pytest

import forestmbr as fm
from tests.formats.examples import EXAMPLES, TWO_TEXTS, saved, scores_of

pytestmark = pytest.mark.filterwarnings("ignore:.*seem to be subwords")


def test_moses_features_are_named_as_in_its_weights(tmp_path):
    (item,) = EXAMPLES["nbest"].read(tmp_path)
    assert (item.id, item.units, item.kind) == ("7", "tokens", "derivations")
    assert item.features.row(0) == {"lm": -1, "tm_1": 1, "tm_2": 2}
    assert EXAMPLES["nbest"].read(tmp_path, weights={"tm_2": 3})[0].scores.tolist() == [6, 0]


def test_an_nbest_line(tmp_path):
    path, features = tmp_path / "out.nbest", [{"lm": -0.1 - 0.2}]
    fm.write(fm.Candidates(["a b"], scores=[-2], features=features, id="3"), path)
    assert path.read_text() == "3 ||| a b ||| lm=-0.3 ||| -2\n"
    with pytest.raises(fm.InputError, match="cannot carry the text"):
        fm.write(fm.Candidates(["a\nb"]), path)


LINE = "0 ||| a ||| f=1 ||| -1\n"
FAIRSEQ = EXAMPLES["fairseq"].data.decode()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LINE + "0 ||| a ||| f=1", {}, "line 2: expected id"),
        (LINE + "0 ||| a ||| f=1 ||| nan", {}, "line 2: the score is NaN"),
        (LINE + "0 ||| a ||| f=inf ||| 1", {}, "line 2: feature 'f' is inf"),
        (LINE + "0 ||| a ||| 1 2 ||| 1", {}, "line 2: expected name=value, not '1'"),
        (LINE + "1" + LINE[1:] + LINE, {}, "line 3: sentence '0' appears again"),
        ("0 ||| a ||| 1.5\n", {}, "--length-penalty"),
        ("0 ||| a ||| -1.5\n", {"format": "nematus"}, "line 1: .* --format joshua"),
        ("-1.5 ||| a\n", {}, "-n N"),
        ("-1.5 ||| a\n", {"num_candidates": 2, "length_penalty": 0}, "do not divide its 1 lines"),
        (FAIRSEQ[: FAIRSEQ.rindex("P-")], {}, "sentence 7 lacks .* truncated"),
        (FAIRSEQ * 2, {}, "line 11: sentence 7 appears a second time"),
        ("a\nb\nc\n", {"num_candidates": 2}, r"2 candidates a sentence \(-n\) .* its 3 lines"),
        ("a\nb\n", {"format": "text"}, "-n N"),
        ('{"hyps": ["a"]}', {}, "line 1: .*found 'hyps'.*--field samples=NAME"),
        ('{"samples": ["a"]}', {"field_names": {"source": "src"}}, "no field 'src'"),
        ('{"samples": 1}', {}, "line 1: 'samples' must be a list of strings"),
        ('{"samples": ["a"], "logprobs": [NaN]}', {}, "line 1: candidate 0: the score is NaN"),
        ('{"samples": ["a"], "logprobs": [1, 2]}', {}, "line 1: .* 1 texts, but 2 scores"),
        ('{"samples": ["a"], "counts": [-1]}', {}, "line 1: .* the count is -1"),
        ('{"samples": ["\\ud800"]}', {}, "line 1: .*surrogate"),
        ('{"samples": ["a"],\n"id": 1}', {}, "line 1: expected one whole JSON object"),
        ('{"samples": ' + "[" * 10**5 + "}", {}, "line 1: .*nested too deeply"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors(text, options, message, tmp_path):
    with pytest.raises(fm.InputError, match=message):
        list(fm.read(saved(tmp_path, text), **options))


def test_flat_text_keeps_blank_lines_and_uses_its_log_probabilities(tmp_path):
    path, logprobs = saved(tmp_path, " a \n\nb\nb\n"), saved(tmp_path, "-1\n-2\n-3\n-inf\n", "lp")
    first, second = fm.read(path, num_candidates=2, logprobs=logprobs)
    assert (first.texts, first.units, second.id) == ((" a ", ""), "text", "1")
    assert second.probabilities.tolist() == [1, 0]
    assert next(fm.read(path, num_candidates=2)).kind == "samples"


@pytest.mark.parametrize(
    ("logprobs", "message"),
    [("-1\n-2\n-3\n", r"it has 4 lines, but \S*lp has 3"), ("0\nnan\n0\n0", "lp, line 2: .* NaN")],
)
def test_bad_log_probabilities_are_found_before_the_first_sentence(logprobs, message, tmp_path):
    path = saved(tmp_path, "a\nb\nc\nd\n")
    with pytest.raises(fm.InputError, match=message):
        next(fm.read(path, num_candidates=2, logprobs=saved(tmp_path, logprobs, "lp")))


def test_json_lines_with_other_names_and_more_fields(tmp_path):
    texts = ["two\r\nlines \u2028 ", "", "😀"]
    record = {"key": "x", "hyps": texts, "source": "s", "logprobs": [-1, -2, -3], "id": [1]}
    path = saved(tmp_path, json.dumps(record, ensure_ascii=False) + "\n\n")
    (item,) = fm.read(path, field_names={"samples": "hyps", "id": "key"})
    assert (item.id, item.source, item.texts, item.fields) == ("x", "s", tuple(texts), {"id": [1]})
    assert item.probabilities == pytest.approx([1 / 3] * 3)


def test_an_ensemble_adds_its_models(tmp_path):
    (item,) = fm.read(saved(tmp_path, "0 ||| a ||| F0= -1 F1= -2 Score= -9 ||| -1.5\n"))
    assert item.scores.tolist() == [-3]


def test_old_fairseq_without_token_scores(tmp_path):
    path = saved(tmp_path, f"H-1\t{-2 / 3**0.5}\ta c\nH-1\t{-1 / 3**0.5}\ta b\nH-0\t-1\t\n")
    first, second = fm.read(path, log_base=math.e, length_penalty=0.5)
    assert (first.texts, scores_of(second)) == (("",), TWO_TEXTS)
    with pytest.warns(fm.InputWarning, match="--log-base"):
        list(fm.read(path, length_penalty=1))


@pytest.mark.parametrize("name", ["sockeye", "ctranslate2"])
def test_an_assumed_length_penalty_is_announced(name, tmp_path):
    with pytest.warns(fm.InputWarning, match="--length-penalty 1"):
        (item,) = EXAMPLES[name].read(tmp_path, length_penalty=None)
    assert scores_of(item) == TWO_TEXTS


def test_repeats_and_subwords_are_pointed_out(tmp_path):
    path = saved(tmp_path, "0 ||| Ha@@ us ||| F0= -1 ||| -1\n" * 2)
    with pytest.warns(fm.InputWarning, match="--kind samples"):
        assert next(fm.read(path, units="bpe")).texts == ("Haus", "Haus")
    with pytest.warns(fm.InputWarning, match="--units bpe"):
        assert next(fm.read(path, kind="samples")).kind == "samples"


def _shared_scores(firsts, seconds):
    """Two rows of scores, for the texts that both files have."""
    first, second = (
        {text: score for item in lists for text, score in zip(item.texts, item.scores, strict=True)}
        for lists in (firsts, seconds)
    )
    pairs = [(score, second[text]) for text, score in first.items() if text in second]
    return np.array(pairs).T


@pytest.mark.parametrize(
    ("pattern", "options"),
    [("sockeye/nbest5.{}.jsonl", {}), ("ctranslate2/nbest5.{}.txt", {"num_candidates": 5})],
)
def test_normalised_and_raw_twins_agree(pattern, options, peer_data):
    first, second = _shared_scores(
        fm.read(peer_data / "samples" / pattern.format("normalized"), length_penalty=1, **options),
        fm.read(peer_data / "samples" / pattern.format("raw"), length_penalty=0, **options),
    )
    assert len(first) > 20
    assert first.max() <= 0
    assert first == pytest.approx(second, abs=1e-4)


def test_sockeye_keeps_the_place_of_an_empty_line(peer_data):
    lists = fm.read(peer_data / "samples/sockeye/nbest5.raw.jsonl", length_penalty=0)
    assert [len(item) for item in lists] == [5] * 8 + [0, 5, 5]


def test_fairseq_twins_agree_in_source_order(peer_data, tmp_path):
    folder = peer_data / "samples/fairseq"
    joined = list(fm.read(folder / "generate.nbest5.txt"))
    apart = folder / "generate.nbest5.lenpen0.6.bpe.txt"
    assert [item.id for item in joined] == list(map(str, range(20)))
    assert joined[19].fields == {"reference": "Ich werde das für Tom tun ."}
    assert joined[19].scores[0] == pytest.approx(-0.9760697 * 7 * math.log(2), abs=1e-3)
    first, second = _shared_scores(joined, fm.read(apart, units="bpe"))
    assert len(first) > 50
    assert first == pytest.approx(second, abs=1e-3)
    # The H- lines alone must give what the per-token scores add up to.
    bare = "".join(line for line in apart.read_text().splitlines(True) if line[0] != "P")
    first, second = _shared_scores(
        fm.read(apart), fm.read(saved(tmp_path, bare), length_penalty=0.6)
    )
    assert len(first) == 100
    assert first == pytest.approx(second, abs=1e-3)


def test_fairseq_samples_are_told_from_a_beam(peer_data):
    folder = peer_data / "samples"
    sampled = list(fm.read(folder / "fairseq/interactive.sample16.txt"))
    assert {item.kind for item in sampled} == {"samples"}
    assert [i.texts for i in sampled] == [i.texts for i in fm.read(folder / "jsonl/samples.jsonl")]
    assert next(fm.read(folder / "fairseq/generate.nbest5.txt")).kind == "derivations"


def test_marian_twins_agree_and_word_scores_add_up(peer_data):
    folder = peer_data / "samples/marian"
    path = folder / "align_wordscores_normalized.b3.nbest"
    normalised = list(fm.read(path))
    first, second = _shared_scores(normalised, fm.read(folder / "wmt16.b5.nbest"))
    assert len(first) > 60
    assert first == pytest.approx(second, abs=1e-3)
    steps = [line.split("|||")[3].split()[1:] for line in path.read_text().splitlines()]
    sums = [sum(map(float, row)) for row in steps]
    assert np.concatenate([item.scores for item in normalised]) == pytest.approx(sums, abs=1e-3)
    assert [n for item in normalised for n in item.lengths] == list(map(len, steps))


@pytest.mark.parametrize(
    ("name", "options", "best"),
    [
        ("rescored.nbest", {}, -9.14746),
        ("transformer_bpe.b6.nbest", {}, -2.04924),
        ("nematus.nbest", {"length_penalty": 0}, -0.247528422963),
    ],
)
def test_the_other_marian_samples(name, options, best, peer_data):
    path = peer_data / "samples/marian" / name
    lists = list(fm.read(path, **options))
    assert lists[0].scores[0] == best
    assert sum(map(len, lists)) == path.read_bytes().count(b"\n")


def test_cdec_lists_keep_the_features_that_make_their_scores(peer_data):
    folder = peer_data / "smt/cdec"
    first, second = (
        np.concatenate([item.scores for item in fm.read(folder / "kbest100.txt.gz", weights=w)])
        for w in (None, folder / "weights.txt")
    )
    assert first == pytest.approx(second, rel=1e-4)


@pytest.mark.parametrize("line", ["a b\t-0.25\n", "1.5e-05\ta b\n"])
def test_scores_inside_flat_text_are_pointed_out(line, tmp_path):
    with pytest.warns(fm.InputWarning, match="a tab and a score"):
        list(fm.read(saved(tmp_path, line * 2), num_candidates=2))


def test_a_gap_in_fairseq_ids_is_pointed_out(tmp_path):
    path = saved(tmp_path, "".join(f"H-{id}\t-1\ta\n" for id in (2, 0)))
    with pytest.warns(fm.InputWarning, match="sentence 1 is missing"):
        list(fm.read(path, log_base=2, length_penalty=0))


def test_ctranslate2_with_bars_in_its_first_line_is_not_flat_text(tmp_path):
    (item,) = fm.read(saved(tmp_path, "-0.5 ||| a ||| b\n"), num_candidates=1, length_penalty=0)
    assert (item.texts, item.scores.tolist()) == (("a ||| b",), [-0.5])
