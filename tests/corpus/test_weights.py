import json
import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from forestmbr.decoding import reliability
from forestmbr.training import tune

WORDS = [chr(0x4E00 + n) for n in range(300)]
NOISE = {"good": 0.05, "fair": 0.15, "weak": 0.3, "poor": 0.45, "junk": 0.6}


def garbled(words, rate, generator):
    return [generator.choice(WORDS) if generator.random() < rate else word for word in words]


def simulate(noise, size=80, *, copies=0, each=None, space=" "):
    """Return truths, and lists from sources with known error rates. The last may be copied."""
    generator, truths, lists = random.Random(0), [], []
    for _ in range(size):
        truth = generator.choices(WORDS, k=12)
        names = generator.sample(list(noise), each) if each else list(noise)
        texts = [garbled(truth, noise[name], generator) for name in names]
        texts += [garbled(texts[-1], 0.02, generator) for _ in range(copies)]
        names += [f"copy {n}" for n in range(copies)]
        truths.append(space.join(truth))
        lists.append(fm.Candidates(list(map(space.join, texts)), systems=names))
    return truths, lists


def errors(truths, run):
    return sum(Levenshtein.distance(d.text, t) for d, t in zip(run, truths, strict=True))


def save(lists, path):
    rows = ({"samples": each.texts, "systems": each.systems} for each in lists)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def learn(tmp_path):
    def learned(inputs, command=fm.decode, **options):
        options = {"rule": "word-error", "jobs": 1} | options
        return command(inputs, system_weights="auto", **options).write(tmp_path / "out").learned

    return learned


@pytest.mark.parametrize(
    "options", [{"rule": "word-error"}, {"rule": "mbr", "metric": "word-edits"}]
)
def test_it_ranks_sources_that_differ_by_sentence_and_makes_fewer_errors(learn, options):
    truths, lists = simulate(NOISE, 150, each=4)
    assert list(learn(lists, **options).systems) == list(NOISE)
    equal, auto = (fm.decode(lists, system_weights=w, jobs=1, **options) for w in (None, "auto"))
    assert errors(truths, auto) < errors(truths, equal)


@pytest.mark.parametrize("space", [" ", ""])
def test_it_recovers_the_true_error_rates_with_or_without_spaces(learn, space):
    noise = {f"s{n}": 0.05 + 0.03 * n for n in range(7)}
    learned = learn(simulate(noise, 150, space=space)[1], rule="mbr", metric="chrf")
    assert learned.error_rates == pytest.approx(noise, abs=0.025)
    assert not learned.copies


def test_a_majority_of_copies_shares_one_weight(learn):
    truths, lists = simulate({"a": 0.15, "b": 0.15, "c": 0.15, "poor": 0.4}, copies=3)
    learned = learn(lists)
    assert learned.copies == [["copy 0", "copy 1", "copy 2", "poor"]]
    assert sum(map(learned.systems.get, learned.copies[0])) < learned.systems["a"]
    auto = fm.decode(lists, rule="word-error", system_weights="auto", jobs=1)
    assert errors(truths, auto) < errors(truths, fm.decode(lists, rule="word-error", jobs=1)) / 3


def test_two_sources_that_agree_because_they_are_right_beat_a_third(learn):
    learned = learn(simulate({"a": 0.01, "b": 0.01, "poor": 0.4})[1])
    assert not learned.copies
    assert learned.systems["poor"] < learned.systems["a"] / 2


def test_two_sources_cannot_be_told_apart(learn):
    lists = [fm.Candidates(["a b c d", "a x"], systems=["long", "short"])] * 20
    with pytest.warns(fm.InputWarning, match="fewer than three"):
        assert learn(lists).systems == pytest.approx({"long": 1, "short": 1})


def test_words_that_reliable_sources_prefer_count_more(learn):
    lists = [
        fm.Candidates(
            [f"{t} {w}" for t, w in zip(each.texts, ["quay"] * 3 + ["key"] * 2, strict=True)],
            systems=each.systems,
        )
        for each in simulate(NOISE)[1]
    ]
    words = learn(lists).words
    assert words["key"] < 1 < words["quay"]
    assert not learn(lists, by_spelling=False).words


@given(st.data())
def test_contradictions_against_their_definition(data):
    size = data.draw(st.integers(1, 5))
    column = st.lists(st.integers(0, 2), min_size=size, max_size=size)
    votes = np.array(data.draw(st.lists(column, min_size=1, max_size=3)), np.int32)
    groups, shares = np.array(data.draw(column), np.int32), np.array(data.draw(column)) / 8
    expected = np.zeros((5, size))
    for (slot, text), word in np.ndenumerate(votes):
        support = np.bincount(votes[slot], shares * (groups != groups[text]), 3)
        inside = np.bincount(votes[slot], shares * (groups == groups[text]), 3)
        if support.any() and inside.any():
            wrong, agreement = support[word] < support.max(), support.max() / support.sum()
            tested = [wrong, wrong or word > 0, wrong * inside[word] / inside.sum()]
            expected[:3, text] += agreement**4 * np.array(tested)
            expected[3:, text] += (wrong and word > 0) * np.array([1, support[word] > 0])
    np.testing.assert_allclose(reliability._contradictions(votes, groups, shares, 3), expected)


