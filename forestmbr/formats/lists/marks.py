"""What decoders print among and beside the words: markers, segmentations and alignments."""

import re
from collections.abc import Sequence

ALIGNMENT = re.compile(r"[ \t]*+(?:\d++[-=]\d[-=,\d \t]*+|%a[ \t]*+)?")
"""A field of word links, 0-0, or of Moses's phrases, 0-1=0-2. Joshua leaves %a if it fails."""
FIGURES = re.compile(r"(?: WordScores=)?(?:[ \t,;]*+-?(?:\d[-+.e\d]*+|nan|inf))*+[ \t]*+")
"""A field of links, of rows of attention weights, or of the tokens' scores. It can be empty."""
SEGMENT = re.compile(r"(?:^|[ \t]++)\|(?:\d++-\d++(?:,[^|]*+)?|lm=\([^|]*+)\|(?![^ \t])")
"""Moses's -report-segmentation, |0-1|, which its enriched form fills with scores."""

_BOUNDARY = re.compile(r"^<s>(?:[ \t]++|$)|(?:(?:^|[ \t])</s>)++$")


def without_marks(texts: list[str]) -> list[str]:
    """Return a decoder's texts without the marks that are no words."""
    joined = "".join(texts)
    if "|" in joined:
        texts = [SEGMENT.sub("", text).replace("|UNK|UNK|UNK", "").strip(" \t") for text in texts]
    return list(map(_without_boundaries, texts)) if "<" in joined and "s>" in joined else texts


def _without_boundaries(text: str) -> str:
    bare = _BOUNDARY.sub("", text)
    # Joining subwords leaves no space before the end symbol, but <s>this</s> is markup.
    bare = bare if "<s>" in bare else bare.removesuffix("</s>")
    return text if bare == text else "" if bare == "</s>" else bare.rstrip(" \t")


def without_numbers(lines: Sequence[str]) -> list[str]:
    """Return the lines without the last fields, as long as those hold only numbers in them all."""
    while True:
        parts = [line.rpartition("|||") for line in lines]
        filled = [part for part in parts if part[1] or part[2].strip()]
        if not filled or not all(bars and FIGURES.fullmatch(last) for _, bars, last in filled):
            return list(lines)
        lines = [start.rstrip(" \t") for start, _, _ in parts]


def without_alignments(lines: Sequence[str]) -> list[str]:
    """Return the lines of flat text without the numbers and segmentation that all of them have."""
    lines = without_numbers(lines)
    if all(line.rstrip().endswith("|") and SEGMENT.search(line) for line in lines if line.strip()):
        return [SEGMENT.sub("", line).strip(" \t") for line in lines]
    return lines
