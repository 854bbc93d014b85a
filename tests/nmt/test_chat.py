"""Chat templates, messages, and sampling under a temperature."""

import copy
import json
import warnings
from collections import Counter

import pytest
import torch
from tokenizers import processors

import forestmbr as fm
from tests.nmt import tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*reached max_new_tokens")

# <lang> opens the text, and the last piece ends a turn, though the model's settings do not say so.
TEMPLATE = (
    "<lang>{% for m in messages %}"
    "{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "{{ {'system': 's', 'user': 'a', 'assistant': 'b'}[m.role] }}\n{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}b{{ '\n' }}{% endif %}"
)
PIECES = [*tiny.PIECES[:-2], "\n", "<end>"]
NEWLINE, END = len(PIECES) - 2, len(PIECES) - 1
USER = {"role": "user", "content": "the end"}


@pytest.fixture(scope="module")
def chat():
    tokenizer = tiny.tokenizer(left=True, pieces=PIECES, chat_template=TEMPLATE, bos_token="<lang>")
    tokenizer.add_tokens(["<end>"])
    opening = processors.TemplateProcessing("<lang> $A", special_tokens=[("<lang>", 3)])
    tokenizer.backend_tokenizer.post_processor = opening
    return tiny.load("llama")[0], tokenizer


@pytest.fixture(scope="module")
def folder(chat, tmp_path_factory):
    path = tmp_path_factory.mktemp("chat")
    for part in chat:
        part.save_pretrained(path)
    return path


def prompt_of(chat, source, /, **options):
    seen = []

    def watch(ids, scores):
        seen.append(ids[0].tolist())
        return scores

    fm.nmt.generate(*chat, [source], max_new_tokens=1, logits_processor=[watch], **options)
    return seen[0]


def forcing(chat, tokens, messages):
    start = len(chat[1].apply_chat_template(messages, add_generation_prompt=True)["input_ids"])

    def force(ids, scores):
        wanted = tokens[min(ids.shape[1] - start, len(tokens) - 1)]
        return scores + 50.0 * (torch.arange(scores.shape[1]) == wanted) - 50.0

    return {"logits_processor": [force], "max_new_tokens": 9}


def test_the_prompt_is_the_templates_own(chat):
    system, other = ({"role": "system", "content": text} for text in ("a b", "1"))
    parts = [{"type": "text", "text": "the "}, {"type": "text", "text": "end"}]
    for source, options, messages in [
        ("the end", {"chat": True}, [USER]),
        ("the end", {"system": "a b"}, [system, USER]),
        ("e e", {"chat": True, "prefix": "th", "suffix": "nd"}, [USER]),
        ([other, USER], {"system": "a b"}, [other, USER]),
        ([{"role": "user", "content": parts}], {}, [USER]),
    ]:
        expected = chat[1].apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert prompt_of(chat, source, **options) == expected
        assert (expected.count(3), expected[-1]) == (1, NEWLINE)


def test_a_prompt_templated_by_hand_keeps_its_newline_and_one_opening(chat):
    text = chat[1].apply_chat_template([USER], add_generation_prompt=True, tokenize=False)
    with pytest.warns(fm.InputWarning, match="first line break"):
        assert prompt_of(chat, text) == prompt_of(chat, [USER])
    with warnings.catch_warnings(action="ignore"):
        assert prompt_of(chat, "a b\n") == prompt_of(chat, "a b")


