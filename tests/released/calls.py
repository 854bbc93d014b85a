"""Python expressions that use only the public interface. `names` has their variables."""

from pathlib import Path

import transformers as hf

import forestmbr as fm

METRICS = ["BLEU", "CHRF", "NIST", "UnigramPrecision", "WER", "CER", "TER"]
RULES = ["viterbi", "mbr", "consensus", "linear", "variational", "word_error"]

CALLS = [
    *(f"fm.{rule}({evidence})" for rule in RULES for evidence in ("lattice", "nbest", "texts")),
    *(f"fm.{rule}(lattice, hypotheses=['a weather is', 'the weather'])" for rule in RULES),
    *(f"fm.{rule}(forest)" for rule in RULES[:-1]),
    *(f"fm.pairwise(texts[:2], texts, metric=fm.{metric}())" for metric in METRICS),
    "fm.mbr(lattice, k=3, samples=10, seed=1, metric=fm.CHRF(word_order=2))",
    "fm.mbr(nbest, weighting='average', shortlist=('chrf', 2), metric='ter')",
    "fm.mbr(texts, metric=own.overlap)",
    "fm.mbr(texts, metric=own.with_source, source='a dog')",
    "fm.mbr([[4, 5, 6, 0], [4, 5, 7, 8], [4, 7, 8, 0]], pad_id=0)",
    "fm.mbr(texts, device='cpu', device_memory=0.1)",
    "fm.mbr(fm.Candidates(texts, counts=[1, 5, 1]))",
    "fm.consensus(forest, search='forest', nbest=2)",
    "fm.consensus(nbest, weighting='uniform', metric='chrf')",
    "fm.linear(lattice, p=0.6, r=0.7, word_penalty=0.5, model_weight=0.1, order=2, nbest=3)",
    "fm.linear(lattice, search='kbest', k=2)",
    "fm.linear(lattice, budget=5)",
    "fm.variational(forest, order_weights=[0.5, 0.5], word_penalty=-1, nbest=2)",
    "fm.oracle(lattice, ['a weather was fine'], k=5)",
    "fm.mbr([])",
    "fm.mbr(texts, metric='nonsense')",
    "fm.consensus(forest, k=0)",
    "list(fm.kbest(fm.prune(lattice, 1.0)))",
    "list(fm.kbest(fm.union([forest, lattice], system_weights=[1, 2]), 4, unique=True))",
    "fm.sample(lattice, 4, seed=2)",
    "list(fm.kbest(fm.join_subwords(fm.nmt.lattice(history)), 2))",
    "list(fm.kbest(lattice.with_weights(fm.read_weights('weather.weights')).scaled(2), 2))",
    "list(fm.decode('list.nbest', metric='chrf', jobs=1))[:2]",
    "list(fm.decode([forest, lattice, nbest, texts], k=3))",
    "list(fm.decode([lattice], rule='word-error', scale=0.5))",
    "list(fm.decode([texts], evidence=[nbest], rule='consensus', metric=fm.CHRF()))",
    "list(fm.decode([forest], mix=[[lattice]], system_weights=[1, 2], hypotheses=[texts]))",
    "[d.text for d in fm.decode('bad.jsonl', skip_bad=True)]",
    "[d.gain for d in fm.decode(['trees.forest'], weights={'lm': 1, 'tm': 3}, rule='linear')]",
    "[d.id for d in fm.decode('renamed.jsonl', field_names={'id': 'key', 'samples': 'tries'})]",
    "fm.decode('trees.forest', references=['gold.txt'], evaluate='chrf').write('out', ids=True)",
    "fm.decode('list.nbest', references=['gold.txt'], metric=own.overlap).write('out', nbest=1)",
    "fm.decode('flat3.txt', num_candidates=3).write('out', as_json=True, resume=True)",
    "list(fm.decode('list.nbest', rule='nonsense'))",
    "list(fm.decode('list.nbest', nonsense=1))",
    "[(d.index, d.gains) for d in fm.combine(['a.txt', 'b.txt', 'c.txt', 'a.txt'])]",
    "fm.combine(['a.txt', 'b.txt'], system_weights=[1, 2], metric='chrf').write('out', nbest=2)",
    "fm.training.tune(fm.read('list.nbest'), gold, folds=2, metric='chrf').save('out.toml')",
    "fm.training.tune(fm.read('trees.forest'), [gold, gold], rule='viterbi', evaluate='wer')",
    "fm.training.tune(fm.read('trees.forest'), gold, k=3, metric=fm.CHRF(), folds=2).score",
    "fm.nmt.translate(*marian(), ['a b', ''], max_new_tokens=5, beam=3)",
    "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=5, rule='beam', length_penalty=0.5)",
    "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=5, rule='mbr', metric=own.with_source)",
    "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=5, rule='later-stage', steps=1)",
    "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=5, rule='sampling', samples=4)",
    "fm.nmt.translate(*marian(), 'a b')",
    "fm.translate_file(*marian(), 'tiny.txt', max_new_tokens=5, k=2).write('out', nbest=1)",
    "[d.text for d in fm.translate_file(*marian(), 'tiny.txt', max_new_tokens=5, rule='beam')]",
]

