import json
import sys

import pytest

import forestmbr as fm

SAMPLES = ["the cat sat", "a dog ran", "the cat ran", "it rains", "it rains hard", "rain falls"]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("samples.txt", *SAMPLES)
    builder = fm.ForestBuilder()
    for text, score in (
        ("decoding of forests", -0.22),
        ("forest decoding", -0.51),
        ("forest decoders", -0.51),
    ):
        builder.add_edge(builder.node("S"), text.split(), score=score)
    fm.write([builder.build(builder.node("S"), id="s")], "slides.forest")


def write(name, *lines, end="\n", start=""):
    with open(name, "w", encoding="utf-8", newline="") as stream:  # noqa: PTH123
        stream.write(start + "".join(f"{line}{end}" for line in lines))


def chosen(record):
    return {key: record[key] for key in ("id", "text", "gain", "index")}


def records(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ([], "decoding of forests"),
        (["--metric", "unigram-precision"], "forest decoding"),
        (["--rule", "viterbi"], "decoding of forests"),
        (["--rule", "mbr", "--metric", "unigram-precision"], "forest decoding"),
        (["--rule", "mbr", "--samples", 500, "--seed", 1, "--metric", "chrf"], "forest decoding"),
        (["--metric", "unigram-precision", "-k", 1], "decoding of forests"),
        (["--metric", "unigram-precision", "--scale", 20], "decoding of forests"),
    ],
)
def test_a_forest(cli, flags, text):
    assert cli("decode", "slides.forest", *flags).stdout == f"{text}\n"


def test_a_list_gets_exact_mbr(cli):
    found = records(cli("decode", "samples.txt", "-n", 3, "--json"))
    for number, record in enumerate(found):
        expected = fm.mbr(SAMPLES[3 * number : 3 * number + 3])
        assert chosen(record) == {
            "id": str(number),
            "text": expected.text,
            "gain": expected.gain,
            "index": expected.index,
        }
    assert len(found) == 2
    on_device = cli("decode", "samples.txt", "-n", 3, "--device", "cpu")
    assert on_device.stdout.splitlines() == [record["text"] for record in found]


def test_ids(cli):
    assert cli("decode", "slides.forest", "--ids").stdout == "s decoding of forests\n"
    write("in.jsonl", '{"id": "a b", "samples": ["x"]}')
    assert "the id is empty or has white space" in cli("decode", "in.jsonl", "--ids").stderr
    assert cli("decode", "in.jsonl", "--ids", "--skip-bad").stdout == "a_b \n"


def test_another_rule_drops_the_settings_that_it_lacks(cli):
    header = 'format = "forestmbr-settings"', "version = 1"
    write("s.toml", *header, 'rule = "mbr"', 'metric = "unigram-precision"')
    flags = "decode", "slides.forest", "--settings", "s.toml", "--rule"
    assert cli(*flags, "consensus").stdout == "forest decoding\n"
    assert cli(*flags, "viterbi").stdout == "decoding of forests\n"
    assert "has no option metric" in cli(*flags, "viterbi", "--metric", "bleu").stderr


def test_nbest(cli):
    assert cli("decode", "slides.forest", "--rule", "viterbi", "--nbest", 2).stdout == (
        "s ||| decoding of forests ||| -0.22\ns ||| forest decoding ||| -0.51\n"
    )
    write("twice.txt", "a", "a", "b")
    (record,) = records(cli("decode", "twice.txt", "-n", 3, "--nbest", 5, "--json"))
    assert [entry["text"] for entry in record["nbest"]] == ["a", "b"]


def test_separate_evidence_with_log_probabilities(cli):
    write("evidence.txt", "a dog ran", "the cat sat", "rain falls", "it rains")
    write("logprobs.txt", -1, -9, -9, -1)
    scored = "--logprobs", "logprobs.txt"
    as_in_mbrs = "samples.txt", "-n", 3, "--evidence", "evidence.txt", "--num-evidence", 2
    mirrored = "evidence.txt", "-n", 2, "--hypotheses", "samples.txt", "--num-hypotheses", 3
    for flags in (as_in_mbrs, mirrored):
        assert cli("decode", *flags, *scored).stdout == "a dog ran\nit rains\n"
        distinct = cli("decode", *flags, *scored, "--kind", "distinct")
        assert distinct.stdout == "a dog ran\nit rains\n"
    assert cli("decode", *mirrored, *scored, "--weighting", "uniform").stdout.startswith("the cat")


