"""All that decoders print around a list's texts, and which toolkit a list is taken for."""

import itertools
import json
import warnings

import pytest

import forestmbr as fm
from tests.formats.examples import EXAMPLES, saved
from tests.formats.test_pieces import in_pieces

pytestmark = pytest.mark.filterwarnings("error")

TEXTS, SCORES = ("a b", "a c"), [-1.0, -2.0]


def barred(*columns):
    return "".join(" ||| ".join(["0", *row]) + "\n" for row in zip(*columns, strict=True))


def only(text, folder, **options):
    (item,) = fm.read(saved(folder, text), **options)
    return item


JOSHUA = {
    "s": TEXTS,
    "f": ("lm_0=-2.000 tm_pt_0=1.000", "lm_0=-4.000 tm_pt_0=1.000"),
    "c": ("-1.000", "-2.000"),
    "a": ("0-0 1-1", ""),
    "t": ("(ROOT ([GOAL] a b))", "(ROOT ([GOAL] a c))"),
}
ORDERS = [
    "".join(order)
    for keys in ("sc", "sfc", "sca", "sfca", "sfct", "sf")
    for order in itertools.permutations(keys)
]


@pytest.mark.parametrize("order", ORDERS)
def test_joshua_s_fields_in_every_order(order, tmp_path):
    options = {} if "c" in order else {"weights": {"lm_0": 0.5}}
    options |= {"format": "joshua"} if len(order) == 2 and order[0] != "s" else {}
    item = only(barred(*map(JOSHUA.get, order)), tmp_path, **options)
    assert (item.texts, item.scores.tolist()) == (TEXTS, SCORES)
    assert "f" not in order or item.features.row(1) == {"lm_0": -4, "tm_pt_0": 1}


@pytest.mark.parametrize(
    "after",
    [
        ["0.25"],  # cdec's BLEU
        ["0=0 1=1", "0-0 1-1 "],
        ["0-1=0-1", "", "ein Haus "],  # and -recover-input-path
        ["[Q [S <s>] [X a b]]"],
        ["7", "8"],
    ],
)
@pytest.mark.parametrize("features", ["LM0= -2 TM0= 1 2", "-2 1 2", "-2", "", "d: 0 lm: -1"])
def test_nothing_after_the_score_is_used(features, after, tmp_path):
    item = only(
        barred(TEXTS, [features] * 2, ["-1", "-2"], *zip(after, after, strict=True)), tmp_path
    )
    assert (item.texts, item.scores.tolist()) == (TEXTS, SCORES)


@pytest.mark.parametrize(
    "text", ["12", "- a", "1-0", "x=1", "", "()", "a | b", "|0-1", "x <s>y</s>"]
)
@pytest.mark.parametrize(
    "rest", ["-1", "f=1 ||| -1", "0-0 ||| f=1 ||| -1", "f=1 ||| -1 ||| 0-0", "F0= -1 ||| -1"]
)
def test_a_text_that_looks_like_another_field(text, rest, tmp_path):
    item = only(f"0 ||| {text} ||| {rest}\n", tmp_path)
    assert (item.texts, item.scores.tolist()) == ((text,), [-1])


@pytest.mark.parametrize("order", ["es", "se"])
def test_a_field_of_words_is_not_settled_by_content(order, tmp_path):
    fields = {"e": ["x y"] * 2, "s": TEXTS}
    text = barred(*map(fields.get, order), JOSHUA["f"], JOSHUA["c"])
    with pytest.warns(fm.InputWarning, match=r"\|\|\| is read as a word.*--format joshua"):
        only(text, tmp_path)
    assert only(text, tmp_path, format="joshua").texts == TEXTS


def test_a_sentence_that_joshua_failed_on(tmp_path):
    item = only("0 ||| x y ||| %a |||  ||| 0.000\n", tmp_path)
    assert (item.texts, item.scores.tolist()) == (("x y",), [0])


@pytest.mark.parametrize(
    "text",
    [
        "a |0-0| b |1-2| ",
        "a |0-0,wa=0-0 ,total=-1.5, LM0= -3 TM0= 1 2| b |1-2,wa=,total=0, LM0= 0| ",
        "a b|UNK|UNK|UNK",
        "<s> a b </s>",
        "a b </s> </s>",
        "a b</s>",
    ],
)
@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("0 ||| {} ||| f=1 ||| -3", {}),
        ("0 ||| {} ||| -3", {}),
        ("0 ||| {} ||| F0= -3 ||| -1", {}),
        ("0 ||| {} ||| 1", {"length_penalty": 1}),
        ("-1 ||| {}", {"length_penalty": 1, "num_candidates": 1}),
        ("H-0\t-1.442695\t{0}\nD-0\t-1\t{0}", {"length_penalty": 1}),
        ('{{"sentence_id": 1, "translation": "{}", "score": 1}}', {"length_penalty": 1}),
    ],
)
def test_marks_are_no_words_and_add_no_length(line, options, text, tmp_path):
    item = only(line.format(text), tmp_path, **options)
    assert (item.texts, item.scores.tolist()) == (("a b",), [pytest.approx(-3)])


