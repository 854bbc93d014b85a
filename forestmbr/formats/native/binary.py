"""The project's binary format: a JSON header and raw columns for each sentence.

docs/native-format.md gives the layout. Every size that later code allocates by is the length of
a column that is really in the file.
"""

import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from forestmbr.core.arrays import Ints, Records, row_of_each
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.features import Features
from forestmbr.core.forest import NO_ID, Forest, Origins, assemble
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.lists.candidates import make_list
from forestmbr.formats.native.versions import VERSIONS, versioned
from forestmbr.formats.options import Options
from forestmbr.formats.scan.json_values import dump_json, is_list_of, parse_json
from forestmbr.formats.scan.source import MAX_WHOLE_BYTES, Source

_MAGIC = b"\x89forestmbr\r\n"
_U32 = struct.Struct("<I")
_COLUMNS = {
    **dict.fromkeys(["edge_offsets", "rhs_offsets", "rhs", "node_ids", "edge_ids"], "<i4"),
    **dict.fromkeys(["node_names", "labels", "feature_ids"], "<i4"),
    **dict.fromkeys(["scores", "counts", "lengths", "feature_values", "times"], "<f8"),
    "feature_offsets": "<i8",
}
_NONE = type(None)


def write(items: Iterable[Forest | Candidates], stream: IO[bytes]) -> None:
    for version, run in versioned(items):
        stream.write(_MAGIC + _U32.pack(version))
        _write_records(run, stream)


def _write_records(items: Iterable[Forest | Candidates], stream: IO[bytes]) -> None:
    for item in items:
        header, columns = _forest_parts(item) if isinstance(item, Forest) else _list_parts(item)
        if (features := item.features) is not None:
            header["features"] = features.names
            columns["feature_offsets"], columns["feature_ids"] = features.offsets, features.ids
            columns["feature_values"] = features.values
        header |= {"id": item.id, "units": item.units}
        header["columns"] = {name: len(column) for name, column in columns.items()}
        text = dump_json(header, item.id).encode()
        stream.write(_U32.pack(len(text)) + text)
        for name, column in columns.items():
            stream.write(np.ascontiguousarray(column, _COLUMNS[name]).view(np.uint8).data)
    stream.write(_U32.pack(0))


def _forest_parts(forest: Forest) -> tuple[dict[str, Any], dict[str, Records]]:
    header: dict[str, Any] = {"type": "forest", "words": forest.words}
    columns: dict[str, Records] = {
        "edge_offsets": forest.graph.edge_offsets,
        "rhs_offsets": forest.graph.rhs_offsets,
        "rhs": forest.graph.rhs,
        "scores": forest.scores,
        "node_ids": forest.node_origins.ids,
        "edge_ids": forest.edge_origins.ids,
    }
    for key, values, issued in (
        ("node_names", forest.node_names, forest.node_origins.issued),
        ("labels", forest.labels, forest.edge_origins.issued),
    ):
        distinct = Vocabulary[Hashable]()
        columns[key] = np.zeros(issued) if values is None else distinct.encode([values]).symbols
        header[key] = None if values is None else list(map(_storable, distinct))
    if forest.times is not None:
        columns["times"] = forest.times.ravel()
    return header, columns


def _storable(name: Hashable) -> object:
    return name if type(name) in (str, int, _NONE) else str(name)


def _list_parts(candidates: Candidates) -> tuple[dict[str, Any], dict[str, Records]]:
    header = {key: getattr(candidates, key) for key in ("kind", "source", "fields")}
    texts = candidates.texts if candidates.units == "text" else candidates.tokens
    amounts = {key: getattr(candidates, key) for key in ("scores", "counts", "lengths")}
    columns = {key: column for key, column in amounts.items() if column is not None}
    return {"type": "list", "texts": texts, **header}, columns


def read(source: Source, options: Options) -> Iterator[Forest | Candidates]:
    if source.take(len(_MAGIC)) != _MAGIC:
        raise InputError("this is not a forestmbr binary file")
    count = 0
    while True:
        if (version := _take_size(source, "its start")) not in VERSIONS:
            raise InputError(f"this is version {version}; this release reads versions 1 and 2")
        while size := _take_size(source, place := f"record {count}"):
            yield _Record(source, size, place).item(options)
            count += 1
        following = source.take(len(_MAGIC))
        if not following:
            return
        if following != _MAGIC:  # files may be concatenated
            raise InputError(f"there are stray bytes after record {count - 1}")


