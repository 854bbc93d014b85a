"""The rule word-error by character, and whatever the case."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import forestmbr as fm
from forestmbr.core.units import spell
from tests.oracle import cases, weighted

PIECES = {
    "tokens": ["aB", "Ab", "b", "你好"],
    "sentencepiece": ["▁a", "▁", "B", "b", "▁你", "好"],
    "bpe": ["a", "A@@", "b", "你@@"],
}


def symbols(text, by_character, ignore_case):
    words = (text.lower() if ignore_case else text).split()
    return list("".join(words)) if by_character else words


@settings(max_examples=60)
@given(st.sampled_from(list(PIECES)), st.booleans(), st.booleans(), st.data())
def test_the_risk_bounds_the_expected_errors(units, by_character, ignore_case, data):
    case = data.draw(cases(lattice=True, possible=True, words=PIECES[units]))
    options = {"by_character": by_character, "ignore_case": ignore_case}
    paths = [(spell(path.tokens, units), p) for path, p in weighted(case.paths())]
    texts = fm.Candidates([text for text, _ in paths], counts=[p for _, p in paths])
    lattice = case.build(units=units)
    for evidence, more in (
        (lattice, {}),
        (lattice, {"hypotheses": ["Ab b", "你 好x"]}),
        (texts, {}),
        (texts, {"by_spelling": True}),
    ):
        decision = fm.word_error(evidence, **options, **more)
        own = symbols(decision.text, **options)
        errors = sum(p * Levenshtein.distance(own, symbols(t, **options)) for t, p in paths)
        assert errors - 1e-9 <= decision.risk
        assert evidence is lattice or decision.risk < errors + 1e-3
        slots = decision.confusion_network[1::2]
        assert decision.confidences == tuple(s.get(w, 0) for s, w in zip(slots, own, strict=True))
        if len({text for text, _ in paths}) == 1 and "hypotheses" not in more:
            assert decision.text.split() == paths[0][0].split()


@pytest.mark.parametrize("by_spelling", [False, True])
def test_characters_vote_and_keep_the_spacing_of_most(by_spelling):
    texts = ["他用 New York 的第图", "她用 NewYork 的地图", "他用 New York 得地图"]
    decision = fm.word_error(texts, by_character=True, by_spelling=by_spelling)
    assert (decision.text, decision.risk) == ("他用 New York 的地图", pytest.approx(1))


@pytest.mark.parametrize("by_spelling", [False, True])
def test_cases_vote_together_and_the_commonest_is_written_in_each_place(by_spelling):
    texts = fm.Candidates(
        ["The dog saw the cat", "THE dog saw the Cat", "A dog saw a Cat"], counts=[3, 2, 4]
    )
    decision = fm.word_error(texts, ignore_case=True, by_spelling=by_spelling)
    assert decision.text == "The dog saw the Cat"
    assert decision.confusion_network[1] == pytest.approx({"the": 5 / 9, "a": 4 / 9})
    assert fm.word_error(texts).text == "A dog saw the Cat"


def test_word_weights_and_learned_weights_ignore_case_too(tmp_path):
    assert fm.word_error(["x", "x", "Y"], word_weights={"Y": 3}, ignore_case=True).text == "Y"

    def learned(change, **options):
        rows = [[f"a{n} b c", change(f"a{n} b c"), f"a{n} b x", f"y b c{n % 2}"] for n in range(9)]
        lists = [fm.Candidates(row, systems=list("pqrs")) for row in rows]
        run = fm.decode(lists, rule="word-error", system_weights="auto", jobs=1, **options)
        return run.write(tmp_path / "out").learned

    assert learned(str.upper, ignore_case=True) == learned(str) != learned(str.upper)


def test_chinese_by_word_gets_a_warning():
    with pytest.warns(fm.InputWarning, match="give --by-character"):
        fm.word_error(["他用地图", "她用地图"])


def test_token_ids_are_refused():
    with pytest.raises(fm.InputError, match="token ids have no characters or case"):
        fm.word_error([[12, 3], [1, 23]], by_character=True)


def test_combining_by_character_is_judged_by_character(cli, tmp_path):
    for name, text in {
        "a": "他用第图",
        "b": "她用地图",
        "c": "他有地图",
        "gold": "他 用 地球",
    }.items():
        (tmp_path / name).write_text(text + "\n", "utf-8")
    files, scoring = [tmp_path / name for name in "abc"], ["--references", tmp_path / "gold"]
    result = cli("combine", *files, "--rule", "word-error", "--by-character", *scoring)
    assert result.stdout == "他用地图\n"
    assert "CER  25.00" in result.stderr
