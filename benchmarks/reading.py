"""How fast each format is read: ``python -m benchmarks.reading``."""

import json
import math
import random
import tempfile
import warnings
from pathlib import Path

import pywrapfst

import forestmbr as fm
from benchmarks.timing import cpu_seconds, peer_data, report


def timed(paths, repeat=5, **options):
    """Return the sentences, their number of edges or entries, and the seconds to read them."""
    items = list(fm.read(paths, **options))
    size = sum(item.num_edges if isinstance(item, fm.Forest) else len(item) for item in items)
    return items, size, cpu_seconds(lambda: sum(1 for _ in fm.read(paths, **options)), repeat)


def check_log_z(forest, expected, tolerance=1e-6):
    assert math.isclose(fm.inside_outside(forest).log_z, expected, abs_tol=tolerance), forest.id


def beside_cdec(smt, scratch):
    times = json.loads((smt / "baselines.json").read_text())["cdec"]
    answers = json.loads((smt / "cdec/expected.json").read_text())

    def row(name, edges, seconds, baseline):
        ours, theirs = 1e6 * seconds / edges, 1e6 * baseline["read"] / baseline["edges"]
        return name, f"{edges:,}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"

    for name in ("large/43.json.gz", "large/31.json.gz"):
        weights = fm.read_weights(smt / "cdec" / answers[name]["weights"])
        (forest,), edges, seconds = timed(smt / "cdec" / name, weights=weights)
        check_log_z(forest, answers[name]["log_z_1.0"])
        yield row("cdec JSON, gzipped", edges, seconds, times[name])
        for suffix, title in ((".fmbr", "native binary"), (".fmbr.gz", "native binary, gzipped")):
            fm.write(forest, scratch / f"forest{suffix}")
            (again,), edges, seconds = timed(scratch / f"forest{suffix}")
            check_log_z(again, answers[name]["log_z_1.0"])
            yield row(title, edges, seconds, times[name])
    forests, edges, seconds = timed(smt / "cdec/bin", weights=smt / "cdec/weights.txt")
    for forest in forests:
        check_log_z(forest, answers[f"bin/{forest.id}.bin.gz"]["log_z_1.0"])
    small = next(value for key, value in times.items() if "binary twins" in key)
    yield row("cdec binary, gzipped, 21 files", edges, seconds, small)


def real_files(data):
    moses, cdec = ({"weights": data / f"smt/{name}/weights.txt"} for name in ("moses", "cdec"))
    for title, pattern, options in (
        ("Moses search graphs", "smt/moses/search_graph/*", {}),
        ("Moses search graph, one large", "smt/moses/large/43.txt.gz", {}),
        ("Moses hypergraphs, 9 features an arc", "smt/moses/hypergraph/*", moses),
        ("OpenFst text", "samples/openfst/hifst-?.txt", {}),
        ("Kaldi text", "samples/kaldi/*.clat.txt", {"acoustic_scale": 0.1}),
        ("HTK SLF", "samples/htk/AMI*", {}),
        ("PocketSphinx SLF", "samples/htk/librivox-*.slf", {"acoustic_scale": 0.05}),
        ("PLF", "samples/plf/*.plf", {}),
        ("cdec JSON forests", "smt/cdec/json/*", cdec),
        ("cdec target graphs", "smt/cdec/target_graph/*", cdec),
        ("Moses chart search graphs", "smt/moses/chart/*.search_graph.txt.gz", {}),
        ("Moses n-best, with features", "smt/moses/nbest1000.txt.gz", {}),
        ("cdec k-best, with features", "smt/cdec/kbest1000.txt.gz", {}),
        ("Marian n-best", "samples/marian/wmt16.b5.nbest", {}),
        ("fairseq", "samples/fairseq/*", {}),
        ("JSON Lines", "candidates/t5-small.jsonl.gz", {}),
    ):
        items, size, seconds = timed(sorted(data.glob(pattern)), **options)
        yield title, len(items), f"{size:,}", f"{size / seconds:,.0f}"


