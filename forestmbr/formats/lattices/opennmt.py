"""OpenNMT's beam dumps: one JSON object, with lists by sentence, step and slot."""

import math
from collections.abc import Iterator
from typing import Any

from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.core.history_arrays import history_from_steps
from forestmbr.core.recombination import lattice
from forestmbr.formats.options import Options
from forestmbr.formats.scan.json_values import is_list_of, parse_json
from forestmbr.formats.scan.source import Source

_FIELDS = "predicted_ids", "beam_parent_ids", "scores"
_BARRED = -1e19  # a slot that may not be taken gets -1e20


def read(source: Source, options: Options) -> Iterator[Forest]:
    dump = parse_json(source.whole_text(), source.name)
    if not isinstance(dump, dict) or not all(isinstance(dump.get(key), list) for key in _FIELDS):
        raise InputError(f"expected OpenNMT's lists {', '.join(_FIELDS)}")
    if not any(dump[key] for key in _FIELDS):
        raise InputError(
            "this beam dump of OpenNMT-py is empty, as most versions leave it; translate with "
            "-n_best N, and read that output with -n N"
        )
    if len({len(dump[key]) for key in _FIELDS}) > 1:
        raise InputError(f"{', '.join(_FIELDS)} differ in their number of sentences")
    for id, (tokens, parents, scores) in enumerate(zip(*map(dump.get, _FIELDS), strict=True)):
        try:
            steps = _by_step(scores, tokens)
            if cut_off := len(steps) == len(tokens) - 1:
                warn(f"{source.name}: sentence {id} loses its last step, which has no scores")
            history = history_from_steps(
                tokens[:-1] if cut_off else tokens,
                parents[:-1] if cut_off else parents,
                steps,
                end="</s>",
                special=["<s>", "<blank>"],
                id=str(id),
            )
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError, KeyError) as error:
            raise InputError(f"sentence {id} is not a beam history: {error}") from None
        yield lattice(history)


def _by_step(scores: list[Any], tokens: list[Any]) -> list[list[float]]:
    """Return a row of scores for each step.

    OpenNMT-py, which writes them as strings, notes a row when the next step starts, and also at
    once if the best slot has ended. So a row can come twice, and the last not at all.
    """
    rows: list[Any] = []
    may_repeat = False
    for row in scores:
        if may_repeat and row == rows[-1]:
            may_repeat = False
            continue
        ended = len(rows) < len(tokens) and tokens[len(rows)][:1] == ["</s>"]
        may_repeat = ended and is_list_of(row, str)
        rows.append(row)
    return [[-math.inf if score < _BARRED else score for score in map(float, row)] for row in rows]
