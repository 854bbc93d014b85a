"""``--rescore``: the step between reading an input and scaling it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest
from forestmbr.corpus.settings import fingerprint
from forestmbr.formats.options import Options
from forestmbr.lm.options import ORIGINAL, Rescoring, is_arpa


@dataclass(frozen=True)
class Rescorer:
    how: Rescoring
    reading: Options
    scales: Mapping[str, float] = field(default_factory=dict)
    """By role, if each input has its own."""

    @classmethod
    def taken(cls, keywords: dict[str, Any], reading: Options) -> Self | None:
        """Remove the options of `Rescoring` from the keywords."""
        how = Rescoring.taken(keywords, reading.weights)
        return None if how is None else cls(how, reading)

    @property
    def for_readers(self) -> Options:
        """The options, less what must wait for the language model."""
        weights = None if self._weighs_alone else self.reading.weights
        return replace(self.reading, weights=weights, scale=1.0, word_reward=0.0)

    @property
    def _weighs_alone(self) -> bool:
        """Whether the weights name only the features that rescoring adds."""
        weights = self.reading.weights
        return bool(weights and weights.keys() <= {ORIGINAL, self.how.feature})

    @property
    def uses_torch(self) -> bool:
        return not is_arpa(self.how.model)

    def described(self) -> str:
        """Name the model by its content, for a signature."""
        if isinstance(self.how.model, tuple):
            return str(self.how.model[0].name_or_path)
        return "".join(map(fingerprint, self.how.files)) or str(self.how.model)

    def at_weight(self, weight: float) -> Self:
        return replace(self, how=replace(self.how, rescore_weight=weight))

    def __call__(
        self, item: Any, role: str = "", *, hypotheses: bool = False
    ) -> Forest | Candidates:
        """Rescore, scale and reward. A list of mere hypotheses has no use for the model."""
        from forestmbr.lm.rescoring import rescored

        if not (hypotheses and isinstance(item, Candidates)):
            item = rescored(item, self.how)
            if ORIGINAL in (weights := self.reading.weights or {}) or self._weighs_alone:
                item = item.with_weights({**weights, self.how.feature: self.how.weight})
        finished: Forest | Candidates = item.scaled(self.scales.get(role, self.reading.scale))
        return finished.with_word_reward(self.reading.word_reward)
