"""What the rules share whose gain is a sum over n-gram occurrences, length and model score."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from forestmbr.core.arrays import Floats, Sequences, row_of_each
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.core.scores import MAX_SCORE, scale_scores
from forestmbr.decoding.abridging import abridged
from forestmbr.decoding.expectations import forest_in_units, hypotheses_in_units
from forestmbr.decoding.options import Search
from forestmbr.decoding.problem import Evidence, pose
from forestmbr.decoding.search.boundaries import bounded_forest, bounded_texts
from forestmbr.decoding.search.space import search_space, searches_forest, with_found
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.metrics.protocols import View, check_order
from forestmbr.metrics.splitting import Words
from forestmbr.ngrams.budget import BUDGET
from forestmbr.ngrams.counting import total_counts
from forestmbr.ngrams.inventory import Inventory, take_inventory, translate, values_at
from forestmbr.ngrams.posteriors import RARE
from forestmbr.ngrams.search import NgramSearch
from forestmbr.ngrams.table import NgramTable, number_ngrams

_LONG = 200  # words


@dataclass(frozen=True, kw_only=True)
class NgramRule:
    name: str
    order: int
    weigh: Callable[[Posteriors, Inventory], tuple[Floats, bool]]
    """From expected counts to each n-gram's gain, and whether that is exact. The absent gain 0."""
    word_gain: float
    model_weight: float
    floor: float
    """In long texts, n-grams less likely than this may count as absent."""
    constant: float = 0.0
    boundaries: bool = False
    """Whether texts are counted with a symbol before and after them."""
    most_pairs: float = np.inf
    """Past this many n-grams times edges, the search leaves out a forest's rare n-grams."""

    def decide(
        self,
        evidence: Evidence,
        hypotheses: Evidence | None,
        *,
        splitter: Words,
        search: Search | None,
        k: int,
        nbest: int,
        budget: int,
    ) -> Decision:
        """Choose the hypothesis with the highest gain.

        An exact search adds its finds to the best string; any other, to the k best.
        """
        check_order("the order", self.order)
        for name, factor in ("word penalty", self.word_gain), ("model weight", self.model_weight):
            if not abs(factor) <= MAX_SCORE:
                raise InputError(f"the {name} must be a finite number within ±{MAX_SCORE}")
        check_count("nbest", nbest)
        choices = evidence if hypotheses is None else hypotheses
        whole = searches_forest(search, choices)
        problem = pose(evidence, hypotheses, k=1 if whole else k)
        if problem.empty:
            return problem.give_up(self.name)
        known = forest_in_units(as_forest(problem.evidence), splitter)
        posteriors = inside_outside(bounded_forest(known) if self.boundaries else known)

        approximations, weighed = [], None
        if whole:
            assert isinstance(choices, Forest)
            space = search_space(choices, problem.evidence.units, splitter, known.words)
            table, worth, exact = self._weigh_all(posteriors, budget)
            found = NgramSearch(bounded_forest(space) if self.boundaries else space, table).best(
                worth,
                nbest,
                word_gain=self.word_gain,
                model_weight=self.model_weight,
                budget=budget,
            )
            weighed = (table, worth) if exact else None
            if not (found.exact and exact):
                approximations.append("search")
                problem = pose(problem.evidence, choices, k=k)
            problem = with_found(problem, found.derivations)

        short = abridged(problem, View(splitter, self.order))
        texts = hypotheses_in_units(short or problem, known, splitter)
        gains, exact = self._ngram_gains(texts, posteriors, weighed)
        approximations += [] if exact else ["posteriors"]
        gains += self.constant + self.word_gain * texts.lengths
        if short:  # the base text, and then what each hypothesis has in place of what
            gains = gains[0] + (gains[1::2] - gains[2::2])
        if self.model_weight:
            if problem.hypotheses.scores is None:
                raise InputError("a model weight needs hypotheses that have scores")
            gains += scale_scores(problem.hypotheses.scores, self.model_weight)
        return replace(problem.decide(self.name, gains), approximations=tuple(approximations))

    def _weigh_all(self, posteriors: Posteriors, budget: int) -> tuple[NgramTable, Floats, bool]:
        forest, most = posteriors.forest, max(budget, BUDGET)
        if most * forest.num_edges > self.most_pairs and not forest.is_lattice:
            most = int(self.most_pairs // forest.num_edges) + 1
        inventory = take_inventory(posteriors, self.order, floor=self._floor(posteriors), most=most)
        if not inventory.complete:
            inventory = inventory.above(RARE)
        return inventory.table, *self.weigh(posteriors, inventory)

    def _floor(self, posteriors: Posteriors) -> float:
        return self.floor if posteriors.expected_length > _LONG else 0.0

    def _ngram_gains(
        self, texts: Sequences, posteriors: Posteriors, weighed: tuple[NgramTable, Floats] | None
    ) -> tuple[Floats, bool]:
        """Weighs the texts' own n-grams, unless all the evidence's have been weighed exactly."""
        texts = bounded_texts(texts) if self.boundaries else texts
        table, ids = number_ngrams(texts, self.order)
        if weighed is None:
            counted = total_counts(posteriors, table, floor=self._floor(posteriors))
            worth, exact = self.weigh(posteriors, Inventory(*counted, complete=True))
        else:
            worth, exact = values_at(weighed[1], translate(table, weighed[0])), True
        by_position = values_at(worth, ids).sum(axis=0)
        gains = np.bincount(row_of_each(texts.offsets), by_position, texts.size)
        return gains.astype(np.float64), exact
