"""CTranslate2's ``score ||| text``, N lines for each input, by default divided by the length.

Its scorer, and OpenNMT-tf, can append the tokens' scores or an alignment.
"""

from collections.abc import Iterator

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import warn
from forestmbr.formats.lists.candidates import (
    batches,
    length_penalty,
    make_list,
    model_lengths,
    undivided,
    with_hints,
)
from forestmbr.formats.lists.marks import without_marks, without_numbers
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import LOG_ROUNDING, parse_numbers
from forestmbr.formats.scan.sentences import lines_per_sentence, runs_of_lines
from forestmbr.formats.scan.source import Cut, Source, quoted


def read(source: Source, options: Options) -> Iterator[Candidates]:
    lines_per_sentence(options)
    penalty = length_penalty(source, options, "CTranslate2")
    return with_hints(_lists(source, options, penalty), source, options)


def _lists(source: Source, options: Options, penalty: float) -> Iterator[Candidates]:
    sentences, unwarned = batches(source.lines(), options, source.name), True
    for id, batch in enumerate(sentences, source.first_sentence):
        for number, line in batch:
            if "|||" not in line:
                raise source.error(number, f"expected score ||| text, not {quoted(line)}")
        locate = source.locator([number for number, _ in batch])
        fields = [line.split("|||", 1) for _, line in batch]
        texts = [text.lstrip(" \t") for _, text in fields]
        texts = without_numbers(texts) if "|||" in "".join(texts) else texts
        texts = without_marks([text.rstrip(" \t") for text in texts])
        lengths = model_lengths(texts)
        scores = parse_numbers([score for score, _ in fields], locate)
        if unwarned and (doubt := _doubt(texts, scores)):
            unwarned = False
            warn(f"{source.name}: {doubt}")
        yield make_list(
            texts,
            options,
            locate,
            id=str(id),
            units="tokens",
            kind="derivations",
            scores=undivided(scores, lengths, penalty),
            lengths=lengths,
        )


def _doubt(texts: list[str], scores: Floats) -> str | None:
    if scores[0] > LOG_ROUNDING:
        return "scores are above 0, which CTranslate2's are not; if they are costs, negate them"
    if "|||" in texts[0] and all("|||" in text for text in texts):
        return "the texts hold |||, which is read as a word; cut out any other fields"
    return None


def cut(source: Source, options: Options) -> Iterator[Cut]:
    return runs_of_lines(source, lines_per_sentence(options), count_blank=False)
