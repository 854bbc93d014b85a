"""Decoding a corpus: which input plays which role, and the comparison with references."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from forestmbr.core.errors import InputError, check_choice
from forestmbr.corpus.choosing import Rule
from forestmbr.corpus.evidence import Decoder, Sentence
from forestmbr.corpus.inputs import READING_OPTIONS, Corpus, Input, Join, open_input
from forestmbr.corpus.outcomes import Attempt, Outcome
from forestmbr.corpus.parallel_inputs import aligned, common_length
from forestmbr.corpus.run import Run
from forestmbr.corpus.settings import signature
from forestmbr.corpus.workers.mapping import Workers
from forestmbr.decoding.catalog import rule_defaults
from forestmbr.formats.options import PathLike
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.pieces import undecoded_lines
from forestmbr.formats.read import checked_options, count_sentences
from forestmbr.metrics.catalog import MetricLike

if TYPE_CHECKING:
    from distributed import Client

_MAIN = "the input"


def decode(
    inputs: Corpus,
    *,
    rule: str | None = None,
    hypotheses: Corpus | None = None,
    num_hypotheses: int | None = None,
    evidence: Corpus | None = None,
    num_evidence: int | None = None,
    mix: Sequence[Corpus] = (),
    system_weights: Sequence[float] | None = None,
    source: PathLike | None = None,
    references: Sequence[PathLike] = (),
    evaluate: MetricLike | None = None,
    format: str | None = None,
    join: Join | None = None,
    jobs: int | None = None,
    scheduler: str | Client | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Run:
    """Choose an output for each sentence of a corpus, on all cores and in flat memory.

    Nothing is decided until you iterate over the result, which gives each `Decision` in input
    order, or call its ``write(output, *, nbest, as_json, ids, resume, progress)``.

    Args:
        inputs: The evidence: paths, as for `read`, or an iterable with a forest, `Candidates` or
            list of texts for each sentence. Workers parse files themselves, so paths are faster.
        rule: A rule's name. By default, consensus for a forest and MBR for a list.
        hypotheses: Choose among these instead. Parallel inputs align by position.
        evidence: Take the evidence from here, and only the hypotheses from ``inputs``.
        num_hypotheses, num_evidence: Their lines for each sentence, if they are flat text.
        mix: Other systems' forests or lists, to add to the evidence.
        system_weights: The shares of the evidence and of each of those; by default, equal.
        source: A file of source sentences, for a batched metric.
        references: Files of gold texts. The summary that ``write`` returns then has a ``report``.
        evaluate: The corpus score in that report: BLEU, chrF or WER.
        format: That of ``inputs``, if the content does not settle it.
        join: Rewrite forests of subwords in ``words`` or ``characters``, before the word reward.
        jobs: Worker processes. By default all cores, once the input has proved large enough.
        scheduler: The address of a Dask scheduler, or a client, whose workers are used instead.
        skip_bad: Give a bad sentence an empty decision and a warning, instead of stopping.
        options: Those of `read`, such as ``weights``, and those of the rule, such as ``metric``.
    """
    if hypotheses is not None and evidence is not None:
        raise InputError("INPUT is the evidence or the hypotheses: give only one of those flags")
    if system_weights is not None and not mix:
        raise InputError("--system-weights describes --mix, which is not given")
    if evaluate is not None and not references:
        raise InputError("--evaluate needs --references")
    if isinstance(mix, str | os.PathLike) or isinstance(references, str | os.PathLike):
        raise InputError("give mix and references as lists, even of one")
    check_choice("join", join or "words", ("words", "characters"))
    reading = {name: options.pop(name) for name in READING_OPTIONS if name in options}
    given = checked_options(format, **reading)
    unscored = replace(given, logprobs=None)
    unweighed = replace(unscored, kind=None)  # hypotheses are no distribution

    roles = {_MAIN: (inputs, given if evidence is None else unweighed)}
    for role, corpus, size, own in (
        ("hypotheses", hypotheses, num_hypotheses, unweighed),
        ("evidence", evidence, num_evidence, given),
    ):
        if corpus is not None:
            roles[role] = corpus, own if size is None else replace(own, num_candidates=size)
        elif size is not None:
            raise InputError(f"--num-{role} describes --{role} FILE, which is not given")
    roles |= {f"mix number {number}": (corpus, unscored) for number, corpus in enumerate(mix, 1)}
    opened, parsers, strict = {}, {}, len(roles) == 1
    for role, (corpus, own) in roles.items():
        label, named = (role, format) if role == _MAIN else (f"--{role}", None)
        opened[role], parsers[role] = open_input(label, corpus, named, own, join, strict=strict)

    decoder = Decoder(
        Rule(rule, options),
        parsers.pop(_MAIN),
        parsers,
        system_weights,
        None if source is None else os.fspath(source),
        [os.fspath(path) for path in references],
    )
    settings: dict[str, Any] = {"command": "decode", "rule": rule, "format": format, "join": join}
    settings |= {"num_hypotheses": num_hypotheses, "num_evidence": num_evidence}
    settings |= {"system_weights": system_weights and list(map(float, system_weights))}
    settings |= asdict(replace(given, logprobs=None, symbols=None)) | decoder.rule.options
    return _Decoding(opened, decoder, settings, evaluate, Workers(jobs, scheduler), skip_bad)


class _Decoding(Run):
    def __init__(
        self,
        inputs: Mapping[str, Input],
        decoder: Decoder,
        settings: Mapping[str, Any],
        evaluate: MetricLike | None,
        workers: Workers,
        skip_bad: bool,
    ) -> None:
        self._inputs, self._decoder = inputs, decoder
        self._evaluate, self._workers = evaluate, workers
        self._extras = int(bool(decoder.references))
        self._lines = {"source": decoder.source} if decoder.source else {}
        for number, path in enumerate(decoder.references):
            self._lines[f"references {path}" if number else "references"] = path
        files: dict[str, Sequence[str] | None] = {}
        for each in inputs.values():
            files |= each.files_by_role()
        files |= {f"--{role}": [path] for role, path in self._lines.items()}
        super().__init__(settings, files, skip_bad=skip_bad)
        common_length(decoder.references)
        if evaluate is not None:
            from forestmbr.corpus.evaluation import Evaluator

            Evaluator(evaluate, [], "text")  # refuses a wrong metric now, and not after the work

    def _total(self) -> int | None:
        main = self._inputs[_MAIN]
        try:
            return count_sentences(main.files or (), main.format)
        except InputError:
            return None  # reading names it

    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        attempt, sentences = Attempt(self._decoder, form), islice(self._sentences(), done, None)
        return self._workers.map(attempt, sentences, alone=self._decoder.rule.uses_torch)

    def _sentences(self) -> Iterator[Sentence]:
        parallel: dict[str, Iterable[Any]] = dict(self._inputs)
        parallel |= {role: undecoded_lines(path) for role, path in self._lines.items()}
        for position, (piece, beside) in enumerate(aligned(parallel.pop(_MAIN), parallel)):
            lines = [beside.pop(role) for role in self._lines]
            yield Sentence(position, piece, beside, lines)

    def _finish(self, extras: Sequence[IO[bytes]]) -> str | None:
        """The bootstrap needs every sentence at once, so this step alone grows with the corpus."""
        if not extras or not (rows := list(map(json.loads, extras[0]))):
            return None
        from forestmbr.corpus.evaluation import Evaluator, default_evaluation

        rules, units, baseline, chosen, *references = zip(*rows, strict=True)
        if not (decided := [pair for pair in zip(rules, units, strict=True) if pair[0]]):
            return None
        rule, unit = decided[-1]
        evaluator = Evaluator(self._evaluate or default_evaluation(rule), references, unit)
        comparison = evaluator.compare({"viterbi": baseline, "forestmbr": chosen})
        settings = {"rule": rule} | rule_defaults(rule) | self._decoder.rule.options
        settings |= {name: self._settings[name] for name in ("scale", "word_reward")}
        if inspect.isroutine(metric := settings.get("metric")):
            settings["metric"] = metric.__name__
        for name in "nbest", "device", "device_memory":
            settings.pop(name, None)
        return f"{comparison}\nforestmbr: {signature(settings)}"
