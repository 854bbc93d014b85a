"""Tables, in files and in Python: every way of holding the same rows gives the same sentences."""

import datetime
import gzip
import json
import warnings

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forestmbr as fm
from tests.formats.examples import as_table, saved

NAMES = {"id": "prompt", "samples": "completion"}
FLAGS = "--field", "id=prompt", "--field", "samples=completion"
ROWS = [
    {"prompt": "q1", "completion": "a lock is broken", "reward": 0.5},
    {"prompt": "q2", "completion": "it sank", "reward": 0.25},
    {"prompt": "q1", "completion": "the key is here", "reward": 1.5},
    {"prompt": "q2", "completion": "yes, it floats", "reward": 2.5},
    {"prompt": "q1", "completion": "the key is here", "reward": 3.5},
    {"prompt": "q2", "completion": "yes, it floats", "reward": 4.5},
]
BEST = "the key is here\nyes, it floats\n"
KINDS = "jsonl", "json", "csv", "tsv", "parquet"


def file_of(folder, rows, kind, name="in"):
    if kind.startswith("json"):
        data = json.dumps(rows, indent=1) if kind == "json" else "\n".join(map(json.dumps, rows))
    else:
        data = as_table(rows, kind)
    return saved(folder, data, f"{name}.{kind}")


def read(source, **options):
    with warnings.catch_warnings(action="ignore"):
        return [(item.id, list(item.texts)) for item in fm.read(source, **options)]


TEXTS = st.text(st.sampled_from("ab ,;\t\"'\\\né\u2028=😀"), max_size=6)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["1", "01", "a,b", "x\ny"]), TEXTS), min_size=1))
def test_rows_with_one_id_form_a_sentence_in_any_order(tmp_path, pairs):
    rows, expected = [{"prompt": id, "completion": text} for id, text in pairs], {}
    for id, text in pairs:
        expected.setdefault(id, []).append(text)
    lists = [{"prompt": id, "completion": texts} for id, texts in expected.items()]
    arrays = [row | {"completion": np.array(row["completion"], object)} for row in lists]
    for table in rows, lists:
        objects = [table, iter(table), pd.DataFrame(table), pa.Table.from_pylist(table)]
        for source in *objects, *(file_of(tmp_path, table, kind) for kind in KINDS):
            assert read(source, field_names=NAMES) == list(expected.items()), source
    for source in pd.DataFrame(arrays), file_of(tmp_path, arrays, "csv"):  # without commas
        assert read(source, field_names=NAMES) == list(expected.items())


def test_datasets_readers_and_indexes():
    dataset, table = datasets.Dataset.from_list(ROWS), pa.Table.from_pylist(ROWS)
    for source in (
        dataset,
        dataset.with_format("numpy"),
        dataset.to_iterable_dataset(),
        table.to_reader(),
        table.to_batches()[0],
        pd.DataFrame(ROWS).set_index("prompt"),
    ):
        chosen = [each.text for each in fm.decode(source, field_names=NAMES, jobs=1)]
        assert chosen == BEST.splitlines()
    assert read(dataset.select([1, 3]), field_names=NAMES) == [
        ("q2", ["it sank", "yes, it floats"])
    ]
    with pytest.raises(fm.InputError, match=r"give one, as in dataset\['train'\]"):
        read(datasets.DatasetDict(train=dataset))
    with pytest.raises(fm.InputError, match="--acoustic-scale does not apply"):
        read(dataset, acoustic_scale=1.0)


def test_an_id_may_span_files_and_come_through_a_pipe(cli, tmp_path):
    parts = file_of(tmp_path, ROWS[:3], "parquet", "a"), file_of(tmp_path, ROWS[3:], "csv", "b")
    assert cli("decode", *parts, *FLAGS, "--jobs", 2).stdout == BEST
    for kind in KINDS:
        data = gzip.compress(file_of(tmp_path, ROWS, kind).read_bytes())
        assert cli("decode", "-", *FLAGS, stdin=data).stdout == BEST


