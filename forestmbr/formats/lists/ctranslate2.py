"""CTranslate2's ``score ||| text``, N lines for each input, by default divided by the length."""

from collections.abc import Iterator

from forestmbr.core.candidates import Candidates
from forestmbr.formats.lists.candidates import (
    batches,
    length_penalty,
    make_list,
    model_lengths,
    undivided,
    with_hints,
)
from forestmbr.formats.lists.marks import without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.sentences import lines_per_sentence, runs_of_lines
from forestmbr.formats.scan.source import Cut, Source, quoted


def read(source: Source, options: Options) -> Iterator[Candidates]:
    lines_per_sentence(options)
    penalty = length_penalty(source, options, "CTranslate2")
    return with_hints(_lists(source, options, penalty), source, options)


def _lists(source: Source, options: Options, penalty: float) -> Iterator[Candidates]:
    sentences = batches(source.lines(), options, source.name)
    for id, batch in enumerate(sentences, source.first_sentence):
        for number, line in batch:
            if "|||" not in line:
                raise source.error(number, f"expected score ||| text, not {quoted(line)}")
        locate = source.locator([number for number, _ in batch])
        fields = [line.split("|||", 1) for _, line in batch]
        texts = without_marks([text.strip(" \t") for _, text in fields])
        lengths = model_lengths(texts)
        scores = parse_numbers([score for score, _ in fields], locate)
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


def cut(source: Source, options: Options) -> Iterator[Cut]:
    return runs_of_lines(source, lines_per_sentence(options), count_blank=False)
