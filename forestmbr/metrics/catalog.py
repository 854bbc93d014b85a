"""From a metric's name and options, as the command line gives them, to the metric."""

import dataclasses
import functools
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from forestmbr.core.errors import InputError, check_choice
from forestmbr.metrics.bleu import BLEU
from forestmbr.metrics.chrf import CHRF
from forestmbr.metrics.custom import Plain
from forestmbr.metrics.error_rates import CER, TER, WER
from forestmbr.metrics.nist import NIST
from forestmbr.metrics.protocols import Metric
from forestmbr.metrics.unigram_precision import UnigramPrecision

MetricLike: TypeAlias = str | Metric | Callable[[str, str], float]

_METRICS: dict[str, Any] = {
    "bleu": BLEU(),
    "chrf": CHRF(),
    "chrf++": CHRF(word_order=2),
    "nist": NIST(),
    "unigram-precision": UnigramPrecision(),
    "wer": WER(),
    "cer": CER(),
    "ter": TER(),
}


def resolve_metric(metric: MetricLike) -> Metric:
    """From a function, or a name such as ``bleu:tokenize=zh`` or ``py:module.name``."""
    if isinstance(metric, str):
        return resolve_metric(_imported(metric[3:])) if metric[:3] == "py:" else _named(metric)
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type) and issubclass(metric, Metric):
        return metric()
    if callable(metric):
        return Plain(metric)
    kind = type(metric)
    raise InputError(
        "a metric is a name, a forestmbr metric or a function of two texts, "
        f"not {kind.__module__}.{kind.__name__}"
    )


@functools.lru_cache(maxsize=64)
def _named(spec: str) -> Metric:
    name, *settings = (part.strip() for part in re.split("[:,]", spec))
    name = name.lower().replace("_", "-")
    check_choice("the metric", name, [*_METRICS, "py:module.name"])
    default = _METRICS[name]
    types = {field.name: str(field.type) for field in dataclasses.fields(default)}
    options = {}
    for setting in settings:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"write an option of {name} as NAME=VALUE, not {setting!r}")
        key = key.replace("-", "_")
        check_choice(f"an option of {name}", key, types)
        options[key] = _parsed(key, value, types[key])
    metric: Metric = dataclasses.replace(default, **options)
    return metric


def _parsed(key: str, value: str, annotation: str) -> object:
    if "bool" in annotation:
        check_choice(key, value.lower(), ("true", "false"))
        return value.lower() == "true"
    try:
        return (
            int(value) if "int" in annotation else float(value) if "float" in annotation else value
        )
    except ValueError:
        number = "a whole number" if "int" in annotation else "a number"
        raise InputError(f"{key} must be {number}, not {value!r}") from None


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