# For each stored pickle: how it was made, and what is asked of ``it`` once loaded.
PICKLES = {
    "forest": ("forest", "fm.consensus(it)"),
    "forest-used": ("used(lattice, fm.consensus)", "fm.linear(it.with_weights({'lm': 1}))"),
    "candidates": ("nbest", "fm.mbr(it.with_weights({'lm': 1}))"),
    "candidates-used": ("used(nbest, fm.mbr)", "fm.consensus(it)"),
    "decision-consensus": ("fm.consensus(forest, k=3)", "it, it.derivation, it.top(2)"),
    "decision-mbr": ("fm.mbr(texts)", "it, it.ranking"),
    "decision-linear": ("fm.linear(lattice)", "it, it.derivation"),
    "decision-word-error": ("fm.word_error(lattice)", "it, it.confusion_network"),
    "decision-of-run": ("next(iter(fm.decode('trees.forest', k=2)))", "it"),
    "derivation": ("next(fm.kbest(lattice))", "it, it.edges"),
    **{name: (f"fm.{name}()", "fm.mbr(texts, metric=it).gains") for name in METRICS},
    **{
        f"{name}-used": (
            f"used(fm.{name}(), lambda metric: fm.mbr(texts, metric=metric))",
            "fm.mbr(texts, metric=it).gains",
        )
        for name in METRICS
    },
    "batched": ("own.with_source", "fm.mbr(texts, metric=it, source='a dog').gains"),
    "posteriors": ("fm.inside_outside(lattice)", "it.log_z, it.entropy, it.edges, it.nodes"),
    "expected-ngrams": ("fm.expected_ngrams(forest, order=2)", "it"),
    "edge-ngrams": ("fm.edge_ngrams(forest, order=2)", "it"),
    "ngram-posteriors": ("fm.ngram_posteriors(lattice, order=1)", "it"),
    "tuning": (
        "fm.training.tune(fm.read('list.nbest'), gold, rule='viterbi', folds=2)",
        "it, it.comparison.results, it.save('out.toml')",
    ),
    "summary": ("fm.decode('list.nbest', references=['gold.txt']).write('out')", "it"),
    "picture": ("fm.draw(forest)", "it.dot"),
    "history": (
        "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=4, beam=2)[0].history",
        "it.candidates(), fm.consensus(fm.nmt.lattice(it))",
    ),
    "translation": (
        "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=4, beam=2)[0]",
        "it, fm.viterbi(it.lattice)",
    ),
    "translation-sampled": (
        "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=4, rule='sampling', samples=3)[0]",
        "it, it.samples",
    ),
    "estimator": (
        "fm.training.RiskEstimator.load('estimator.safetensors')",
        "fm.mbr(texts, metric=it).gains",
    ),
    "policy": (
        "fm.training.GaussianPolicy.load('policy.safetensors')",
        "fm.nmt.translate(*marian(), ['a b'], max_new_tokens=4, rule='later-stage', policy=it)",
    ),
}


def names():
    """Fresh for each case, so that none finds another's caches."""
    import own_metrics

    return {
        "fm": fm,
        "own": own_metrics,
        "forest": next(iter(fm.read("slides.forest"))),
        "lattice": next(iter(fm.read("weather.forest"))),
        "nbest": next(iter(fm.read("list.nbest"))),
        "history": next(iter(fm.nmt.read_histories("news.beams.jsonl.xz"))),
        "texts": ["The cat sat.", "A cat sat down.", "The dog sat down."],
        "gold": Path("gold.txt").read_text("utf-8").splitlines(),
        "marian": _marian,
        "used": _used,
    }


def _marian():
    model = hf.AutoModelForSeq2SeqLM.from_pretrained("marian")
    return model, hf.AutoTokenizer.from_pretrained("marian")


def _used(value, use):
    use(value)
    return value
