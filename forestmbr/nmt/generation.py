"""The options of ``generate`` that would have no effect, each of which earns a warning."""

import math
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

_IDLE = {
    "max_length": "give the longest output as max_new_tokens=",
    "max_new_tokens": "give it as a keyword, and not in the generation_config",
    "num_beams": "give the beam's size as beam=",
    "num_return_sequences": "give beam= or samples=, and take several by .decision.top(n)",
    **dict.fromkeys(
        ["penalty_alpha", "dola_layers", "num_beam_groups", "diversity_penalty"],
        "only plain beam search and sampling are supported",
    ),
    **dict.fromkeys(
        ["output_scores", "output_logits", "output_attentions", "output_hidden_states"],
        "a translation keeps only its history or its samples",
    ),
}
_NOT_SAMPLED = (
    *("length_penalty", "early_stopping", "streamer", "token_healing", "custom_generate"),
    *("assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp"),
)
_END_TOKENS = "list the tokens that end an output as eos_token_id"


def check_generation(options: Mapping[str, Any], *, sampling: bool) -> None:
    """Warn of what `translate` overrides, or what its rule does not use."""
    if "num_beams" in options:
        raise InputError(_IDLE["num_beams"])
    options = _with_configuration(options)
    if options.get("stop_strings"):
        raise InputError(f"stop_strings cannot be used; {_END_TOKENS}")
    idle = _IDLE | dict.fromkeys(_NOT_SAMPLED if sampling else (), "sampling is no search")
    for name in _asked(options, idle):
        warn(f"{name} has no effect; {idle[name]}")
    if sampling and options.get("do_sample") is False:
        warn("do_sample=False has no effect on sampling; the rule beam does not sample")


def out_of_range(options: Mapping[str, Any]) -> dict[str, str]:
    """Return a complaint about each of the `WARPERS` whose value gives no distribution."""
    found = {}
    for name in _asked(options, WARPERS) + [n for n in WARPERS if options.get(n) == 0]:
        most = math.inf if name in ("temperature", "top_k") else 1
        if not 0 < options[name] <= most and options[name] != _NEUTRAL.get(name, 0):
            found[name] = f"{name} must be above 0" + " and at most 1" * (most == 1)
    return found


def take_shaping(options: dict[str, Any], epsilon: float | None) -> dict[str, Any]:
    """Remove the `WARPERS` from the options, and return those that sampling can apply."""
    shaping = {name: options.pop(name, None) for name in WARPERS}
    idle = out_of_range(shaping)
    if epsilon is not None and shaping["epsilon_cutoff"] is not None:
        idle["epsilon_cutoff"] = "epsilon takes its place"
    for name, cause in idle.items():
        warn(f"{name}={shaping.pop(name)} has no effect; {cause}")
    return {name: value for name, value in shaping.items() if value is not None}


def warping(options: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the `WARPERS` to apply, epsilon among them, or None for plain epsilon sampling."""
    epsilon = options.get("epsilon")
    if epsilon != 0 and not options.keys() & WARPERS.keys():
        return None
    # An epsilon of 1 leaves the best token alone, but transformers refuses it.
    options = {"epsilon_cutoff": epsilon, **options} if epsilon != 1 else {"top_k": 1}
    return {name: options[name] for name in _asked(options, WARPERS)}


def check_unsampled(options: Mapping[str, Any]) -> None:
    """Warn of the options that transformers applies only under ``do_sample``."""
    for name in () if options.get("do_sample") else _asked(_with_configuration(options), WARPERS):
        warn(f"{name} has no effect here; it is a keyword of the rule sampling")


def check_resumable(options: Mapping[str, Any]) -> None:
    """Check for what needs each step to follow the last, as in a search."""
    where = "the later stage or sampling"
    if options.get("stopping_criteria"):
        raise InputError(
            f"stopping_criteria apply only to the search, not to {where}; {_END_TOKENS}"
        )
    if options.get("max_time"):
        warn(f"max_time has no effect on {where}")
    if _asked(options, ["guidance_scale"]):
        warn(f"guidance_scale follows one search, so its effect on {where} is wrong")


def _with_configuration(options: Mapping[str, Any]) -> dict[str, Any]:
    configuration = options.get("generation_config")
    return {**(configuration.to_diff_dict() if configuration else {}), **options}


def _asked(options: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Return those of the names whose values ask for something."""
    return [n for n in names if options.get(n) not in (None, [], _NEUTRAL.get(n, False))]
