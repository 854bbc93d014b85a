"""``--system-weights auto``: the passes over a run's input that come before its decisions."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from forestmbr.core.candidates import Candidates
from forestmbr.corpus.evidence import Assembler, Case, Sentence
from forestmbr.corpus.outcomes import Outcome, attempt, checked
from forestmbr.corpus.plan import Plan
from forestmbr.corpus.workers.mapping import Mapper
from forestmbr.decoding.catalog import RULES, Rule

if TYPE_CHECKING:
    from forestmbr.decoding.reliability import LearnedWeights


def weighed(plan: Plan) -> tuple[Assembler, Rule, "LearnedWeights | None"]:
    """Return the plan's assembler and rule, with any weights that it asks to have learned."""
    if not plan.learns_weights:
        return plan.assemble, plan.rule, None
    from forestmbr.decoding.reliability import learn_weights

    rule, roles, working = plan.rule, plan.roles, plan.working

    def alone() -> bool:
        return bool(plan.rescorer and plan.rescorer.uses_torch)

    def each(measure: Callable[[Candidates], Any]) -> Iterator[Any]:
        work = _Measurer(plan.assemble, measure, rule.options.get("ignore_case", plan.of_ctm))
        with Mapper(work, working.jobs, working.scheduler, alone) as mapper:
            outcomes = mapper(plan.sentences())
            if working.skip_bad:  # the decisions' pass names them
                outcomes = (outcome for outcome in outcomes if outcome.fault is None)
            yield from (outcome.result for outcome in checked(outcomes, skip_bad=False))

    voting = rule.name is not None and "word_weights" in RULES[rule.name].defaults
    # Words are weighed only where the rule is free to vote on a list by spelling.
    one_list = not roles.mix and roles.hypotheses is None and roles.evidence is None
    free = rule.options.get("by_spelling", True) and not rule.options.keys() & {"k", "word_weights"}
    words = voting and one_list and free and not rule.options.get("by_character")
    learned = learn_weights(each, voting=voting, words=words)
    logging.getLogger("forestmbr").info("learned %r", learned)
    if words:
        rule = Rule(rule.name, rule.options | {"word_weights": learned.words})
    return replace(plan.assemble, weights=learned.systems), rule, learned


@dataclass(frozen=True)
class _Measurer:
    """A worker's part of a pass. Warnings are left to the decisions' pass, which repeats them."""

    assemble: Assembler
    measure: Callable[[Candidates], Any]
    ignore_case: bool

    def __call__(self, sentence: Sentence) -> Outcome:
        return attempt(sentence, self.assemble, self._measure)._replace(notices=())

    def _measure(self, case: Case) -> Any:
        if len(case.systems) == 1:
            evidence = case.evidence  # refuses what names no sources
            assert isinstance(evidence, Candidates)
        else:
            names, texts = zip(*case.outputs(), strict=True)
            evidence = Candidates(texts, systems=names)
        if self.ignore_case:
            lower, scores = [text.lower() for text in evidence.texts], evidence.log_weights()
            evidence = Candidates(lower, scores=scores, systems=evidence.systems, id=evidence.id)
        return self.measure(evidence)
