"""Recording the beam searches of a transformers model, through two hooks that change nothing."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessorList, StoppingCriteriaList, StopStringCriteria

from forestmbr.core.arrays import Longs
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.history import BeamHistory
from forestmbr.nmt.beam_tracker import Ranking, SearchSettings, WatchedSearches, slots_of
from forestmbr.nmt.returned import check_returned, unfollowed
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
    holds. Histories are numbered from "0". One that disagrees with what the call returned is an
    error.
    """
    if discarded is not None:
        check_count("discarded", discarded, least=0)
    spelling, histories = Spelling(tokenizer), list[BeamHistory]()
    generate, was_replaced = model.generate, "generate" in vars(model)

    def recorded(*arguments: Any, **options: Any) -> Any:
        hooks = Hooks(model, arguments, options, discarded)
        output = generate(*arguments, **hooks.options)
        histories.extend(hooks.histories(spelling, output, first=len(histories)))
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
        self._config, self._options = model.config, options
        self._is_whisper = model.config.model_type == "whisper"
        # Whisper may add its prompt to max_length. Releases differ, so it is asked.
        self._lengthen = getattr(model, "_set_max_new_tokens_and_length", None)
        self._check(options.get("input_features", arguments[0] if arguments else None))
        # Greedy search passes logits, and renormalising comes after every hook.
        self._normalise = self._beam == 1 or self._setting("renormalize_logits", False)
        self._criteria = StoppingCriteriaList(options.get("stopping_criteria") or [])
        if strings := self._setting("stop_strings", None):
            if options.get("tokenizer") is None:
                raise InputError("stop_strings need generate(..., tokenizer=tokenizer)")
            self._criteria.append(StopStringCriteria(options["tokenizer"], strings))
        self._searches: WatchedSearches | None = None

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

    def histories(self, spelling: Spelling, output: Any, first: int = 0) -> list[BeamHistory]:
        """Return a history for each input, after checking them against the call's output."""
        if self._searches is None:
            raise unfollowed("it called no logits processor")
        histories = self._searches.histories(spelling)
        ends = self._searches.settings.end_tokens
        # Without an end token, greedy search fills a finished row with whatever comes next.
        fillers = {*ends, self._setting("pad_token_id", -1), -1} if ends or self._beam > 1 else None
        wanted = self._setting("num_return_sequences", 1)
        each, copies = (1, wanted) if self._is_whisper else (wanted, 1)  # it repeats its inputs
        check_returned(histories, output, each, self._prompts, fillers)
        histories = histories[::copies]
        for number, history in enumerate(histories, first):
            history.id = str(number)
        return histories

    def _check(self, features: Any) -> None:
        for name in _OTHER_SEARCHES:
            if self._setting(name, None):
                raise InputError(f"only plain beam search can be recorded: turn {name} off")
        if self._is_whisper:
            if features is not None and features.shape[-1] > 2 * self._config.max_source_positions:
                raise InputError(f"long-form audio cannot be recorded: {_ONE_WINDOW}")
            # Whisper samples at any temperature above 0, whatever do_sample says.
            if np.any(self._options.get("temperature")):
                raise InputError("only plain beam search can be recorded: set temperature to 0")

    def _max_steps(self, prompt_length: int) -> int:
        """Return where the search is cut."""
        if (steps := self._setting("max_new_tokens", None)) is not None:
            return int(steps)
        length = self._setting("max_length", None)
        if self._lengthen is not None:
            limits = SimpleNamespace(max_length=length or _DEFAULT_STEPS, max_new_tokens=None)
            self._lengthen(self._config, torch.empty(1, prompt_length), limits)
            length = limits.max_length
        elif length is None:
            positions = getattr(self._config, "max_position_embeddings", None)
            length = min(prompt_length + _DEFAULT_STEPS, positions or math.inf)
        elif not prompt_length and (embedded := self._options.get("inputs_embeds")) is not None:
            length -= embedded.shape[1]
        return int(length - prompt_length)

    def _start(self, input_ids: torch.Tensor) -> WatchedSearches:
        rows, self._prompt_length = input_ids.shape
        if rows % self._beam:
            raise unfollowed(f"it has {rows} rows, for a beam of {self._beam}")
        ends = self._setting("eos_token_id", [])
        settings = SearchSettings(
            beam=self._beam,
            discarded=self._beam if self._discarded is None else self._discarded,
            end_tokens=frozenset(torch.as_tensor(ends).flatten().tolist()),
            length_penalty=self._setting("length_penalty", 1.0),
            early_stopping=self._setting("early_stopping", False),
            max_steps=self._max_steps(self._prompt_length),
        )
        self._wanted = self._beam * (1 + len(settings.end_tokens)) + settings.discarded
        self._prompts: list[list[int]] = input_ids[:: self._beam].tolist()
        self._sentences = rows // self._beam
        return WatchedSearches(settings, self._sentences)

    def _see_scores(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """As a logits processor: sees the beam, and each row's next-token scores."""
        if self._searches is None:
            self._searches = self._start(input_ids)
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
