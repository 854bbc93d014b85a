import gzip
import os
import random
import re
import warnings

import numpy as np
import pytest

import forestmbr as fm
from forestmbr.lm import arpa as reader
from forestmbr.lm.rescoring import load_model
from tests.formats.test_every_format import FUZZ_ROUNDS, RESAVINGS, _mutated
from tests.lm.models import arpa, log_prob, random_model

pytestmark = pytest.mark.filterwarnings("ignore:the language model lacks most words")
MODEL = random_model(2, 4, ["b", "é\u00a0", "\\end\\", "-1"], holes=0.3)
TEXTS = ["b -1 b é\u00a0 b", "\\end\\ b b x", "", "-1 -1 \\end\\ é\u00a0"]
SMALL = """\\data\\
ngram 1=3
ngram 2=2
ngram 3=1

\\1-grams:
-99 <s> -0.5
-1 </s>
-2 a -0.25

\\2-grams:
-0.5 <s> a -1e-1
-0.75 a </s>

\\3-grams:
-0.1 <s> a </s>

\\end\\
"""
OTHER_WAYS = {
    "spaces": lambda data: data.replace(b"\t", b"  "),
    "comments first": lambda data: b"# made by hand\n\nfor a test\n" + data,
    "no blank lines": lambda data: data.replace(b"\n\n", b"\n"),
    "more blank lines": lambda data: data.replace(b"\n", b"\n\n"),
    "IRSTLM's counts": lambda data: re.sub(rb"ngram (.)=", rb"ngram  \1=     ", data),
}


def scores(path):
    return fm.rescore(fm.Candidates(TEXTS), path).scores


@pytest.mark.parametrize("change", RESAVINGS | OTHER_WAYS)
def test_the_way_of_saving_changes_nothing(change, tmp_path):
    (path := tmp_path / "model").write_bytes((RESAVINGS | OTHER_WAYS)[change](arpa(MODEL).encode()))
    assert scores(path) == pytest.approx(
        [log_prob(MODEL, t.split(" ") if t else []) for t in TEXTS]
    )


def test_blocks_may_end_anywhere(tmp_path, monkeypatch):
    (path := tmp_path / "model").write_text(arpa(MODEL), "utf-8")
    whole = reader.read_arpa(path).trie
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 23)
    np.testing.assert_equal(reader.read_arpa(path).trie, whole)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "line 1: this is no ARPA model"),
        ("\\data\\", "mmap lm format", "this is a KenLM binary"),
        ("ngram 2=2", "ngram 3=2", "line 3: 'ngram 3=2' is neither 'ngram 2=COUNT'"),
        ("ngram 2=2", "ngram 2=99999999999", "line 3: .* is too much"),
        ("ngram 2=2", "ngram 2=3", "line 15: the 2-grams end after 2, but 3 are announced"),
        ("ngram 3=1\n", "", "line 11: .* is of the highest order"),
        ("-1 </s>", "-1 b", "line 11: the 1-grams end here without </s>"),
        ("-1 </s>", "-1 a", "line 9: 'a' is listed twice"),
        ("-1 </s>", "-1,5 </s>", "line 8: '-1,5' is not a number"),
        ("-1 </s>", "0.5 </s>", "line 8: .* a log probability that is not 0 or less"),
        ("-1 </s>", "nan </s>", "line 8: .* a log probability that is not 0 or less"),
        ("-1 </s>", "-1 </s> 1e60", "line 8: .* a back-off weight that is not finite"),
        ("-1 </s>", "-1 \udce9", "line 8: this is not UTF-8"),
        ("-0.75 a </s>", "-0.75 a", "line 13: .* is not a log probability, 2 words"),
        ("-0.75 a </s>", "-0.75 a b", "line 13: .* has 'b', which is not among the 1-grams"),
        ("-0.75 a </s>", "-0.75 <s> a", "line 13: '<s> a' is listed twice"),
        ("\\3-grams:", "\\4-grams:", r"line 15: expected \\3-grams:, not \\4-grams:"),
        ("\\end\\", "", r"line 16: \\end\\ is missing; is the file truncated"),
        ("\\end\\", "\\end\\\nmore", r"line 19: 'more' stands after \\end"),
    ],
)
def test_a_fault_gets_its_line_and_cause(old, new, message, tmp_path):
    (path := tmp_path / "m").write_bytes(SMALL.replace(old, new).encode(errors="surrogateescape"))
    with pytest.raises(fm.InputError, match=f"^{path}[,:] {message}"):
        scores(path)


def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path):
    rng, whole = random.Random(0), SMALL.encode()
    cuts = [whole[:size] for size in range(len(whole) - 1)]
    for number, data in enumerate(cuts + [_mutated(whole, rng) for _ in range(FUZZ_ROUNDS)]):
        (path := tmp_path / str(number)).write_bytes(data)
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            try:
                found, message = fm.rescore(fm.Candidates(["a", "a a x"]), path).scores, ""
            except fm.InputError as error:
                found, message = [], str(error)
        assert not np.isnan(found).any()
        assert message or number >= len(cuts), data
        assert not message or (message.startswith(str(path)) and "\n" not in message), data


def test_a_model_is_read_once_until_it_changes(tmp_path):
    (path := tmp_path / "model.arpa.gz").write_bytes(gzip.compress(SMALL.encode()))
    first = load_model(path)
    assert load_model(str(path)) is first
    path.write_bytes(gzip.compress(SMALL.replace("-2 a", "-2.5 a").encode()))
    assert load_model(path).trie.log_probs[3] == -2.5


def test_a_missing_file_or_a_pipe_is_not_sought_on_the_hub(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        scores("absent.arpa.gz")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(fm.InputError, match="cannot be a pipe"):
        scores(tmp_path / "pipe")
