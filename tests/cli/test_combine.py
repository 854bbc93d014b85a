import json
import pickle

import pytest

import forestmbr as fm
from forestmbr.decoding.catalog import RULES

SYSTEMS = {
    "a.txt": "the cat sat\n\nit rains\n",
    "b.txt": "\ufeffthe cat ran\r\n\r\nit  rains hard\r\n",
    "c.txt": "a dog ran\nword\nit  rains hard",
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (SYSTEMS | {"short.txt": "one\n"}).items():
        (tmp_path / name).write_bytes(text.encode())


def test_the_most_central_line_is_chosen(cli):
    assert cli("combine", *SYSTEMS).stdout == "the cat ran\nword\nit  rains hard\n"
    assert cli("combine", *SYSTEMS, "--metric", "wer").stdout == "the cat ran\n\nit  rains hard\n"


def test_system_weights(cli):
    result = cli("combine", *SYSTEMS, "--system-weights", "9,1,0", "--json")
    assert [json.loads(line)["file"] for line in result.stdout.splitlines()] == ["a.txt"] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["short.txt"], "short.txt has 1 lines, but a.txt has 3"),
        (["--source", "short.txt"], "short.txt has 1 lines, but a.txt has 3"),
        (["--system-weights", "1,2"], "3 files, but 2 system weights"),
        (["--system-weights", "1,-2,1"], "not negative"),
        (["--system-weights", "0,0,0"], "not all 0"),
        (["--system-weights", "1,nan,0"], "finite"),
        (["--system-weights", "a,b,c"], "give numbers"),
        (["absent.txt"], "absent.txt"),
    ],
)
def test_bad_input(cli, flags, message):
    result = cli("combine", *SYSTEMS, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--rule viterbi",
        "--rule consensus --metric chrf",
        "--rule linear --word-penalty 0.2",
        "--rule variational --order-weights 1,1",
        "--rule word-error",
        "--hypotheses b.txt --num-hypotheses 1",
        "--evidence c.txt --num-evidence 1",
        "--mix a.txt --num-candidates 1 --system-weights 1,1,1,9",
    ],
)
def test_it_is_decode_with_a_file_for_each_system(cli, tmp_path, flags):
    columns = [text.lstrip("\ufeff").splitlines() for text in SYSTEMS.values()]
    lines = (json.dumps({"samples": row}) + "\n" for row in zip(*columns, strict=True))
    (tmp_path / "in.jsonl").write_text("".join(lines))
    found = cli("combine", *SYSTEMS, *flags.split(), "--nbest", 3)
    expected = cli("decode", "in.jsonl", *flags.replace("1,1,1,9", "3,9").split(), "--nbest", 3)
    assert (found.exit_code, found.stdout) == (0, expected.stdout)


def test_the_report_compares_with_the_best_system(cli):
    report = cli("combine", *SYSTEMS, "--references", "c.txt", "--evaluate", "wer").stderr
    assert report.startswith("best system, c.txt  WER   0.00")
    assert "forestmbr           WER  28.57" in report  # 2 of 7 words


def test_a_flag_without_a_meaning_is_refused(cli):
    assert "--scale does not apply" in cli("combine", *SYSTEMS, "--scale", 2).stderr


@pytest.mark.parametrize("rule", [None, *RULES])
def test_a_run_can_be_pickled(rule):
    run = fm.combine(list(SYSTEMS), rule=rule)
    assert [each.text for each in pickle.loads(pickle.dumps(run))] == [each.text for each in run]


def test_system_weights_may_be_an_iterator():
    run = fm.combine(list(SYSTEMS), system_weights=map(float, "910"))
    assert [decision.index for decision in run] == [0, 0, 0]


@pytest.mark.parametrize(
    "setting",
    [
        "scale = 0.5",
        "samples = 5",
        'weighting = "scores"',
        'search = "forest"',
        'join = "words"\nunits = "sentencepiece"',
    ],
)
def test_settings_for_scored_inputs_are_left_out_with_a_warning(cli, tmp_path, setting):
    (tmp_path / "s.toml").write_text(f'format = "forestmbr-settings"\nversion = 1\n{setting}')
    plain = cli("combine", *SYSTEMS, "--references", "a.txt")
    result = cli("combine", *SYSTEMS, "--references", "a.txt", "--settings", "s.toml")
    assert f"the setting {setting.split()[0]} is not used" in result.stderr
    assert (result.stdout, result.stderr.endswith(plain.stderr)) == (plain.stdout, True)


def test_logprobs_are_refused_unless_they_have_evidence_to_score(cli):
    result = cli("combine", *SYSTEMS, "--hypotheses", "a.txt", "-n", 1, "--logprobs", "b.txt")
    assert (result.exit_code, "--logprobs does not apply" in result.stderr) == (2, True)


def test_stored_subword_units_do_not_join_plain_words_in_silence(cli, tmp_path):
    settings = 'format = "forestmbr-settings"\nversion = 1\nunits = "sentencepiece"'
    (tmp_path / "s.toml").write_text(settings)
    assert "give --units text" in cli("combine", *SYSTEMS, "--settings", "s.toml").stderr
    result = cli("combine", *SYSTEMS, "--settings", "s.toml", "--units", "text")
    assert (result.stdout, result.stderr) == (cli("combine", *SYSTEMS).stdout, "")
