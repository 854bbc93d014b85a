"""The project's text format, which people can write. docs/native-format.md defines it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest, Origins, assemble
from forestmbr.core.kinds import Kind
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.units import Units, split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.keys import Key
from forestmbr.formats.lists.candidates import make_list
from forestmbr.formats.native.block import SETTINGS, Block
from forestmbr.formats.native.syntax import plain_line, unescaped
from forestmbr.formats.native.text_writer import write as write
from forestmbr.formats.native.versions import VERSIONS
from forestmbr.formats.options import Options
from forestmbr.formats.scan.json_values import parse_json
from forestmbr.formats.scan.sentences import cut_at
from forestmbr.formats.scan.source import Cut, Source, quoted

_FILLER = re.compile(rb"(?:\s++|#.*+|forestmbr[ \t]++[%d-%d](?!\S))*+" % VERSIONS)
_END = re.compile(rb"\n[ \t]*+end(?:[ \t\r]++(?:#.*+)?)?(?=\n)")


def read(source: Source, options: Options) -> Iterator[Forest | Candidates]:
    lines, count = _plain_lines(source), source.first_sentence
    versioned = count > 0
    for number, line in lines:
        tokens = split_tokens(line)
        if tokens[0] == "forestmbr" or not versioned:
            if tokens not in (["forestmbr", str(version)] for version in VERSIONS):
                cause = "this release reads files that start 'forestmbr 1' or 'forestmbr 2'"
                raise source.error(number, f"{cause}, not {quoted(line)}")
            versioned = True
        elif tokens[0] in SETTINGS and len(tokens) <= 2:
            id = unescaped(tokens[1], source.place(number)) if tokens[1:] else str(count)
            block = _block(source, number, tokens[0], lines)
            yield (_list if block.type == "list" else _graph)(block, id, options)
            count += 1
        else:
            raise source.error(number, f"expected forest, lattice or list, not {quoted(line)}")


def _plain_lines(source: Source) -> Iterator[tuple[int, str]]:
    for number, line in source.lines():
        if '"' not in line and "#" not in line:
            yield number, line
        elif plain := plain_line(line, source.place(number)):
            yield number, plain


def _block(source: Source, first: int, type: str, lines: Iterator[tuple[int, str]]) -> Block:
    numbers: list[int] = []
    texts: list[str] = []
    for number, line in lines:
        if line == "end":
            return Block(source, first, type, numbers, texts)
        numbers.append(number)
        texts.append(line)
    raise source.error(first, f"this {type} has no 'end'; is the file truncated?")


def _graph(block: Block, id: str, options: Options) -> Forest:
    common = {"units": block.setting("units", "tokens"), "id": id, "locate": block.place}
    if not block.size:
        return Forest.from_arrays([], [0], [], (), units=common["units"], id=id)
    common |= {"features": block.features(options), "labels": block.labels()}
    return (_lattice if block.type == "lattice" else _forest)(block, common)


def _forest(block: Block, common: dict[str, Any]) -> Forest:
    nodes, words = Vocabulary[str](), Vocabulary[str]()
    heads = block.names(block.subjects, nodes)
    bodies, tokens = block.bodies()
    meanings = []
    for token, place in tokens:
        if token[0] != "[" or token[-1] != "]":
            meanings.append(words[_word(token, place)])
        elif (name := unescaped(token[1:-1], place)) in nodes:
            meanings.append(~nodes[name])
        else:
            raise InputError(
                f"{place}: the tail {quoted(token)} is never defined; "
                "if it is a word, put it in double quotes"
            )
    rhs = np.array(meanings, np.int32)[bodies.symbols]
    root = block.chosen("root", nodes, np.setdiff1d(heads, ~rhs[rhs < 0]).tolist())
    return assemble(
        heads,
        bodies.offsets,
        rhs,
        tuple(words),
        block.numbers("score", 0.0),
        num_nodes=len(nodes),
        root=root,
        node_names=tuple(nodes),
        edge_origins=Origins.identity(len(heads))._replace(times=block.times()),
        **common,
    )


def _lattice(block: Block, common: dict[str, Any]) -> Forest:
    if not block.is_final.any():
        raise block.source.error(block.line, "this lattice has no line 'final STATE'")
    states = Vocabulary[str]()
    sources = block.names(block.subjects, states)
    targets = block.names(block.targets, states)
    targets[block.is_final] = FINAL
    unentered = np.setdiff1d(sources, targets)
    start = block.chosen("start", states, unentered.tolist())
    if (stranded := np.isin(sources, unentered) & (sources != start)).any():
        arc = int(np.argmax(stranded))
        raise InputError(
            f"{block.place(arc)}: no arc enters the state {quoted(list(states)[sources[arc]])}"
        )
    phrases, tokens = block.bodies()
    return assemble_lattice(
        sources,
        targets,
        phrases,
        [_word(token, place) for token, place in tokens],
        block.numbers("score", 0.0),
        num_states=len(states),
        start=start,
        times=block.times(),
        state_names=tuple(states),
        **common,
    )


def _word(token: str, place: str) -> str:
    if not (word := unescaped(token, place)):
        raise InputError(f"{place}: a word cannot be empty")
    return word


def _list(block: Block, id: str, options: Options) -> Candidates:
    (offsets, ids), tokens = block.bodies()
    words = np.array([unescaped(token, place) for token, place in tokens], object)[ids].tolist()
    rows = [words[start:end] for start, end in pairwise(offsets.tolist())]
    scored = block.count("score") or block.count("feature")
    if block.count("@length=") not in (0, block.size):
        raise block.source.error(block.line, "give @length for every entry of a list, or for none")
    number, text = block.settings.get("fields", (0, "{}"))
    if not isinstance(fields := parse_json(text, block.source.place(number)), dict):
        raise block.source.error(number, "fields must hold a JSON object")
    units: Units = options.units or block.setting("units", "text")
    return make_list(
        [" ".join(row) for row in rows] if units == "text" else rows,
        options,
        block.place,
        id=id,
        units=units,
        kind=cast(Kind, block.setting("kind", "derivations" if scored else "samples")),
        scores=block.numbers("score", 0.0) if scored else None,
        counts=block.numbers("@count=", 1.0) if block.count("@count=") else None,
        lengths=block.numbers("@length=", 0.0) if block.count("@length=") else None,
        features=block.features(options),
        source=block.setting("source"),
        fields=fields,
    )


def cut(source: Source, options: Options) -> Iterator[Cut]:
    return cut_at(source, lambda block: map(re.Match.end, _END.finditer(block)), _FILLER)


def key(source: Source, options: Options) -> Key | None:
    for _, line in _plain_lines(source):
        if (tokens := split_tokens(line))[0] != "forestmbr":
            return Key.of_id(unescaped(tokens[1], "")) if tokens[1:] else None
    return None