@pytest.mark.parametrize("rule", tiny.RULES)
def test_an_answer_keeps_its_lines_and_ends_with_its_turn(chat, rule):
    forced = forcing(chat, [10, NEWLINE, NEWLINE, 14, END, 10], [USER])
    (found,) = fm.nmt.generate(*chat, [[USER]], rule=rule, **forced)
    assert "a\n\nb" in found.decision.hypotheses
    if rule in ("beam", "sampling"):
        assert found.text == "a\n\nb"


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0.5},
        {"top_k": 3},
        {"temperature": 2.5, "top_p": 0.6, "top_k": 9},
        {"temperature": 1.5, "min_p": 0.3, "repetition_penalty": 1.5},
        {"typical_p": 0.5, "epsilon": 0.2},
        {"epsilon": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_samples_follow_the_distribution_of_transformers(family, options):
    model, tokenizer = tiny.load(family)
    own = {"epsilon_cutoff" if name == "epsilon" else name: options[name] for name in options}
    inputs, settings = tiny.encode(tokenizer, ["a b"]), {"max_new_tokens": 1, "top_k": 0, **own}
    step = model.generate(
        **inputs, do_sample=True, output_scores=True, return_dict_in_generate=True, **settings
    )
    expected = Counter()
    for token, share in enumerate(step.scores[0][0].softmax(0).tolist()):
        expected[tokenizer.decode([token], skip_special_tokens=True).strip()] += share
    options = {"rule": "sampling", "samples": 20_000, "max_new_tokens": 1, **options}
    drawn, found = fm.nmt.translate(model, tokenizer, ["a b"], **options)[0].samples, Counter()
    for text, share in zip(drawn.texts, drawn.probabilities, strict=True):
        found[text] += share
    assert found.keys() <= (+expected).keys()
    assert {text: found[text] for text in expected} == pytest.approx(dict(expected), abs=0.012)


def test_later_steps_are_shaped_too_and_scores_stay_the_models():
    model, tokenizer = tiny.load("llama")
    options = {"max_new_tokens": 6}
    (found,) = fm.nmt.translate(model, tokenizer, ["a b"], rule="sampling", top_k=1, **options)
    (greedy,) = fm.nmt.translate(model, tokenizer, ["a b"], rule="beam", beam=1, **options)
    assert found.samples.texts == (greedy.text,)
    assert found.samples.scores == pytest.approx(greedy.history.candidates().scores, abs=1e-4)


def test_samples_depend_on_the_seed_and_not_on_the_batch(chat):
    def drawn(**options):
        options |= {"rule": "sampling", "temperature": 1.3, "samples": 8, "max_new_tokens": 6}
        found = fm.nmt.generate(*chat, tiny.SOURCES, chat=True, **options)
        return [each.samples.texts for each in found]

    assert drawn() == drawn(batch_size=1) != drawn(seed=1)


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        *(("beam", {name: 0.5}) for name in ("temperature", "top_p", "min_p", "typical_p")),
        ("mbr", {"top_k": 3}),
        ("later-stage", {"eta_cutoff": 0.1}),
        ("later-stage", {"max_time": 9.0}),
        ("consensus", {"max_length": 5}),
        ("consensus", {"num_return_sequences": 3}),
        ("sampling", {"length_penalty": 0.0}),
        ("sampling", {"early_stopping": True}),
        ("sampling", {"do_sample": False}),
        ("sampling", {"guidance_scale": 2.0}),
        ("sampling", {"stop_strings": ["a"]}),
        ("sampling", {"temperature": 0}),
        ("sampling", {"top_p": 1.5}),
        ("sampling", {"min_p": 2}),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(rule, options):
    with pytest.raises(fm.InputError, match=next(iter(options))):
        fm.nmt.translate(*tiny.load("t5"), ["a"], rule=rule, max_new_tokens=3, **options)


def test_a_configuration_is_checked_as_its_keywords_are():
    model, tokenizer = tiny.load("t5")
    configuration = copy.deepcopy(model.generation_config)
    configuration.temperature = 0.5
    with pytest.raises(fm.InputError, match="temperature"):
        fm.nmt.translate(model, tokenizer, ["a"], generation_config=configuration)
    with pytest.raises(fm.InputError, match="temperature"):
        fm.nmt.TransformersModel(model, tokenizer, tiny.encode(tokenizer, ["a"]), temperature=0.5)


def test_a_model_without_a_template_cannot_chat():
    with pytest.raises(fm.InputError, match="no chat template"):
        fm.nmt.generate(*tiny.load("llama"), [[USER]])


def test_saved_samples_decode_to_the_same_choices(cli, folder, tmp_path):
    records = [{"id": "x", "messages": [USER], "topic": 7}, [USER], {"prompt": "the end"}]
    path, saved = tmp_path / "in.jsonl", tmp_path / "samples.jsonl.gz"
    path.write_text("\n".join([*map(json.dumps, records), "", "the end", "a b"]))
    arguments = "generate", path, "--model", folder, "--max-new-tokens", 12, "--temperature", 2
    output = cli(*arguments, "--samples", 9, "--save-samples", saved, "--json").stdout
    found = list(map(json.loads, output.splitlines()))
    assert [each["id"] for each in found] == list("x12345")
    assert (found[0]["topic"], found[0]["source"]) == (7, "the end")
    assert len({found[n]["text"] for n in (0, 1, 2, 4)}) == 1
    again = cli("decode", saved, "--metric", "chrf", "--json").stdout.splitlines()
    for first, second in zip(found, map(json.loads, again), strict=True):
        assert all(first[key] == second[key] for key in ("id", "text", "index", "gain"))
    assert [each.counts.sum() for each in fm.read(saved)] == [9, 9, 9, 1, 9, 9]


def test_sampling_takes_the_options_of_mbr(chat):
    options = {"rule": "sampling", "temperature": 2, "samples": 20, "max_new_tokens": 6}
    for own in {"extract": "[ab]"}, {"metric": "wer", "calls": 50}:
        (found,) = fm.nmt.generate(*chat, [[USER]], **options, **own)
        assert found.decision.gains.tolist() == fm.mbr(found.samples, **own).gains.tolist()


def test_plain_output_has_one_line_an_answer(chat, tmp_path):
    (tmp_path / "in.txt").write_text("the end\n")
    forced = forcing(chat, [10, NEWLINE, 14, END], [USER])
    run = fm.translate_file(*chat, tmp_path / "in.txt", chat=True, rule="beam", **forced)
    with pytest.warns(fm.InputWarning, match="--json keeps them"):
        run.write(tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "a\\nb\n"
    run.write(tmp_path / "out.jsonl", as_json=True)
    assert json.loads((tmp_path / "out.jsonl").read_text())["text"] == "a\nb"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"messages": [{"role": "user"', "bad JSON"),
        ("{", "one whole conversation on each line"),
        ("[{'role': 'user', 'content': 'a'}]", "bad JSON"),
        ('{"question": "a"}', 'the field "messages"'),
        ('{"messages": []}', "a list of messages"),
        ('[{"role": "user", "content": [{"type": "image_url"}]}]', "must be text"),
        ('[{"role": "assistant", "content": "a"}]', "nothing to answer"),
        ('[{"role": "tool", "content": "a"}]', "template refuses these messages: no tools"),
        ('{"prompt": "a", "tools": [{}]}', "has tools"),
        ('{"prompt": "a", "id": [1]}', "'id' must be"),
    ],
)
def test_a_bad_conversation_is_named_or_skipped(cli, folder, line, message):
    arguments = "generate", "-", "--model", folder, "--chat", "--max-new-tokens", 2
    result = cli(*arguments, stdin=f"a\n{line}\n")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "standard input, line 2: " in result.stderr
    assert message in result.stderr
    assert cli(*arguments, "--skip-bad", stdin=f"a\n{line}\nb").stdout.count("\n") == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "give --chat"), (("--rule", "beam", "--save-samples", "s.jsonl"), "draws no samples")],
)
def test_flags_that_do_not_fit_are_refused(cli, folder, flags, message):
    assert (
        message in cli("generate", "-", "--model", folder, *flags, stdin=json.dumps([USER])).stderr
    )
