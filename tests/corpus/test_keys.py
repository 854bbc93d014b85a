import itertools
import json
import os
import random
import threading
import tracemalloc
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmbr as fm
from forestmbr.corpus.lines import with_references
from forestmbr.corpus.pairing import Entry, Side, paired
from forestmbr.formats.keys import Key
from tests.corpus.corpora import write_lines
from tests.formats.test_every_format import FUZZ_ROUNDS, _mutated

SAID = {"utt1": "the dam holds", "utt2": "blackbirds sing", "utt3": "go home now"}
KEYS, SHUFFLED = list(SAID), ["utt3", "utt1", "utt2"]
MODEL = Path(__file__).parents[2] / "data" / "lm" / "small.arpa"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lattice(key, said=SAID):
    return fm.Candidates([said[key].split()], id=key).to_forest()


def stored(format, keys, name="a", said=SAID):
    """Return an input with each key's one text."""
    path, lattices = Path(name), [lattice(key, said) for key in keys]
    lines = {
        "jsonl": [json.dumps({"id": key, "samples": [said[key]]}) for key in keys],
        "csv": ["id,samples", *(f"{key},{said[key]}" for key in keys for _ in "12")],
        "nbest": [f"{key} ||| {said[key]} ||| f=0 ||| 0" for key in keys],
        "ctm": [f"{k} 1 {n} 1 {word}" for k in keys for n, word in enumerate(said[k].split())],
        "text": [f"{key} {said[key]}" for key in keys],
        "trn": [f"{said[key]} ({key})" for key in keys],
        "plain": [said[key] for key in keys],
    }
    if format in lines:
        return write_lines(path.with_suffix(f".{format}"), lines[format])
    if format == "objects":
        return lattices
    if format == "files":
        path.mkdir()
        for each in lattices:
            fm.write([each], path / f"{each.id}.att")
        return [path / f"{key}.att" for key in keys]
    fm.write(lattices, path, format=format)
    return path


def texts(run):
    return [(each.id, each.text) for each in run]


def exact(result):
    assert result.exit_code == 0, result.stderr
    assert "warning" not in result.stderr
    return "WER   0.00" in result.stderr + result.stdout


FORMATS = "kaldi slf native native-binary jsonl csv nbest ctm files objects".split()  # noqa: SIM905


@pytest.mark.filterwarnings("error", "ignore:.*CTM is a lattice")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("role", ["hypotheses", "evidence", "mix"])
def test_every_format_with_keys_joins_in_any_order(format, role):
    main, other = stored("kaldi", KEYS), stored(format, SHUFFLED, "b")
    options = {role: [other] if role == "mix" else other, "units": "tokens", "metric": "wer"}
    decisions = list(fm.decode(main, rule="mbr", jobs=1, **options))
    assert texts(decisions) == list(SAID.items())
    assert [each.gain for each in decisions] == pytest.approx([1] * 3)


def piped(path):
    os.mkfifo(pipe := Path(f"{path}.pipe"))
    data = Path(path).read_bytes()
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    return pipe


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("opened", [Path, piped])
@pytest.mark.parametrize("layout", ["text", "trn"])
@pytest.mark.parametrize("role", ["hypotheses", "evidence", "mix"])
def test_flat_text_with_keys_joins_in_any_order(layout, role, opened):
    main, other = stored("kaldi", KEYS), opened(stored(layout, sorted(2 * KEYS)[::-1], "b"))
    options = {role: [other] if role == "mix" else other, "units": "tokens", "metric": "wer"}
    decisions = list(fm.decode(main, rule="mbr", num_candidates=2, jobs=1, **options))
    assert texts(decisions) == list(SAID.items())
    assert [each.gain for each in decisions] == pytest.approx([1] * 3)


