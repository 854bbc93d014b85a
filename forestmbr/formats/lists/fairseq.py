"""The output of ``fairseq-generate`` and ``fairseq-interactive``.

Sentences come in batch order, so the whole file is read before the first is given.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.kinds import Kind
from forestmbr.core.units import split_tokens
from forestmbr.formats.lists.candidates import (
    has_repeats,
    length_penalty,
    make_list,
    model_lengths,
    undivided,
    with_hints,
)
from forestmbr.formats.lists.marks import without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.numbers import parse_numbers
from forestmbr.formats.scan.source import Source

_TAGGED = re.compile(r"([STHDP])-([0-9]{1,18})(?:[ \t]+(.*)|$)")
_SCORED = re.compile(r"([^ \t]*)[ \t]*(.*)")


@dataclass
class _Sentence:
    source: str | None = None
    reference: str | None = None
    # One item for each H line; and for each D or P line, if the file has those.
    lines: list[int] = field(default_factory=list)
    scores: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    detokenised: list[str] = field(default_factory=list)
    totals: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)


def read(source: Source, options: Options) -> Iterator[Candidates]:
    sentences = _collect(source)
    has_d = any(sentence.detokenised for sentence in sentences.values())
    has_p = any(sentence.totals for sentence in sentences.values())
    for id, sentence in sentences.items():
        size = len(sentence.lines)
        if (len(sentence.detokenised), len(sentence.totals)) != (size * has_d, size * has_p):
            raise InputError(f"sentence {id} lacks some H-, D- or P- lines; is the file truncated?")
    if options.log_base is None and not has_d:  # both came with version 0.10
        warn(
            f"{source.name}: without D- lines, the scores' base is unknown; "
            "assuming --log-base 2 (before fairseq 0.10 it was e)"
        )
    to_natural = math.log(options.log_base or 2)
    penalty = 0.0 if has_p else length_penalty(source, options, "fairseq")
    sampled = any(has_repeats(s.texts, s.scores) for s in sentences.values())
    kind: Kind = "samples" if sampled else "derivations"
    use_d = has_d and options.units in (None, "text")

    def candidates(id: int) -> Candidates:
        sentence = sentences.pop(id)
        locate = source.locator(sentence.lines)
        scores: Floats = parse_numbers(sentence.scores, locate)
        texts = without_marks(sentence.texts)
        lengths = np.array(sentence.lengths, float) if has_p else model_lengths(texts)
        scores = np.array(sentence.totals) if has_p else undivided(scores, lengths, penalty)
        return make_list(
            without_marks(sentence.detokenised) if use_d else texts,
            options,
            locate,
            id=str(id),
            units="text",
            kind=kind,
            scores=scores * to_natural,
            lengths=lengths,
            source=sentence.source,
            fields={} if sentence.reference is None else {"reference": sentence.reference},
        )

    return with_hints(map(candidates, sorted(sentences)), source, options)


def _collect(source: Source) -> dict[int, _Sentence]:
    sentences: dict[int, _Sentence] = defaultdict(_Sentence)
    for number, line in source.lines():
        if not (tagged := _TAGGED.match(line)):
            continue  # a log line, or a tag of no use here
        tag, sentence, rest = tagged[1], sentences[int(tagged[2])], tagged[3] or ""
        score, text = _SCORED.findall(rest)[0]
        if tag == "S":
            if sentence.source is not None:
                raise source.error(number, f"sentence {tagged[2]} appears a second time")
            sentence.source = rest
        elif tag == "T":
            sentence.reference = rest
        elif tag == "H":
            sentence.lines.append(number)
            sentence.scores.append(score)
            sentence.texts.append(text)
        elif tag == "D":
            sentence.detokenised.append(text)
        else:
            tokens = split_tokens(rest)
            steps = parse_numbers(tokens, source.locator([number] * len(tokens)))
            sentence.totals.append(sum(steps.tolist()))
            sentence.lengths.append(len(steps))
    if not any(sentence.lines for sentence in sentences.values()):
        raise InputError("there are no H- lines")
    return sentences
