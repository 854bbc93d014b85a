"""Sockeye's JSON output, whose scores are costs, by default divided by the length."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.formats.lists.candidates import (
    length_penalty,
    make_list,
    model_lengths,
    undivided,
    with_hints,
)
from forestmbr.formats.lists.marks import without_marks
from forestmbr.formats.options import Options
from forestmbr.formats.scan.json_values import is_list_of, json_numbers, json_records
from forestmbr.formats.scan.sentences import cut_records
from forestmbr.formats.scan.source import Cut, Source

_ID = re.compile(rb'"sentence_id"\s*+:\s*+(\d++)')


def read(source: Source, options: Options) -> Iterator[Candidates]:
    penalty = length_penalty(source, options, "Sockeye")
    lists = json_records(source, lambda record, _: _sentence(record, options, penalty))
    return with_hints(lists, source, options)


def _sentence(record: dict[str, Any], options: Options, penalty: float) -> Candidates:
    texts = record.get("translations", [record.get("translation")])
    costs = record.get("scores", [record.get("score")])
    if not is_list_of(texts, str) or not isinstance(record.get("sentence_id"), int | str):
        raise InputError("expected Sockeye's sentence_id and translations")
    if is_list_of(costs, list) and all(costs):
        costs = [cost[0] for cost in costs]  # the others belong to target factors
    costs = json_numbers(costs, "scores")
    if len(costs) != len(texts):
        raise InputError(f"there are {len(texts)} translations, but {len(costs)} scores")
    if texts == [""] and math.isinf(costs[0]):  # the input line was empty
        texts, costs = [], []
    lengths = model_lengths(texts := without_marks(texts))
    return make_list(
        texts,
        options,
        "translation {}".format,
        id=str(record["sentence_id"]),
        units="text",
        kind="derivations",
        scores=undivided(-np.array(costs), lengths, penalty),
        lengths=lengths,
    )


def cut(source: Source, options: Options) -> Iterator[Cut]:
    for each in cut_records(source, options):
        found = _ID.search(each.data)
        yield each._replace(id=found[1].decode()) if found else each
