"""``forestmbr stats``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import forestmbr as fm
from forestmbr.cli.options.flags import Sectioned
from forestmbr.cli.options.inputs import keys_flag, references_flag, with_inputs
from forestmbr.cli.options.outputs import json_flag, output_flag
from forestmbr.core.files import writing
from forestmbr.formats.output.lines import json_line, tsv_field

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.forest import Forest
    from forestmbr.corpus.items import Items
    from forestmbr.metrics.protocols import Metric

_ORACLES = "bleu", "chrf", "wer", "cer"
# Widths are fixed, so that each row can be printed as soon as it is known.
_COLUMNS = {
    "id": ("<8", ""),
    "nodes": (">7", "d"),
    "edges": (">8", "d"),
    "derivations": (">11", ".4g"),
    "log_z": (">10", ".3f"),
    "entropy": (">8", ".3f"),
    "expected_length": (">15", ".3f"),
    "density": (">9", ".1f"),
    **{f"oracle_{name}": (">11", ".2f") for name in _ORACLES},
    "viterbi_score": (">13", ".3f"),
    "viterbi": ("", ""),
}


@click.command(cls=Sectioned)
@references_flag
@keys_flag
@click.option(
    "--evaluate",
    metavar="NAME",
    help="The oracle's metric: bleu, chrf, wer or cer, with its options.  [default: bleu]",
)
@json_flag
@output_flag
@with_inputs
def stats(
    inputs: Items,
    references: Sequence[str] | None,
    keys: bool | None,
    evaluate: str | None,
    as_json: bool,
    output: str,
) -> None:
    """Show size, log Z, entropy, expected length and the best text.

    With references, also the oracle's sentence score and the density: the words on all edges for
    each word of a reference.
    """
    from forestmbr.corpus.lines import with_references
    from forestmbr.corpus.pairing import Entry
    from forestmbr.metrics.catalog import resolve_metric

    if not references and (evaluate or keys is not None):
        raise fm.InputError(f"--{'evaluate' if evaluate else 'keys'} needs --references")
    if (metric := resolve_metric(evaluate or "bleu")).name.lower() not in _ORACLES:
        raise fm.InputError(f"an oracle is by bleu, chrf, wer or cer, not {evaluate}")
    sentences = with_references(map(Entry.of_item, inputs), references or (), keys)
    golds, oracles, bests = [], [], []
    with writing(output) as stream:
        for number, (evidence, gold) in enumerate(sentences):
            record = _describe(evidence)
            if gold:
                record |= _against(evidence, gold, metric)
                golds.append(gold)
                oracles.append(record["oracle"])
                bests.append(record["viterbi"])
            if as_json:
                stream.write(json_line(record).encode())
                continue
            shown = [name for name in _COLUMNS if name in record]
            if number == 0:
                stream.write(_row({name: name for name in shown}))
            stream.write(_row({name: format(record[name], _COLUMNS[name][1]) for name in shown}))
    if oracles:
        from forestmbr.corpus.evaluation import Evaluator

        streams = list(zip(*golds, strict=True))
        outputs = {"viterbi": bests, "oracle": oracles}
        click.echo(Evaluator(metric, streams, evidence.units).compare(outputs), err=True)


def _against(
    evidence: Forest | Candidates, references: Sequence[str], metric: Metric
) -> dict[str, Any]:
    from forestmbr.inference.evidence import as_forest

    oracle = fm.oracle(evidence, references, metric=metric)
    words, name = as_forest(evidence).graph.word_counts.sum(), metric.name.lower()
    length = sum(len(text.split()) for text in references) / len(references)
    density = float(words / max(length, 1))
    score = oracle.risk if name in ("wer", "cer") else oracle.gain
    return {"density": density, f"oracle_{name}": 100 * score, "oracle": oracle.text}


def _describe(evidence: Forest | Candidates) -> dict[str, Any]:
    posteriors = fm.inside_outside(evidence)
    forest = posteriors.forest
    best = fm.viterbi(evidence) if posteriors.log_z > float("-inf") else None
    return {
        "id": forest.id,
        "nodes": forest.num_nodes,
        "edges": forest.num_edges,
        "derivations": posteriors.num_derivations,
        "log_z": posteriors.log_z,
        "entropy": posteriors.entropy,
        "expected_length": posteriors.expected_length,
        "viterbi_score": best.gain if best else float("-inf"),
        "viterbi": best.text if best else "",
    }


def _row(cells: dict[str, str]) -> bytes:
    """Spell a row. Spaces divide its fields, so only the last may hold any."""
    fields = {name: tsv_field(cell) for name, cell in cells.items()}
    fields["id"] = fields["id"].replace(" ", "\\x20") or '""'
    *padded, text = (format(field, _COLUMNS[name][0]) for name, field in fields.items())
    return ("  ".join([*padded, text] if text else padded) + "\n").encode()
