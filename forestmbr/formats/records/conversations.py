"""Conversations for a chat model: lists of messages, alone or in JSON Lines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from forestmbr.core.errors import InputError
from forestmbr.formats.scan.json_values import parse_json

Message: TypeAlias = Mapping[str, Any]

# A lone bracket opens indented JSON, whose lines must not be taken for prompts.
_RECORD = re.compile(r"""\s*(\[\s*)?\{\s*["'}]|\s*[\[{]\s*$""")
_SHAPE = 'a conversation is a list of messages such as {"role": "user", "content": "Hello"}'


@dataclass(frozen=True)
class Conversation:
    """Messages that await an answer, with the id and the fields of the record that held them."""

    messages: Sequence[Message]
    id: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The last message, which metrics get as the source."""
        return str(self.messages[-1]["content"])


Prompt: TypeAlias = str | Conversation


def text_of(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else prompt.text


def conversation(given: Any) -> Conversation:
    """Check a user's text, a list of messages, or a record with either as messages or prompt."""
    record = given if isinstance(given, Mapping) else {}
    messages = record.get("messages", record.get("prompt")) if record is given else given
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError(_SHAPE + ', in the field "messages" or "prompt"' * (record is given))
    messages = list(map(_message, messages))
    if messages[-1]["role"] == "assistant":
        raise InputError("the last message is the assistant's, so there is nothing to answer")
    if record.get("tools"):
        raise InputError("the record has tools, but only answers in text can be compared")
    if not isinstance(id := record.get("id"), str | int | None):
        raise InputError("'id' must be a string or a whole number")
    return Conversation(messages, None if id is None else str(id), record)


def read_prompt(line: str, place: str, *, chat: bool) -> Prompt:
    """Return a line, or for a chat model the conversation in it if it opens as JSON does."""
    if not chat and has_messages(line):
        raise InputError(f"{place}: this line holds messages, so give --chat")
    if not chat or not _RECORD.match(line):
        return line
    if line.strip() in ("[", "{"):
        raise InputError(f"{place}: expected one whole conversation on each line")
    record = parse_json(line, place)
    try:
        return conversation(record)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def has_messages(line: str) -> bool:
    return bool(_RECORD.match(line)) and '"role"' in line and '"content"' in line


def _message(message: Any) -> Message:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise InputError(_SHAPE)
    content = message.get("content")
    if isinstance(content, list):  # OpenAI's parts, which many templates would print as a list
        texts: list[Any] = [isinstance(part, Mapping) and part.get("text") for part in content]
        content = "".join(texts) if all(isinstance(text, str) for text in texts) else None
    if not isinstance(content, str):
        raise InputError(f"the content of a message by {message['role']!r} must be text")
    return {**message, "content": content}
