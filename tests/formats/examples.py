"""One small file in each format, with the log probability of each of its texts."""

import gzip
import json
import math
import struct
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import forestmbr as fm

STORED = Path(__file__).parent / "stored"
WEIGHTS = {"lm": 1.0, "tm": 2.0}
TWO_TEXTS = {"a b": -1.0, "a c": -2.0}
SWAPPED = {"b of a": -1.0, "c of a": -2.0}


class Example(NamedTuple):
    data: bytes
    options: dict
    scores: dict

    @property
    def is_text(self):
        return b"\0" not in self.data

    def read(self, folder, data=None, **options):
        path = folder / "7.txt"
        path.unlink(missing_ok=True)  # overwriting waits for the disk
        path.write_bytes(self.data if data is None else data)
        return list(fm.read(path, **{**self.options, **options}))


def scores_of(item):
    return {d.text: pytest.approx(d.score, abs=1e-4) for d in fm.kbest(item, 100, unique=True)}


def as_table(rows, kind, **options):
    """Return the file that pandas saves."""
    frame = pd.DataFrame(rows)
    if kind == "parquet":
        return frame.to_parquet(**options)
    return frame.to_csv(index=False, sep="," if kind == "csv" else "\t", **options).encode()


def saved(folder, content, name="in.txt"):
    data = content.encode() if isinstance(content, str) else content
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


def cdec_archive(num_nodes, edges):
    """Boost's layout, for edges of (head, tails, target, features). An int is a target's slot."""
    noted, rules = set(), {}

    def note(kind):
        return b"" if kind in noted else noted.add(kind) or bytes(5)

    def string(text):
        return struct.pack("<Q", len(text.encode())) + text.encode()

    def vector(features):
        start = note("features") + struct.pack("<i", len(features))
        return start + b"".join(
            note("pair") + string(name) + struct.pack("<d", v) for name, v in features.items()
        )

    data = string("serialization::archive") + struct.pack("<H4Bi", 18, 4, 8, 4, 8, 1)
    data += note("graph") + struct.pack("<II", num_nodes, len(edges))
    for node in range(num_nodes):
        data += note("node") + struct.pack("<Qi", 0, node) + string("X") + bytes(16)
    for id, (head, tails, target, features) in enumerate(edges):
        data += note("edge") + struct.pack("<i", head) + note("tails")
        data += struct.pack(f"<H{len(tails)}I", len(tails), *tails)
        is_new = target not in rules
        data += note("pointer") + bytes(2) + note("rule")
        data += struct.pack("<I", rules.setdefault(target, len(rules)))
        if is_new:
            mask = sum(1 << i for i, item in enumerate(target) if isinstance(item, int))
            data += string("X") + struct.pack("<IQ", 1, 0) + string("source")
            data += struct.pack("<IQ", len(target), mask)
            data += b"".join(
                struct.pack("<i", -item) if isinstance(item, int) else string(item)
                for item in target
            )
            data += bytes([len(tails)]) + vector({"tm": 9.0})
        data += vector(features) + bytes(8) + struct.pack("<i", id)
    return data + bytes(8)


def chart_line(names, target, pairs, span, children, total):
    return (
        f"7 {names} X  -> {target} :{pairs}: term=: nonterm={pairs}: c=0 core=(0,-1)  "
        f"[{span}] {children} [total={total}] core=(0,-1) \n"
    )


