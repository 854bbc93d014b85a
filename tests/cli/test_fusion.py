"""The rule fuse, and weights for the sources, through the commands."""

import json
import random
import tomllib
from pathlib import Path

import pytest
import sacrebleu

import forestmbr as fm
from tests.corpus.corpora import write_lines

SYSTEMS = sorted((Path(__file__).parents[2] / "data" / "systems").iterdir())
FUSED = "The council will meet on Tuesday to discuss the new budget for the city's schools."


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_record(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout.splitlines()[0])


def write_record(texts, systems, **fields):
    write_lines(Path("in"), [json.dumps({"samples": texts, "systems": list(systems)} | fields)])


@pytest.mark.parametrize("how", ["combine", "mix", "records"])
def test_json_names_the_system_of_each_span(cli, how):
    lines = {path.stem: path.read_text().splitlines()[0] for path in SYSTEMS}
    write_lines(Path("in"), [json.dumps({"samples": list(lines.values()), "systems": list(lines)})])
    arguments = {
        "combine": ["combine", *SYSTEMS],
        "mix": ["decode", SYSTEMS[0], "-n", 1, "--mix", SYSTEMS[1], "--mix", SYSTEMS[2]],
        "records": ["decode", "in"],
    }[how]
    record = first_record(cli(*arguments, "--rule", "fuse", "--json"))
    assert "".join(span["text"] for span in record["spans"]) == record["text"] == FUSED
    assert all(span["text"] in lines[span["system"]] for span in record["spans"])
    assert (len(record["spans"]), "file" in record) == (2, False)


def noisy_systems(folder, seed):
    """A good system, and two bad ones that make the same mistakes and so outvote it."""
    Path(folder).mkdir()
    chance = random.Random(seed)
    gold = [[f"w{chance.randrange(99)}" for _ in range(12)] for _ in range(20)]
    bad = [" ".join("x" if chance.random() < 0.3 else word for word in line) for line in gold]
    texts = {"gold": list(map(" ".join, gold)), "bad": bad, "copy": bad}
    for name, lines in (texts | {"good": texts["gold"]}).items():
        write_lines(Path(folder, f"{name}.txt"), lines)
    return [f"{folder}/{name}.txt" for name in ("bad", "good", "copy")], texts["gold"]


@pytest.mark.parametrize("rule", ["mbr", "word-error", "fuse"])
def test_tune_saves_weights_by_name_for_another_test_set(cli, rule):
    (dev, _), (test, gold) = noisy_systems("dev", 0), noisy_systems("test", 1)
    flags = "--rule", rule, "--references", "dev/gold.txt", "--folds", 2, "-j", 1, "-o", "s.toml"
    assert "best system, dev/good.txt" in cli("tune", "--combine", *dev, *flags).stdout
    weights = tomllib.loads(Path("s.toml").read_text())["system_weights"]
    assert weights["good"] > weights["bad"] + weights["copy"]
    assert cli("combine", *test, "--rule", rule).stdout.splitlines() != gold
    assert cli("combine", *test[1:], test[0], "--settings", "s.toml").stdout.splitlines() == gold


def test_records_may_have_other_sources_each(cli):
    paths, gold = noisy_systems("dev", 0)
    rows = zip(*(Path(path).read_text().splitlines() for path in paths), strict=True)
    names = [[f"bad{n % 2}", "good", f"copy{n % 3}"] for n in range(len(gold))]
    records = ({"samples": row, "by": by} for row, by in zip(rows, names, strict=True))
    write_lines(Path("in"), map(json.dumps, records))
    flags = "--field", "systems=by", "--references", "dev/gold.txt", "--folds", 2, "-j", 1
    cli("tune", "in", *flags, "-o", "s.toml")
    assert cli("decode", "in", "--settings", "s.toml").stdout.splitlines() == gold
    given = cli("decode", "in", *flags[:2], "--system-weights", "good=3")
    assert given.stdout.splitlines() == gold
    assert "names no sources" in cli("decode", "in", "--system-weights", "good=3").stderr


def test_weights_for_other_files_are_not_applied_in_silence(cli):
    assert (
        "but the inputs are a, b, c" in cli("combine", *SYSTEMS, "--system-weights", "x=2").stderr
    )
    result = cli("combine", *SYSTEMS, "--system-weights", "a=9,x=2")
    assert (result.stdout, "warning" in result.stderr) == (SYSTEMS[0].read_text(), True)


