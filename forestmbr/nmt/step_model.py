"""What the later stage and sampling ask of a model, and the tree that they grow with it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias

from forestmbr.core.arrays import Floats
from forestmbr.core.history import COMPLETED, DISCARDED, START, BeamHistory, spelled

Prefix: TypeAlias = tuple[int, ...]
"""A hypothesis's tokens, without any prompt."""

Continuations: TypeAlias = Sequence[tuple[int, float]]
"""Next tokens with their natural-log probabilities, best first."""


class StepModel(Protocol):
    """A model that has been given a batch of inputs, and can extend any prefix of an output."""

    @property
    def end_tokens(self) -> Collection[int]:
        """The tokens that finish a hypothesis."""

    @property
    def max_steps(self) -> int:
        """The number of tokens at which a hypothesis is finished regardless."""

    def continuations(
        self, prefixes: Sequence[tuple[int, Prefix]], k: int
    ) -> Sequence[Continuations]:
        """The ``k`` best next tokens for each pair of an input's position and a prefix."""

    def symbols(self, tokens: Iterable[int]) -> Mapping[int, str]:
        """How tokens are spelled, in the histories' units. A special token is ""."""


class WeightPolicy(Protocol):
    def weights(self, states: Floats) -> Floats:
        """A row of alpha and beta for each row of a model's ``pooled_inputs()``."""


class GrowingHistory:
    """A history in lists, to which hypotheses can be added."""

    def __init__(self, history: BeamHistory, model: StepModel) -> None:
        self._history, self._model = history, model
        self._parents: list[int] = history.parents.tolist()
        self._tokens: list[int] = history.tokens.tolist()
        self._log_probs: list[float] = history.log_probs.tolist()
        self._fates: list[int] = history.fates.tolist()
        self._symbols = dict(history.symbols)
        self._prefixes: dict[int, Prefix] = {START: ()}
        self._texts: dict[int, str] = {}
        self.scores: list[float] = history.scores.tolist()
        self.lengths: list[int] = history.lengths.tolist()

    def average(self, hypothesis: int) -> float:
        return self.scores[hypothesis] / self.lengths[hypothesis]

    def prefix(self, hypothesis: int) -> Prefix:
        if hypothesis not in self._prefixes:
            self._prefixes[hypothesis] = (
                self._history.prefix(hypothesis)
                if hypothesis < len(self._history)
                else (*self._prefixes[self._parents[hypothesis]], self._tokens[hypothesis])
            )
        return self._prefixes[hypothesis]

    def text(self, hypothesis: int) -> str:
        if hypothesis not in self._texts:
            symbols, history = map(self._symbols.get, self.prefix(hypothesis)), self._history
            self._texts[hypothesis] = spelled(symbols, history.units, history.tidy_spaces)
        return self._texts[hypothesis]

    def extend(self, parent: int, continuations: Continuations) -> list[tuple[int, bool]]:
        """Add a hypothesis's possible children; returns each with whether it is whole."""
        possible = [pair for pair in continuations if pair[1] > -float("inf")]
        self._symbols.update(self._model.symbols([token for token, _ in possible]))
        length, children = len(self.prefix(parent)) + 1, []
        for token, log_prob in possible:
            whole = token in self._model.end_tokens or length >= self._model.max_steps
            children.append((len(self._parents), whole))
            self._parents.append(parent)
            self._tokens.append(token)
            self._log_probs.append(log_prob)
            self._fates.append(COMPLETED if whole else DISCARDED)
            self.scores.append(self.scores[parent] + log_prob)
            self.lengths.append(length)
        return children

    def frozen(self) -> BeamHistory:
        return BeamHistory(
            parents=self._parents,
            tokens=self._tokens,
            log_probs=self._log_probs,
            fates=self._fates,
            symbols=self._symbols,
            beam=self._history.beam,
            units=self._history.units,
            tidy_spaces=self._history.tidy_spaces,
            length_penalty=self._history.length_penalty,
            id=self._history.id,
        )