def _examples(b):
    """The examples in which the word "b" is spelled this way."""
    two = {f"a {b}": -1.0, "a c": -2.0}
    swapped = {f"{b} of a": -1.0, "c of a": -2.0}
    in_json = json.dumps(b, ensure_ascii=False)[1:-1]
    weighted, undivided = {"weights": WEIGHTS}, {"length_penalty": 1.0}
    bit = math.log(2)
    yield (
        "native",
        f"forestmbr 1\nforest 7\nS -> [B] of [A]\nA -> a | 0 @label=x\n"
        f'B -> "{in_json}" | -1 lm=-1\nB -> c | -2\nend\n'
        "lattice\n0 -> 1 a | -1 @start=0 @end=1\nfinal 1\nend\nlist\n* a b | -1 @count=2\nend\n",
        {},
        swapped,
    )
    yield (
        "cdec-json",
        f'{{"rules":[1,"[X] ||| x ||| a",2,"[X] ||| y ||| {in_json} ||| tm=9",\n'
        '3,"[X] ||| y ||| c",4,"[S] ||| [X] [X] ||| [2] of [1]"],"features":["lm","tm"],\n'
        '"edges":[{"tail":[],"spans":[0,1,-1,-1],"feats":[],"rule":1}],"node":{"in_edges":[0]},\n'
        '"edges":[{"tail":[],"feats":[0,-0.5,1,-0.25],"rule":2},{"feats":[1,-1],"rule":3}],\n'
        '"node":{"in_edges":[1,2],"cat":"X","node_hash":"0F"},\n'
        '"edges":[{"tail":[0,1],"feats":[],"rule":4}],"node":{"in_edges":[3],"cat":"Goal"}}\n',
        weighted,
        swapped,
    )
    edges = [
        (1, [], (b,), {"lm": -0.5, "tm": -0.25}),
        (0, [], ("a",), {}),
        (2, [0, 1], (1, "of", 0), {}),
        (1, [], ("c",), {"tm": -1.0}),
        (1, [], ("c",), {"tm": -5.0}),
    ]
    yield "cdec-binary", cdec_archive(3, edges), weighted, swapped
    yield (
        "hypergraph",
        "# target ||| features ||| source-covered\n3 4\n# node 0\n1\n<s> |||  ||| 0\n# node 1\n2\n"
        f"{b} of a ||| lm=-0.5 tm=-0.25  ||| 1\nc of a ||| tm=-1 ||| 1\n"
        "# node 2\n1\n[0] [1] </s> |||  ||| 1\n",
        weighted,
        swapped,
    )
    yield (
        "moses-graph",
        "7 hyp=0 stack=0\n"
        "7 hyp=9 stack=1 back=0 score=0 transition=0 forward=4 fscore=-1 covered=0-0 out=a\n"
        f"7 hyp=4 stack=2 back=9 score=-1 transition=-1 forward=-1 fscore=0 covered=1-1 out={b}\n"
        "7 hyp=5 stack=2 back=9 score=-2 transition=-2 recombined=4 forward=-1 fscore=0 "
        "covered=1-1 out=c\n",
        {},
        two,
    )
    yield (
        "moses-chart",
        chart_line("1", "<s> a|UNK|UNK|UNK", "", "0..1", "", -3)
        + chart_line("2", b, "", "2..2", "", -1)
        + chart_line("3->2", "c", "", "2..2", "", -2)
        + chart_line("4", "X of X </s>", "1-0 0-2 ", "0..3", "1 2", -1),
        {},
        swapped,
    )
    yield (
        "nbest",
        f"7 ||| a c ||| lm= -1 tm= 1 2 ||| -2\n7 ||| a {b}  ||| lm=-1 ||| -1 ||| 0-0 1-1\n",
        {},
        two,
    )
    yield (
        "marian",
        "7 ||| a c ||| 0-0 1-1 ||| WordScores= -1 -1 0 ||| F0= -2 ||| -0.67\n"
        f"7 ||| a {b} ||| 0-0 1-1 ||| WordScores= -1 0 0 ||| F0=-1 Score= -9 ||| -0.33\n",
        {},
        two,
    )
    yield "nematus", f"7 ||| a c ||| {2 / 3}\n7 ||| a {b} ||| {1 / 3}\n", undivided, two
    yield "joshua", f"7 ||| a c ||| -2.000\n7 ||| a {b} ||| -1.000\n", {}, two
    yield "unscored", f"7 ||| a c\n7 ||| a {b}\n", {}, dict.fromkeys(two, 0.0)
    yield (
        "fairseq",
        f"| a log line\nS-7\tx y\nH-7\t-0.48\ta {b}\nD-7\t-0.48\ta {b}\nP-7\t{-1 / bit} 0 0\n"
        f"H-7\t-0.96\ta c\nD-7\t-0.96\ta c\nP-7\t{-1 / bit} {-1 / bit} 0\nA-7\t0-0\n",
        {},
        two,
    )
    yield (
        "sockeye",
        f'{{"score": 0.3, "scores": [[{1 / 3}], [{2 / 3}]], "sentence_id": 7, '
        f'"translation": "a", "translations": ["a {in_json}", "a c"]}}\n',
        undivided,
        two,
    )
    yield (
        "ctranslate2",
        f"{-2 / 3} ||| a c\n{-1 / 3} ||| a {b}\n",
        {"num_candidates": 2, **undivided},
        two,
    )
    yield (
        "jsonl",
        f'{{"id": 7, "source": "x", "samples": ["a {in_json}", "a c"], "logprobs": [-1, -2.0]}}\n',
        {"kind": "derivations"},
        two,
    )
    rows = [
        {"id": 7, "samples": f"a {b}", "logprobs": -1.0},
        {"id": 7, "samples": "a c", "logprobs": -2.0},
    ]
    yield "json", json.dumps(rows, indent=1) + "\n", {"kind": "derivations"}, two
    for name in "csv", "tsv", "parquet":
        yield name, as_table(rows, name), {"kind": "derivations"}, two
    yield "text", f"a {b}\na c\n", {"num_candidates": 2}, dict.fromkeys(two, 0.0)
    yield "ctm", f";; a comment\n7 A 0.1 0.2 a 0.9\n7 A 0.3 0.2 {b} NA\n", {}, {f"a {b}": 0.0}
    yield "openfst", f"0 1 a a 0\n1 2 {b} {b} 1\n1 2 c c 2\n2\n", {}, two
    yield (
        "kaldi",
        f"7 \n0 1 a 0,0,\n1 2 {b} 1,0,1_1\n1 2 c 1,1,1_1\n2 0,0,\n\n",
        {"acoustic_scale": 1.0},
        two,
    )
    yield (
        "slf",
        "VERSION=1.0\nlmscale=1\nN=3 L=3\nI=0 t=0\nI=1 t=0.5\nI=2 t=1\n"
        f"J=0 S=0 E=1 W=a a=0 l=0\nJ=1 S=1 E=2 W={b} a=0 l=-1\nJ=2 S=1 E=2 W=c a=-1 l=-1\n",
        {},
        two,
    )
    yield "plf", f"((('a',0,1),),(('{b}',-1,1),('c',-2,1),),)\n", {"plf_scores": "logs"}, two


