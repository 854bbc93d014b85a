"""The kernels that find and number tokens read eight bytes at a time."""

import re
from itertools import pairwise

from hypothesis import example, given
from hypothesis import strategies as st

from forestmbr.formats.scan.spans import distinct_spans, token_spans

_PIECES = "a", "b", "é", "aaaaaaa", "!", " ", "\t", "\r", "\x0b", "\x00", "\xa0"


def numbered(lines):
    data = "\n".join(["", *lines, ""]).encode()
    spans, offsets = token_spans(data)
    tokens, ids = distinct_spans(data, spans)
    return tokens, [[tokens[id] for id in ids[start:end]] for start, end in pairwise(offsets)]


@given(st.lists(st.lists(st.sampled_from(_PIECES)).map("".join)))
@example(["a " * 50])
def test_tokens_are_the_runs_between_blanks(lines):
    expected = [re.findall(r"[^ \t\r]+", line) for line in lines]
    tokens, found = numbered(lines)
    assert found == expected
    assert tokens == list(dict.fromkeys(token for line in expected for token in line))


def test_tokens_that_differ_in_any_one_byte_are_told_apart():
    for length in range(1, 27):
        for place in range(length):
            pair = ["a" * length, "a" * place + "b" + "a" * (length - place - 1)]
            assert numbered([" ".join(pair * 2)]) == (pair, [pair * 2])
