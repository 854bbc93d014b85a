"""Recording the beam searches of a transformers model, through two hooks that change nothing."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList, StopStringCriteria

from forestmbr.core.arrays import Longs
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.history import BeamHistory
from forestmbr.nmt.beam_tracker import Ranking, SearchSettings, WatchedSearches, slots_of
from forestmbr.nmt.spelling import Spelling
from forestmbr.nmt.topk import best_entries

_DEFAULT_STEPS = 20  # transformers' own, where nothing sets a length
_OTHER_SEARCHES = (
    "do_sample",
    "watermarking_config",
    "assistant_model",
    "prompt_lookup_num_tokens",
    "custom_generate",
)
_ONE_WINDOW = (
    "a history holds one search, so pass windows of up to 30 s as a batch, with one temperature "
    "and, for timestamps, force_unique_generate_call=True"
)


@contextlib.contextmanager
def record(
    model: Any, tokenizer: Any, *, discarded: int | None = None
) -> Iterator[list[BeamHistory]]:
    """Within the block, each ``model.generate`` call adds a history per input to the list.

    A history keeps the best ``discarded`` hypotheses of each step, by default as many as the beam
    holds. Histories are numbered from "0".
    """
    if discarded is not None:
        check_count("discarded", discarded, least=0)
    spelling, histories = Spelling(tokenizer), list[BeamHistory]()
    generate, was_replaced = model.generate, "generate" in vars(model)

    def recorded(*arguments: Any, **options: Any) -> Any:
        hooks = Hooks(model, arguments, options, discarded)
        output = generate(*arguments, **hooks.options)
        histories.extend(hooks.histories(spelling, first=len(histories)))
        return output

    model.generate = recorded
    try:
        yield histories
    finally:
        if was_replaced:
            model.generate = generate
        else:
            del model.generate


class Hooks:
    """Watches one call."""

    def __init__(
        self,
        model: Any,
        arguments: tuple[Any, ...],
        options: Mapping[str, Any],
        discarded: int | None = None,
    ) -> None:
        if len(arguments) > 1:
            raise InputError("to be recorded, generate() takes all but its inputs by keyword")
        self._setting = setting_finder(model, options)
        self._discarded = discarded
        self._beam: int = self._setting("num_beams", 1)
        self._check(model, options.get("input_features", arguments[0] if arguments else None))
        # Greedy search passes logits, and renormalising comes after every hook.
        self._normalise = self._beam == 1 or self._setting("renormalize_logits", False)
        self._criteria = StoppingCriteriaList(options.get("stopping_criteria") or [])
        if strings := self._setting("stop_strings", None):
            if options.get("tokenizer") is None:
                raise InputError("stop_strings need generate(..., tokenizer=tokenizer)")
            self._criteria.append(StopStringCriteria(options["tokenizer"], strings))
        self._searches: WatchedSearches | None = None
        self._options = options

    @property
    def options(self) -> dict[str, Any]:
        """The call's options with the hooks added. Storing them would make a reference cycle."""
        processors = [*(self._options.get("logits_processor") or []), self._see_scores]
        # One of transformers' own criteria replaces generate()'s of that type, so it must be seen.
        given = self._options.get("stopping_criteria") or []
        built_in = [c for c in given if type(c).__module__.startswith("transformers.")]
        return {
            **self._options,
            "logits_processor": LogitsProcessorList(processors),
            "stopping_criteria": StoppingCriteriaList([*built_in, self._see_choices]),
        }

    def histories(self, spelling: Spelling, first: int = 0) -> list[BeamHistory]:
        return [] if self._searches is None else self._searches.histories(spelling, first)

    def _check(self, model: Any, features: Any) -> None:
        for name in _OTHER_SEARCHES:
            if self._setting(name, None):
                raise InputError(f"only plain beam search can be recorded: turn {name} off")
        if model.config.model_type == "whisper":
            if features is not None and features.shape[-1] > 2 * model.config.max_source_positions:
                raise InputError(f"long-form audio cannot be recorded: {_ONE_WINDOW}")
            if self._setting("temperature", 1.0) not in (0.0, 1.0):
                raise InputError("only plain beam search can be recorded: set temperature to 0")

    def _start(self, rows: int, prompt_length: int) -> WatchedSearches:
        ends = self._setting("eos_token_id", [])
        limit = self._setting("max_length", prompt_length + _DEFAULT_STEPS) - prompt_length
        settings = SearchSettings(
            beam=self._beam,
            discarded=self._beam if self._discarded is None else self._discarded,
            end_tokens=frozenset(torch.as_tensor(ends).flatten().tolist()),
            length_penalty=self._setting("length_penalty", 1.0),
            early_stopping=self._setting("early_stopping", False),
            max_steps=self._setting("max_new_tokens", limit),
        )
        self._wanted = self._beam * (1 + len(settings.end_tokens)) + settings.discarded
        self._prompt_length = prompt_length
        self._sentences = rows // self._beam
        return WatchedSearches(settings, self._sentences)

    def _see_scores(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """As a logits processor: sees the beam, and each row's next-token scores."""
        if self._searches is None:
            self._searches = self._start(*input_ids.shape)
        elif input_ids.shape[1] != self._prompt_length + self._searches.steps:
            raise InputError(f"this call searched more than once: {_ONE_WINDOW}")
        self._beams = self._prefixes(input_ids)
        self._totals = torch.from_numpy(self._searches.begin_step(self._beams))
        log_probs = scores.float().log_softmax(-1) if self._normalise else scores
        self._log_probs = log_probs.reshape(self._sentences, self._beam, -1)
        return scores

    def _see_choices(self, input_ids: torch.Tensor, scores: Any, **options: Any) -> torch.Tensor:
        """As a stopping criterion: sees the step's best continuations, in order."""
        assert self._searches is not None
        stops: torch.Tensor = self._criteria(input_ids, scores, **options)
        device, width = self._log_probs.device, self._log_probs.shape[-1]
        others = best_entries(self._log_probs, self._totals.to(device), self._wanted)
        shown = self._prefixes(input_ids)
        # A continuation is a position in its sentence's scores, and negative if it has no slot.
        seen = slots_of(shown[..., :-1], self._beams) * width + shown[..., -1]
        positions = torch.cat([torch.from_numpy(seen).to(device), others], 1)
        log_probs = self._log_probs.flatten(1).gather(1, positions.clamp(min=0)).float()
        slots, tokens = divmod(positions.numpy(force=True), width)
        stopped = stops.view(self._sentences, -1).numpy(force=True)
        self._searches.end_step(Ranking(slots, tokens, log_probs.numpy(force=True), shown, stopped))
        return stops

    def _prefixes(self, input_ids: torch.Tensor) -> Longs:
        """A copy on the host, shaped (sentence, row, token), without the prompts."""
        grouped = torch.unflatten(input_ids, 0, (self._sentences, -1))
        return grouped[..., self._prompt_length :].to("cpu", copy=True).numpy()


def setting_finder(model: Any, options: Mapping[str, Any]) -> Callable[[str, Any], Any]:
    """Looks where generate() does: its arguments, their configuration, then the model's."""

    def setting(name: str, default: Any) -> Any:
        if name in options:
            return default if options[name] is None else options[name]
        configurations = options.get("generation_config"), model.generation_config
        values = (getattr(configuration, name, None) for configuration in configurations)
        return next((value for value in values if value is not None), default)

    return setting
