"""Sampling down a tree of prefixes, so that equal ones are computed once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.history import spelled
from forestmbr.core.units import Units
from forestmbr.nmt.defaults import EPSILON, LEAST_EPSILON, SAMPLES
from forestmbr.nmt.step_model import Continuations, Prefix, StepModel


class Drawn(NamedTuple):
    """A prefix that several samples share, with its log probability under the whole model."""

    sentence: int
    prefix: Prefix
    times: int
    score: float


Draws: TypeAlias = Sequence[Sequence[tuple[int, float, int]]]
"""For each prefix, the tokens that were drawn, with the model's log probability and a count."""
Draw: TypeAlias = Callable[[Sequence[Drawn]], Draws]


def epsilon_samples(
    model: StepModel,
    seeds: Sequence[int],
    *,
    samples: int = SAMPLES,
    epsilon: float = EPSILON,
    units: Units = "tokens",
    tidy_spaces: bool = False,
) -> list[Candidates]:
    """Samples for each of the model's inputs, drawn with that input's seed.

    A token is drawn from those of probability ``epsilon`` or more, or is the best if there is none.
    ``units`` and ``tidy_spaces`` say how the model's symbols spell text, as in a `BeamHistory`.
    """
    return sampled(
        model, epsilon_draw(model, seeds, epsilon), len(seeds), samples, units, tidy_spaces
    )


def epsilon_draw(model: StepModel, seeds: Sequence[int], epsilon: float) -> Draw:
    if not LEAST_EPSILON <= epsilon <= 1:
        raise InputError(f"epsilon must be from {LEAST_EPSILON} to 1, not {epsilon}")
    generators = [np.random.default_rng(seed) for seed in seeds]

    def divide(drawn: Drawn, row: Continuations) -> list[tuple[int, float, int]]:
        if not (allowed := [pair for pair in row if pair[1] >= np.log(epsilon)] or row[:1]):
            return []
        shares = np.exp([log_prob - allowed[0][1] for _, log_prob in allowed])
        counts = generators[drawn.sentence].multinomial(drawn.times, shares / shares.sum())
        return [(*pair, n) for pair, n in zip(allowed, counts.tolist(), strict=True) if n]

    def draw(live: Sequence[Drawn]) -> Draws:
        rows = model.continuations([drawn[:2] for drawn in live], int(1 / epsilon))
        return [divide(drawn, row) for drawn, row in zip(live, rows, strict=True)]

    return draw


def sampled(
    model: StepModel, draw: Draw, inputs: int, samples: int, units: Units, tidy_spaces: bool
) -> list[Candidates]:
    """Divide each input's samples among the next tokens, step by step, until all have ended."""
    check_count("samples", samples)
    live = [Drawn(sentence, (), samples, 0.0) for sentence in range(inputs)]
    finished: list[list[Drawn]] = [[] for _ in live]
    while live:
        parents, live = live, []
        for (sentence, prefix, _, score), row in zip(parents, draw(parents), strict=True):
            for token, log_prob, count in row:
                child = Drawn(sentence, (*prefix, token), count, score + log_prob)
                ends = token in model.end_tokens or len(child.prefix) >= model.max_steps
                (finished[sentence] if ends else live).append(child)
    return [_listed(model, drawn, units, tidy_spaces, str(n)) for n, drawn in enumerate(finished)]


def _listed(model: StepModel, drawn: list[Drawn], units: Units, tidy: bool, id: str) -> Candidates:
    drawn = sorted(drawn, key=lambda sample: -sample.score)
    symbols = model.symbols({token for sample in drawn for token in sample.prefix})
    return Candidates(
        [spelled(map(symbols.get, d.prefix), units, tidy) for d in drawn],
        counts=[sample.times for sample in drawn],
        scores=[sample.score for sample in drawn],
        lengths=[len(sample.prefix) for sample in drawn],
        kind="samples",
        units="tokens" if units == "tokens" else "text",
        id=id,
    )
