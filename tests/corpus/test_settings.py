"""Settings and signatures hold everything that changes the answer."""

import random
import re
import tomllib
from pathlib import Path

import pytest

import forestmbr as fm
from tests.corpus.corpora import write_lines

SENTENCES = 6


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    """The same random choices between two words, as Kaldi's lattices and as several lists."""
    monkeypatch.chdir(tmp_path)
    chance, archive, lists, flat, scores = random.Random(0), [], [], [], []
    for id in range(SENTENCES):
        archive.append(f"u{id}")
        for state in range(5):
            for word in "ab":
                costs = f"{chance.uniform(0, 2):.2f},{chance.uniform(0, 20):.2f},"
                archive.append(f"{state} {state + 1} {word}{state} {costs}")
        archive += "5 0,0,", ""
        for _ in range(4):
            flat.append(" ".join(chance.choices(["a0", "a@@ 1", "b2", "b3 a4"], k=4)))
            scores.append(f"{-chance.uniform(0, 3):.2f}")
            lists.append(f"{id} ||| {flat[-1]} ||| f= {chance.random():.2f} g= 1 ||| {scores[-1]}")
    files = {"ark": archive, "nbest": lists, "flat": flat, "scores": scores}
    files |= {"w": ["f -3", "g 1"], "w2": ["f 3"], "gold": ["a0 a1 b2 b3 a4"] * SENTENCES}
    for name, lines in files.items():
        write_lines(Path(name), lines)


def tune(cli, *flags):
    result = cli("tune", *flags, "--references", "gold", "--folds", 2, "-o", "s.toml")
    assert result.exit_code == 0, result.stderr
    return result.stdout, tomllib.loads(Path("s.toml").read_text())


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("ark", "--acoustic-scale 0.05 --rule word-error"),
        ("ark", "--lm-scale 9 --acoustic-scale 0.1 -k 3"),
        ("ark", "--join characters --rule mbr --samples 9 --seed 4"),
        ("ark --mix ark", "--system-weights 3,1 --rule linear"),
        ("ark --hypotheses nbest", "--acoustic-scale 0.2 --metric chrf"),
        ("nbest", "--weights w --units bpe --kind distinct"),
        ("nbest --evidence ark", "--rule consensus --lm-scale 2"),
        ("flat -n 4 --logprobs scores", "--shortlist chrf:2 --weighting average"),
    ],
)
def test_settings_alone_decode_as_tune_did(cli, data, flags):
    report, saved = tune(cli, *data.split(), *flags.split())
    alone = "decode", *data.split(), "--settings", "s.toml", "--references", "gold", "--json"
    found, again = cli(*alone), cli(*alone, *flags.split())
    assert (found.stdout, found.stderr) == (again.stdout, again.stderr)
    score = re.search(r"They score \w+ ([\d.]+)", report)[1]
    assert re.search(rf"forestmbr +\w+ +{score} ", found.stderr)
    assert {flag.strip("-").replace("-", "_") for flag in flags.split()[::2]} <= saved.keys()


def test_runs_that_can_differ_have_different_signatures(cli):
    runs = ["ark", "ark --acoustic-scale 0.05", "ark --lm-scale 2", "ark --join characters"]
    runs += ["ark --mix ark", "ark --mix ark --system-weights 1,2", "ark --hypotheses nbest"]
    runs += ["nbest", "nbest --weights w", "nbest --weights w2", "nbest --units bpe"]
    runs += [
        "nbest --kind samples",
        "ark --lm-scale 2.0000001",
        "flat -n 4",
        "flat -n 4 --logprobs scores",
    ]
    reports = (cli("decode", *run.split(), "--references", "gold").stderr for run in runs)
    signatures = {report.splitlines()[-1] for report in reports}
    assert len({line for line in signatures if line.startswith("forestmbr: rule:")}) == len(runs)


def test_what_settings_cannot_hold_is_named_and_not_silently_missed(cli):
    report, _ = tune(cli, "flat", "-n", 4, "--logprobs", "scores")
    assert "Give --num-candidates, --logprobs again" in report
    assert "need scores" in cli("decode", "flat", "-n", 4, "--settings", "s.toml").stderr


def test_a_setting_for_another_format_earns_a_warning(cli):
    tune(cli, "ark", "--acoustic-scale", 0.05)
    cli("convert", "ark", "--acoustic-scale", 0.05, "-o", "scaled.forest")
    result = cli("decode", "scaled.forest", "--settings", "s.toml")
    assert result.stdout == "".join(f"{d.text}\n" for d in fm.decode("ark", settings="s.toml"))
    assert result.stderr.count("the setting acoustic_scale is not used") == 1


def test_tune_gives_the_same_on_any_number_of_workers(cli):
    flags = "ark", "--acoustic-scale", 0.1, "-k", 8, "--jobs"
    assert tune(cli, *flags, 1) == tune(cli, *flags, 2)


def test_tune_skips_a_bad_sentence_if_asked(cli):
    Path("nbest").write_text(Path("nbest").read_text().replace("\n2 ||| ", "\n2 ||| x\n2 ||| ", 1))
    assert "nbest, line 9" in cli("tune", "nbest", "--references", "gold", "-o", "s.toml").stderr
    assert tune(cli, "nbest", "--skip-bad")[1]["rule"] == "mbr"