@pytest.mark.parametrize("layout", ["text", "trn"])
def test_flat_text_joins_its_references_and_keeps_its_form(cli, layout):
    main, gold = stored(layout, SHUFFLED), stored("text", KEYS, "gold")
    result = cli("decode", main, "-n", 1, "--references", gold, "--evaluate", "wer")
    assert exact(result)
    assert result.stdout == Path(main).read_text()
    assert exact(cli("combine", main, "--references", gold, "--evaluate", "wer"))
    assert [d.id for d in fm.decode(main, num_candidates=1)] == list("012")
    assert [d.id for d in fm.decode(main, num_candidates=1, keys=True)] == SHUFFLED
    wrong = cli("decode", main, "-n", 3, "--keys").stderr
    assert "line 2: this has the key 'utt1', not 'utt3'" in wrong


def test_labels_of_flat_text_are_keys_only_if_the_orders_differ():
    said = dict(zip(["Q1", "Q2", "Q3"], SAID.values(), strict=True))
    main = stored("text", said, "a", said)
    for order, wanted in (1, Path(main).read_text().splitlines()), (-1, list(said.values())):
        other = stored("text", [*said][::order], "b", said)
        assert [d.text for d in fm.decode(main, hypotheses=other, num_candidates=1)] == wanted


def side(name, keys, **options):
    return Side(name, (Entry((name, key), Key(key)) for key in keys), **options)


@given(*[st.lists(st.sampled_from("abcdef"), unique=True, min_size=1)] * 2)
def test_a_join_pairs_equal_keys_and_names_all_the_others(first, second):
    found, missing, spare = [], set(first) - set(second), set(second) - set(first)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            for entry in paired(side("A", first), side("B", second), True).entries:
                found.append(entry.values)
            message = ""
        except fm.InputError as error:
            message = str(error)
    assert not caught
    assert found == [[("A", key), ("B", key)] for key in first[: len(found)]]
    assert bool(message) == bool(missing or spare)
    assert message or len(found) == len(first)
    if set(first) & set(second):
        assert {key for key in "abcdef" if repr(key) in message} == missing | spare


@pytest.mark.parametrize("order", [1, -1])
def test_memory_stays_flat(order):
    def many(name, numbers):
        return Side(name, (Entry(bytes(2000), Key(f"utt{n}")) for n in numbers))

    tracemalloc.start()
    joined = paired(many("A", range(2000)), many("B", range(2000)[::order]), None)
    count, (_, peak) = sum(1 for _ in joined.entries), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 2000
    assert peak < 400_000


def test_inputs_in_step_are_not_read_ahead():
    endless = [side(name, map("utt{}".format, itertools.count())) for name in "AB"]
    assert next(paired(*endless, None).entries).values == [("A", "utt0"), ("B", "utt0")]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (KEYS, ["utt3", "utt1"], "--mix number 1 lacks the key 'utt2', which the input has"),
        (KEYS, ["utt1"], "lacks 2 keys ('utt2', 'utt3')"),
        (["utt2"], KEYS, "the input lacks 2 keys ('utt1', 'utt3'), which --mix number 1 has"),
        (KEYS, ["utt3", "utt1", "utt3", "utt2"], "--mix number 1 repeats the key 'utt3'"),
        (KEYS, [*KEYS, "utt1"], "--mix number 1 repeats the key 'utt1'"),
        ([*KEYS, "utt2"], KEYS, "the input repeats the key 'utt2'"),
    ],
)
def test_missing_and_repeated_keys_are_named(cli, first, second, message):
    result = cli("decode", stored("kaldi", first), "--mix", stored("kaldi", second, "b"))
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_missing_key_can_be_skipped(cli):
    inputs = stored("kaldi", KEYS), "--mix", stored("kaldi", ["utt3", "utt1"], "b")
    result = cli("decode", *inputs, "--skip-bad", "--ids")
    assert result.stdout == "utt1 the dam holds\nutt2 \nutt3 go home now\n"
    assert "lacks the key 'utt2'" in result.stderr