def _take(source: Source, size: int, place: str) -> bytes:
    if size > MAX_WHOLE_BYTES:
        raise InputError(f"{place} claims {size:,} bytes; the limit is {MAX_WHOLE_BYTES:,}")
    data = source.take(size)
    if len(data) < size:
        raise InputError(f"the file ends in {place}; it is truncated, or a count is wrong")
    return data


def _take_size(source: Source, place: str) -> int:
    return int.from_bytes(_take(source, _U32.size, place), "little")


class _Record:
    def __init__(self, source: Source, size: int, place: str) -> None:
        self.place = place
        self.header = parse_json(_take(source, size, place), place)
        self.require(isinstance(self.header, dict), "header")
        self.columns: dict[str, Records] = {}
        for name, length in self.value("columns", dict).items():
            self.require(
                name in _COLUMNS and type(length) is int and length >= 0, "list of columns"
            )
            dtype = np.dtype(_COLUMNS[name])
            self.columns[name] = np.frombuffer(_take(source, length * dtype.itemsize, place), dtype)

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise InputError(f"{self.place} is damaged: something is wrong with its {what}")

    def value(self, key: str, *types: type) -> Any:
        self.require(type(self.header.get(key)) in types, key)
        return self.header.get(key)

    def values(self, key: str, *types: type) -> Any:
        self.require(is_list_of(self.header.get(key), *types), key)
        return self.header[key]

    def column(self, name: str, *, size: int | None = None) -> Records:
        self.require(name in self.columns and size in (None, len(self.columns[name])), name)
        return self.columns[name]

    def indices(self, name: str, least: int, limit: int, *, size: int | None = None) -> Ints:
        ids = self.column(name, size=size)
        self.require(not len(ids) or (least <= ids.min() and ids.max() < limit), name)
        return ids

    def offsets(self, name: str, total: int, *, size: int | None = None) -> Records:
        offsets = self.column(name, size=size)
        self.require(len(offsets) and offsets[0] == 0 and offsets[-1] == total, name)
        self.require((offsets[1:] >= offsets[:-1]).all(), name)
        return offsets

    def item(self, options: Options) -> Forest | Candidates:
        self.require(self.header.get("type") in ("forest", "list"), "type")
        return self._forest() if self.header["type"] == "forest" else self._list(options)

    def _features(self, rows: int) -> Features | None:
        if "features" not in self.header:
            return None
        names, values = tuple(self.values("features", str)), self.column("feature_values")
        offsets = self.offsets("feature_offsets", len(values), size=rows + 1)
        ids = self.indices("feature_ids", 0, len(names), size=len(values))
        return Features(names, offsets, ids, values)

    def _named(self, key: str, *types: type) -> Sequence[Any] | None:
        if self.header.get(key) is None:
            return None
        distinct = np.array(self.values(key, *types), object)
        names: list[Any] = distinct[self.indices(key, 0, len(distinct))].tolist()
        return names

    def _origins(self, name: str, by_id: str, size: int) -> Origins:
        issued = len(self.column(by_id))
        return Origins(self.indices(name, NO_ID, issued, size=size), issued)

    def _forest(self) -> Forest:
        scores = self.column("scores")
        edge_offsets = self.offsets("edge_offsets", len(scores))
        edge_origins = self._origins("edge_ids", "labels", len(scores))
        if "times" in self.columns:
            times = self.column("times", size=2 * len(scores)).reshape(-1, 2)
            edge_origins = edge_origins._replace(times=times)
        return assemble(
            row_of_each(edge_offsets),
            self.column("rhs_offsets"),
            self.column("rhs"),
            self.values("words", str),
            scores,
            num_nodes=len(edge_offsets) - 1,
            features=self._features(len(scores)),
            labels=self._named("labels", str, _NONE),
            node_names=self._named("node_names", str, int, _NONE),
            node_origins=self._origins("node_ids", "node_names", len(edge_offsets) - 1),
            edge_origins=edge_origins,
            units=self.value("units", str),
            id=self.value("id", str),
            locate=lambda edge: f"{self.place}, edge {edge}",
        )

    def _list(self, options: Options) -> Candidates:
        texts = self.value("texts", list)
        self.require(is_list_of(texts, str) or all(is_list_of(t, str) for t in texts), "texts")
        return make_list(
            texts,
            options,
            lambda entry: f"{self.place}, candidate {entry}",
            id=self.value("id", str),
            units=self.value("units", str),
            kind=self.value("kind", str),
            scores=self.columns.get("scores"),
            counts=self.columns.get("counts"),
            lengths=self.columns.get("lengths"),
            features=self._features(len(texts)),
            source=self.value("source", str, _NONE),
            fields=self.value("fields", dict),
        )
