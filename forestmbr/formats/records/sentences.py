"""From the records of one sentence to its list."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.origin import Origin
from forestmbr.formats.lists.candidates import make_list
from forestmbr.formats.options import FIELDS, Options
from forestmbr.formats.records.mapping import Fields, Record, Row, plain_sample
from forestmbr.formats.records.responses import HOLDERS, Sample
from forestmbr.formats.scan.json_values import is_list_of, json_numbers

_SCALARS = str, int, float, bool, type(None)


def of_record(record: Record, position: int, options: Options) -> Candidates:
    """Return the list of a record that is a whole sentence, with its samples as strings."""
    fields = Fields(options)
    names, samples = fields.names, fields.value(record, "samples", needed=True)
    if not is_list_of(samples, str):
        raise InputError(f"{names['samples']!r} must be a list of strings")
    id, logprobs = fields.spelled_id(fields.value(record, "id")), fields.value(record, "logprobs")
    counts, systems = fields.value(record, "counts"), fields.value(record, "systems")
    if isinstance(logprobs, list) and not is_list_of(logprobs, int, float):
        logprobs = _totals(logprobs, names["logprobs"], options)
    roles = {names[role] for role in FIELDS if role != "systems"}
    others = {name: value for name, value in record.items() if name not in roles}
    item = make_list(
        samples,
        options,
        "candidate {}".format,
        id=str(position) if id is None else id,
        units="text",
        kind="samples",
        scores=None if logprobs is None else json_numbers(logprobs, names["logprobs"]),
        counts=None if counts is None else json_numbers(counts, names["counts"]),
        source=fields.source(record),
        fields=others if systems is None else others | {"systems": systems},
    )
    prompt = fields.prompt(record)
    item.origin = Origin(item.texts, [record] * len(item), record, names["id"], None, prompt, {})
    return item


def _totals(logprobs: list[Any], name: str, options: Options) -> list[Any] | None:
    """Add up each sample's tokens. Return None for nulls, unless some scores are asked for."""
    if None in logprobs and (is_list_of(logprobs, type(None)) or _may_lack(name, options)):
        return None
    return [sum(json_numbers(each, name)) if isinstance(each, list) else each for each in logprobs]


def _may_lack(name: str, options: Options) -> bool:
    """Return whether a sentence can do without log probabilities, and if so say that it does."""
    if options.kind not in (None, "samples"):
        return False
    warn(f"where only some of a sentence's samples have {name!r}, it is read without them")
    return True


class _Entry(NamedTuple):
    """A sample, with what its row says of it."""

    sample: Sample
    row: Row
    position: int
    among: int | None
    """How many samples the row lists, unless it is one plain sample."""

    def own(self, value: Any) -> Any:
        """Return the sample's item of a list that has one for each, or else the whole value."""
        parallel = isinstance(value, list) and len(value) == self.among
        return value[self.position] if parallel and is_list_of(value, *_SCALARS) else value


def of_rows(rows: Sequence[Row], id: str, options: Options) -> Candidates:
    """Return the list of the rows that share an id. An error names its row."""
    fields, entries, kept = Fields(options), list[_Entry](), list[_Entry]()
    values: dict[str, list[Any]] = {"logprobs": [], "counts": [], "systems": []}
    sources, prompts, unlisted = set(), [], set()
    for row in rows:
        if row.fault is not None:
            raise InputError(row.fault)
        try:
            own = _entries(row, fields)
            entries += own
            for entry in own:
                if fields.keeps(entry.sample):
                    kept.append(entry)
                    for role, found in values.items():
                        found.append(_value(entry, role, fields))
            if "source" in fields.renamed or isinstance(row.record.get("source"), str):
                sources.add(fields.source(row.record))
            if len(sources - {None}) > 1 and "source" in fields.renamed:
                raise InputError(
                    f"{fields.names['source']!r} differs from that of the id's first row"
                )
            if (prompt := fields.prompt(row.record)) is not None and prompt not in prompts:
                prompts.append(prompt)
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        if not own or own[0].among is not None:
            unlisted |= {*HOLDERS, *(fields.names[r] for r in ("samples", "logprobs", "counts"))}
    sources.discard(None)
    columns = list(dict.fromkeys(name for row in rows for name in row.record))
    try:
        item = make_list(
            [entry.sample.text or "" for entry in kept],
            options,
            "candidate {}".format,
            id=id,
            units="text",
            kind="samples",
            scores=_complete(values["logprobs"], kept, "logprobs", fields, options),
            counts=_complete(values["counts"], kept, "counts", fields, options),
            source=sources.pop() if len(sources) == 1 else None,
            fields={
                name: [entry.own(entry.row.record.get(name)) for entry in kept]
                for name in columns
                if name != fields.names["samples"] and not (name in HOLDERS and name in unlisted)
            },
        )
    except InputError as error:
        placed = str(error).startswith(tuple(row.place for row in rows))
        raise error if placed else InputError(f"{rows[0].place}: {error}") from None
    if any(name is not None for name in values["systems"]):
        item.fields["systems"] = values["systems"]
    spelled, first = iter(item.texts), rows[0].record
    item.origin = Origin(
        [next(spelled) if fields.keeps(entry.sample) else None for entry in entries],
        [entry.row.record for entry in entries],
        {
            name: first.get(name)
            if all(r.record.get(name) == first.get(name) for r in rows)
            else None
            for name in columns
        },
        fields.id_name(first),
        frozenset(unlisted),
        prompts[0] if len(prompts) == 1 else None,
        _flags(entries, fields),
    )
    return item


def _entries(row: Row, fields: Fields) -> list[_Entry]:
    samples = fields.samples(row.record)
    if not isinstance(samples, list):
        return [_Entry(plain_sample(samples), row, 0, None)]
    return [_Entry(sample, row, n, len(samples)) for n, sample in enumerate(samples)]


def _value(entry: _Entry, role: str, fields: Fields) -> Any:
    """Return a sample's log probability, count or system, or None."""
    value = fields.value(entry.row.record, role)
    if value is None or value == "":
        return entry.sample.logprob if role == "logprobs" else None
    if isinstance(value, list) and entry.among is not None:
        if len(value) != entry.among:
            raise InputError(
                f"there are {entry.among} samples, but {len(value)} in {fields.names[role]!r}"
            )
        value = value[entry.position]
    if role == "systems" or value is None:
        return value
    if entry.row.textual and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return float(value)
    terms = value if role == "logprobs" and isinstance(value, list) else [value]  # of its tokens
    if not is_list_of(terms, int, float):
        raise fields.wrong(role, "a number", value)
    return sum(json_numbers(terms, fields.names[role]))


def _complete(
    values: list[Any], kept: Sequence[_Entry], role: str, fields: Fields, options: Options
) -> Any:
    """Return a column of numbers, or None if it has none. A response may lack what others have."""
    if None not in values:
        return values or None
    if all(
        value is None or value is e.sample.logprob for value, e in zip(values, kept, strict=True)
    ) or (role == "logprobs" and _may_lack(fields.names[role], options)):
        return None
    place = kept[values.index(None)].row.place
    raise InputError(f"{place}: {fields.names[role]!r} has no number here, unlike elsewhere")


def _flags(entries: Sequence[_Entry], fields: Fields) -> dict[str, Any]:
    flawed = [entry.sample for entry in entries if entry.sample.flaw]
    dropped = Counter(sample.flaw for sample in flawed if not fields.keeps(sample))
    flags = {"dropped": dict(dropped), "cut_off": len(flawed) - dropped.total()}
    return {name: value for name, value in flags.items() if value}
