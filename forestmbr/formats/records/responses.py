"""The answers in what OpenAI's API and vLLM return, and in chat messages.

A key that is null counts as absent, since Arrow gives every record the keys of all the others.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from forestmbr.formats.scan.json_values import is_list_of

CUT_OFF, FAILED = "cut off", "failed"
HOLDERS = "response", "body", "choices", "outputs", "output"
"""The keys that lead from a batch's line or a response to its answers."""

_FLAWS = {  # by the reason that generation ended
    "length": CUT_OFF,
    "incomplete": CUT_OFF,
    "content_filter": "refused",
    "tool_calls": "tool call",
    "function_call": "tool call",
    "abort": FAILED,
    "cancelled": FAILED,
    "error": FAILED,
    "failed": FAILED,
}


class Sample(NamedTuple):
    text: str | None
    logprob: float | None = None
    flaw: str | None = None
    """Why it is no whole answer."""


def in_response(record: Mapping[str, Any]) -> list[Sample] | None:
    """Return the answers of a batch's line or a response, or None if the record is neither."""
    if has_failed(record):
        return [Sample(None, flaw=FAILED)]
    if record.get("object") == "response" and is_list_of(record.get("output"), dict):
        return [_of_items(record)]
    for key in HOLDERS:
        inner = record.get(key)
        if isinstance(inner, dict):
            found = in_response(inner)
        else:
            found = answers(inner) if key in ("choices", "outputs") else None
        if found is not None:
            return found
    return None


def has_failed(record: Mapping[str, Any]) -> bool:
    """Return whether a record reports a failed request.

    A batch gives a request's ``error``, or the server's status and the error in a body.
    """
    error, response = record.get("error"), record.get("response")
    if isinstance(response, dict) and has_failed(response):
        return True
    reported = isinstance(error, dict) or (error and "custom_id" in record)
    refused = "body" in record and record.get("status_code") not in (None, 200)
    return bool(reported or refused or record.get("object") == "error")


def answers(value: Any) -> list[Sample] | None:
    """Return the answers in a response, a choice, a conversation or a list of such, or None."""
    if is_conversation(value):
        return [_of_choice({"message": value[-1]})]
    if isinstance(value, list):
        parts = list(map(answers, value))
        return None if None in parts else [sample for part in parts for sample in part or ()]
    if not isinstance(value, dict):
        return None
    if (found := in_response(value)) is not None:
        return found
    if isinstance(value.get("message"), dict) or isinstance(value.get("text"), str):
        return [_of_choice(value)]
    return answers([value]) if "role" in value else None


def is_conversation(value: Any) -> bool:
    return bool(value) and is_list_of(value, dict) and all("role" in turn for turn in value)


def text_of(message: Mapping[str, Any]) -> str:
    """Return a message's text, which may come in parts."""
    content = message.get("content")
    parts = [part.get("text") for part in _objects(content)] or [content]
    return "".join(part for part in parts if isinstance(part, str))


def prompt_of(request: Mapping[str, Any]) -> Any:
    """Return the text or the messages in the body of a request."""
    prompt = request.get("messages") or request.get("prompt") or request.get("input")
    if not request.get("instructions"):
        return prompt
    turns = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
    return [{"role": "system", "content": request["instructions"]}, *turns]


def _of_choice(choice: Mapping[str, Any]) -> Sample:
    message = choice.get("message")
    message = message if isinstance(message, dict) else {"content": choice["text"]}
    text, flaw = text_of(message), _FLAWS.get(str(choice.get("finish_reason")))
    if message.get("refusal"):
        flaw = "refused"
    elif message.get("tool_calls") or message.get("function_call"):
        flaw = "tool call"
    return Sample(text or None, _logprob(choice), flaw or (None if text else "empty"))


def _of_items(response: Mapping[str, Any]) -> Sample:
    """Return the one answer that the Responses API gives as reasoning, calls and messages."""
    items, details = response["output"], response.get("incomplete_details")
    said = [i for i in items if i.get("type") == "message" and i.get("phase") != "commentary"]
    parts = [part for item in said for part in _objects(item.get("content"))]
    calls = [i for i in items if i.get("type") in ("function_call", "custom_tool_call")]
    refused = any(part.get("refusal") for part in parts) or (
        isinstance(details, dict) and details.get("reason") == "content_filter"
    )
    tokens = [token for part in parts for token in _objects(part.get("logprobs"))]
    return _of_choice(
        {
            "message": {"content": parts, "refusal": refused, "tool_calls": calls},
            "finish_reason": response.get("status"),
            "logprobs": {"content": tokens},
        }
    )


def _logprob(choice: Mapping[str, Any]) -> float | None:
    terms, tokens = [choice.get("cumulative_logprob")], choice.get("logprobs")
    if isinstance(tokens, dict):
        chat = [token.get("logprob") for token in _objects(tokens.get("content"))]
        terms = chat or tokens.get("token_logprobs") or terms
    return sum(terms) if is_list_of(terms, int, float) else None  # type: ignore[arg-type]


def _objects(value: Any) -> list[dict[str, Any]]:
    return value if is_list_of(value, dict) else []
