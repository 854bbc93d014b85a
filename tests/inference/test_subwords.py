import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from sacrebleu.tokenizers.tokenizer_intl import TokenizerV14International
from sacrebleu.tokenizers.tokenizer_ter import TercomTokenizer
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

import forestmbr as fm
from forestmbr.core.units import spell
from forestmbr.inference.subwords import join_subwords, retokenized
from tests.oracle import any_cases


def splitter(tokenizer):
    return lambda text: tokenizer(text).split()


SPLITS = {
    "13a": splitter(Tokenizer13a()),
    "zh": splitter(TokenizerZh()),
    "intl": splitter(TokenizerV14International()),
    "ter": splitter(TercomTokenizer(normalized=True, asian_support=True)),
    "words": str.split,
    "characters": lambda text: list("".join(text.lower().split())),
    "characters and spaces": list,
    "pairs, which depend on all that came before": lambda text: [
        text[i : i + 2] for i in range(0, len(text), 2)
    ],
}
SYMBOLS = {
    "text": ("a,", "2020.", "中文", ".5", "&amp;", "ΟΣ"),
    "sentencepiece": ("▁", "▁1", ".", "2", "中", "&am", "p;", "<0xC2>", "<0xA0>", "<0xA9>", "Σ"),
    "bpe": ("1@@", ".@@", ".", "2", "中@@", "'s", "@@"),
    "byte-bpe": ("Ġ", "Ġa", "1.", "Ċ", "ä¸", "Ń", "Ńä", "-"),
    "wordpiece": ("1", "##.", "##2", ",", "中", "##文", "##"),
}


def derivations(forest):
    return sorted((d.edges, tuple(d.tokens), round(d.score, 6)) for d in fm.kbest(forest))


@pytest.mark.parametrize("units", SYMBOLS)
@settings(max_examples=60)
@given(data=st.data())
def test_every_derivation_gets_the_tokens_of_its_text(units, data):
    forest = data.draw(any_cases(words=SYMBOLS[units])).build(units=units)
    before = derivations(forest)
    for name, split in SPLITS.items():
        joined = retokenized(forest, split)
        expected = [(edges, tuple(split(spell(s, units))), score) for edges, s, score in before]
        assert derivations(joined) == expected, name
        assert joined.units == "tokens"
        assert joined.is_lattice or not forest.is_lattice


def sausage(alternatives, length, units):
    builder = fm.LatticeBuilder()
    for state in range(length):
        for symbols in alternatives:
            builder.add_arc(state, state + 1, symbols)
    builder.add_final(length)
    return builder.build(0, units=units)


@pytest.mark.parametrize("name", ["zh", "characters", "characters and spaces"])
def test_unspaced_text_stays_small(name):
    forest = sausage([["ä¸", "Ń"], ["æĸ", "ĩ"], ["åŃĹ"]], 200, "byte-bpe")
    joined = retokenized(forest, SPLITS[name])
    assert joined.num_edges <= 3 * forest.num_edges
    assert fm.expected_ngrams(joined, order=2)["中", "文"] == pytest.approx(199 / 9)


def test_words_that_never_end_are_refused():
    with pytest.raises(fm.InputError, match="without spaces use characters"):
        retokenized(sausage([["中"], ["文"]], 60, "sentencepiece"), SPLITS["13a"])


def test_joined_words_and_characters_spell_the_same_text():
    forest = sausage([["▁Ha", "us", ","]], 2, "sentencepiece")
    words, characters = join_subwords(forest), join_subwords(forest, into="characters")
    assert list(next(fm.kbest(words)).tokens) == ["Haus,", "Haus,"]
    assert list(next(fm.kbest(characters)).tokens) == list("Haus,▁Haus,")
    assert {next(fm.kbest(f)).text for f in (forest, words, characters)} == {"Haus, Haus,"}