def test_lines_that_list_their_samples_stay_apart(tmp_path):
    records = [{"id": 1, "samples": []}, {"id": 1, "samples": ["a"]}, {"id": 1, "samples": ["b"]}]
    assert read(file_of(tmp_path, records, "jsonl")) == [("1", []), ("1", ["a"]), ("1", ["b"])]
    spoiled = file_of(tmp_path, [{"id": 1, "samples": "c"}, *records[1:]], "jsonl")
    with pytest.warns(fm.InputWarning, match="bad sentences|must be a list of strings"):
        assert [each.text for each in fm.decode(spoiled, skip_bad=True)] == ["", "a", "b"]
    assert read(file_of(tmp_path, records, "parquet")) == [("1", ["a", "b"])]


def test_null_log_probabilities_are_none(tmp_path):
    path = file_of(tmp_path, [{"samples": ["a", "b"], "logprobs": [None, None]}], "jsonl")
    assert next(fm.read(path)).scores is None
    with pytest.raises(fm.InputError, match="need scores"):
        read(path, kind="derivations")


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_has_a_system_a_log_probability_and_a_count(kind, tmp_path):
    rows = [
        {"id": 4, "samples": "a", "model": "x", "lp": -1.0, "n": 3, "source": "s", "reward": "7"},
        {"id": 4, "samples": "b", "model": "y", "lp": -2.0, "n": 1, "source": "s", "reward": "8"},
    ]
    names = {"systems": "model", "logprobs": "lp", "counts": "n"}
    (item,) = fm.read(file_of(tmp_path, rows, kind), field_names=names)
    assert (item.id, item.source, item.systems) == ("4", "s", ("x", "y"))
    assert (item.scores.tolist(), item.probabilities.tolist()) == ([-1, -2], [0.75, 0.25])
    assert item.fields["reward"] == ["7", "8"]


@pytest.mark.parametrize("path", ["out.texts.t", "out.texts[].t", "out.texts[*].t"])
@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_a_name_reaches_into_records(kind, path, tmp_path):
    rows = [{"meta": {"keys": [5, 6]}, "out": {"texts": [{"t": "a"}, {"t": "b"}]}}]
    if kind == "csv":
        rows = [{name: json.dumps(value) for name, value in rows[0].items()}]
    names = {"id": "meta.keys[-1]", "samples": path}
    assert read(file_of(tmp_path, rows, kind), field_names=names) == [("6", ["a", "b"])]


def test_answers_that_look_like_lists_stay_answers(tmp_path):
    rows = [{"id": 1, "samples": text} for text in ('["a", "b"]', "none")]
    assert read(file_of(tmp_path, rows, "csv")) == [("1", ['["a", "b"]', "none"])]
    with pytest.warns(fm.InputWarning, match="read as a list of samples; if it is one answer"):
        list(fm.read(file_of(tmp_path, rows[:1] * 2, "csv")))