@pytest.mark.parametrize("alignment", ["", "0-0 1-1", "1 1 1", "0.5,0.5 1e-05,0.99999", "-nan,nan"])
@pytest.mark.parametrize("steps", ["", " WordScores= -1 0 0 |||"])
def test_marian_s_alignments(alignment, steps, tmp_path):
    item = only(f"0 ||| a b ||| {alignment} |||{steps} F0= -1 F0= -2 ||| -1\n", tmp_path)
    assert (item.texts, item.scores.tolist()) == (("a b",), [-3])


@pytest.mark.parametrize("prefix", ["Best translation 0 : ", "[2020-01-01 10:00:00] "])
@pytest.mark.parametrize("rest", ["F0= -1 ||| -1", "f=1 ||| -1"])
def test_a_log_s_prefix_is_no_id(prefix, rest, tmp_path):
    with pytest.raises(fm.InputError, match=r"line 1: .* is not an id"):
        only(f"{prefix}0 ||| a ||| {rest}\n0 ||| b ||| {rest}\n", tmp_path)


AFTER_THE_TEXT = [
    "{} ||| 0-0 1-1",
    "{} ||| 0.5,0.5 1,0",
    "{} ||| 0.500000 0.500000 ; 1.000000 0.000000",
    "{} ||| 0-0 1-1 ||| 0-0.9 1-0.8",
    "{} ||| 0-0 ||| WordScores= -1 -2e-05 0",
    "{} ||| -1.500",
    "{} |0-1| ",
    "{} |0-1| ||| 0-0 1-1 ",
    "|lm=(1:-2,2:-1)| {} |0-1,wa=0-0 ,total=-1, LM0= -1| ",
]


@pytest.mark.parametrize("line", AFTER_THE_TEXT)
def test_alignments_in_flat_text(line, tmp_path):
    with pytest.warns(fm.InputWarning, match="left out"):
        assert only("\n".join(map(line.format, TEXTS)), tmp_path, num_candidates=2).texts == TEXTS


@pytest.mark.parametrize("line", AFTER_THE_TEXT)
def test_alignments_after_a_leading_score(line, tmp_path):
    text = "".join(f"-0.5 ||| {line.format(text)}\n" for text in TEXTS)
    item = only(text, tmp_path, num_candidates=2, length_penalty=1)
    assert (item.texts, item.scores.tolist()) == (TEXTS, [-1.5, -1.5])


@pytest.mark.parametrize("line", ["x ||| {}", "{}\t0-0 1-1", "{}\t-0.5", "D-0\t-0.5\t{}"])
def test_other_fields_in_flat_text_are_pointed_out(line, tmp_path):
    lines = tuple(map(line.format, TEXTS))
    with pytest.warns(fm.InputWarning, match="read as text"):
        assert only("\n".join(lines), tmp_path, num_candidates=2).texts == lines


@pytest.mark.parametrize("read", [fm.read, in_pieces])
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("INFO root 0 ||| a ||| f=1 ||| -1\n", {}, "'INFO root 0' is read as an id"),
        ("2.5 ||| a\n", {"num_candidates": 1, "length_penalty": 0}, "if they are costs"),
        ("-1.5 ||| 0 ||| a\n", {"num_candidates": 1, "length_penalty": 0}, "read as a word"),
    ],
)
def test_a_doubtful_field_is_pointed_out(text, options, message, read, tmp_path):
    (found,) = warned(read, saved(tmp_path, text), **options)
    assert message in found


def test_end_symbols_in_flat_text(tmp_path):
    text = "▁a ▁b </s>\n▁a ▁c\n"
    assert only(text, tmp_path, num_candidates=2, units="sentencepiece").texts == TEXTS
    with pytest.warns(fm.InputWarning, match="</s>"):
        assert only(text, tmp_path, num_candidates=2).texts == tuple(text.splitlines())