def examples_with(word):
    return {
        name: Example(data.encode() if isinstance(data, str) else data, options, scores)
        for name, data, options, scores in _examples(word)
    }


_STORE = {
    "id": 7,
    "number_steps": 3,
    "predicted_ids": [[4, 5], [6, 7], [3, 3]],
    "predicted_tokens": [["a", "x"], ["b", "c"], ["</s>", "</s>"]],
    "parent_ids": [[0, 0], [0, 0], [0, 1]],
    "scores": [[0.5, 9.0], [1.0, 2.0], [1.0, 2.0]],
}
_K2 = b"0 1 7 [ 1 ] 0\n1 2 8 [ 2 ] -1\n1 2 8 [ 0 3 ] -2\n2 3 -1 [ -1 ] 0\n3\n"
_DUMP = {
    "predicted_ids": [_STORE["predicted_tokens"]],
    "beam_parent_ids": [_STORE["parent_ids"]],
    "scores": [[[f"{-cost:4f}" for cost in step] for step in _STORE["scores"]]],
    "log_probs": [],
}
EXAMPLES = examples_with("b") | {
    "native-binary": Example((STORED / "version1.fmbr").read_bytes(), {}, SWAPPED),
    "k2": Example(_K2, {}, {"1 2": -1.0, "1 3": -2.0}),
    "opennmt": Example(json.dumps(_DUMP).encode(), {}, TWO_TEXTS),
    "history": Example(json.dumps(_STORE).encode() + b"\n", {}, TWO_TEXTS),
}
