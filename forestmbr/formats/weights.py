"""Files of feature weights, and whether they fit a sentence's features."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path

from forestmbr.core.errors import InputError, warn
from forestmbr.core.units import split_tokens
from forestmbr.formats.options import PathLike
from forestmbr.formats.scan.numbers import parse_number
from forestmbr.formats.scan.source import Source, open_source, quoted

_COMMENT = re.compile(r"(^|[ \t])#.*")
_SECTION = re.compile(r"\[[-\w]+\]")
# A sparse name such as wt_:~: ends in a word that is a sign, and is no label.
_LABEL = re.compile(r".+(?<![_~])[=:]")
_DENSE = re.compile(r"([A-Z][A-Za-z]*+[0-9]++|d|lm|tm|w)(?:_[0-9]++)?")
# Until 2013 each kind of feature had a section. Most are labelled by the end of its name.
_OLD_LABELS = {"l": "lm", "t": "tm", "generation": "g", "i": "I", "lr": "d"}

_Line = tuple[int, list[str]]


class Weights(dict[str, float]):
    """Weights, and how many each of Moses's labels has."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}

    def add(self, name: str, weight: float, place: str) -> None:
        if self.setdefault(name, weight) != weight:
            raise InputError(f"{place}: {name!r} already has another weight")

    def override(self, other: "Weights") -> None:
        self.update(other)
        self.sizes.update(other.sizes)


def weight_files(given: object) -> list[str]:
    """Return the files that a value of ``weights`` names."""
    paths = given if isinstance(given, list | tuple) else [given]
    return [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]


def read_weights(path: PathLike | Sequence[PathLike]) -> dict[str, float]:
    """Read lines of ``name value``, or of Moses's ``name= value ...``, or a ``moses.ini``.

    ``#`` opens a comment. Several files are merged, and may not disagree.
    """
    weights = Weights()
    for file in [path] if isinstance(path, str | os.PathLike) else path:
        with open_source(file) as source:
            found = _of_file(source)
        if not found:
            raise InputError(f"{source.name}: there are no weights in this file")
        for name, weight in found.items():
            weights.add(name, weight, source.name)
        for label, size in found.sizes.items():
            if weights.sizes.setdefault(label, size) != size:
                raise InputError(f"{source.name}: {label!r} already has other weights")
    return weights


def _of_file(source: Source) -> Weights:
    sections: dict[str, list[_Line]] = {}
    lines = sections["weight"] = []
    for number, line in source.lines():
        tokens = split_tokens(_COMMENT.sub("", line))
        if len(tokens) == 1 and _SECTION.fullmatch(tokens[0]):
            lines = sections.setdefault(tokens[0][1:-1], [])
        elif tokens:
            lines.append((number, tokens))
    if sections.get("alternate-weight-setting"):
        warn(f"{source.name}: [alternate-weight-setting] is not used, only the default weights")
    # Each of these overrules the one before, as in Moses.
    weights = Weights()
    for number, tokens in sections.pop("weight-file", []):
        weights.override(_sparse(source, number, " ".join(tokens)))
    added, final = sections.pop("weight-add", []), sections.pop("weight-overwrite", [])
    old = [
        (number, [_OLD_LABELS.get(name[7:], name[7:]) + ":", *tokens])
        for name in sorted(sections)  # weight-lr goes on from weight-d
        if name.startswith("weight-")
        for number, tokens in sections[name]
    ]
    for lines in added, old + sections["weight"], final:
        weights.override(_of_lines(source, lines))
    return weights


def _sparse(ini: Source, number: int, name: str) -> Weights:
    """Read a [weight-file]. Moses looks in the current folder, but the two are often moved."""
    paths = [path for path in (Path(name), Path(ini.path).parent / name) if path.is_file()]
    if not paths:
        raise ini.error(number, f"the [weight-file] {name} is neither here nor beside this file")
    with open_source(paths[0]) as source:
        lines = ((n, split_tokens(line)) for n, line in source.lines() if line[0] != "#")
        return _of_lines(source, lines)


