import copy

import numpy as np
import pytest
import torch
import transformers as hf

import forestmbr as fm
from forestmbr.core.history import DISCARDED, KEPT
from forestmbr.formats.lattices.history import history_line
from tests.nmt import tiny

SETTINGS = {
    "plain": {},
    "greedy": {"num_beams": 1},
    "no length penalty": {"length_penalty": 0.0},
    "early stopping": {"early_stopping": True},
    "no early stopping": {"early_stopping": "never", "length_penalty": 0.7},
    "never ends": {"suppress_tokens": [1]},
    "forced first token": {"forced_bos_token_id": 3},
    "forced last token": {"forced_eos_token_id": 1, "max_new_tokens": 4},
    "several end tokens": {"eos_token_id": [1, 5, 6]},
    "renormalised": {"bad_words_ids": [[8]], "renormalize_logits": True},
    "wider than the vocabulary allows": {"num_beams": 9, "suppress_tokens": list(range(4, 20))},
}


def recorded(family, sources, discarded=None, **options):
    model, tokenizer = tiny.load(family)
    options = {"num_beams": 3, "max_new_tokens": 12} | options
    with fm.nmt.record(model, tokenizer, discarded=discarded) as histories:
        output = model.generate(**tiny.encode(tokenizer, sources), **options)
    return output, histories