def test_any_number_of_jobs_learns_and_writes_the_same(learn, tmp_path):
    path = save(simulate(NOISE, copies=1)[1], tmp_path / "in.jsonl")
    one, two = ((learn(path, jobs=n), (tmp_path / "out").read_text()) for n in (1, 2))
    assert one == two


def test_the_learned_weights_given_back_decide_alike(learn):
    lists = simulate(NOISE, each=3)[1]
    given_back = fm.decode(lists, system_weights=learn(lists, rule="mbr").systems, jobs=1)
    auto = fm.decode(lists, system_weights="auto", jobs=1)
    assert [d.gain for d in auto] == [d.gain for d in given_back]


def test_combine_weighs_files_and_one_given_twice_is_a_copy(learn, tmp_path):
    truths, lists = simulate(NOISE)
    paths = [tmp_path / name for name in NOISE]
    for path, texts in zip(paths, zip(*(each.texts for each in lists), strict=True), strict=True):
        path.write_text("\n".join(texts) + "\n", "utf-8")
    assert [name.split("/")[-1] for name in learn(paths, fm.combine).systems] == list(NOISE)
    stuffed = fm.combine(paths + paths[-1:] * 9, rule="word-error", system_weights="auto", jobs=1)
    best = sum(map(Levenshtein.distance, truths, (each.texts[0] for each in lists)))
    assert errors(truths, stuffed) < best / 2


def test_chance_agreements_do_not_pile_up():
    def peak(size):
        generator, names = random.Random(0), [str(n) for n in range(1000)]
        groups = (sorted(generator.sample(names, 3)) for _ in range(size))
        tracemalloc.start()
        reliability._close_groups(([a, b, c], [(a, b), (a, c), (b, c)], 1.0) for a, b, c in groups)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(20_000) < 1.2 * peak(5_000)


def test_the_report_is_one_short_line_however_many_sources(learn, caplog):
    noise = {f"worker\n{n}": 0.2 for n in range(200)}
    with caplog.at_level("INFO", "forestmbr"):
        learned = learn(simulate(noise, each=5)[1])
    (line,) = (message for message in caplog.messages if "weights" in message)
    assert f"{len(learned.systems)} sources" in line
    assert len(line) < 300
    assert "\n" not in line


def test_empty_texts_lists_and_counts_are_harmless(learn):
    lists = [fm.Candidates(["", "", ""], systems=["a", "b", "c"]), fm.Candidates([], systems=[])]
    lists.append(fm.Candidates(["x", "y"], counts=[0, 0], systems=["a", "b"]))
    with pytest.warns(fm.InputWarning, match="output is empty"):
        assert learn(lists).systems == pytest.approx({"a": 1, "b": 1, "c": 1})


def test_a_bad_sentence_stops_the_run_or_is_left_out(learn):
    lists = simulate(NOISE, 10)[1]
    with pytest.raises(fm.InputError, match=r"item 10.*names no sources"):
        learn([*lists, ["a", "b"]])
    with pytest.warns(fm.InputWarning):
        assert learn([*lists, ["a", "b"]], skip_bad=True) == learn(lists)


def test_what_cannot_be_read_twice_is_refused():
    for once in "-", iter(simulate(NOISE, 2)[1]):
        with pytest.raises(fm.InputError, match="read again"):
            fm.decode(once, system_weights="auto")


def test_mixed_inputs_are_weighed_by_their_best_texts(learn):
    columns = zip(*(each.texts for each in simulate(NOISE, 30)[1]), strict=True)
    first, *others = (
        [fm.Candidates(["x", text], scores=[-3, 0]).to_forest() for text in texts]
        for texts in columns
    )
    learned = learn(first, mix=others[1::2])
    assert list(learned.systems) == ["the input", "--mix number 1", "--mix number 2"]


def test_tuning_learns_them_and_its_settings_ask_for_that_again(tmp_path):
    truths, lists = simulate(NOISE, 30, each=3)
    lists = [fm.Candidates(each.texts, scores=[0, 0, 0], systems=each.systems) for each in lists]
    options = {"rule": "word-error", "system_weights": "auto", "jobs": 1}
    tuning = tune(lists, truths, **options)
    tuning.save(tmp_path / "settings.toml")
    texts = [each.text for each in fm.decode(lists, settings=tmp_path / "settings.toml", jobs=1)]
    assert texts == [each.text for each in fm.decode(lists, **options)]
    wrong = sum(map(Levenshtein.distance, map(str.split, texts), map(str.split, truths)))
    assert tuning.score == pytest.approx(100 * wrong / (12 * 30))
