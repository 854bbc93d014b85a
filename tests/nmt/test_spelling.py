import functools
import tempfile
from pathlib import Path

import pytest
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import forestmbr as fm
from forestmbr.nmt.spelling import Spelling
from tests.nmt import tiny


def numbered(pieces):
    return {piece: number for number, piece in enumerate(pieces)}


@functools.cache
def tokenizer_for(scheme):
    if scheme in ("sentencepiece", "tidy"):
        return tiny.tokenizer(clean_up_tokenization_spaces=scheme == "tidy")
    letters = "abcdefghijklmnopqrstuvwxyz"
    if scheme == "bpe":
        with tempfile.TemporaryDirectory() as folder:
            pieces = [".", ",", *(piece for letter in letters for piece in (letter, f"{letter}@@"))]
            Path(folder, "vocab").write_text("".join(f"{piece} 1\n" for piece in pieces))
            Path(folder, "merges").touch()
            return hf.PhobertTokenizer(f"{folder}/vocab", f"{folder}/merges")
    if scheme == "byte-bpe":
        backend = Tokenizer(models.BPE(numbered(["<s>", *"ĠĊÃ©ä¸Ń.", *letters, "Ġa"]), []))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    else:
        pieces = ["<s>", ".", ",", "'", *letters, *(f"##{letter}" for letter in letters)]
        backend = Tokenizer(models.WordPiece(numbered(pieces), unk_token="<s>"))
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece(cleanup=False)
    tidy = scheme == "wordpiece"
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", clean_up_tokenization_spaces=tidy
    )


@pytest.mark.parametrize("scheme", ["sentencepiece", "tidy", "bpe", "byte-bpe", "wordpiece"])
@given(data=st.data())
def test_a_lattice_spells_what_the_tokeniser_decodes(scheme, data):
    tokenizer = tokenizer_for(scheme)
    spelling = Spelling(tokenizer)
    assert spelling.units == scheme.replace("tidy", "sentencepiece")
    token = st.one_of(st.integers(0, 9), st.integers(0, len(tokenizer) - 1))
    tokens = [10, *data.draw(st.lists(token, max_size=12))]
    history = fm.nmt.BeamHistory(
        parents=range(-1, len(tokens) - 1),
        tokens=tokens,
        log_probs=[0] * len(tokens),
        fates=[0] * (len(tokens) - 1) + [2],
        symbols=spelling.symbols(tokens),
        beam=1,
        units=spelling.units,
        tidy_spaces=spelling.tidy_spaces,
    )
    expected = tokenizer.decode(tokens, skip_special_tokens=True).strip(" ").removesuffix("@@")
    assert history.candidates().texts == (expected,)
    assert next(fm.kbest(fm.nmt.lattice(history))).text == expected


def test_a_line_break_can_end_the_text():
    spelling = Spelling(tokenizer_for("byte-bpe"), one_line=True)
    assert spelling.symbols(spelling.line_ends) == {2: ""}
