"""Deciding a whole corpus: `decode`, and `combine`, which is `decode` with a file a system."""

from __future__ import annotations

import json
import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any

from forestmbr.core.batches import batches
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError
from forestmbr.core.kinds import Join
from forestmbr.core.options import documented
from forestmbr.core.units import Units
from forestmbr.corpus.evidence import Assembler, Case, Sentence
from forestmbr.corpus.inputs import Input
from forestmbr.corpus.options import Corpus, Roles, Scoring, SystemWeights, Timing, Working
from forestmbr.corpus.outcomes import (
    Outcome,
    attempt,
    attempt_batch,
    given_up,
    noting_absent,
    written,
)
from forestmbr.corpus.pairing import MAIN
from forestmbr.corpus.plan import Plan
from forestmbr.corpus.run import Run
from forestmbr.corpus.weights import weighed
from forestmbr.corpus.workers.mapping import Mapper
from forestmbr.decoding.catalog import Rule
from forestmbr.decoding.explanation import explain
from forestmbr.decoding.lookahead import (
    Question,
    batches_lists,
    decide_together,
    looks_ahead,
    prepare,
)
from forestmbr.decoding.times import check_times, timed
from forestmbr.formats.options import PathLike
from forestmbr.formats.output.decisions import Form
from forestmbr.formats.pieces import Piece
from forestmbr.formats.segments import Segment, read_segments
from forestmbr.metrics.catalog import MetricLike

if TYPE_CHECKING:
    from distributed import Client


@documented(Roles, Scoring, Timing, Working)
def decode(
    inputs: Corpus,
    *,
    rule: str | None = None,
    hypotheses: Corpus | None = None,
    num_hypotheses: int | None = None,
    evidence: Corpus | None = None,
    num_evidence: int | None = None,
    mix: Sequence[Corpus] = (),
    system_weights: SystemWeights | None = None,
    source: PathLike | None = None,
    keys: bool | None = None,
    references: Sequence[PathLike] = (),
    evaluate: MetricLike | None = None,
    format: str | None = None,
    join: Join | None = None,
    times: bool = False,
    segments: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | Client | None = None,
    skip_bad: bool = False,
    settings: PathLike | None = None,
    **options: Any,
) -> Run:
    """Choose an output for each sentence of a corpus, on all cores and in flat memory.

    Nothing is decided until you iterate over the result, which gives each `Decision` in input
    order, or call its ``write(output, *, nbest, as_json, pairs, resume, ...)``. With references,
    the summary that ``write`` returns has a ``report``. The scheduler may be a Dask client.

    Args:
        inputs: The evidence: paths, as for `read`, or an iterable with a forest, `Candidates` or
            list of texts for each sentence. Workers parse files themselves, so paths are faster.
            Or records: an Arrow table, a data frame, a dataset, dictionaries or responses.
        rule: A rule's name. By default, consensus for a forest and MBR for a list.
        format: That of ``inputs``, if the content does not settle it.
        settings: A file from `tune`, which fills in what is not given here.
        options: Those of `read`, such as ``weights``; those of the rule, such as ``metric``; and
            ``rescore``, a language model, with ``rescore_weight`` and the like. ``symbols`` and
            the scales may be lists: for ``inputs``, any hypotheses or evidence, and each mix.
    """
    keywords = dict(locals())
    return Decoding(Plan(keywords.pop("inputs"), keywords.pop("options") | keywords, combine=False))


def combine(
    paths: Sequence[PathLike],
    *,
    system_weights: SystemWeights | None = None,
    units: Units | None = None,
    source: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | Client | None = None,
    skip_bad: bool = False,
    **options: Any,
) -> Run:
    """Decide each sentence from several systems' outputs: by default, the most central line.

    Returns a run, as `decode` does. If the rule chooses among the lines, as MBR does, a decision's
    ``index`` is the position of the chosen file.

    CTM files are joined by recording and channel. Their default rule is word-error, which votes by
    the words' times and confidences, and ``write`` then writes CTM.

    Args:
        paths: A file for each system, with a line for each sentence, or in CTM.
        system_weights: How much each file counts as evidence, in order or by its name; or "auto".
        units: What the lines are: raw ``text``, the default; ``tokens``; or a subword scheme.
        source, jobs, scheduler, skip_bad: As in `decode`.
        options: Any other of `decode`'s, such as ``rule``, ``metric`` and ``references``.
    """
    keywords = dict(locals())
    return Decoding(Plan(keywords.pop("paths"), keywords.pop("options") | keywords, combine=True))


