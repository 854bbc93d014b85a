"""COMET's networks, read from its checkpoints (Rei et al. 2020 and 2022).

The package unbabel-comet needs numpy 1 and transformers 4, so it cannot be installed beside this
one. Only tensors and plain values are read from a checkpoint, and none of its code is run.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
import yaml
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from forestmbr.core.errors import InputError, check_choice
from forestmbr.metrics.neural.encoders import (
    Encoder,
    Encoding,
    in_passes,
    load_tokenizer,
    load_weights,
    token_ids,
)
from forestmbr.metrics.pairwise import Placement

WITH_REFERENCE, WITHOUT_REFERENCE = "regression_metric", "referenceless_regression_metric"
JOINT = "unified_metric"
"""Reads a hypothesis and its source as one text, as CometKiwi does."""

_ENCODERS = {
    "XLM-RoBERTa": ("XLMRobertaModel", None),
    "XLM-RoBERTa-XL": ("XLMRobertaXLModel", None),
    "MiniLM": ("BertModel", "FacebookAI/xlm-roberta-base"),
}
"""Each one's class, and its tokeniser if that is not the pretrained model's."""
_ACTIVATIONS = {"Tanh": nn.Tanh, "Sigmoid": nn.Sigmoid, "None": nn.Identity}
_DEFAULTS = {
    "encoder_model": "XLM-RoBERTa",
    "pool": "avg",
    "layer": "mix",
    "sent_layer": "mix",
    "layer_norm": True,
    "activations": "Tanh",
    "final_activation": None,
    "input_segments": ("mt", "src", "ref"),
}


class CometModel(Encoder):
    """Encodes a text as one vector or, if it is `JOINT`, a hypothesis with its source."""

    def __init__(self, name: str) -> None:
        self.kind, settings, weights = _read(name)
        joint = self.kind == JOINT
        if joint and "src" not in settings["input_segments"]:
            raise InputError("it reads a hypothesis and a reference as one text")
        check_choice("its encoder", settings["encoder_model"], _ENCODERS)
        architecture, tokenizer = _ENCODERS[settings["encoder_model"]]
        self._tokenizer = load_tokenizer(tokenizer or settings["pretrained_model"])
        kind = getattr(transformers, architecture)
        config = kind.config_class.from_pretrained(settings["pretrained_model"])
        own = _part(weights, "encoder.model.")
        self._encoder = load_weights(
            kind, None, config=config, state_dict=own, add_pooling_layer=False
        )
        self._positions = config.max_position_embeddings - 2
        self._pool = "cls" if joint else settings["pool"]
        check_choice("its pooling", self._pool, ("avg", "cls", "max"))

        layer = settings["sent_layer" if joint else "layer"]
        self._normalize = layer == "mix" and settings["layer_norm"]
        self._shares = {layer: 1.0}
        if layer == "mix":
            sparse = settings.get("layer_transformation", joint and "sparsemax") == "sparsemax"
            self._shares = _mixture(_part(weights, "layerwise_attention."), sparse=sparse)
        self.estimator = _estimator(_part(weights, "estimator.ff."), settings)
        super().__init__(nn.ModuleList([self._encoder, self.estimator]))

    def encode(self, inputs: Sequence[Any], placement: Placement) -> list[Encoding]:
        tokenizer, limit = self._tokenizer, self._positions - 2
        pad = tokenizer.pad_token_id
        if self.kind == JOINT:
            own, sources = (
                token_ids(tokenizer, side, limit)[0] for side in zip(*inputs, strict=True)
            )
            whole = [
                [id for id in (*text, tokenizer.sep_token_id, *source[1:]) if id != pad]
                for text, source in zip(own, sources, strict=True)
            ]
            rows = [row[: self._positions] for row in whole]
            cut = [len(row) > self._positions for row in whole]
        else:
            rows, cut = token_ids(tokenizer, inputs, limit)
        return list(map(Encoding, in_passes(rows, pad, self._forward, placement), cut))

    def _forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        layers = self._encoder(ids, mask.long(), output_hidden_states=True).hidden_states
        mixed: Any = sum(
            share * (_normalized(layers[number], mask) if self._normalize else layers[number])
            for number, share in self._shares.items()
        )
        padding = (ids == self._tokenizer.pad_token_id)[..., None]
        pooled: Tensor = mixed[:, 0]
        if self._pool == "avg":
            pooled = mixed.masked_fill(padding, 0.0).sum(1) / mask.sum(1, keepdim=True)
        elif self._pool == "max":
            pooled = mixed.masked_fill(padding, -torch.inf).amax(1)
        return pooled


def _read(name: str) -> tuple[str, dict[str, Any], dict[str, Tensor]]:
    """Return the kind, settings and weights in a checkpoint, its folder or its repository."""
    path, files = Path(name), ("hparams.yaml", "checkpoints/model.ckpt")
    if path.is_file():
        description, checkpoint = path.absolute().parents[1] / files[0], path
    elif path.is_dir():
        description, checkpoint = (path / file for file in files)
    else:
        description, checkpoint = (Path(hf_hub_download(name, file)) for file in files)
    described = yaml.safe_load(description.read_text("utf-8"))
    kind = described.get("class_identifier")
    check_choice("its class_identifier", kind, (WITH_REFERENCE, WITHOUT_REFERENCE, JOINT))
    try:
        stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except Exception as error:  # its own message advises loading the file unsafely
        if isinstance(error, OSError | MemoryError):
            raise
        raise InputError("the checkpoint is damaged, or holds more than tensors") from None
    settings = _DEFAULTS | stored["hyper_parameters"]
    # CometKiwi's checkpoints say sparsemax, but were trained with softmax.
    if described.get("layer_transformation") == "sparsemax_patch":
        settings["layer_transformation"] = "softmax"
    return kind, settings, stored["state_dict"]


def _part(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def _mixture(weights: dict[str, Tensor], *, sparse: bool) -> dict[int, float]:
    """Return what each layer counts for."""
    scalars = _part(weights, "scalar_parameters.")
    scores = torch.cat([scalars[str(number)] for number in range(len(scalars))]).float()
    shares = scores.softmax(0)
    if sparse:  # sparsemax: the closest distribution
        sums = scores.sort(descending=True).values.cumsum(0)
        shares = (scores - ((sums - 1) / torch.arange(1, len(sums) + 1)).max()).clamp(min=0)
    return dict(enumerate((weights["gamma"] * shares).tolist()))


def _normalized(states: Tensor, mask: Tensor) -> Tensor:
    """Give each text's states, taken together, the mean 0 and the variance 1."""
    shares = (mask / mask.sum(1, keepdim=True))[..., None] / states.shape[2]
    centred = states - (states * shares).sum((1, 2), keepdim=True)
    return centred / ((centred.square() * shares).sum((1, 2), keepdim=True) + 1e-12).sqrt()


def _estimator(weights: dict[str, Tensor], settings: dict[str, Any]) -> nn.Sequential:
    numbers = sorted({int(key.partition(".")[0]) for key in weights})
    layers: list[nn.Module] = []
    for number in numbers:
        height, width = weights[f"{number}.weight"].shape
        linear = nn.Linear(width, height, device="meta")
        linear.load_state_dict(_part(weights, f"{number}."), assign=True)
        name = str(settings["final_activation" if number == numbers[-1] else "activations"]).title()
        check_choice("its activation", name, _ACTIVATIONS)
        layers += [linear.float(), _ACTIVATIONS[name]()]
    return nn.Sequential(*layers)