def _of_lines(source: Source, lines: Iterable[_Line]) -> Weights:
    weights, dense = Weights(), dict[str, list[tuple[float, str]]]()
    for number, tokens in lines:
        place = source.place(number)
        for name, text, is_label in _entries(tokens, place):
            if not math.isfinite(weight := parse_number(text, place)):
                raise InputError(f"{place}: the weight of {name!r} is {text}; it must be finite")
            if is_label:
                dense.setdefault(name, []).append((weight, place))
            else:
                weights.add(name, weight, place)
    for label, values in dense.items():
        weights.sizes[label] = len(values)
        for rank, (weight, place) in enumerate(values, 1):
            weights.add(f"{label}_{rank}" if values[1:] else label, weight, place)
    return weights


def _entries(tokens: list[str], place: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each value of a line, with its name and whether that is a label for several."""
    if tokens[1:] == ["UNTUNEABLE"]:  # as Moses's -show-weights has it
        return
    if len(tokens) == 2 and not _LABEL.fullmatch(tokens[0]) and "=" not in tokens[1]:
        yield tokens[0], tokens[1], False
        return
    if len(tokens) > 2 and tokens[1] == "=":
        tokens = ["".join(tokens[:3])] if len(tokens) == 3 else [tokens[0] + "=", *tokens[2:]]
    label = None
    for token, following in zip(tokens, [*tokens[1:], "="], strict=True):
        name, _, value = token.rpartition("=")
        if token[-1] in "=:" and token[1:]:
            if "=" in following or following[-1] == ":":
                raise InputError(f"{place}: expected name=value, not {quoted(token)}")
            label = token[:-1]
        elif name:
            label = None
            yield name, value, False
        elif label is None:
            raise InputError(f"{place}: expected a name and a weight, not {quoted(token)}")
        else:
            yield label, token, True


def misfit(names: Sequence[str], weights: Mapping[str, float], id: str) -> str | None:
    """Say how the weights fail a sentence's features. Raise if Moses's labels leave no doubt."""
    present, sizes = set(names), getattr(weights, "sizes", {})
    unweighted = list(filterfalse(weights.__contains__, names))
    for name in unweighted:
        label = name.rpartition("_")[0] if name[-1:].isdigit() else ""
        if f"{name}_1" in weights and f"{name}_2" in weights and f"{name}_1" not in present:
            label = name  # one value, and several weights
        elif label not in sizes and (label not in weights or f"{label}_1" in weights):
            continue
        elif label in present or not {f"{label}_1", f"{label}_2"} <= present:
            continue  # a sparse feature, whose name happens to end in a number
        if label in sizes:
            raise InputError(_unequal(label, present, weights, id))
        return f"{_unequal(label, present, weights, id)}, so it counts as zero"
    if len(unweighted) == len(names):
        some = ", ".join(map(repr, names[:3]))
        return f"the weights name no feature of sentence {id} (such as {some}), so all scores are 0"
    for name in names if sizes else ():
        label = name.removesuffix("_1")
        if label != name and sizes.get(label, 1) > 1 and f"{label}_{sizes[label]}" not in present:
            return _unequal(label, present, weights, id)
    return _left_out(unweighted, present, weights, id)


def _left_out(
    names: Iterable[str], present: set[str], weights: Mapping[str, float], id: str
) -> str | None:
    """Name a dense feature among these, which have no weight. Moses would not go on without."""
    for name in names:
        label, _, rank = name.rpartition("_")
        if rank.isdecimal() and f"{label}_0" in weights and f"{label}_0" not in present:
            return f"the weights count {label!r} from _0, but sentence {id} counts from _1"
        if getattr(weights, "sizes", None) and (dense := _DENSE.fullmatch(name)):
            return f"the feature {dense[1]!r} of sentence {id} has no weight, so it counts as zero"
    return None


def _unequal(label: str, present: set[str], weights: Mapping[str, float], id: str) -> str:
    numbered = re.compile(rf"{re.escape(label)}(_[0-9]+)?").fullmatch
    values, given = (sum(map(bool, map(numbered, names))) for names in (present, weights))
    return (
        f"the feature {label!r} has {values} value{'s' * (values > 1)} in sentence {id}, "
        f"but {given} weight{'s' * (given > 1)}"
    )
