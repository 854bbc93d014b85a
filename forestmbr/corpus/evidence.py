"""Step 2, evidence: a sentence's inputs are parsed, joined, weighted and given their roles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision, changed
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.core.kinds import Join
from forestmbr.corpus.inputs import Row
from forestmbr.corpus.pairing import MAIN
from forestmbr.corpus.rescorer import Rescorer
from forestmbr.decoding.catalog import Rule
from forestmbr.decoding.problem import pooled
from forestmbr.decoding.rules.viterbi import viterbi
from forestmbr.formats.options import Options
from forestmbr.formats.pieces import Piece, decoded_line
from forestmbr.inference.subwords import join_subwords
from forestmbr.inference.union import union

Item: TypeAlias = Forest | Candidates


class Sentence(NamedTuple):
    """One sentence of every input, unparsed, as it crosses to a worker."""

    position: int
    pieces: Mapping[str, Piece | Row]
    """By role: the main input, any hypotheses or evidence, then each system to mix in."""
    lines: Sequence[bytes]
    """Any source, then the references."""

    @property
    def size(self) -> float:
        """Roughly its characters, which bound a batch."""
        return sum(piece.size for piece in self.pieces.values()) + sum(map(len, self.lines))

    @property
    def has_only_lists(self) -> bool:
        """Whether that is known without parsing it."""
        return all(piece.is_list for piece in self.pieces.values())


@dataclass(frozen=True)
class Case:
    """All that is known of one sentence. Its systems stay apart until they are weighed."""

    main: Item
    systems: Sequence[Item]
    """The evidence, then each mix."""
    hypotheses: Item | None
    source: str | None
    references: Sequence[str]
    combined: bool
    """Whether the main input's entries are the lines of several systems' files."""
    names: Sequence[str]
    """Of those files or of the evidence, then of each mix. None for a lone input."""
    weights: Mapping[str, float] | None

    @cached_property
    def evidence(self) -> Item:
        """The systems as one distribution, each by its weight."""
        if self.weights is None and len(self.systems) == 1:
            return self.systems[0]
        if self.systems[1:] and any(getattr(each, "timings", None) for each in self.systems):
            warn(
                "with --mix, CTM is a lattice, so its times and confidences do not vote; "
                "for that, give combine each system as a FILE"
            )
        _, parts, shares = zip(*self._parts, strict=True)
        evidence: Item = union(parts, system_weights=shares) if self.systems[1:] else parts[0]
        return evidence

    @cached_property
    def _parts(self) -> list[tuple[str, Item, float]]:
        """Each input's name, weighed evidence and share. Combined lines have their own names."""
        (first, *others), weights = self.systems, self.weights
        if weights is not None and (not others or self._has_lines):
            first = _weighed(first, weights)
        shares = [(weights or {}).get(name, 1.0) for name in self.names]
        own = len(self.names) - len(others)
        name = "" if self._has_lines or not others else self.names[0]
        return [
            (name, first, sum(shares[:own])),
            *zip(self.names[own:], others, shares[own:], strict=True),
        ]

    @property
    def _has_lines(self) -> bool:
        return self.combined and self.systems[0] is self.main

    def outputs(self) -> list[tuple[str, str]]:
        """Return each source's name with its text. That of a mixed input is its model's best."""
        first, *others = self.systems
        if others and not self._has_lines:
            return [
                (name, viterbi(each).text)
                for name, each in zip(self.names, self.systems, strict=True)
            ]
        if not isinstance(first, Candidates) or first.systems is None:
            return []
        mixed = zip(self.names[len(first) :], (viterbi(each).text for each in others), strict=True)
        return [*zip(first.systems, first.texts, strict=True), *mixed]

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The listed texts whose spacing is lost as the systems become one forest."""
        mixed = self.systems if len(self.systems) > 1 else ()
        return {k: v for item in mixed[::-1] for k, v in getattr(item, "spellings", {}).items()}

    def changed(self, change: Callable[[Item], Item]) -> "Case":
        """Change every input alike."""
        items = {id(item): item for item in (*self.systems, self.hypotheses) if item is not None}
        new = {key: change(item) for key, item in items.items()}
        systems, hypotheses = [new[id(item)] for item in self.systems], new.get(id(self.hypotheses))
        return replace(self, main=new[id(self.main)], systems=systems, hypotheses=hypotheses)

    def decide(self, rule: Rule, **changes: Any) -> Decision:
        """Steps 3 and 4: apply the rule."""
        context: dict[str, Any] = {"hypotheses": self.hypotheses, "source": self.source}
        evidence = self.evidence
        if self.systems[1:] and (declared := rule.declaration(evidence)).pools:
            evidence = pooled(self._parts, rule.options.get("k", declared.defaults["k"]))
        if rule.name == "viterbi" and self.weights and _is_scored_list(evidence):
            warn("viterbi takes a list's best score, so the system weights are not used")
        return self.named(rule.apply(evidence, **context | changes))

    def named(self, decision: Decision) -> Decision:
        """Give a rule's decision the main input's id, recording and spacing."""
        if timings := getattr(self.main, "timings", None):
            decision = changed(decision, recording=timings.recording, channel=timings.channel)
        decision = decision.respelled(self.spellings if self.hypotheses is None else {})
        decision = decision.resting_on(*self.systems)
        return decision if decision.id == self.main.id else changed(decision, id=self.main.id)

    def baselines(self, word_reward: float = 0.0) -> Sequence[str]:
        """Return what a rule must beat: each combined system, or else the model's own choice."""
        if self.combined:
            assert isinstance(self.main, Candidates)
            return self.main.texts
        unrewarded = self.evidence.with_word_reward(-word_reward)
        return [viterbi(unrewarded).respelled(self.spellings).text]