@pytest.mark.parametrize("family", ["t5", "marian", "gpt2"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_history_holds_what_generate_returns_unchanged(family, setting):
    model, tokenizer = tiny.load(family)
    options = {"num_beams": 3, "max_new_tokens": 12} | SETTINGS[setting]
    beam, inputs = options["num_beams"], tiny.encode(tokenizer, tiny.SOURCES)
    options |= {
        "num_return_sequences": beam,
        "return_dict_in_generate": True,
        "output_scores": True,
    }
    output, histories = recorded(family, tiny.SOURCES, **options)
    assert "generate" not in vars(model)
    assert output.sequences.equal(model.generate(**inputs, **options).sequences)
    start = 1 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
    for sentence, history in enumerate(histories):
        best = history.best_finished()
        assert len(best) == beam
        for row, hypothesis in enumerate(best, sentence * beam):
            prefix = history.prefix(hypothesis)
            assert output.sequences[row, start:][: len(prefix)].tolist() == list(prefix)
            if beam > 1:
                score = history.scores[hypothesis] / len(prefix) ** history.length_penalty
                assert score == pytest.approx(float(output.sequences_scores[row]), abs=1e-4)


@pytest.mark.parametrize("family", ["t5", "marian", "llama"])
@pytest.mark.parametrize("setting", ["plain", "greedy", "early stopping", "several end tokens"])
def test_batched_equals_one_at_a_time(family, setting):
    histories = recorded(family, tiny.SOURCES, **SETTINGS[setting])[1]
    for source, together in zip(tiny.SOURCES, histories, strict=True):
        (alone,) = recorded(family, [source], **SETTINGS[setting])[1]
        for column in ("parents", "tokens", "fates"):
            assert getattr(together, column).tolist() == getattr(alone, column).tolist()
        assert together.log_probs == pytest.approx(alone.log_probs, abs=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("beam", [1, 3])
def test_every_path_of_the_tree_scores_as_under_teacher_forcing(family, beam):
    model, tokenizer = tiny.load(family)
    histories = recorded(family, tiny.SOURCES, num_beams=beam, suppress_tokens=[8])[1]
    for source, history in zip(tiny.SOURCES, histories, strict=True):
        paths = list(fm.kbest(fm.nmt.lattice(history, recombine=False)))
        assert len(paths) == history.is_whole.sum() >= beam
        for path in paths:
            tokens = history.prefix(max(path.edges))
            forced = tiny.forced_log_probs(model, tokenizer.encode(source), tokens)[:-1]
            forced[:, 8] = -torch.inf
            forced = forced.log_softmax(-1) if beam == 1 else forced
            expected = forced[range(len(tokens)), tokens].sum().item()
            assert path.score == pytest.approx(expected, abs=1e-4)
            assert path.text == tokenizer.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.parametrize("family", ["marian", "llama"])
def test_paths_are_scored_under_processors_that_read_the_prefix(family):
    model, tokenizer = tiny.load(family)
    options = {"repetition_penalty": 1.4, "no_repeat_ngram_size": 2}
    processors = hf.LogitsProcessorList(
        [hf.RepetitionPenaltyLogitsProcessor(1.4), hf.NoRepeatNGramLogitsProcessor(2)]
    )
    source = tokenizer.encode(tiny.SOURCES[2])
    (history,) = recorded(family, tiny.SOURCES[2:], **options)[1]
    start, penalised = [0] if model.config.is_encoder_decoder else source, 0
    for hypothesis, score in enumerate(history.log_probs):
        *prefix, token = history.prefix(hypothesis)
        plain = tiny.forced_log_probs(model, source, prefix)[-1:]
        expected = processors(torch.tensor([[*start, *prefix]]), plain.clone())[0, token].item()
        assert score == pytest.approx(expected, abs=1e-4)
        penalised += expected != plain[0, token].item()
    assert penalised


@pytest.mark.parametrize("discarded", [None, 0, 11])
def test_each_step_keeps_the_best_discarded_hypotheses(discarded):
    model, tokenizer = tiny.load("marian")
    (history,) = recorded("marian", tiny.SOURCES[:1], discarded, min_new_tokens=4)[1]
    source = tokenizer.encode(tiny.SOURCES[0])
    for step in (2, 3, 4):
        candidates = []
        for parent in np.flatnonzero((history.lengths == step - 1) & (history.fates == KEPT)):
            scores = tiny.forced_log_probs(model, source, history.prefix(parent))[-1].tolist()
            candidates += [history.scores[parent] + s for t, s in enumerate(scores) if t != 1]
        count = 3 if discarded is None else discarded
        here = history.lengths == step
        assert history.fates[here].tolist() == [KEPT] * 3 + [DISCARDED] * count
        assert history.scores[here] == pytest.approx(
            sorted(candidates)[::-1][: 3 + count], abs=1e-4
        )


def test_stopping_criteria_finish_hypotheses():
    def at_a_quote(input_ids, scores):
        return input_ids[:, -1] == 7

    output, (history,) = recorded(
        "marian", ["a"], stopping_criteria=[at_a_quote], min_new_tokens=11
    )
    assert output[0, -1] == 7
    assert output.shape[1] < 12
    assert history.prefix(history.best_finished()[0]) == tuple(output[0, 1:].tolist())


def test_a_history_does_not_grow_with_the_vocabulary():
    sizes = []
    for vocabulary in (100, 100_000):
        torch.manual_seed(0)
        config = hf.GPT2Config(
            n_embd=4, n_layer=1, n_head=1, **tiny.IDS | {"vocab_size": vocabulary}
        )
        model = hf.GPT2LMHeadModel(config).eval()
        with fm.nmt.record(model, tiny.tokenizer()) as histories:
            model.generate(torch.tensor([[8]]), num_beams=3, min_new_tokens=8, max_new_tokens=8)
        sizes.append(len(history_line(histories[0])))
    assert sizes[1] < 1.5 * sizes[0]


@pytest.mark.parametrize("beam", [1, 3])
def test_a_prompt_may_be_embeddings(beam):
    model, tokenizer = tiny.load("gpt2")
    inputs = tiny.encode(tokenizer, tiny.SOURCES)
    inputs["inputs_embeds"] = model.get_input_embeddings()(inputs.pop("input_ids"))
    with fm.nmt.record(model, tokenizer) as histories:
        model.generate(**inputs, num_beams=beam, max_new_tokens=12)
    expected = recorded("gpt2", tiny.SOURCES, num_beams=beam)[1]
    assert [h.candidates().texts for h in histories] == [h.candidates().texts for h in expected]


@pytest.mark.parametrize(
    "option", [{"do_sample": True}, {"prompt_lookup_num_tokens": 3}, {"stop_strings": ["b"]}]
)
def test_what_cannot_be_recorded_is_named_and_the_model_restored(option):
    with pytest.raises(fm.InputError, match=next(iter(option))):
        recorded("t5", ["a"], **option)
    assert "generate" not in vars(tiny.load("t5")[0])


@pytest.fixture(scope="module")
def whisper():
    torch.manual_seed(0)
    sizes = {"num_mel_bins": 4, "max_source_positions": 10, "max_target_positions": 16}
    options = tiny.bart_like(init_std=0.3, bos_token_id=1, begin_suppress_tokens=None, **sizes)
    model = hf.WhisperForConditionalGeneration(hf.WhisperConfig(**options)).eval()
    model.generation_config.max_length = 16
    return model


def test_whisper_gives_a_history_for_each_window(whisper, device):
    features, tokenizer = torch.randn(2, 4, 20, device=device), tiny.tokenizer()
    whisper = copy.deepcopy(whisper).to(device)
    with fm.nmt.record(whisper, tokenizer) as histories:
        output = whisper.generate(features, num_beams=3, max_new_tokens=8)
    assert output.equal(whisper.generate(features, num_beams=3, max_new_tokens=8))
    texts = tokenizer.batch_decode(output, skip_special_tokens=True)
    assert [history.candidates().texts[0] for history in histories] == [t.strip() for t in texts]


def test_long_form_audio_is_refused(whisper):
    with fm.nmt.record(whisper, tiny.tokenizer()), pytest.raises(fm.InputError, match="long-form"):
        whisper.generate(torch.randn(1, 4, 50), num_beams=2)


@pytest.mark.parametrize("temperature", [1.0, 0.4, (0.0, 1.0)])
@pytest.mark.parametrize("beam", [1, 3])
def test_whisper_samples_at_any_temperature_and_is_refused(whisper, temperature, beam):
    with fm.nmt.record(whisper, tiny.tokenizer()), pytest.raises(fm.InputError, match="to 0"):
        whisper.generate(torch.randn(3, 4, 20), num_beams=beam, temperature=temperature)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"max_length": 6},
        {"max_length": 6, "temperature": 0.0, "decoder_input_ids": [[0, 3, 3, 3]] * 2},
        {"max_length": 11, "decoder_input_ids": [[0] + [3] * 8] * 2},
        {"max_length": 16, "return_dict_in_generate": True, "output_scores": True},
        {},
    ],
)
def test_whisper_is_cut_where_its_history_is(whisper, beam, options):
    options = {k: torch.tensor(v) if isinstance(v, list) else v for k, v in options.items()}
    with fm.nmt.record(whisper, tiny.tokenizer()) as histories:
        output = whisper.generate(
            torch.randn(2, 4, 20), num_beams=beam, suppress_tokens=[0, 1], **options
        )
    rows = output.sequences[:, 1:] if "output_scores" in options else output
    assert [list(h.prefix(h.best_finished()[0])) for h in histories] == rows.tolist()


