"""What decoders print among and beside the words: markers, segmentations and alignments."""

import re
from collections.abc import Sequence

ALIGNMENT = re.compile(r"[ \t]*+(?:\d++[-=]\d[-=,\d \t]*+|%a[ \t]*+)?")
"""A field of word links, 0-0, or of Moses's phrases, 0-1=0-2. Joshua leaves %a if it fails."""
ATTENTION = re.compile(r"(?:[ \t,]*+\d[-+.e\d]*+)*+[ \t]*+")
"""Marian's field of links, or of weights with a comma between source positions. It can be empty."""
SEGMENT = re.compile(r"(?:^|[ \t]++)\|\d++-\d++(?:,[^|]*+)?\|(?![^ \t])")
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


def without_alignments(lines: Sequence[str]) -> list[str] | None:
    """Return the lines of flat text without an alignment or segmentation, if all have one."""
    filled = [line for line in lines if line.strip()]
    fields = [line.rpartition("|||") for line in filled]
    if all(bars and ATTENTION.fullmatch(field) for _, bars, field in fields):
        return [line.rpartition("|||")[0].rstrip(" \t") for line in lines]
    if all(line.rstrip().endswith("|") and SEGMENT.search(line) for line in filled):
        return [SEGMENT.sub("", line).strip(" \t") for line in lines]
    return None
