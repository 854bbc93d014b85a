"""The metrics by name. One resolver serves flags, settings and Python.

This module imports a metric only when it is named, so that ``--help`` stays quick.
"""

import functools
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

from forestmbr.core.errors import InputError, check_choice, require

if TYPE_CHECKING:
    from forestmbr.metrics.protocols import Metric

MetricLike: TypeAlias = Union[str, "Metric", Callable[..., float]]


class Entry(NamedTuple):
    home: str
    """The class, within this package. Its ``parse`` reads what follows the name's colon."""
    preset: str = ""
    """The options that the name stands for."""
    argument: str = ""
    """What must follow the colon, if not options."""
    needs: tuple[str, ...] = ()
    """Optional dependencies, and last the extra that installs them."""


_TRANSFORMERS = ("torch", "transformers", "transformers")
_COMET = ("torch", "transformers", "comet")
METRICS = {
    "bleu": Entry("bleu.BLEU"),
    "chrf": Entry("chrf.CHRF"),
    "chrf++": Entry("chrf.CHRF", preset="word_order=2"),
    "nist": Entry("nist.NIST"),
    "unigram-precision": Entry("unigram_precision.UnigramPrecision"),
    "word-edits": Entry("error_rates.WordEdits"),
    "char-edits": Entry("error_rates.CharEdits"),
    "wer": Entry("error_rates.WER"),
    "cer": Entry("error_rates.CER"),
    "ter": Entry("error_rates.TER"),
    "rouge1": Entry("rouge.RougeN"),
    "rouge2": Entry("rouge.RougeN", preset="order=2"),
    "rougel": Entry("rouge.RougeL"),
    "rougelsum": Entry("rouge.RougeLsum"),
    "exact": Entry("exact.Exact"),
    "field": Entry("given.Field", argument="NAME"),
    "embedding": Entry("neural.embedding.Embedding", needs=("sentence_transformers", "embedding")),
    "bertscore": Entry("neural.bertscore.BERTScore", needs=_TRANSFORMERS),
    "comet": Entry("neural.comet.COMET", needs=_COMET),
    "comet-qe": Entry("neural.comet.COMETQE", needs=_COMET),
    "estimator": Entry("neural.estimator.RiskEstimator", argument="FILE", needs=("torch", "train")),
}
OWN_CODE = "py:"
NAMES = (
    *(f"{name}:{entry.argument}" if entry.argument else name for name, entry in METRICS.items()),
    f"{OWN_CODE}module.name",
)
_WEIGHT = r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*\*"
_NAME = "|".join(name.rstrip("+").replace("-", "[-_]") for name in METRICS)
# A plus joins two terms only before a weight or a name, as chrf++ and files have theirs too.
_PLUS = re.compile(
    rf"(?<![\d.]e)\+(?={_WEIGHT.replace('(-', '(?:-')}|\s*(?:py:|(?:{_NAME})\s*(?:[:,+]|$)))", re.I
)


def resolve_metric(metric: MetricLike) -> "Metric":
    """Return the metric for an object, a function, or a name such as ``bleu:tokenize=zh``.

    Names may be weighted and added, as in ``0.5*bleu+0.5*chrf++``.
    """
    if isinstance(metric, str):
        terms = _terms(metric)
        if terms == ((1.0, metric),):
            return _named(metric)
        from forestmbr.metrics.sums import weighted_sum

        return weighted_sum((weight, _named(spec)) for weight, spec in terms)
    from forestmbr.metrics.protocols import Metric

    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type) and issubclass(metric, Metric):
        return metric()
    if callable(metric):
        from forestmbr.metrics.custom import from_function

        return from_function(metric)
    kind = type(metric)
    raise InputError(
        "a metric is a name, a forestmbr metric or a function of two texts, "
        f"not {kind.__module__}.{kind.__name__}"
    )


def runs_code(value: object) -> bool:
    """Return whether a value names Python code, which a settings file may not do."""
    return isinstance(value, str) and any(spec.startswith(OWN_CODE) for _, spec in _terms(value))


@functools.lru_cache(maxsize=64)
def _terms(spec: str) -> tuple[tuple[float, str], ...]:
    parts = _PLUS.split(spec)
    weights = [re.match(_WEIGHT, part, re.I) for part in parts]
    if weights == [None]:
        return ((1.0, spec),)
    return tuple(
        (float(weight[1]), part[weight.end() :].strip()) if weight else (1.0, part.strip())
        for weight, part in zip(weights, parts, strict=True)
    )


def _named(spec: str) -> "Metric":
    if spec.startswith(OWN_CODE):
        from forestmbr.metrics.custom import with_options

        path, _, options = spec.removeprefix(OWN_CODE).partition(":")
        own = _imported(path)
        return resolve_metric(with_options(own, options) if options else own)
    name, argument = _split(spec)
    # A file may change between two calls, so only options are remembered.
    return (_built if METRICS[name].argument else _remembered)(name, argument)


@functools.lru_cache(maxsize=64)
def _split(spec: str) -> tuple[str, str]:
    head = spec.replace(",", ":").partition(":")[0]
    name = head.strip().lower().replace("_", "-")
    if name not in METRICS:
        check_choice("the metric", name, NAMES)
    return name, spec[len(head) + 1 :]


def _built(name: str, argument: str) -> "Metric":
    entry = METRICS[name]
    if entry.argument and not argument:
        raise InputError(f"write this metric as {name}:{entry.argument}")
    for needed in entry.needs[:-1]:
        require(needed, extra=entry.needs[-1])
    module, _, kind = f"forestmbr.metrics.{entry.home}".rpartition(".")
    parse = getattr(importlib.import_module(module), kind).parse
    if entry.preset:
        from forestmbr.metrics.protocols import split_options

        options = split_options(name, entry.preset) | split_options(name, argument)
        argument = ",".join(map("=".join, options.items()))
    metric: Metric = parse(name, argument)
    return metric


_remembered = functools.lru_cache(maxsize=64)(_built)


def _imported(path: str) -> Any:
    module, _, name = path.rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise InputError(f"write your own metric as py:module.name, not py:{path}")
    # An installed command does not look in the current folder by itself.
    sys.path.append(folder := str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the metric py:{path} cannot be loaded: {error}") from error
    finally:
        sys.path.remove(folder)
