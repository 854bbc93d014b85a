"""A transformers model with one batch of inputs, which it encodes once."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import torch
from transformers import GenerationMixin

from forestmbr.core.errors import InputError
from forestmbr.nmt.step_model import Prefix

Request: TypeAlias = tuple[int, Prefix]
"""An input's position, and a prefix of its output."""

ONE_ROW: dict[str, Any] = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "length_penalty": 1.0,
    "early_stopping": False,
}
RAW_LOGITS: dict[str, Any] = ONE_ROW | {
    "do_sample": False,
    "max_length": None,
    "min_length": 0,
    "min_new_tokens": None,
    "pad_token_id": 0,
    "cache_implementation": None,
    "return_dict_in_generate": True,
    "output_logits": True,
}
"""Options under which ``generate`` tells each step's logits, whatever the model's defaults."""


class ModelInputs:
    """Token ids or, for audio, the encoder's outputs with the decoder's prompts."""

    def __init__(self, model: Any, inputs: Mapping[str, torch.Tensor]) -> None:
        self.model, self._is_text = model, "input_ids" in inputs
        if self._is_text:
            ids = inputs["input_ids"]
            mask = inputs.get("attention_mask", torch.ones_like(ids))
            given = {"input_ids": ids, "attention_mask": mask}
        elif "encoder_outputs" in inputs and "decoder_input_ids" in inputs:
            given = {"decoder_input_ids": inputs["decoder_input_ids"]}
        else:
            raise InputError("resuming needs input_ids, or encoder_outputs and decoder_input_ids")
        self.tensors = {name: tensor.to(model.device) for name, tensor in given.items()}
        self._size = len(next(iter(given.values())))
        self.encoded: Any = None
        self.lengths: list[int] | None = None
        """Of a decoder-only model's prompts, without their padding."""
        if not self._is_text:
            self.encoded = inputs["encoder_outputs"]
        elif model.config.is_encoder_decoder:
            with torch.no_grad():
                self.encoded = model.get_encoder()(**self.tensors, return_dict=True)
        elif mask[:, -1].all():
            self.lengths = mask.sum(1).tolist()
        else:
            raise InputError('a decoder-only model needs a prompt, and padding_side="left"')
        accepted = inspect.signature(model.forward).parameters
        self.cache_keyword = "cache" if "cache" in accepted else "past_key_values"
        self.takes_positions = self.encoded is None and "position_ids" in accepted

    def __len__(self) -> int:
        return self._size

    def of(self, rows: slice | torch.Tensor) -> dict[str, Any]:
        """Return the arguments of ``generate`` for some of the inputs."""
        arguments: dict[str, Any] = {name: each[rows] for name, each in self.tensors.items()}
        if self.encoded is not None:
            arguments["encoder_outputs"] = self._with_states(self.encoded.last_hidden_state[rows])
        return arguments

    def alone(self, sentence: int) -> dict[str, Any]:
        """Likewise for one input, without the padding before it."""
        arguments = self.of(slice(sentence, sentence + 1))
        if self.lengths is None:
            return arguments
        return {name: tensor[:, -self.lengths[sentence] :] for name, tensor in arguments.items()}

    def unpadded(self, prompts: Sequence[list[int]]) -> list[list[int]]:
        if self.lengths is None:
            return list(prompts)
        return [prompt[-length:] for prompt, length in zip(prompts, self.lengths, strict=True)]

    def generate(self, **arguments: Any) -> Any:
        if self._is_text:
            return self.model.generate(**arguments)
        # Whisper's own generate() makes the prompt, which is given here, and takes no other loop.
        return GenerationMixin.generate(self.model, **arguments)

    def miniature(self, prompts: Sequence[list[int]]) -> Self:
        """Return as many inputs as prompts, which cost next to nothing to run.

        An encoder-decoder model gets no prompts, but the first few states of its first input.
        """
        small = copy.copy(self)
        small._size, device = len(prompts), self.model.device
        if self.encoded is None:
            small.lengths = list(map(len, prompts))
            width = max(small.lengths)
            ids = [prompt[:1] * (width - len(prompt)) + prompt for prompt in prompts]
            mask = [[0] * (width - length) + [1] * length for length in small.lengths]
            both = torch.tensor([ids, mask], device=device)
            small.tensors = {"input_ids": both[0], "attention_mask": both[1]}
        else:
            rows = torch.zeros(len(prompts), dtype=torch.long, device=device)
            small.tensors = {name: each[:, :4][rows] for name, each in self.tensors.items()}
            if self._is_text:
                small.tensors["attention_mask"].fill_(1)
            small.encoded = self._with_states(self.encoded.last_hidden_state[:, :4][rows])
        return small

    def _with_states(self, states: torch.Tensor) -> Any:
        """Keep the encoder's own class, as a model may read its other fields."""
        return type(self.encoded)(last_hidden_state=states)