def lattice_texts(arcs):
    """Write one seeded lattice, five arcs a state, in each text format, with its options."""
    rng, end = random.Random(0), arcs // 5
    rows = [(arc // 5, rng.randrange(1, 5000), rng.randrange(9999) / 1000) for arc in range(arcs)]
    states = [rows[first : first + 5] for first in range(0, arcs, 5)]

    def lines(template, rows=rows):
        return "".join(
            template.format(j=j, s=s, t=s + 1, w=w, c=c) for j, (s, w, c) in enumerate(rows)
        )

    moses = "".join(
        f"0 hyp={5 * s + 1 + j % 5} stack={s + 1} back={max(5 * s - 4, 0)} score=0 "
        f"transition=-{c}{f' recombined={5 * s + 1}' if j % 5 else ''} "
        f"forward={5 * s + 6 if s + 1 < end else -1} fscore=0 covered={s}-{s} out={w}\n"
        for j, (s, w, c) in enumerate(rows)
    )
    native = lines("{s} -> {t} {w} | -{c}\n")
    edges = "".join("5\n" + lines("[{s}] {w} ||| f=-{c}\n", state) for state in states)
    kaldi = lines("{s} {t} {w} {c},0,1_1_1\n")
    slf = "".join(f"I={state}\n" for state in range(end + 1)) + lines(
        "J={j} S={s} E={t} W={w} l=-{c}\n"
    )
    plf = "".join("(" + lines("('{w}',-{c},1),", state) + ")," for state in states)
    return {
        "native": (f"forestmbr 1\nlattice\n{native}final {end}\nend\n", {}),
        "moses-graph": ("0 hyp=0 stack=0\n" + moses, {}),
        "hypergraph": (f"{end + 1} {arcs + 1}\n1\n|||\n{edges}", {"weights": {"f": 1.0}}),
        "openfst": (lines("{s} {t} {w} {w} {c}\n") + f"{end}\n", {}),
        "kaldi": (f"key\n{kaldi}{end}\n\n", {"acoustic_scale": 1.0}),
        "slf": (f"lmscale=1\nN={end + 1} L={arcs}\n{slf}", {}),
        "plf": (f"({plf})\n", {"plf_scores": "logs"}),
    }


def compile_with_openfst(path):
    compiler = pywrapfst.Compiler(arc_type="log64")
    compiler.write(path.read_text())
    return compiler.compile()


def scaling(scratch, sizes):
    rates = {}
    for arcs in sizes:
        log_z = None
        for name, (text, options) in lattice_texts(arcs).items():
            (scratch / name).write_text(text)
            (lattice,), _, seconds = timed(scratch / name, 2, **options)
            log_z = log_z or fm.inside_outside(lattice).log_z
            check_log_z(lattice, log_z)
            rates.setdefault(name, []).append(arcs / seconds)
        assert compile_with_openfst(scratch / "openfst").num_states() == arcs // 5 + 1
        seconds = cpu_seconds(lambda: compile_with_openfst(scratch / "openfst"), 2)
        rates.setdefault("OpenFst's own compiler", []).append(arcs / seconds)
    return [(name, *(f"{rate:,.0f}" for rate in row)) for name, row in rates.items()]


def main():
    warnings.simplefilter("ignore", fm.InputWarning)
    data, sizes = peer_data(), (10_000, 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        header = "Format", "Edges", "µs an edge", "cdec's µs an edge", "Speed-up"
        report("Beside cdec", header, beside_cdec(data / "smt", Path(folder)))
        header = "Input", "Sentences", "Edges or entries", "A second"
        report("Real files", header, real_files(data))
        header = "Format", *(f"{size:,} arcs" for size in sizes)
        report("Arcs a second, by size", header, scaling(Path(folder), sizes))


if __name__ == "__main__":
    main()
