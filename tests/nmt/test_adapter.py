import pytest
import torch
import transformers as hf

from forestmbr import InputError
from forestmbr.nmt.adapter import TransformersModel
from forestmbr.nmt.sampling import Drawn
from forestmbr.nmt.topk import best_entries
from forestmbr.nmt.warping import warped_draw
from tests.nmt import tiny

PREFIXES = [(2, (8, 9, 5, 4, 13, 14)), (0, ()), (1, (10,)), (0, (10, 11, 6)), (1, (10,))]


def adapted(family, **options):
    model, tokenizer = tiny.load(family)
    inputs = tiny.encode(tokenizer, tiny.SOURCES)
    return TransformersModel(model, tokenizer, inputs, num_beams=3, max_new_tokens=9, **options)


def uncached(family, sentence, prefix):
    model, tokenizer = tiny.load(family)
    return tiny.forced_log_probs(model, tokenizer.encode(tiny.SOURCES[sentence]), prefix)[-1]


def assert_best(continuations, log_probs):
    best = log_probs.topk(len(continuations))
    assert [token for token, _ in continuations] == best.indices.tolist()
    assert [score for _, score in continuations] == pytest.approx(best.values.tolist(), abs=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("searched", [False, True])
def test_resumed_prefixes_equal_uncached_runs(family, searched):
    model, prefixes = adapted(family), list(PREFIXES)
    for sentence, history in enumerate(model.search() if searched else ()):
        prefixes += [(sentence, history.prefix(h)) for h in history.is_dead_end.nonzero()[0][::3]]
    for request, row in zip(prefixes, model.continuations(prefixes, 4), strict=True):
        assert len(row) == 4
        assert_best(row, uncached(family, *request))


@pytest.mark.parametrize("family", ["marian", "gpt2"])
def test_resuming_applies_the_logits_processors(family):
    model = adapted(family, no_repeat_ngram_size=2, suppress_tokens=[5])
    prefix = (13, 14, 13)
    expected = uncached(family, 2, prefix)
    tokenizer = tiny.load(family)[1]
    prompt = tokenizer.encode(tiny.SOURCES[2]) if family == "gpt2" else [0]
    expected = hf.NoRepeatNGramLogitsProcessor(2)(
        torch.tensor([[*prompt, *prefix]]), expected[None]
    )
    expected[0, 5] = -torch.inf
    assert expected[0, 14] == -torch.inf
    row = model.continuations([(2, prefix)], len(tiny.PIECES))[0]
    assert_best([pair for pair in row if pair[1] > -torch.inf], expected[0])


@pytest.mark.parametrize("family", ["marian", "gpt2"])
@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.4, "min_new_tokens": 3},
        {"encoder_no_repeat_ngram_size": 1, "sequence_bias": [[[8, 9], 2.0]]},
        {"no_repeat_ngram_size": 1, "bad_words_ids": [[9, 5]], "renormalize_logits": True},
    ],
)
def test_resumed_rows_are_processed_as_they_were_in_the_search(family, options):
    model = adapted(family, **options)
    for sentence, history in enumerate(model.search()):
        asked = [(sentence, history.prefix(h)[:-1]) for h in range(len(history))]
        rows = map(dict, model.continuations(asked, len(tiny.PIECES)))
        found = [row[token] for row, token in zip(rows, history.tokens, strict=True)]
        assert found == pytest.approx(history.log_probs, abs=1e-4)


def test_each_sentence_resumes_under_its_own_constraints():
    model = adapted("t5", prefix_allowed_tokens_fn=lambda sentence, _: [1, 8 + sentence])
    for (sentence, _), row in zip(PREFIXES, model.continuations(PREFIXES, 4), strict=True):
        assert {token for token, score in row if score > -torch.inf} == {1, 8 + sentence}


def test_the_encoder_runs_once_and_a_dead_end_costs_one_position():
    network = tiny.load("t5")[0]
    encodings, fed = [], []
    with (
        network.get_encoder().register_forward_hook(lambda *_: encodings.append(1)),
        network.lm_head.register_forward_hook(lambda _, __, out: fed.append(out.shape[:2])),
    ):
        model = adapted("t5")
        history = model.search()[2]
        dead_ends = [(2, history.prefix(h)) for h in history.is_dead_end.nonzero()[0]]
        fed.clear()
        model.continuations(dead_ends, 3)
    assert encodings == [1]
    assert fed == [(len(dead_ends), 1)]


def test_right_padded_prompts_are_refused():
    tokenizer = tiny.tokenizer()
    with pytest.raises(InputError, match="padding_side"):
        TransformersModel(tiny.load("gpt2")[0], tokenizer, tiny.encode(tokenizer, tiny.SOURCES))


@pytest.mark.parametrize("width", [7, 640, 1001])
def test_best_entries_are_the_top_k(width):
    generator = torch.Generator().manual_seed(width)
    rows, offsets = torch.randn(3, 4, width, generator=generator), torch.randn(3, 4)
    rows[1, 2, -3:] += 9
    expected = (rows + offsets[..., None]).flatten(1).topk(9).indices
    assert best_entries(rows, offsets, 9).equal(expected)


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_pooled_inputs_ignore_padding(family):
    model, tokenizer = tiny.load(family)
    alone = TransformersModel(model, tokenizer, tiny.encode(tokenizer, tiny.SOURCES[:1]))
    assert adapted(family).pooled_inputs()[0] == pytest.approx(alone.pooled_inputs()[0], abs=1e-5)


@pytest.mark.parametrize(
    ("asked", "message"),
    [((3, ()), "no input 3"), ((0, (5, len(tiny.PIECES))), "outside"), ((0, (-1,)), "outside")],
)
def test_another_batchs_or_models_prefixes_are_refused(asked, message):
    with pytest.raises(InputError, match=message):
        adapted("t5").continuations([asked], 2)


class _Transfers(torch.overrides.TorchFunctionMode):
    """Counts the calls that would copy to or from a device."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        names = "tensor", "as_tensor", "new_tensor", "to", "cpu", "tolist", "item", "numpy"
        self.count += getattr(function, "__name__", "") in (*names, "__bool__", "__int__")
        return function(*arguments, **options or {})


@pytest.mark.parametrize("family", ["t5", "gpt2"])
@pytest.mark.parametrize("warped", [False, True])
def test_more_rows_take_no_more_transfers(family, warped):
    counts = []
    for rows in 2, 16:
        model = adapted(family, encoder_repetition_penalty=1.3, suppress_tokens=[3])
        model.continuations([(0, ())], 1)
        live = [Drawn(0, (token,), 1, 0.0) for token in range(4, 4 + rows)]
        draw = warped_draw(model, [0], {"top_k": 3}, "cpu") if warped else None
        with _Transfers() as transfers:
            draw(live) if warped else model.continuations([each[:2] for each in live], 3)
        counts.append(transfers.count)
    assert 0 < counts[0] == counts[1]