@pytest.mark.parametrize(
    ("format", "ids", "warning"),
    [
        ("nbest", ["1", "2", "3"], None),
        ("nbest", ["2", "0", "1"], "out of step (1 meets 0); --keys"),
        ("jsonl", ["x", "y", "z"], None),
    ],
)
def test_sentence_numbers_are_no_keys(format, ids, warning):
    main = stored("nbest", "012", said=dict(zip("012", SAID.values(), strict=True)))
    other = stored(format, ids, "b", dict(zip(ids, "abc", strict=True)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [each.text for each in fm.decode(main, hypotheses=other, jobs=1)] == list("abc")
    said = [str(each.message) for each in caught if "paired" in str(each.message)]
    assert len(said) == bool(warning)
    if warning:
        assert warning in said[0]
        with warnings.catch_warnings(action="ignore"):
            assert [d.text for d in fm.decode(main, hypotheses=other, keys=True)] == list("bca")


def test_without_a_common_key_the_position_counts():
    main, other = stored("jsonl", KEYS), stored("jsonl", "xyz", "b", dict(zip("xyz", "abc")))  # noqa: B905
    with pytest.warns(fm.InputWarning, match="no key in common .* paired by position"):
        assert [each.text for each in fm.decode(main, hypotheses=other)] == list("abc")
    with pytest.raises(fm.InputError, match="no key in common"):
        list(fm.decode(main, hypotheses=other, keys=True))
    shuffled = fm.decode(main, hypotheses=stored("jsonl", SHUFFLED, "c"), keys=False)
    assert [each.text for each in shuffled] == [SAID[key] for key in SHUFFLED]


def test_numbers_that_are_stored_as_keys_join(cli):
    said = dict(zip(["7", "1001", "12"], SAID.values(), strict=True))
    main, mix = stored("kaldi", said, "a", said), stored("jsonl", sorted(said), "b", said)
    gold = stored("text", [*said][::-1], "gold", said)
    flags = "--rule", "word-error", "--units", "tokens"
    assert exact(cli("decode", main, "--mix", mix, "--references", gold, *flags))


@pytest.mark.parametrize("layout", ["text", "trn"])
@pytest.mark.parametrize(
    "command",
    ["decode --rule viterbi", "stats", "tune --rule viterbi --folds 2 -o out", "combine"],
)
def test_references_join_by_key(cli, layout, command):
    inputs = [stored("kaldi", KEYS)]
    if command == "combine":
        inputs = [stored("text", KEYS, "b"), stored("trn", KEYS, "c")]
    gold = stored(layout, SHUFFLED, "gold")
    assert exact(cli(*command.split(), *inputs, "--references", gold, "--evaluate", "wer"))


@pytest.mark.parametrize("layout", ["text", "trn"])
def test_references_may_be_saved_in_any_way_or_piped(cli, layout):
    data = Path(stored(layout, SHUFFLED, "gold")).read_bytes().replace(b"\n", b" \r\n\r\n")
    data = b"\xef\xbb\xbf;; a comment\r\n" + data.replace(b"utt1 ", b"utt1\t").replace(b" (", b"(")
    command = "decode", stored("slf", KEYS), "--evaluate", "wer", "--references"
    Path("gold").write_bytes(data)
    assert exact(cli(*command, "gold"))
    assert exact(cli(*command, piped("gold")))


@pytest.mark.parametrize("line", ["{0},{1}", "{0}|{1}", "{0}: {1}", "{1}\t{0}", "{1} ({0} -120)"])
def test_keys_in_another_layout_earn_a_warning(cli, line):
    gold = write_lines(Path("gold"), [line.format(key, SAID[key]) for key in SHUFFLED])
    command = "decode", stored("kaldi", KEYS), "--references", gold
    assert "gold: some lines hold keys, such as 'utt1', but" in cli(*command).stderr
    assert "warning" not in cli(*command, "--no-keys").stderr


@pytest.mark.parametrize("words", ["{ a / b } c", "{a/@} c", "<s> a </s>"])
def test_markup_in_trn_earns_one_warning(cli, words):
    gold = stored("trn", KEYS, "gold", dict.fromkeys(KEYS, words))
    said = cli("decode", stored("kaldi", KEYS), "--references", gold).stderr
    assert said.count("are taken for words") == 1


@pytest.mark.parametrize(
    ("layout", "said"),
    [
        ("text", {"utt1": "ha (laughs)", "utt2": "oh (noise)", "utt3": "no"}),
        ("trn", {"talk": "one long recording"}),
    ],
)
def test_words_in_parentheses_are_told_from_keys(cli, layout, said):
    main, gold = stored("jsonl", said, said=said), stored(layout, [*said][::-1], "gold", said)
    assert exact(cli("decode", main, "--references", gold, "--evaluate", "wer"))


@pytest.mark.parametrize("layout", ["text", "trn"])
def test_damaged_references_are_joined_or_refused_in_one_line(layout):
    rng, path, refused = random.Random(layout), Path(stored(layout, SHUFFLED)), 0
    whole, intact = path.read_bytes(), Path(stored(layout, KEYS, "b")).read_bytes().splitlines()
    cuts = [whole[:size] for size in range(len(whole))]
    for data in cuts + [_mutated(whole, rng) for _ in range(FUZZ_ROUNDS)]:
        path.write_bytes(data)
        entries = (Entry(key, Key(key)) for key in KEYS)
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                found, message = dict(with_references(entries, [path], None)), ""
            except fm.InputError as error:
                found, message = {}, str(error)
        refused += bool(message)
        assert "\n" not in message, data
        assert not message or str(path) in message or "--references" in message, data
        for key, line in zip(KEYS, intact, strict=True):  # a whole line is never silently misread
            if not (message or caught) and line in data.split(b"\n"):
                assert found[key] == [SAID[key]], data
    assert refused


def test_references_that_are_missing_or_spare_are_named(cli):
    def errors(keys, lines):
        gold = write_lines(Path("gold"), lines)
        return cli("decode", stored("kaldi", keys), "--references", gold).stderr

    lines = [f"{words} ({key})" for key, words in SAID.items()]
    assert "error: --references lacks the key 'utt1'" in errors(KEYS, lines[1:])
    assert "warning: the input lacks the key 'utt1', which" in errors(KEYS[1:], lines)
    assert "error: --references repeats the key 'utt2'" in errors(KEYS, [lines[1], *lines])
    assert "gold, line 4: 'a b' does not end with a key" in errors(KEYS, [*lines, "a b"])


def test_a_first_field_in_doubt_is_a_word_and_the_flag_is_named(cli):
    command = "decode", stored("plain", KEYS), "-n", 1, "--evaluate", "wer", "--references"
    doubtful = cli(*command, gold := stored("text", KEYS, "gold"))
    assert "may start with keys, such as 'utt1'" in doubtful.stderr
    assert "--keys or --no-keys" in doubtful.stderr
    assert not exact(cli(*command, gold, "--no-keys"))
    assert exact(cli(*command, gold, "--keys"))
    assert exact(cli(*command, stored("trn", KEYS, "gold")))


def test_plain_references_stay_whole_though_one_starts_with_an_id(cli):
    said = {"a": "a dam holds", "b": "two birds (three)", "c": "1984 is here"}
    main, gold = stored("jsonl", said, said=said), stored("plain", said, said=said)
    assert exact(cli("decode", main, "--references", gold, "--evaluate", "wer"))


def test_sources_join_by_key():
    @fm.batched
    def copying(hypotheses, references, source):
        return [[float(each == source)] * len(references) for each in hypotheses]

    lists = [fm.Candidates(list(SAID.values()), id=key) for key in KEYS]
    run = fm.decode(lists, source=stored("text", SHUFFLED), metric=copying, jobs=1)
    assert texts(run) == list(SAID.items())


def test_training_joins_references_by_key():
    lists = [
        fm.Candidates(list(SAID.values()), features=[{k: float(k == key)} for k in KEYS], id=key)
        for key in KEYS
    ]
    shuffled, plain = (
        fm.training.train_cobleu(lists, [Path(gold)], metric="bleu:max_ngram_order=2", epochs=1)
        for gold in (stored("trn", SHUFFLED), stored("plain", KEYS))
    )
    assert shuffled.vector.tolist() == plain.vector.tolist() != [0] * 3


@pytest.mark.parametrize("layout", ["text", "trn"])
def test_combined_files_join_by_key_and_keep_their_form(cli, layout):
    wrong = stored(layout, KEYS, "a", dict.fromkeys(KEYS, "something else"))
    others = stored(layout, SHUFFLED, "b"), stored(layout, KEYS[::-1], "c")
    assert cli("combine", wrong, *others).stdout == Path(stored(layout, KEYS, "d")).read_text()
    assert texts(fm.combine([wrong, *others])) == list(SAID.items())
    result = cli("combine", wrong, stored(layout, ["utt3", "utt1"], "b"))
    assert f"b.{layout} lacks the key 'utt2', which a.{layout} has" in result.stderr


def test_combined_files_that_may_have_keys_earn_a_warning(cli):
    said = {"ann": "one", "bob": "two", "cy": "three"}
    files = stored("text", said, "a", said), stored("text", [*said][::-1], "b", said)
    assert "--keys" in cli("combine", *files).stderr
    assert cli("combine", *files, "--keys").stdout == Path(files[0]).read_text()
    assert cli("combine", files[0], files[0]).stderr == ""


@pytest.fixture
def two_systems():
    """Archives that number their words differently. Each has a lattice of cat or dog."""
    for name, (cat, dog), costs in ("a", "12", ("0,10", "1,0")), ("b", "21", ("3,0", "0,4")):
        write_lines(Path(f"{name}.words"), ["<eps> 0", f"cat {cat}", f"dog {dog}"])
        arcs = f"0 1 {cat} {costs[0]},", f"0 1 {dog} {costs[1]},"
        write_lines(Path(name), ["utt1", *arcs, "1", ""])


@pytest.mark.usefixtures("two_systems")
@pytest.mark.parametrize("rescoring", [(), ("--rescore", MODEL)])
def test_each_system_has_its_own_table_and_scales(cli, rescoring):
    own = {
        "a": ("--symbols", "a.words", "--acoustic-scale", 0.1, "--lm-scale", 2, "--scale", 3),
        "b": ("--symbols", "b.words", "--acoustic-scale", 1, "--lm-scale", 0.5, "--scale", 0.2),
    }
    for name, flags in own.items():
        cli("convert", name, *flags, *rescoring, "-o", f"{name}.fmbr")
    rule = "--rule", "mbr", "--metric", "exact", "--nbest", 2
    wanted = cli("decode", "a.fmbr", "--mix", "b.fmbr", *rule).stdout
    assert "cat" in wanted
    assert (
        cli("decode", "a", *own["a"], "--mix", "b", *own["b"], *rule, *rescoring).stdout == wanted
    )


@pytest.mark.usefixtures("two_systems")
def test_the_tables_must_be_one_or_one_each(cli):
    tables = "--symbols", "a.words", "--symbols", "b.words"
    for inputs in ["decode", "a"], ["decode", "a", "--mix", "b", "--mix", "b"], ["kbest", "a"]:
        result = cli(*inputs, *tables)
        assert result.exit_code == 2
        assert "--symbols" in result.stderr
    cli("convert", "b", *tables[2:], "--to", "kaldi", "-o", "spelled")
    mixed = "decode", "a", "--mix", "spelled", *tables[:2], "--symbols", "", "--acoustic-scale", 1
    assert cli(*mixed).stdout == "dog\n"
    assert (
        "both an input and an output"
        in cli("decode", "a", "--mix", "b", *tables, "-o", "b.words").stderr
    )


def test_settings_hold_each_system_s_scales(cli):
    inputs = stored("kaldi", KEYS), "--mix", stored("kaldi", SHUFFLED, "b")
    tuning = "--references", stored("trn", KEYS), "--folds", 2, "--rule", "viterbi", "-o", "out"
    cli("tune", *inputs, *tuning, "--acoustic-scale", 0.1, "--acoustic-scale", 1)
    assert "acoustic_scale = [\n    0.1,\n    1.0,\n]" in Path("out").read_text()
    assert cli("decode", *inputs, "--settings", "out").stdout.splitlines() == list(SAID.values())
    assert (
        "the setting acoustic_scale has 2 values" in cli("decode", "a", "--settings", "out").stderr
    )
