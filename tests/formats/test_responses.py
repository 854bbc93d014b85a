"""What OpenAI's API and vLLM return. OpenAI's own classes vouch for the shapes of its responses."""

import dataclasses
import json
import types

import pyarrow as pa
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

import forestmbr as fm
from tests.formats.examples import saved

pytestmark = pytest.mark.filterwarnings("ignore::forestmbr.InputWarning")
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
HEAD = {"id": "chatcmpl-1", "created": 0, "model": "m"}


def choice(content, reason="stop", **message):
    tokens = [{"token": "t", "logprob": logprob, "top_logprobs": []} for logprob in (-1.0, -0.5)]
    message = {"role": "assistant", "content": content, **message}
    return {"finish_reason": reason, "message": message, "logprobs": {"content": tokens}}


def chat(*choices):
    choices = [each | {"index": index} for index, each in enumerate(choices)]
    return ChatCompletion.model_validate(HEAD | {"object": "chat.completion", "choices": choices})


def result(id, response):
    body = {"status_code": 200, "request_id": "r", "body": response.model_dump()}
    return {"id": f"batch_req_{id}", "custom_id": id, "response": body, "error": None}


def request(id, text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    return {"custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def lines(folder, records, name="in.jsonl"):
    return saved(folder, "".join(json.dumps(record) + "\n" for record in records), name)


MIXED = chat(
    choice(None, refusal="I cannot"),
    choice("it is", "length"),
    choice("Let me look", "tool_calls", tool_calls=[CALL]),
    choice("it is not", "content_filter"),
    choice("a dog"),
    choice("it is four"),
    choice("it is four"),
)
KEPT = "a dog", "it is four", "it is four"
DROPPED = {"refused": 2, "cut off": 1, "tool call": 1}
EXPIRED = {"id": "x", "custom_id": "b", "response": None, "error": {"code": "batch_expired"}}
LIMITED = {"custom_id": "c", "response": {"status_code": 429, "body": {"error": {}}}, "error": None}
OF_VLLM = {"custom_id": "d", "response": {"status_code": 400, "body": None}, "error": "no model"}
BATCH = [EXPIRED, result("a", MIXED), LIMITED, OF_VLLM]


def test_a_completion_in_any_form(tmp_path):
    record = MIXED.model_dump()
    pretty = saved(tmp_path, MIXED.to_json(), "one.json")
    for source in MIXED, [MIXED], record, pretty, lines(tmp_path, [record]):
        with pytest.warns(fm.InputWarning, match="samples: 1 cut off, 2 refused, 1 tool call;"):
            (item,) = fm.read(source)
        assert (item.id, item.texts, item.scores.tolist()) == ("chatcmpl-1", KEPT, [-1.5] * 3)
    assert next(iter(fm.decode([MIXED]))).index == 5


def test_votes_and_spans_count_the_dropped_samples_too():
    (vote,) = fm.decode([MIXED], extract=r"\w+$")
    assert (vote.index, vote.answers[3:6]) == (5, [None, "dog", "four"])
    (fused,) = fm.decode([MIXED], rule="fuse")
    assert (fused.index, fused.spans) == (5, (("it is four", 5),))


@pytest.mark.parametrize("name", ["reply", "reply.choices", "reply.choices[].message.content"])
def test_a_completion_inside_a_record(name):
    records = [{"id": "q", "reply": MIXED, "reward": [*range(7)]}] * 2
    (item,) = fm.read(records, field_names={"samples": name})
    assert (item.texts, item.fields["reward"]) == (KEPT * 2, [4, 5, 6] * 2)


def test_a_batch_keeps_every_place(cli, tmp_path):
    done = cli("decode", lines(tmp_path, BATCH), "--json", "--nbest", 2, "--jobs", 2)
    records = list(map(json.loads, done.stdout.splitlines()))
    assert [(r["id"], r["text"], r["dropped"]) for r in records] == [
        ("b", "", {"failed": 1}),
        ("a", "it is four", DROPPED),
        ("c", "", {"failed": 1}),
        ("d", "", {"failed": 1}),
    ]
    assert [entry["index"] for entry in records[1]["nbest"]] == [5, 4]
    assert "1 cut off, 3 failed, 2 refused, 1 tool call" in done.stderr
    table = pa.Table.from_pylist([EXPIRED, result("a", MIXED)])
    assert [item.texts for item in fm.read(table)] == [(), KEPT]
    path = {"samples": "response.body.choices.message.content"}
    assert [item.texts for item in fm.read(BATCH, field_names=path)] == [(), KEPT, (), ()]


def test_cut_off_answers_can_be_kept(cli, tmp_path):
    done = cli("decode", lines(tmp_path, BATCH[1:2]), "--json", "--nbest", 9, "--keep-cut-off")
    record = json.loads(done.stdout)
    assert (record["cut_off"], {entry["index"] for entry in record["nbest"]}) == (1, {1, 4, 5})
    assert "kept, although they are cut off: 1" in done.stderr


def test_requests_give_the_order_and_the_prompts(cli, tmp_path):
    asked = [request(id, f"ask {id}") for id in ("lost", "a", "b")]
    requests = "--requests", lines(tmp_path, asked, "requests.jsonl")
    files = lines(tmp_path, BATCH[:1], "errors.jsonl"), lines(tmp_path, BATCH[1:2])
    assert cli("decode", *files, *requests, "--ids").stdout == "lost \na it is four\nb \n"
    pair = json.loads(cli("decode", *files, *requests, "--pairs").stdout)
    assert pair["prompt"] == [{"role": "user", "content": "ask a"}]
    assert pair["rejected"] == [{"role": "assistant", "content": "a dog"}]
    assert "--requests FILE" in cli("decode", *files, "--pairs").stderr
    assert "give its results" in cli("decode", requests[1]).stderr
    assert (
        "both an input and an output" in cli("decode", *files, *requests, "-o", requests[1]).stderr
    )
    assert "line 3: " in cli("decode", lines(tmp_path, BATCH), *requests).stderr


def test_requests_for_one_prompt_can_form_a_sentence(tmp_path):
    requests = lines(tmp_path, [request(id, text) for id, text in ("1x", "2y", "3x")])
    results = [result(id, chat(choice(id))) for id in "321"]
    found = fm.read(results, requests=requests, field_names={"id": "prompt"})
    assert [item.texts for item in found] == [("1", "3"), ("2",)]


def test_plain_completions():
    choices = [
        {"index": 0, "text": " a", "finish_reason": "stop", "logprobs": {"token_logprobs": [-2]}},
        {"index": 1, "text": " b", "finish_reason": "length"},
    ]
    done = Completion.model_validate(HEAD | {"object": "text_completion", "choices": choices})
    (item,) = fm.read(done)
    assert (item.texts, item.scores.tolist()) == ((" a",), [-2])


def test_the_responses_api():
    def response(part, status="completed"):
        said = {"id": "m", "type": "message", "role": "assistant", "status": status}
        output = [{"id": "r", "type": "reasoning", "summary": []}, said | {"content": [part]}]
        head = {"id": "resp", "object": "response", "created_at": 0, "model": "m", "status": status}
        tools = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return Response.model_validate(head | tools | {"output": output})

    text = {"type": "output_text", "text": "four", "annotations": []}
    refusal = {"type": "refusal", "refusal": "no"}
    responses = [response(text), response(text, "incomplete"), response(refusal)]
    for source in responses, [result(str(n), each) for n, each in enumerate(responses)]:
        assert [item.texts for item in fm.read(source)] == [("four",), (), ()]


@dataclasses.dataclass
class CompletionOutput:
    """The fields of vLLM's class, in vllm/outputs.py."""

    index: int
    text: str
    token_ids: tuple
    cumulative_logprob: float | None
    logprobs: list | None
    finish_reason: str | None
    stop_reason: int | str | None = None


@pytest.mark.parametrize("logprob", [-3.0, None])
def test_vllm_objects_and_their_dumps(logprob, tmp_path):
    tokens = logprob and [{7: types.SimpleNamespace(logprob=logprob, rank=1)}]
    outputs = [
        CompletionOutput(index, text, (7,), logprob, tokens, reason)
        for index, (text, reason) in enumerate([("a", "abort"), ("b", "stop"), ("c", "length")])
    ]
    # Each run of vLLM counts its requests from 0.
    runs = [types.SimpleNamespace(request_id="0", prompt=p, outputs=outputs) for p in "xy"]
    dumped = lines(tmp_path, json.loads(json.dumps(runs, default=vars)))
    for source in runs, dumped:
        first, second = fm.read(source)
        assert (first.id, first.texts, second.fields["prompt"]) == ("0", ("b",), ["y"])
        assert (first.scores is None) if logprob is None else first.scores.tolist() == [logprob]


def test_a_question_with_choices_is_no_response():
    with pytest.raises(fm.InputError, match="no field 'samples'"):
        list(fm.read([{"question": "q", "choices": ["a", "b"]}]))