def test_a_length_ratio_is_bleu_against_longer_evidence():
    texts = "a b c d e f g h i j", "a b c d e f g h i j k l"
    bleu = sacrebleu.BLEU(smooth_method="add-k", effective_order=True)
    padded = [texts[0] + " ." * 2, texts[1] + " ." * 2]  # 10 and 12 words, times 1.2
    expected = [sum(bleu.sentence_score(t, [e]).score for e in padded) / 200 for t in texts]
    listed = fm.Candidates(texts, counts=[3, 1])
    assert fm.fuse(texts, metric="bleu", length_ratio=1.2).gains == pytest.approx(expected)
    assert [fm.fuse(listed, metric="bleu", length_ratio=r).index for r in (1, 1.2)] == [0, 1]


@pytest.mark.parametrize("flag", ["--by-spelling", "--system-weights=auto"])
def test_json_explains_a_vote_by_spelling(cli, flag):
    write_record(["x b c d", "a y c d", "a b z d"], "abc")
    record = first_record(cli("decode", "in", "--rule", "word-error", flag, "--json"))
    assert (record["text"], record["viterbi"]) == ("a b c d", "x b c d")
    assert (record["gain"], record["viterbi_gain"]) == pytest.approx((1 - 1, 1 - 4 / 3))


@pytest.mark.parametrize("metric", ["word-edits", "nist+ter", "bleu+ter"])
def test_a_length_ratio_needs_bleu_or_chrf(cli, metric):
    flags = *SYSTEMS, "--rule", "fuse", "--metric", metric, "-j", 1
    refused = "must be 1" in cli("combine", *flags, "--length-ratio", 1.1).stderr
    cli("tune", "--combine", *flags, "--references", SYSTEMS[0], "--folds", 2, "-o", "s.toml")
    tuned = "length_ratio" in tomllib.loads(Path("s.toml").read_text())
    assert tuned == (not refused) == ("bleu" in metric)


def test_spans_name_the_files_that_are_only_hypotheses(cli):
    write_lines(Path("in"), [json.dumps({"samples": [FUSED]})] * 2)
    record = first_record(cli("combine", *SYSTEMS, "--evidence", "in", "--rule", "fuse", "--json"))
    assert [span["system"] for span in record["spans"]] == ["c", "a"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_misspelt_source_draws_a_warning(cli, jobs):
    records = ({"samples": ["a", "b"], "systems": ["ana", name]} for name in ("ben", "eli"))
    write_lines(Path("in"), map(json.dumps, records))
    result = cli("decode", "in", "--system-weights", "ana=2,eli=3,benn=3", "-j", jobs)
    assert result.stdout == "a\nb\n"
    assert "no record has the source 'benn'," in result.stderr


def test_viterbi_says_when_scores_override_the_weights(cli):
    flags = "decode", "in", "--rule", "viterbi", "--system-weights", "b=9"
    write_record(["x", "y"], "ab")
    assert (cli(*flags).stdout, cli(*flags).stderr) == ("y\n", "")
    write_record(["x", "y"], "ab", logprobs=[-1, -2])
    assert "weights are not used" in cli(*flags).stderr


def test_numbered_sources_are_weighed_by_their_numbers():
    listed = fm.Candidates(["x", "y"], systems=[7, 8])
    assert listed.with_system_weights({8: 3}).probabilities == pytest.approx([0.25, 0.75])


def test_messages_about_weights_name_the_true_cause(cli):
    flags = "--system-weights", "a=1,b=2,c=3"
    assert cli("combine", *SYSTEMS[:2], *flags).stderr.endswith("but the inputs are a, b\n")
    tuning = cli(
        "tune",
        "--combine",
        *SYSTEMS,
        *flags,
        "--references",
        SYSTEMS[0],
        "--folds",
        2,
        "-o",
        "s.toml",
    )
    assert "the system weights are given" in tuning.stderr


def test_tune_is_quiet_about_sources_that_only_a_held_out_record_has(cli):
    records = ({"samples": ["a b", "a c"], "systems": [f"x{n}", f"y{n}"]} for n in range(2))
    write_lines(Path("in"), map(json.dumps, records))
    write_lines(Path("gold"), ["a b"] * 2)
    result = cli("tune", "in", "--references", "gold", "--folds", 2, "-j", 1, "-o", "s.toml")
    assert (result.exit_code, result.stderr) == (0, "")


def test_json_explains_fused_chinese_by_characters(cli):
    write_record(["今日天气很好", "今天天气很好", "今天天气很棒"], "abc")
    record = first_record(cli("decode", "in", "--rule", "fuse", "--json"))
    effects = {each["ngram"]: each["effect"] for each in record["ngrams"]}
    assert effects["今 天"] == pytest.approx(2 / 3)
