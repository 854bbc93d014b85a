"""The options of ``generate`` that would have no effect, which are refused and not ignored."""

from collections.abc import Iterable, Mapping
from typing import Any

from forestmbr.core.errors import InputError, warn

WARPERS = {
    "temperature": "TemperatureLogitsWarper",
    "top_h": "TopHLogitsWarper",
    "top_k": "TopKLogitsWarper",
    "top_p": "TopPLogitsWarper",
    "min_p": "MinPLogitsWarper",
    "typical_p": "TypicalLogitsWarper",
    "epsilon_cutoff": "EpsilonLogitsWarper",
    "eta_cutoff": "EtaLogitsWarper",
}
"""The classes of transformers that shape what is sampled, in the order in which it applies them."""

_NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(["temperature", "top_p", "typical_p", "length_penalty", "guidance_scale"], 1),
    **dict.fromkeys(["num_return_sequences", "num_beam_groups"], 1),
}
"""Values that ask for nothing, for the options where those are not 0 or False."""

_REPLACED = {
    "num_beams": "give the beam's size as beam=",
    "max_length": "give the longest output as max_new_tokens=",
    "num_return_sequences": "give beam= or samples=, and take several by .decision.top(n)",
    "stop_strings": "list the tokens that end an output as eos_token_id=",
    **dict.fromkeys(
        ["penalty_alpha", "dola_layers", "num_beam_groups", "diversity_penalty"],
        "only plain beam search and sampling are supported",
    ),
}
_NOT_RETURNED = "output_scores", "output_logits", "output_attentions", "output_hidden_states"
_NOT_SAMPLED = (
    *("length_penalty", "early_stopping", "streamer", "token_healing", "custom_generate"),
    *("assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp"),
)
_NOT_RESUMED = "stopping_criteria", "stop_strings", "max_time", "guidance_scale"


def check_generation(options: Mapping[str, Any], *, sampling: bool) -> None:
    """Refuse what `translate` would override, or what its rule would not use."""
    if options.get("generation_config") is not None:
        fields = options["generation_config"].to_diff_dict()
        check_generation(fields, sampling=sampling)
        if "max_new_tokens" in fields:
            raise InputError("give max_new_tokens= itself, as it overrides the generation_config")
    for name in _asked(options, _REPLACED):
        raise InputError(f"{name} cannot be used: {_REPLACED[name]}")
    for name in _asked(options, _NOT_SAMPLED) if sampling else ():
        raise InputError(f"{name} applies to a search, and has no effect on sampling")
    if sampling and options.get("do_sample") is False:
        raise InputError("do_sample=False has no effect on sampling; the rule beam does not sample")
    for name in _asked(options, _NOT_RETURNED):
        warn(f"{name} has no effect, as a translation keeps only its history or its samples")


def check_shaping(options: Mapping[str, Any]) -> None:
    """Refuse a distribution that cannot be drawn from, before a model is loaded."""
    if options.get("temperature", 1) <= 0:
        raise InputError("the temperature must be above 0; --top-k 1 takes the likeliest token")
    if not 0 < options.get("top_p", 1) <= 1:
        raise InputError(f"top_p must be above 0 and at most 1, not {options['top_p']}")
    if not 0 <= options.get("epsilon", 0) <= 1:
        raise InputError(f"epsilon must be from 0 to 1, not {options['epsilon']}")


def warping(options: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the `WARPERS` to apply, epsilon among them, or None for plain epsilon sampling."""
    epsilon = options.get("epsilon")
    if epsilon != 0 and not options.keys() & WARPERS.keys():
        return None
    if epsilon is not None and "epsilon_cutoff" in options:
        raise InputError("epsilon and epsilon_cutoff are one option, so give one")
    # An epsilon of 1 leaves the best token alone, but transformers refuses it.
    options = {"epsilon_cutoff": epsilon, **options} if epsilon != 1 else {"top_k": 1}
    return {name: options[name] for name in _asked(options, WARPERS)}


def check_unsampled(options: Mapping[str, Any]) -> None:
    """Refuse the options that transformers applies only under ``do_sample``."""
    if not options.get("do_sample"):
        configuration = options.get("generation_config")
        given = {**(configuration.to_diff_dict() if configuration else {}), **options}
        for name in _asked(given, WARPERS):
            raise InputError(f"{name} has no effect here; it is a keyword of the rule sampling")


def check_resumable(options: Mapping[str, Any]) -> None:
    """Refuse what needs each step to follow the last, as in a search."""
    for name in _asked(options, _NOT_RESUMED):
        remedy = "; list the tokens that end an output as eos_token_id" * name.startswith("stop")
        raise InputError(
            f"{name} can apply only to the search, not to the later stage or sampling{remedy}"
        )


def _asked(options: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Return those of the names whose values ask for something."""
    return [n for n in names if options.get(n) not in (None, [], _NEUTRAL.get(n, False))]