def test_a_table_read_as_flat_text_warns_and_the_advice_works(cli, tmp_path):
    path = file_of(tmp_path, ROWS, "csv")
    flat = cli("decode", path, "-n", 7)
    assert flat.stdout.startswith("q1,the key")
    assert "seems to be a table" in flat.stderr
    assert "leave out -n and name its columns with --field id=NAME" in flat.stderr
    assert not cli("decode", path, "-n", 7, "--format", "text").stderr
    assert "(found 'prompt', 'completion', 'reward'); name it with --field samples=" in (
        cli("decode", path).stderr
    )
    assert "--field id=NAME" in cli("decode", path, *FLAGS[2:]).stderr
    assert not cli("decode", saved(tmp_path, "Yes, it is\nNo, not so\n"), "-n", 2).stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,samples\n1,a\n1,b,c\n", "line 3: the row has 3 cells, but the header has 2"),
        ('id,samples\n1,"a\nb"\n1,"c\n', "line 4: bad quoting"),
        ("id,samples\n1,a\n,b\n", "line 3: 'id' is empty"),
        (b"id,samples\n1,a\n1,\xe9\n", "line 3: this is not UTF-8"),
        ("id,samples,id\n1,a,2\n", "line 1: two columns are named 'id'"),
        ("id,samples,counts\n1,a,2\n1,b,many\n", "line 3: 'counts' must be a number, not 'many'"),
        ("id,samples,counts\n1,a,2\n1,b,\n", "line 3: 'counts' has no number here"),
        ("id,samples\n1,['a']\n2,['b' ... 'c']\n", "line 3: 'samples' must be a list of strings"),
        ('{"id": 1, "samples": "a"}\n{"id": 1, "samples": 4}', "line 2: 'samples' must be a str"),
        ('{"id": 1, "samples": "a"}\n{"id": 1, "sam', "line 2: expected one whole JSON object"),
        ('{"id": 1, "samples": "a"}\n{"samples": "b"}', "line 2: there is no field 'id'"),
        ('[{"id": 1, "samples": "a"},\n {"id"}]', "line 2: bad JSON at column 7"),
        (as_table([{"id": 1.5, "samples": "a"}], "parquet"), "row 1: 'id' must be a string or"),
        (as_table(ROWS, "parquet")[:-9], "this Parquet file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(data, message, cli, tmp_path):
    result = cli("decode", saved(tmp_path, data))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_a_broken_row_spoils_its_own_sentence(cli, tmp_path):
    path = saved(tmp_path, "id,samples\n1,a\n1,a\n2,b,b\n2,b\n3,c\n3\n3,c\n4,d\n")
    assert cli("decode", path, "--skip-bad").stdout == "a\n\n\nd\n"


def test_ids_that_never_repeat_earn_a_warning():
    with pytest.warns(fm.InputWarning, match="no sentence has more than one sample"):
        list(fm.read([{"id": n, "samples": "a"} for n in range(3)]))


def test_values_that_json_lacks_become_text():
    row = {"id": 1, "day": datetime.date(2020, 1, 2), "samples": "a", "raw": b"\xff"}
    (item,) = fm.read(pa.Table.from_pylist([row]))
    assert (item.fields["day"], item.fields["raw"]) == (["2020-01-02"], ["/w=="])


@pytest.mark.parametrize(
    "text",
    [
        '[["a, b", "c"], ["d"]]',
        '["a, b", "c"]\n["d"]\n',
        "sep=;\r\nid;samples\r\n0;a, b\r\n0;c\r\n1;d\r\n",
        'id, samples\n0, "a, b"\n0, c\n1, d\n',
    ],
)
def test_other_ways_to_save_samples(text, tmp_path):
    found = {item.id: item.texts for item in fm.read(saved(tmp_path, text))}
    assert found == {"0": ("a, b", "c"), "1": ("d",)}


@pytest.mark.parametrize(
    "text",
    [
        "id,samples,logprobs\n1,a,-2\n1,b,\n",
        '{"samples": ["a", "b"], "logprobs": [-2, null]}',
        '[{"samples": ["a", "b"], "logprobs": [-2, null]}]',
    ],
)
def test_missing_log_probabilities_matter_only_if_they_are_used(text, tmp_path):
    path = saved(tmp_path, text)
    with pytest.warns(fm.InputWarning, match="read without them"):
        assert [(item.texts, item.scores) for item in fm.read(path)] == [(("a", "b"), None)]
    with pytest.raises(fm.InputError, match="'logprobs'"):
        list(fm.read(path, kind="derivations"))


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_holds_what_json_lines_does(indent, tmp_path):
    record = {"id": 1, "samples": ["a ||| b ||| c ||| d", "e"], "logprobs": [[-1, -2], [-4]]}
    for text in json.dumps([record] * 2, indent=indent), f"{json.dumps(record)}\n" * 2:
        found = [(item.texts, item.scores.tolist()) for item in fm.read(saved(tmp_path, text))]
        assert found == [(tuple(record["samples"]), [-3, -4])] * 2
    assert not list(fm.read(saved(tmp_path, json.dumps([], indent=indent))))


@pytest.mark.parametrize("name", ["samples", "translation"])
@pytest.mark.parametrize(
    "others",
    [{"features": []}, {"predicted_ids": [[1]]}, {"sentence_id": 1, "translation": "", "score": 1}],
)
def test_a_record_with_the_keys_of_a_toolkit(others, name, tmp_path):
    path = saved(tmp_path, json.dumps(others | {name: ["a", "b"]}))
    (item,) = fm.read(path, field_names=None if name == "samples" else {"samples": name})
    assert item.texts == ("a", "b")
