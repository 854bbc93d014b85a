"""A chat model's template: the prompt that it makes, and the tokens that end its turn."""

from collections.abc import Sequence
from typing import Any

import torch

from forestmbr.core.errors import InputError
from forestmbr.formats.records.conversations import Message

_PROBE = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "zyxqvwk"}]


def templated(tokenizer: Any, messages: Sequence[Message], *, to_answer: bool = True) -> str:
    """Spell a conversation, special tokens included."""
    if not tokenizer.chat_template:
        raise InputError("this model has no chat template; make a prompt of --prefix and --suffix")
    try:
        text: str = tokenizer.apply_chat_template(
            list(messages), tokenize=False, add_generation_prompt=to_answer
        )
    except Exception as error:  # a template is a program, and refuses in its own way
        reason = str(error).partition("\n")[0]
        raise InputError(f"the model's chat template refuses these messages: {reason}") from None
    return text


def turn_ends(model: Any, tokenizer: Any) -> list[int]:
    """Return the tokens that end an answer.

    Many checkpoints name only the end of a document, so the template is asked too.
    """
    after = templated(tokenizer, _PROBE, to_answer=False).partition(_PROBE[-1]["content"])[2]
    added = tokenizer.get_added_vocab()
    ends = [
        token for mark, token in added.items() if mark.strip() and after.strip().startswith(mark)
    ]
    for named in model.generation_config.eos_token_id, tokenizer.eos_token_id:
        ends += torch.as_tensor([] if named is None else named).view(-1).tolist()
    return list(dict.fromkeys(ends))


def has_marks(tokenizer: Any, prompt: str) -> bool:
    """Return whether a prompt holds special tokens, as one that was templated by hand does."""
    added = tokenizer.added_tokens_decoder.values()
    return any(token.special and token.content in prompt for token in added)
