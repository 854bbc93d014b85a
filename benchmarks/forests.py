"""Inside-outside, k-best and consensus on real forests, beside cdec, Moses and OpenFst.

cdec's and Moses's times were recorded with the data. OpenFst runs here, through pynini.
"""

import functools
import itertools
import math
import tracemalloc

import pynini

import forestmbr as fm
from benchmarks.smt import cdec_forests, cdec_seconds, moses_lattices, moses_seconds, read_large
from benchmarks.timing import cpu_seconds, report


def to_openfst(lattice, arc_type):
    """Return an acceptor, an arc an edge. It reads phrase ids, since an arc has only one label."""
    fst, phrases = pynini.Fst(arc_type), {(): 0}
    fst.add_states(lattice.num_nodes)
    fst.set_start(0)
    fst.set_final(lattice.num_nodes - 1)
    for edge in lattice.edges():
        if edge.rhs:
            label = phrases.setdefault(edge.rhs[1:], len(phrases))
            weight = pynini.Weight(fst.weight_type(), -edge.score)
            fst.add_arc(edge.rhs[0], pynini.Arc(label, label, weight, edge.head))
    return fst


def to_word_acceptor(lattice):
    """Return an acceptor of one word an arc, as OpenFst's search for distinct strings needs."""
    fst, symbols = pynini.Fst(), pynini.SymbolTable()
    symbols.add_symbol("<eps>")
    fst.add_states(lattice.num_nodes)
    fst.set_start(0)
    fst.set_final(lattice.num_nodes - 1)
    for edge in lattice.edges():
        if edge.rhs:
            labels = [symbols.add_symbol(word) for word in edge.rhs[1:]] or [0]
            states = [edge.rhs[0], *(fst.add_state() for _ in labels[1:]), edge.head]
            for step, label in enumerate(labels):
                cost = 0 if step else -edge.score
                fst.add_arc(states[step], pynini.Arc(label, label, cost, states[step + 1]))
    return fst.rmepsilon(), symbols


def openfst_distances(fsts, queue):
    for fst, reverse in itertools.product(fsts, (False, True)):
        pynini.shortestdistance(fst, queue_type=queue, reverse=reverse)


def openfst_distinct(fst, symbols, k):
    paths = pynini.shortestpath(fst, nshortest=k, unique=True).paths(output_token_type=symbols)
    found = []
    while not paths.done():
        found.append((paths.ostring(), -float(paths.weight())))
        paths.next()
    return found


def row(work, ours, peer, name, target):
    return work, f"{ours * 1e3:.1f}", f"{name} {peer * 1e3:.1f}", f"{peer / ours:.1f}x", target


def inside_outside_rows(forests, lattices):
    def ours(items):
        return cpu_seconds(lambda: [fm.inside_outside(item).edges for item in items], repeat=15)

    for name, items in forests.items():
        yield row(
            f"inside-outside, {name}",
            ours(items),
            cdec_seconds(name, "inside_outside"),
            "cdec",
            "4x",
        )
    for name, items in lattices.items():
        fsts = [to_openfst(lattice, "log64") for lattice in items]
        for lattice, fst in zip(items, fsts, strict=True):
            log_z = -float(pynini.shortestdistance(fst, reverse=True)[0])
            assert math.isclose(log_z, fm.inside_outside(lattice).log_z, abs_tol=1e-3)
        peer = min(
            cpu_seconds(functools.partial(openfst_distances, fsts, queue))
            for queue in ("auto", "top")
        )
        yield row(f"inside-outside, {name}", ours(items), peer, "OpenFst", "20x")


def kbest_rows(forests, lattices):
    def distinct(forest, k):
        return [(d.text, d.score) for d in fm.kbest(forest, k, unique=True)]

    def each(work, items):
        def run():
            for item in items:
                work(item)

        return cpu_seconds(run, repeat=3)

    for k, target in (1000, "10x"), (10_000, "5x"):
        for name, items in forests.items():
            ours, peer = (
                each(lambda f, k=k: distinct(f, k), items),
                cdec_seconds(name, f"unique_{k}"),
            )
            yield row(
                f"{k:,} distinct, {name}", ours, peer, "cdec", target * (name == "70 forests")
            )
    singly = each(
        lambda f: list(itertools.islice(fm.kbest(f, unique=True), 1000)), forests["70 forests"]
    )
    yield row(
        "1,000 distinct, one at a time, 70 forests",
        singly,
        cdec_seconds("70 forests", "unique_1000"),
        "cdec",
        "",
    )

    acceptors = [to_word_acceptor(lattice) for lattice in lattices]
    for k in 1000, 10_000:
        for lattice, acceptor in zip(lattices, acceptors, strict=True):
            theirs = sorted((score for _, score in openfst_distinct(*acceptor, k)), reverse=True)
            pairs = zip(distinct(lattice, k), theirs, strict=True)
            assert all(math.isclose(a, b, abs_tol=0.01) for (_, a), b in pairs)
        peer = each(lambda acceptor, k=k: openfst_distinct(*acceptor, k), acceptors)
        ours = each(lambda lattice, k=k: distinct(lattice, k), lattices)
        yield row(f"{k:,} distinct, 69 lattices", ours, peer, "OpenFst", "3x")


def consensus_rows(lattices):
    ours = cpu_seconds(lambda: [fm.consensus(lattice, k=200).text for lattice in lattices])
    yield row(
        "consensus, k = 200, a lattice",
        ours / len(lattices),
        moses_seconds("consensus"),
        "Moses",
        "50x",
    )


def scaling_rows(forests):
    for forest in forests:
        seconds = cpu_seconds(lambda forest=forest: fm.consensus(forest, k=1000).text, repeat=3)
        tracemalloc.start()
        fm.consensus(forest, k=1000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        edges = forest.num_edges
        yield (
            f"{edges:,}",
            f"{seconds:.3f}",
            round(seconds / edges * 1e9),
            peak >> 20,
            peak // edges,
        )


def main():
    forests, lattices = {"70 forests": cdec_forests()}, moses_lattices()
    forests |= {name: [read_large(name)] for name in ("187k-edge forest", "1.06M-edge forest")}
    both = {"69 lattices": lattices, "226k-arc lattice": [read_large("226k-arc lattice")]}
    report(
        "Beside the peers",
        ("Work", "forestmbr, ms", "Peer, ms", "Speed-up", "Target"),
        itertools.chain(
            inside_outside_rows(forests, both),
            kbest_rows(forests, lattices),
            consensus_rows(lattices),
        ),
    )
    largest = max(forests["70 forests"], key=lambda forest: forest.num_edges)
    pruned = [fm.prune(forests["1.06M-edge forest"][0], threshold) for threshold in (1e-7, 1e-10)]
    report(
        "Consensus at k = 1,000 (target at 1.06M edges: 3 s and 1 GB)",
        ("Edges", "Seconds", "ns an edge", "Peak MB allocated", "Bytes an edge"),
        scaling_rows(
            sorted(
                [largest, *forests["187k-edge forest"], *pruned, *forests["1.06M-edge forest"]],
                key=lambda f: f.num_edges,
            )
        ),
    )


if __name__ == "__main__":
    main()