def test_hypotheses_for_a_forest(cli):
    write("own.txt", "trees", "forest decoding talk")
    write("own.nbest", "0 ||| trees ||| f= 1 ||| 0", "0 ||| forest decoding talk ||| f= 1 ||| -9")
    for flags in (
        ["slides.forest", "--hypotheses", "own.txt", "--num-hypotheses", 2],
        ["slides.forest", "--hypotheses", "own.nbest"],
        ["own.txt", "-n", 2, "--evidence", "slides.forest"],
    ):
        assert cli("decode", *flags).stdout == "forest decoding talk\n"


def test_json_lines_keep_their_fields_and_line_breaks(cli):
    text = " two\r\nlines\u2028 é\t"
    record = {"id": "q", "source": "s", "samples": [text, "x", text], "tag": [1], "gain": "old"}
    write("in.jsonl", json.dumps(record))
    (found,) = records(cli("decode", "in.jsonl", "--json"))
    expected = {"id": "q", "text": text, "gain": pytest.approx(2 / 3), "index": 0}
    assert (chosen(found), found["source"], found["tag"]) == (expected, "s", [1])
    refused = cli("decode", "in.jsonl")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "sentence q: the text has a line break, so it needs --json" in refused.stderr


def test_an_own_metric_gets_the_source_and_a_shortlist(cli):
    write(
        "own_metrics.py",
        "import forestmbr as fm",
        "@fm.batched",
        "def echo(hypotheses, evidence, source):",
        "    return [[source in own] * len(evidence) for own in hypotheses]",
    )
    write("source.txt", "dog", "falls", end="\r\n", start="\ufeff")
    flags = "samples.txt", "-n", 3, "--metric", "py:own_metrics.echo", "--source", "source.txt"
    assert cli("decode", *flags).stdout == "a dog ran\nrain falls\n"
    assert cli("decode", *flags, "--shortlist", "bleu:1").stdout == "the cat ran\nit rains hard\n"
    del sys.modules["own_metrics"]


def test_an_empty_decision_keeps_the_output_aligned(cli):
    write("in.jsonl", '{"samples": []}', '{"samples": ["a"]}')
    result = cli("decode", "in.jsonl")
    assert (result.exit_code, result.stdout) == (0, "\na\n")
    assert "warning: sentence 0: no derivation or candidate is possible" in result.stderr
    assert [r.get("empty") for r in records(cli("decode", "in.jsonl", "--json"))] == [True, None]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["samples.txt", "-n", 4], "6 lines"),
        (["samples.txt", "-n", 3, "--source", "one.txt"], "--source has 1 sentences, but the"),
        (
            ["samples.txt", "-n", 6, "--source", "samples.txt"],
            "has 6 sentences, but the input has 1",
        ),
        (
            ["samples.txt", "-n", 3, "--evidence", "one.txt", "--num-evidence", 1],
            "--evidence has 1",
        ),
        (["one.txt", "-n", 1, "--logprobs", "one.txt"], "NaN"),
        (["samples.txt", "-n", 3, "--num-evidence", 3], "--evidence FILE, which is not given"),
        (["one.txt", "--evidence", "one.txt", "--hypotheses", "one.txt"], "only one"),
        (["slides.forest", "--metric", "ter"], "use the rule mbr"),
        (
            ["slides.forest", "--device", "cpu"],
            "consensus has no option device; it belongs to mbr",
        ),
        (["slides.forest", "--weighting", "uniform"], "a weighting applies to lists"),
        (["samples.txt", "-n", 3, "--device", "cuda:99"], "absent"),
    ],
)
def test_bad_input_leaves_the_old_output(cli, tmp_path, flags, message):
    write("one.txt", "nan")
    write("out.txt", "old")
    result = cli("decode", *flags, "-o", "out.txt")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert (tmp_path / "out.txt").read_text() == "old\n"


def test_the_forests_of_cdec(cli, peer_data, tmp_path):
    folder = peer_data / "smt" / "cdec"
    cli("decode", folder / "json", "--weights", folder / "weights.txt", "-o", "out.txt")
    lines = (tmp_path / "out.txt").read_text(encoding="utf-8").splitlines()
    (forest,) = fm.read(folder / "json" / "0.json.gz", weights=folder / "weights.txt")
    assert (len(lines), lines[0]) == (70, fm.consensus(forest).text)
