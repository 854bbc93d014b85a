"""From source sentences to a model's inputs."""

from collections.abc import Sequence
from typing import Any

import torch

from forestmbr.core.errors import InputError, check_count
from forestmbr.nmt.defaults import MAX_NEW_TOKENS


def output_limit(model: Any, wanted: int | None) -> int:
    """How many tokens a translation may have."""
    positions = _positions(model)
    if wanted is None:
        share = positions - 1 if model.config.is_encoder_decoder else positions // 2
        return min(MAX_NEW_TOKENS, share)
    check_count("max_new_tokens", wanted)
    if wanted >= positions:
        raise InputError(f"max_new_tokens must be below this model's {positions:,} positions")
    return wanted


def tokenized(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    source_lang: str | None,
    output: int,
    *,
    first: int = 0,
    templated: bool = False,
) -> list[list[int]]:
    """Each prompt's tokens. One that the model has no room for is an error.

    A template writes its own special tokens, so none are added to it.
    """

    def opened(prompt: str) -> bool:
        start = None if model.config.is_encoder_decoder else tokenizer.bos_token
        return bool(start and prompt.startswith(start))

    if source_lang is not None:
        language_token(tokenizer, source_lang)
        original, tokenizer.src_lang = tokenizer.src_lang, source_lang
    try:
        encoded = [
            tokenizer(
                prompt, verbose=False, add_special_tokens=not (templated or opened(prompt))
            ).input_ids
            for prompt in prompts
        ]
    finally:
        if source_lang is not None:
            tokenizer.src_lang = original
    room, remedy = min(_positions(model), tokenizer.model_max_length), "split it into sentences"
    remedy = "shorten it" if templated else remedy
    if not model.config.is_encoder_decoder:
        room, remedy = room - output, f"{remedy}, or lower max_new_tokens from {output}"
    for line, tokens in enumerate(encoded, first + 1):
        if len(tokens) > room:
            raise InputError(
                f"line {line}: the input has {len(tokens):,} tokens, but the model takes {room:,}; "
                + remedy
            )
    return encoded


def language_options(model: Any, tokenizer: Any, target_lang: str | None) -> dict[str, int]:
    """Return the generation options that set the target language.

    A multilingual model such as NLLB is told it by a forced first token.
    """
    if target_lang is not None:
        return {"forced_bos_token_id": language_token(tokenizer, target_lang)}
    if hasattr(tokenizer, "src_lang") and model.generation_config.forced_bos_token_id is None:
        raise InputError("this model is multilingual: give --source-lang and --target-lang")
    return {}


def language_token(tokenizer: Any, language: str) -> int:
    if not hasattr(tokenizer, "src_lang"):
        raise InputError("this model has no language codes; name the languages in --prefix")
    token = getattr(tokenizer, "lang_code_to_id", {}).get(language)
    token = tokenizer.get_added_vocab().get(language) if token is None else token
    if token is None:
        raise InputError(f"the model has no language {language!r}; NLLB's look like deu_Latn")
    return int(token)


def padded(model: Any, tokenizer: Any, rows: Sequence[list[int]]) -> dict[str, torch.Tensor]:
    """Pad the rows into input ids and an attention mask.

    A decoder-only model is padded on the left, and needs no padding token of its own.
    """
    side = "right" if model.config.is_encoder_decoder else "left"
    ids = [torch.tensor(row) for row in rows]
    pad = torch.nn.utils.rnn.pad_sequence
    return {
        "input_ids": pad(ids, True, padding_token(tokenizer), side),
        "attention_mask": pad([torch.ones_like(row) for row in ids], True, 0, side),
    }


def padding_token(tokenizer: Any) -> int:
    tokens = tokenizer.pad_token_id, tokenizer.eos_token_id, 0
    return next(token for token in tokens if token is not None)


def _positions(model: Any) -> int:
    return getattr(model.config, "max_position_embeddings", None) or 2**31
