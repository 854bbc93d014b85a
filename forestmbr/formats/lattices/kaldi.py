"""Kaldi's text archives (``ark,t:``) of either kind of lattice."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest
from forestmbr.core.scores import Locate
from forestmbr.formats.keys import Key
from forestmbr.formats.lattices.arcs import check_size, weighted
from forestmbr.formats.lattices.att import BINARY_MAGIC, Machine, is_acceptor, symbol_table
from forestmbr.formats.lattices.frames import FRAME_SHIFT, count_ids
from forestmbr.formats.lattices.kaldi_writer import write as write
from forestmbr.formats.lattices.openfst import write_symbols as write_symbols
from forestmbr.formats.lattices.speech_scales import is_unscaled, speech_weights
from forestmbr.formats.options import Options
from forestmbr.formats.scan.fields import Column, Fields, split_fields
from forestmbr.formats.scan.sentences import cut_at
from forestmbr.formats.scan.source import Cut, Source, quoted
from forestmbr.formats.scan.spans import spans_of

_NOT_A_KEY = re.compile(r"[0-9]++ (?:[0-9]++ |\S*,)")
_BINARY = re.compile(rb"\S++ (?:\0B|%b)" % re.escape(BINARY_MAGIC))
_BLANK_LINE = re.compile(rb"\n[ \t\r]*+(?=\n)")


def read(source: Source, options: Options) -> Iterator[Forest]:
    if _BINARY.match(source.head):
        raise InputError(
            f"{source.name}: this is a binary archive; "
            "turn it into text with lattice-copy ark:FILE ark,t:-"
        )
    symbols = None if options.symbols is None else symbol_table(options.symbols)
    weights, warned = speech_weights(options), not is_unscaled(options)

    def score(costs: Floats, locate: Locate) -> tuple[Floats, Features]:
        nonlocal warned
        lm, acoustic = 0.0 - costs.T[:2]
        if not warned and acoustic.any():
            warned = True
            warn(
                "Kaldi stores acoustic costs unscaled, so one path may take all the probability; "
                "give the decoder's --acoustic-scale (often 0.1, or 1 for chain models)"
            )
        return weighted({"acoustic": acoustic, "lm": lm}, weights, locate)

    def build(keys: Fields, runs: list[Fields]) -> list[Forest]:
        ids = {line: _key(keys, row) for row, line in enumerate(keys.lines.tolist())}
        machine, compact = Machine(source, _parse_costs, options.frame_shift or FRAME_SHIFT), None
        for run in runs:
            if len(run.lines):
                compact = _is_compact(run) if compact is None else compact
                machine.add(run, acceptor=bool(compact))
        return machine.build(ids, symbols, score)

    for keys, runs in _batches(source):
        try:
            lattices = build(keys, runs)
        except InputError:  # go lattice by lattice, to yield all that comes before the fault
            if len(keys.lines) == 1:
                raise
            (run,) = runs
            bounds = [*np.searchsorted(run.lines, keys.lines), len(run.lines)]
            for row, (start, end) in enumerate(pairwise(bounds)):
                yield from build(keys.rows(slice(row, row + 1)), [run.rows(slice(start, end))])
        else:
            yield from lattices


def _batches(source: Source) -> Iterator[tuple[Fields, list[Fields]]]:
    """Keys and their lattices' lines: all that end within a block, or one that may go on.

    A key is the first line, or the one after a blank line.
    """
    key, previous, size = None, -1, 0
    runs: list[Fields] = []
    for first, text in source.blocks():
        block = split_fields(text, first, source.place)
        if not len(block.lines):
            continue
        is_key, previous = np.diff(block.lines, prepend=previous) > 1, block.lines[-1]
        keys = np.flatnonzero(is_key)
        runs.append(block.rows(slice(keys[0] if len(keys) else None)))
        size += len(runs[-1].lines)
        check_size(size, block.locate(0))
        if len(keys):
            if key is not None:
                yield key, runs
            if len(keys) > 1:
                inner = keys[0] + np.flatnonzero(~is_key[keys[0] : keys[-1]])
                yield block.rows(keys[:-1]), [block.rows(inner)]
            key, runs, size = block.rows(keys[-1:]), [block.rows(slice(keys[-1] + 1, None))], 0
    if key is not None:
        yield key, runs


def _key(fields: Fields, row: int) -> str:
    key = " ".join(fields.row(row))
    if _NOT_A_KEY.match(key):
        raise fields.error(row, "stands where a key should; a blank line ends a lattice")
    return key


def _is_compact(fields: Fields) -> bool | None:
    """Return whether the first arc is a CompactLattice's, or None if that is open.

    A CompactLattice is an acceptor, and a Lattice a transducer from transitions to words.
    """
    arcs = fields.rows(np.flatnonzero(fields.widths > 2)[:1])
    if len(arcs.lines) and arcs.widths[0] == 4:
        return "," in arcs.row(0)[3]
    return is_acceptor(arcs)


def _parse_costs(weights: Column) -> Floats:
    """A row for each weight: the graph cost, the acoustic cost and the number of frames."""
    if not len(weights.spans):
        return np.empty((0, 3))
    starts, ends = weights.spans.T
    run = np.frombuffer(weights.data, np.uint8)[starts[0] : ends[-1]]
    commas = np.append(np.flatnonzero(run == ord(",")) + starts[0], ends[-1])
    firsts = np.searchsorted(commas, starts)
    counts = np.searchsorted(commas, ends) - firsts
    if (wrong := (counts < 1) | (counts > 2)).any():
        row = int(np.argmax(wrong))
        found = quoted(weights.text(row))
        raise InputError(f"{weights.locate(row)}: {found} is not a weight, graph,acoustic")
    graph = spans_of(starts, commas[firsts])
    acoustic = spans_of(commas[firsts] + 1, np.minimum(commas[firsts + 1], ends))
    frames = count_ids(weights.data, spans_of(np.minimum(acoustic[:, 1] + 1, ends), ends))
    costs = (weights._replace(spans=part).numbers() for part in (graph, acoustic))
    return np.stack([*costs, frames], axis=1)


def cut(source: Source, options: Options) -> Iterator[Cut]:
    return cut_at(source, lambda block: map(re.Match.end, _BLANK_LINE.finditer(block)))


def key(source: Source, options: Options) -> Key | None:
    name = b" ".join(source.head.lstrip().partition(b"\n")[0].split()).decode()
    return None if _NOT_A_KEY.match(name) else Key(name)
