"""The options that several rules share."""

from typing import Literal, TypeAlias

from forestmbr.core.options import Option
from forestmbr.metrics.catalog import NAMES, resolve_metric

Search: TypeAlias = Literal["kbest", "forest"]

METRIC = Option(
    f"How texts are compared: {', '.join(NAMES)}. Options follow a colon, as in bleu:tokenize=zh. "
    "A weighted sum is a metric too, as in 0.5*bleu+0.5*chrf. "
    "For few errors choose word-edits or char-edits: under wer and cer, one short junk text can "
    "outweigh the rest.",
    metavar="NAME",
    loader=resolve_metric,
)
K = Option("How many of a forest's best distinct strings to use.", "K", ("-k",), least=1)
SEARCH = Option("Rerank the K best, or search the whole forest of hypotheses.")
WEIGHTING = Option(
    "How a list's entries count as evidence.", unset="counts for samples, else scores"
)
SAMPLES = Option("Let this many samples be the evidence, in place of the K best.", "N", least=1)
NFC = Option("Compare texts with their accents composed. The output keeps its own spelling.")
SEED = Option("Seeds the samples.", "N")
WORD_PENALTY = Option("What each word costs.")
MODEL_WEIGHT = Option("Add this multiple of a hypothesis's score.", grid=(0.0, 0.05, 0.2, 0.5, 1.0))
MOST_EDGES = Option("The most edges that an exact search may split the forest into.", "N", least=1)
TOKENIZE = Option("The sacreBLEU tokeniser for raw text and subwords.", "NAME")
