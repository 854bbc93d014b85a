import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forestmbr.core.spaces import OPENING, release, tidied
from forestmbr.core.units import spell

SYMBOLS = {
    "sentencepiece": ["▁", "▁'", "'", "▁n", "t", "s", "▁.", "▁étude", "ve"],
    "byte-bpe": ["Ġ", "Ġ'", "'", "Ġn", "t", "Ġ.", "Ġword", "Ã", "©"],
    "bpe": ["'", "'@@", "n", "n@@", "t", "s", ".", "étude"],
    "wordpiece": ["'", "##'", "n", "##t", "t", "s", ".", "étude"],
}


def streamed(symbols, units):
    emitted, held, longest = [], OPENING, 0
    for position, symbol in enumerate(symbols, 1):
        settled, held = release((*held, symbol), units, last=position == len(symbols))
        emitted += settled
        longest = max(longest, len(held))
    return spell(emitted, units), longest


@pytest.mark.parametrize("units", SYMBOLS)
@settings(max_examples=200)
@given(data=st.data())
def test_a_stream_is_tidied_as_its_whole_text_is(units, data):
    symbols = data.draw(st.lists(st.sampled_from(SYMBOLS[units]), min_size=1, max_size=12))
    assert streamed(symbols, units)[0] == tidied(spell(symbols, units))


def test_words_that_end_in_spaces_are_not_held_for_ever():
    text, longest = streamed(["a", "long", "road", ",", "and", "a", "wide", "one"] * 5, "bpe")
    assert text.startswith("a long road, and a")
    assert longest <= 4