@dataclass(frozen=True)
class Assembler:
    """Turns a `Sentence` into a `Case`, on any worker."""

    options: Mapping[str, Options]
    """By role. With ``join``, they lack the word reward."""
    join: Join | None
    word_reward: float
    names: Sequence[str]
    weights: Mapping[str, float] | None
    source: str | None
    references: Sequence[str]
    file_names: Sequence[str] = ()
    """Of the combined files. If they are only hypotheses, ``names`` lacks them."""
    rescorer: Rescorer | None = None
    """If there is one, it scales and rewards, and the options do not."""

    def __call__(self, sentence: Sentence) -> Case:
        alone = len(sentence.pieces) == 1
        items = {role: piece.parse(self.options[role]) for role, piece in sentence.pieces.items()}
        if self.join is not None:
            reward = 0.0 if self.rescorer else self.word_reward
            items = {r: joined(i, self.join, reward, alone) for r, i in items.items()}
        if self.rescorer is not None:
            offered = MAIN if "evidence" in items else "hypotheses"
            items = {r: self.rescorer(i, r, hypotheses=r == offered) for r, i in items.items()}
        main = items.pop(MAIN)
        hypotheses = main if "evidence" in items else items.pop("hypotheses", None)
        systems = [items.pop("evidence", main), *items.values()]
        paths = [self.source, *self.references] if self.source else self.references
        pairs = zip(sentence.lines, paths, strict=True)
        lines = [decoded_line(line, path, sentence.position) for line, path in pairs]
        source = lines.pop(0) if self.source else None
        if combined := bool(self.file_names):
            assert isinstance(main, Candidates)
            own = systems[0] is main
            main.fields["systems"] = self.names[: len(main)] if own else self.file_names
        return Case(main, systems, hypotheses, source, lines, combined, self.names, self.weights)


def _is_scored_list(item: Item) -> bool:
    return isinstance(item, Candidates) and item.scores is not None


def _weighed(item: Item, weights: Mapping[str, float]) -> Candidates:
    if not isinstance(item, Candidates):
        raise InputError("system weights need --mix, or lists that name their sources")
    if item.systems and weights.keys().isdisjoint(item.systems):
        warn("some sentences have no source that the system weights name, so theirs count equally")
    return item.with_system_weights(weights) if len(item) else item


def joined(item: Item, into: Join, word_reward: float, alone: bool = True) -> Item:
    """Join a forest's subwords. The word reward comes last, to count what they became."""
    if isinstance(item, Forest):
        item = join_subwords(item, into=into)
    elif alone:
        raise InputError("--join is for forests; --units joins a list's subwords")
    return item.with_word_reward(word_reward)