def test_whisper_has_one_history_for_several_sequences(whisper):
    options = {"num_beams": 3, "num_return_sequences": 2, "suppress_tokens": [0]}
    with fm.nmt.record(whisper, tiny.tokenizer()) as histories:
        whisper.generate(torch.randn(2, 4, 20), **options)
    assert [history.id for history in histories] == ["0", "1"]


@pytest.mark.filterwarnings("ignore:Using the model-agnostic default")
def test_lengths_count_embedded_prompts_and_stop_at_the_last_position():
    model, tokenizer = tiny.load("gpt2")
    options = {"num_beams": 2, "suppress_tokens": [1]}
    embedded = model.get_input_embeddings()(torch.tensor([[8, 9, 10]]))
    with fm.nmt.record(model, tokenizer) as histories:
        model.generate(inputs_embeds=embedded, max_length=7, **options)
        model.generate(torch.tensor([[8] * 59]), **options)
    assert [history.lengths.max() for history in histories] == [4, 5]


@pytest.mark.parametrize(
    ("beam", "secretly"),
    [
        (3, {"max_new_tokens": 9}),
        (3, {"num_beams": 1}),
        (2, {"num_beams": 1}),
        (3, {"length_penalty": -3.0, "suppress_tokens": None}),
        (3, {"length_penalty": 2.0, "return_dict_in_generate": True, "output_scores": True}),
        (1, {"do_sample": True}),
        (3, {"logits_processor": None, "stopping_criteria": None}),
    ],
)
def test_a_model_that_searches_in_its_own_way_is_an_error(beam, secretly):
    model, tokenizer = tiny.load("marian")
    model, generate = copy.copy(model), model.generate
    model.generate = lambda **options: generate(**options | secretly)
    inputs = tiny.encode(tokenizer, tiny.SOURCES)
    torch.manual_seed(0)
    with (
        fm.nmt.record(model, tokenizer) as histories,
        pytest.raises(fm.InputError, match="not the plain beam search"),
    ):
        model.generate(**inputs, num_beams=beam, max_new_tokens=7, suppress_tokens=[1])
    assert histories == []
