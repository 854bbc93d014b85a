"""How a rule is declared: by its signature, whose annotated keywords are its options."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from forestmbr.core.options import Declarer, Option, documented, options_of, with_implied
from forestmbr.decoding.joinable import pruning_to_join


class Declaration(NamedTuple):
    name: str
    function: Callable[..., Any]
    options: Mapping[str, Option]
    defaults: Mapping[str, Any]
    """Of every keyword. Those that are no options, such as ``source``, come from the input."""
    evaluate: str
    """The corpus score by which its outputs are judged, unless the user names another."""
    pools: bool = False
    """Whether mixed inputs come as one list that names their systems, and not as one forest."""


RULES: dict[str, Declaration] = {}
"""Filled as the rules are declared. Import it from the catalog, which declares them all."""


def declaration(name: str, function: Callable[..., Any], evaluate: str = "bleu") -> Declaration:
    parameters = inspect.signature(function).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind == each.KEYWORD_ONLY}
    return Declaration(name, function, options_of(function), defaults, evaluate)


def rule(
    name: str, *, evaluate: str = "bleu", pools: bool = False
) -> Callable[[Declarer], Declarer]:
    """Declare a rule, for every command, `tune` and settings. Calls get their options checked.

    The function takes the evidence and keywords, and returns a `Decision`. If it has the keywords
    ``hypotheses``, ``source`` or ``nbest``, a run fills them in. If it compares texts, it has the
    option ``nfc``, which is carried out here.
    """

    def declare(function: Declarer) -> Declarer:
        options = options_of(function)

        @documented(function)
        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for key, value in keywords.items():
                if key in options:
                    options[key].check(value)
            call = functools.partial(_comparing, function) if "nfc" in options else function

            def decide(*given: Any) -> Any:
                decision = call(*given, *arguments[1:], **with_implied(keywords, options))
                return decision.resting_on(*given, *arguments[1:], *keywords.values())

            return pruning_to_join(decide, arguments[0]) if arguments else decide()

        RULES[name] = declaration(name, checked, evaluate)._replace(pools=pools)
        return cast(Declarer, checked)

    return declare


def _comparing(function: Callable[..., Any], /, evidence: Any, **keywords: Any) -> Any:
    """Call a rule with texts in NFC if that is asked for, and else warn of a mixture."""
    from forestmbr.decoding.accents import Composed, warn_of_mixture

    hypotheses = keywords.get("hypotheses")
    if not keywords.get("nfc"):
        warn_of_mixture(evidence, hypotheses)
        return function(evidence, **keywords)
    texts = Composed(evidence, hypotheses, keywords.get("pad_id"))
    return function(texts.evidence, **keywords | {"hypotheses": texts.hypotheses}).respelled(texts)