@pytest.mark.parametrize(
    ("text", "options", "scores"),
    [
        ("0 ||| a ||| 0.000\n0 ||| b ||| -0.500\n", {}, [0, -0.5]),
        ("0 ||| a ||| 2.5\n0 ||| b ||| 1.5\n", {"format": "joshua"}, [2.5, 1.5]),
        ("0 ||| a ||| -0.0\n0 ||| b ||| 1.5\n", {"length_penalty": 0}, [0, -1.5]),
        ("0 ||| \n-0.5 ||| b\n", {"length_penalty": 0, "num_candidates": 2}, [0, -0.5]),
        ("0 ||| a\n-0.5 ||| b\n", {"length_penalty": 0, "num_candidates": 2}, [0, -0.5]),
        ("0 ||| a ||| 1.5 ||| 0.5 4e-1\n0 |||  ||| 2 ||| 0.1\n", {"length_penalty": 0}, [-1.5, -2]),
        ("utt1 ||| a ||| -1\n", {}, [-1]),
        ("84-121-0001 ||| a\n", {}, None),
        ("a\nH-1 B\n", {"num_candidates": 2}, None),
        ("0 ||| \n0 ||| b\n", {}, None),
        ("0 ||| a ||| 0-0\n0 ||| b ||| 0-0\n", {}, None),
    ],
)
def test_toolkits_are_told_apart(text, options, scores, tmp_path):
    item = only(text, tmp_path, **options)
    assert (item.scores if scores is None else item.scores.tolist()) == scores


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0 ||| a ||| 2.5\n", {}, "--length-penalty .* --format joshua"),
        ("0 ||| a ||| -2.5\n", {"length_penalty": 1}, "does not apply to the format joshua"),
        ("0 ||| a\n1 ||| b\n", {"num_candidates": 1}, "does not apply to the format unscored"),
        ("0 ||| a\n", {"format": "nbest"}, "--format unscored"),
        ("0 ||| a ||| -1,500\n", {}, "the last field is '-1,500'"),
        ("[config] beam-size: 2\n0 ||| a ||| F0= -1 ||| -1\n", {}, "lines of any log"),
        ("0 ||| a ||| 1\r0 ||| b ||| 2\r", {"length_penalty": 0}, "bare carriage return"),
        ("```json\n{}\n```\n", {}, "not recognised from its start, '```json'"),
        ("0 ||| a ||| f=1\n", {}, "features but no scores"),
        ("0 ||| a ||| b ||| 2.5\n", {}, "--format joshua"),
        ("0 ||| a ||| f=1 ||| -1\n1 ||| a\n", {}, "line 2: .* truncated"),
        ("0 ||| a ||| f=1 ||| -1\n1 ||| a ||| -4", {}, "line 2: .* truncated"),
        ("0 ||| a ||| -1\n1 ||| a\n", {}, "line 2: .* truncated"),
        ("0 ||| a ||| 1 2 ||| -1\n", {"weights": {"lm": 1}}, "no labels.*feature= "),
        ('{"predicted_ids": [], "beam_parent_ids": [], "scores": []}', {}, "OpenNMT-py is empty"),
        ('{\n "scores": [],\n "predicted_ids": [],\n "beam_parent_ids": []\n}', {}, "is empty"),
    ],
)
def test_what_is_not_settled_is_refused(text, options, message, tmp_path):
    with pytest.raises(fm.InputError, match=message):
        list(fm.read(saved(tmp_path, text), **options))


def warned(read, path, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        list(read(path, **options))
    return [str(each.message) for each in caught]


NUMBERED = {
    "{} ||| a ||| f=1 ||| -1": {},
    "{} ||| a ||| F0= -1 ||| -1": {},
    "{} ||| a ||| 1": {"length_penalty": 0},
    "{} ||| a ||| -1": {},
    "{} ||| a": {},
    "H-{0}\t-1\ta\nD-{0}\t-1\ta": {"length_penalty": 0},
    EXAMPLES["moses-graph"].data.decode().replace("7 hyp", "{0} hyp"): {},
}


@pytest.mark.parametrize("read", [fm.read, in_pieces])
@pytest.mark.parametrize("line", NUMBERED)
@pytest.mark.parametrize(("ids", "missing"), [("012", None), ("7", None), ("0135", 2), ("12", 0)])
def test_a_missing_sentence_is_pointed_out_once(ids, missing, line, read, tmp_path):
    found = warned(read, saved(tmp_path, "\n".join(map(line.format, ids))), **NUMBERED[line])
    assert [f"sentence {missing} is missing" in each for each in found] == [True] * (
        missing is not None
    )


@pytest.mark.parametrize("read", [fm.read, in_pieces])
@pytest.mark.parametrize(("ids", "count"), [((1, 2), 0), ((1, 3), 1), ((2, 3), 1)])
def test_sockeye_counts_from_1(ids, count, read, tmp_path):
    lines = (json.dumps({"sentence_id": id, "translation": "a", "score": 1}) for id in ids)
    found = warned(read, saved(tmp_path, "\n".join(lines)), length_penalty=0)
    assert sum("is missing" in each for each in found) == count


@pytest.mark.parametrize(
    ("files", "count"), [("01 23", 0), ("01 01", 0), ("01 3", 1), ("01 12 1", 1)]
)
def test_shards_go_on_counting(files, count, tmp_path):
    for name, ids in enumerate(files.split()):
        saved(tmp_path, "".join(f"{id} ||| a\n" for id in ids), f"{name}.txt")
    assert len(warned(fm.read, tmp_path)) == count


def test_a_forest_that_is_missing_from_a_folder(tmp_path):
    for id in 3, 4, 6:
        saved(tmp_path, EXAMPLES["cdec-json"].data, f"{id}.json.gz")
    (found,) = warned(fm.read, tmp_path, weights={"lm": 1})
    assert "sentence 5 is missing" in found


@pytest.mark.parametrize("read", [fm.read, in_pieces])
@pytest.mark.parametrize(
    ("end", "last"), [("c\n\n", "c"), ("c\n \r\n\n", "c"), ("\n", ""), ("\n\n\n", "")]
)
def test_blank_lines_that_are_left_over(end, last, read, tmp_path):
    logprobs = saved(tmp_path, "-1\n-1\n-1\n\n", "scores")
    items = read(saved(tmp_path, "a\nb\n" + end), num_candidates=3, logprobs=logprobs)
    assert [item.texts for item in items] == [("a", "b", last)]