class Decoding(Run):
    def __init__(self, plan: Plan) -> None:
        self._plan, self._of_ctm, scoring = plan, plan.of_ctm, plan.scoring
        extras = {"report": None} if scoring.references else {}
        super().__init__(plan.identity(), plan.files, plan.other_files, plan.working, extras)
        if scoring.evaluate is not None:
            from forestmbr.corpus.evaluation import Evaluator

            Evaluator(scoring.evaluate, [], "text")  # refuses a wrong metric before the work

    def _total(self) -> int | None:
        return self._plan.main.total()

    def _reads_records(self) -> bool:
        return isinstance(self._plan.main, Input) and self._plan.main.has_records()

    def _check_form(self, form: Form) -> None:
        if self._plan.timing != Timing() and not (form.ctm or form.as_json or form.table):
            raise InputError("only --ctm, --json and tables have room for --times and --segments")

    def _outcomes(self, form: Form | None, done: int) -> Generator[Outcome]:
        plan = self._plan
        form = form and form.keeping_keys(plan.settle_keys())
        segments = None if plan.timing.segments is None else read_segments(plan.timing.segments)
        times = plan.timing != Timing() or bool(form and form.ctm)
        assemble, rule, self._learned = weighed(plan)
        work = _Decider(assemble, rule, form, plan.baselines, times, segments)
        sentences = islice(plan.sentences(), done, None)
        with Mapper(work, plan.working.jobs, plan.working.scheduler, plan.uses_torch) as mapper:
            outcomes = chain.from_iterable(mapper(_in_batches(sentences, rule)))
            yield from noting_absent(outcomes, () if done else plan.expected_sources)

    def _finish(self, extras: Sequence[IO[bytes]]) -> str | None:
        """Compare with the references. The bootstrap needs all sentences in memory at once."""
        rows = list(map(json.loads, extras[0])) if extras else []
        if not (decided := [row for row in rows if row[0]]):
            return None
        from forestmbr.corpus.evaluation import evaluator_for

        (rule, units, *_), plan = decided[-1], self._plan
        _, _, baselines, chosen, *references = zip(*rows, strict=True)
        evaluator = evaluator_for(plan.rule, rule, plan.scoring.evaluate, references, units)
        baselines = tuple([each] if isinstance(each, str) else each for each in baselines)
        outputs = evaluator.best(plan.baselines, baselines) | {"forestmbr": chosen}
        return f"{evaluator.compare(outputs)}\nforestmbr: {plan.signature(rule)}"


def _in_batches(sentences: Iterator[Sentence], rule: Rule) -> Iterator[list[Sentence]]:
    """Group the sentences that gain by it. Others stay apart, to spread evenly over workers."""
    if looks_ahead(rule):
        return batches(sentences, lambda each: each.size)
    if batches_lists(rule):
        return batches(sentences, lambda s: s.size if s.has_only_lists else math.inf, prompt=True)
    return ([each] for each in sentences)


@dataclass(frozen=True)
class _Decider:
    """A worker's part: from a batch of unparsed sentences to their lines of output."""

    assemble: Assembler
    rule: Rule
    form: Form | None
    files: Sequence[str]
    times: bool = False
    segments: Mapping[str, Segment] | None = None

    def __call__(self, sentences: list[Sentence]) -> list[Outcome]:
        if len(sentences) > 1:
            outcomes = attempt_batch(sentences, self.assemble, self._together, self._decide)
        else:
            outcomes = [attempt(sentences[0], self.assemble, self._decide)]
        return list(map(self._filled_in, sentences, outcomes))

    def _together(self, cases: Sequence[Case]) -> Sequence[Decision | None]:
        questions = list(map(_question, cases))
        if looks_ahead(self.rule):
            prepare(self.rule, questions)
        return decide_together(self.rule, questions)

    def _filled_in(self, sentence: Sentence, outcome: Outcome) -> Outcome:
        if outcome.fault is None:
            return outcome
        piece = sentence.pieces[MAIN]
        if isinstance(piece, Piece) and (key := piece.key(self.assemble.options[MAIN])):
            outcome = outcome._replace(id=key.text)
        # Its empty output counts against the references, as it would for any other scorer.
        lines = sentence.lines[bool(self.assemble.source) :]
        golds = [line.decode(errors="replace") for line in lines]
        return given_up(outcome, self.form, [_row(None, None, [], "", *golds)] if golds else [])

    def _decide(self, case: Case, made: Decision | None = None) -> Any:
        if self.times:
            self._check_times(case)
        # Even a lone list goes the batch's way, so that no digit depends on where batches end.
        made = made or decide_together(self.rule, [_question(case)])[0]
        nbest = self.form and self.form.nbest
        decision = case.decide(self.rule, nbest=nbest) if made is None else case.named(made)
        if self.times:
            decision = timed(decision, case.evidence)
        if self.segments is not None:
            decision = self.segments[case.main.id].holding(decision)
        fields = self._fields(case, decision) if self.form and self.form.has_fields else {}
        extras = []
        if case.references:
            baselines = [] if decision.empty else case.baselines(self.assemble.word_reward)
            rule, units = self.rule.declaration(case.evidence).name, case.evidence.units
            extras = [_row(rule, units, baselines, decision.text, *case.references)]
        return written(decision, self.form, fields, extras, getattr(case.main, "origin", None))

    def _check_times(self, case: Case) -> None:
        check_times(case.systems)
        if self.segments is not None and case.main.id not in self.segments:
            raise InputError("--segments does not list this utterance")

    def _fields(self, case: Case, decision: Decision) -> dict[str, Any]:
        """Return what JSON adds: the chosen file, or else the reasons and the input's fields."""
        if case.combined and not (self.form and self.form.pairs):
            files = zip(self.files, case.baselines(), strict=True)
            return next(({"file": file} for file, text in files if text == decision.text), {})
        fields, origin = getattr(case.main, "fields", {}), getattr(case.main, "origin", None)
        if origin is not None and origin.unlisted is not None:
            fields = {}  # the form takes them from the chosen row
        source = getattr(case.main, "source", None) if case.source is None else case.source
        if source is not None:
            fields = {"source": source} | fields
        if decision.empty or decision.votes or not (self.form and self.form.as_json):
            return fields
        return explain(decision, case.evidence, self.rule, case.source, case.spellings) | fields


def _question(case: Case) -> Question:
    return Question(case.evidence, case.hypotheses, case.source)


def _row(*values: object) -> bytes:
    """Spell what the report needs of a sentence."""
    return json.dumps(values).encode() + b"\n"
