"""Adding a language model's score to a lattice or a list, as one more feature."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from forestmbr.core.arrays import Floats, frozen, offsets_of, take_rows
from forestmbr.core.candidates import Candidates
from forestmbr.core.derivation import Derivations
from forestmbr.core.errors import InputError, SetupError, check_count, require, warn
from forestmbr.core.features import Features
from forestmbr.core.forest import Forest
from forestmbr.core.graph import make_graph
from forestmbr.core.scores import check_finite, checked_scores
from forestmbr.core.units import Units, spell
from forestmbr.inference.kbest import best_derivations
from forestmbr.lm.arpa import read_arpa
from forestmbr.lm.backoff import BEGIN, END, BackoffModel
from forestmbr.lm.expansion import Copies, expand
from forestmbr.lm.options import FEATURE, ORIGINAL, K, ModelLike, Rescoring, check_model, is_arpa
from forestmbr.nmt.loading import load

if TYPE_CHECKING:
    from forestmbr.lm.causal import CausalModel

Item = TypeVar("Item", Forest, Candidates)
_APPROXIMATE = ("rescoring",)


def rescore(
    evidence: Item,
    model: ModelLike,
    *,
    weight: float = 1.0,
    k: int | None = None,
    feature: str = FEATURE,
    device: str | None = None,
) -> Item:
    """Add a language model's natural-log probability of each text, as a feature and to the score.

    An ARPA model scores every path of a lattice exactly, as KenLM does. A causal model keeps only
    a forest's ``k`` best strings, so decisions name ``rescoring`` among their approximations. Ids,
    labels, times and features stay. Evidence without features keeps its score as ``original``.

    Args:
        evidence: A lattice or a list; for a causal model, any forest too.
        model: An ARPA file, which may be compressed; a Hugging Face causal model's name or folder;
            or a loaded ``(model, tokenizer)``. A process loads each file or name once.
        weight: What the log probability is multiplied by.
        k: For a causal model: by default 100 of a forest, and all of a list.
        feature: The feature's name, which must be new.
        device: Where a causal model is loaded.
    """
    if not isinstance(evidence, Forest | Candidates):
        raise TypeError(f"expected a Forest or Candidates, not {type(evidence).__name__}")
    check_finite("the language model's weight", weight)
    check_model(model, k, device)
    if k is not None:
        check_count("k", k)
    if feature in (evidence.features.names if evidence.features else [ORIGINAL]):
        raise InputError(
            f"sentence {evidence.id} has a feature {feature!r} already; name the new one with "
            "--rescore-feature (in Python, feature=)"
        )
    loaded = load_model(model, device)
    if isinstance(evidence, Candidates):
        return reweighted(_of_list(evidence, loaded, k, feature), feature, weight)
    if isinstance(loaded, BackoffModel):
        scored = _copied(evidence, _expanded(evidence, loaded), feature)
    else:
        best = best_derivations(evidence, k or K, unique=True)
        texts = [_text(best.tokens_of(rank), evidence.units) for rank in range(len(best))]
        scored = _copied(evidence, _shared(best, loaded.log_probs(texts)), feature)
        scored = replace(scored, approximations=_APPROXIMATE)
    return reweighted(scored, feature, weight)


def rescored(item: Item, how: Rescoring) -> Item:
    k, device = how.rescore_k, how.rescore_device
    return rescore(item, how.model, weight=how.weight, k=k, feature=how.feature, device=device)


def reweighted(item: Item, feature: str, weight: float) -> Item:
    """Add so much of a feature to the scores."""
    if not weight or item.features is None or item.scores is None:
        return item
    return item._rescored(item.scores + item.features.dot({feature: weight}))


def load_model(model: ModelLike, device: str | None = None) -> BackoffModel | CausalModel:
    """Return the model, which is loaded again only if its file or folder has changed."""
    if isinstance(model, tuple):
        return _causal(*model)
    paths = [Path(model), *([] if is_arpa(model) else sorted(Path(model).glob("*")))]
    stats = [path.stat() for path in paths if path.exists()]
    stamp = tuple((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)
    try:
        return _named(os.fspath(model), device or "cpu", stamp)
    except InputError as error:
        raise SetupError(str(error)) from None


@functools.lru_cache(maxsize=4)
def _named(name: str, device: str, stamp: object) -> BackoffModel | CausalModel:
    return read_arpa(name) if is_arpa(name) else _causal(*load(name, device))


@functools.lru_cache(maxsize=1)
def _causal(model: Any, tokenizer: Any) -> CausalModel:
    require("torch", extra="transformers")
    from forestmbr.lm.causal import CausalModel

    return CausalModel(model, tokenizer)


def _expanded(forest: Forest, model: BackoffModel) -> Copies:
    if not forest.is_lattice:
        raise InputError(
            f"forest {forest.id} is no lattice, so an ARPA model cannot rescore it; rescore a list "
            "of its best, as kbest writes one"
        )
    words = model.encode(forest.words)
    if len(words) > 2 and np.mean(words == model.unknown) > 0.5:
        warn(
            "the language model lacks most words of some sentences; check their case, and whether "
            "they need --symbols or --join words"
        )
    return expand(forest, model, words)


def _shared(best: Derivations, log_probs: Floats) -> Copies:
    """Make a forest of just these derivations. Equal parts, such as prefixes, are one node."""
    graph = best.forest.graph
    arities = np.diff(graph.tail_offsets).tolist()
    nodes: dict[tuple[int, ...], int] = {}  # an edge and its tails
    tops = []
    for derivation in best:
        (top, *below), stack = derivation.positions.tolist(), list[int]()
        for edge in reversed(below):
            part = (edge, *(stack.pop() for _ in range(arities[edge])))
            stack.append(nodes.setdefault(part, len(nodes)))
        tops.append((top, *reversed(stack)))
    parts = [*nodes, *tops]
    edges = np.array([part[0] for part in parts], np.int64)
    return Copies(
        np.append(graph.heads[edges[: len(nodes)]], graph.num_nodes - 1),
        edges,
        np.minimum(np.arange(len(edges)), len(nodes)),
        np.array([tail for part in parts for tail in part[1:]], np.int32),
        np.append(np.zeros(len(nodes)), log_probs),
    )


def _copied(forest: Forest, copies: Copies, feature: str) -> Forest:
    """Make the forest of copies, with the feature at weight 0. What is kept by id needs no care."""
    nodes, edges, heads, tails, log_probs = copies
    rhs_offsets, symbols = take_rows(forest.graph.rhs_offsets, edges)
    rhs = forest.graph.rhs[symbols]
    rhs[rhs < 0] = ~tails
    features = None if forest.features is None else forest.features.take(edges)
    scores, features = _with_feature(forest.scores[edges], features, feature, log_probs)
    return replace(
        forest,
        graph=make_graph(offsets_of(np.bincount(heads, minlength=len(nodes))), rhs_offsets, rhs),
        scores=scores,
        features=features,
        node_origins=forest.node_origins.take(nodes),
        edge_origins=forest.edge_origins.take(edges),
    )


def _of_list(
    listed: Candidates, model: BackoffModel | CausalModel, k: int | None, feature: str
) -> Candidates:
    scored = copy.copy(listed)
    if isinstance(model, BackoffModel):
        log_probs = _expanded(listed.to_forest(), model).log_probs
    else:
        texts = [
            _text(tokens, listed.units) if {BEGIN, END}.intersection(tokens) else text
            for tokens, text in zip(listed.tokens, listed.texts, strict=True)
        ]
        ranked = np.argsort(-listed.log_weights(), kind="stable").tolist()
        distinct = list(dict.fromkeys(texts[entry] for entry in ranked))
        found = dict(zip(distinct[:k], model.log_probs(distinct[:k]), strict=True))
        log_probs = np.array([found.get(text, -np.inf) for text in texts])
        if len(found) < len(distinct):
            scored.approximations = _APPROXIMATE
    if listed.scores is None:
        scored.kind = "derivations"  # so that the scores multiply the counts
    elif listed.kind == "samples":
        warn("samples are counted, so their rescored scores matter only with --weighting scores")
    scores = np.zeros(len(listed)) if listed.scores is None else listed.scores
    scored.scores, scored.features = _with_feature(scores, listed.features, feature, log_probs)
    scored.ruled_out = scored.scores == -np.inf
    return scored


def _with_feature(
    scores: Floats, features: Features | None, name: str, log_probs: Floats
) -> tuple[Floats, Features]:
    """Features are finite, so what the model rules out gets an impossible score instead."""
    impossible = checked_scores(log_probs, "the language model, item {}".format) == -np.inf
    if features is None:
        finite = np.where(scores == -np.inf, 0.0, scores)
        features = Features.blank(len(scores)).with_column(ORIGINAL, finite)
    features = features.with_column(name, np.where(impossible, 0.0, log_probs))
    return frozen(np.where(impossible, -np.inf, scores), np.float64), features


def _text(tokens: Sequence[str], units: Units) -> str:
    """Spell a text without its own sentence markers, since the model adds its own."""
    tokens = tokens[1:] if tokens and tokens[0] == BEGIN else tokens
    return spell(tokens[:-1] if tokens and tokens[-1] == END else tokens, units)
