"""The forests and lattices that cdec and Moses wrote, and those decoders' recorded times."""

import json

import forestmbr as fm
from benchmarks.timing import peer_data

LARGE = {
    "187k-edge forest": "cdec/large/43.json.gz",
    "1.06M-edge forest": "cdec/large/31.json.gz",
    "226k-arc lattice": "moses/large/43.txt.gz",
}


def cdec_forests():
    folder = peer_data() / "smt" / "cdec"
    return list(fm.read(folder / "json", weights=folder / "weights.txt"))


def moses_lattices():
    return list(fm.read(peer_data() / "smt" / "moses" / "search_graph"))


def read_large(name):
    folder = peer_data() / "smt"
    weights = folder / "cdec" / "weights-large.txt" if "forest" in name else None
    return next(fm.read(folder / LARGE[name], weights=weights))


def _baselines():
    return json.loads((peer_data() / "smt" / "baselines.json").read_text())


def cdec_seconds(name, work):
    """Return cdec's recorded time for the 70 forests together, or for a large one."""
    rows = zip(("70 forests", *LARGE), _baselines()["cdec"].values(), strict=False)
    return dict(rows)[name][work]


def moses_seconds(work):
    """Return Moses's recorded time for one lattice, on average."""
    return next(row for name, row in _baselines().items() if name.startswith("moses"))[work] / 99
