"""OpenNMT's beam dumps: one JSON object, with lists by sentence, step and slot."""

from collections.abc import Iterator

from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.history_arrays import history_from_steps
from forestmbr.core.recombination import lattice
from forestmbr.formats.options import Options
from forestmbr.formats.scan.json_values import parse_json
from forestmbr.formats.scan.source import Source

_FIELDS = "predicted_ids", "beam_parent_ids", "scores"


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
            history = history_from_steps(
                tokens,
                parents,
                [list(map(float, step)) for step in scores],  # OpenNMT-py writes them as strings
                end="</s>",
                special=["<s>", "<blank>"],
                id=str(id),
            )
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"sentence {id} is not a beam history: {error}") from None
        yield lattice(history)
