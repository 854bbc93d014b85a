"""Results as tables and as preference pairs, read back by pandas and datasets."""

import csv
import json

import datasets
import pandas as pd
import pytest

import forestmbr as fm
from forestmbr.formats.output import tables
from tests.formats.test_tables import FLAGS, NAMES, ROWS, file_of

READERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "parquet": pd.read_parquet,
}
CLASHING = [
    row | {"text": f"t{n}", "index": 9 - n, "gain": -n, "id": n} for n, row in enumerate(ROWS)
]


@pytest.mark.parametrize("suffix", READERS)
def test_each_ranked_text_keeps_its_own_row(suffix, cli, tmp_path):
    path, output = file_of(tmp_path, CLASHING, "parquet"), tmp_path / f"out.{suffix}"
    assert cli("decode", path, *FLAGS, "--nbest", 2, "-o", output).exit_code == 0
    table = READERS[suffix](output)
    assert table[["id", "rank", "index"]].to_numpy().tolist() == [
        ["q1", 1, 1],
        ["q1", 2, 0],
        ["q2", 1, 1],
        ["q2", 2, 0],
    ]
    assert table["text"].tolist() == table["completion"].tolist()
    kept = table.drop(columns=["id", "text", "gain", "index", "rank"])
    kept.columns = [name.removeprefix("input_") for name in kept.columns]
    assert kept.to_dict("records") == [CLASHING[n] for n in (2, 0, 3, 1)]


def test_json_keeps_fields_whose_names_are_taken(cli, tmp_path):
    record = {"id": 3, "samples": ["a", "b", "b"], "text": "t", "index": 7, "input_text": "u"}
    path = file_of(tmp_path, [record], "jsonl")
    found = json.loads(cli("decode", path, "--json").stdout)
    assert (found["id"], found["text"], found["index"]) == ("3", "b", 1)
    assert (found["input_index"], found["input_input_text"], found["input_text"]) == (7, "t", "u")
    fm.decode(path).write(tmp_path / "out.parquet")
    (row,) = pd.read_parquet(tmp_path / "out.parquet").to_dict("records")
    assert (row["id"], row["samples"].tolist()) == (3, record["samples"])


def test_a_text_in_no_row_gets_what_the_rows_share(tmp_path):
    fm.decode(ROWS, field_names=NAMES, hypotheses=[["x"], ["y"]]).write(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert (table["prompt"].tolist(), table["reward"].count()) == (["q1", "q2"], 0)


def test_columns_may_come_late_and_change_their_type(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_BYTES", 1)
    extras = [{"a": 1, "b": 1, "c": {}}, {"a": None, "d": [1]}, {"a": 0.5, "b": "x", "e": 2**70}]
    fm.decode([{"samples": ["a", "b"]} | each for each in extras]).write(tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    found = {name: table[name].dropna().tolist() for name in "abcde"}
    assert found == {"a": [1, 0.5], "b": ["1", "x"], "c": ["{}"], "d": [[1]], "e": [str(2**70)]}


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_no_cell_is_a_formula(suffix, tmp_path):
    formulas, others = ["=1+1", "@A1", "+A1", "-2+3", " =1", "\t1", "\r1"], ["-1.5", 'a\n"b",\t=']
    records = [{"samples": [text] * 2, "=A1": text} for text in formulas + others]
    fm.decode(records).write(path := tmp_path / f"out.{suffix}")
    with path.open(newline="") as stream:
        rows = list(csv.DictReader(stream, delimiter="," if suffix == "csv" else "\t"))
    expected = [f"'{text}" for text in formulas] + others
    assert [row["text"] for row in rows] == [row["'=A1"] for row in rows] == expected


def test_a_table_is_resumed(cli, tmp_path):
    rows = [*ROWS, {"prompt": "q3", "completion": None, "reward": "x"}]
    path, output = (
        file_of(tmp_path, [*rows, rows[-1] | {"completion": 4}], "jsonl"),
        tmp_path / "o.parquet",
    )
    assert cli("decode", path, *FLAGS, "-o", output).exit_code == 2
    assert not output.exists()
    done = cli("decode", path, *FLAGS, "-o", output, "--resume", "--skip-bad")
    assert "resuming after 2 " in done.stderr
    assert pd.read_parquet(output)["text"].tolist() == ["the key is here", "yes, it floats", ""]


def test_pairs_are_plain_or_conversational(cli, tmp_path):
    tied = [{"prompt": "q3", "completion": text, "reward": 0.0} for text in ("a", "b")]
    path, output = file_of(tmp_path, ROWS + tied, "csv"), tmp_path / "pairs.parquet"
    done = cli("decode", path, *FLAGS, "--pairs")
    assert "without a pair, as no text is worse: 1 of 3" in done.stderr
    pairs = list(map(json.loads, done.stdout.splitlines()))
    assert [(pair["prompt"], pair["chosen"], pair["rejected"]) for pair in pairs] == [
        ("q1", "the key is here", "a lock is broken"),
        ("q2", "yes, it floats", "it sank"),
    ]
    cli("decode", path, *FLAGS, "--pairs", "--conversational", "-o", output)
    pair = datasets.Dataset.from_parquet(str(output), cache_dir=str(tmp_path))[1]
    assert pair["prompt"] + pair["chosen"] + pair["rejected"] == [
        {"role": "user", "content": "q2"},
        {"role": "assistant", "content": "yes, it floats"},
        {"role": "assistant", "content": "it sank"},
    ]


def test_the_prompt_of_a_whole_conversation_lacks_its_answer(tmp_path):
    asked = [{"role": "user", "content": "q"}]
    rows = [{"id": 1, "messages": [*asked, {"role": "assistant", "content": t}]} for t in "abb"]
    fm.decode(rows, field_names={"samples": "messages"}).write(tmp_path / "out", pairs=True)
    pair = json.loads((tmp_path / "out").read_text())
    assert (pair["prompt"], pair["chosen"]) == (asked, rows[1]["messages"][1:])


@pytest.mark.parametrize("flags", ["--conversational", "--pairs --nbest 2", "--pairs --ids"])
def test_no_flag_is_ignored(flags, cli, tmp_path):
    assert cli("decode", file_of(tmp_path, ROWS, "csv"), *FLAGS, *flags.split()).exit_code == 2
