"""Choose a model's best output from its whole distribution."""

from typing import TYPE_CHECKING

from forestmbr.core.exports import lazy_exports

if TYPE_CHECKING:
    from forestmbr import nmt as nmt
    from forestmbr import testing as testing
    from forestmbr import training as training
    from forestmbr.core.builder import ForestBuilder, LatticeBuilder
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.decision import Decision
    from forestmbr.core.derivation import Derivation
    from forestmbr.core.errors import InputError, InputWarning
    from forestmbr.core.forest import Forest
    from forestmbr.core.networkx import from_networkx, to_networkx
    from forestmbr.corpus.decode import combine, decode
    from forestmbr.corpus.translate import translate_file
    from forestmbr.decoding.diversity import diverse
    from forestmbr.decoding.oracle import oracle
    from forestmbr.decoding.rules.consensus import consensus
    from forestmbr.decoding.rules.fuse import fuse
    from forestmbr.decoding.rules.linear import linear
    from forestmbr.decoding.rules.mbr import mbr
    from forestmbr.decoding.rules.variational import variational
    from forestmbr.decoding.rules.viterbi import viterbi
    from forestmbr.decoding.rules.word_error import word_error
    from forestmbr.decoding.times import with_times
    from forestmbr.drawing.draw import draw
    from forestmbr.formats.read import read
    from forestmbr.formats.weights import read_weights
    from forestmbr.formats.write import write
    from forestmbr.inference.align.lattice import align
    from forestmbr.inference.inside_outside import inside_outside
    from forestmbr.inference.kbest import kbest
    from forestmbr.inference.pruning import prune
    from forestmbr.inference.rewriting import rewrite
    from forestmbr.inference.sampling import sample
    from forestmbr.inference.subwords import join_subwords
    from forestmbr.inference.union import union
    from forestmbr.lm.rescoring import rescore
    from forestmbr.metrics.bleu import BLEU
    from forestmbr.metrics.chrf import CHRF
    from forestmbr.metrics.custom import batched
    from forestmbr.metrics.error_rates import CER, TER, WER, CharEdits, WordEdits
    from forestmbr.metrics.exact import Exact
    from forestmbr.metrics.nist import NIST
    from forestmbr.metrics.pairwise import pairwise
    from forestmbr.metrics.rouge import RougeL, RougeLsum, RougeN
    from forestmbr.metrics.unigram_precision import UnigramPrecision
    from forestmbr.ngrams.expectation import edge_ngrams, expected_ngrams
    from forestmbr.ngrams.posteriors import ngram_posteriors
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = [
    "BLEU",
    "CER",
    "CHRF",
    "NIST",
    "TER",
    "WER",
    "Candidates",
    "CharEdits",
    "Decision",
    "Derivation",
    "Exact",
    "Forest",
    "ForestBuilder",
    "InputError",
    "InputWarning",
    "LatticeBuilder",
    "RougeL",
    "RougeLsum",
    "RougeN",
    "UnigramPrecision",
    "WordEdits",
    "align",
    "batched",
    "combine",
    "consensus",
    "decode",
    "diverse",
    "draw",
    "edge_ngrams",
    "expected_ngrams",
    "from_networkx",
    "fuse",
    "inside_outside",
    "join_subwords",
    "kbest",
    "linear",
    "mbr",
    "ngram_posteriors",
    "oracle",
    "pairwise",
    "prune",
    "read",
    "read_weights",
    "rescore",
    "rewrite",
    "sample",
    "to_networkx",
    "translate_file",
    "union",
    "variational",
    "viterbi",
    "with_times",
    "word_error",
    "write",
]
