"""A GPU finds what a CPU does, and half precision, with its many ties, is followed exactly."""

import pytest
import torch

import forestmbr as fm
from tests.nmt import tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*reached max_new_tokens")
HALVES = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("rule", tiny.RULES)
def test_a_gpu_translates_as_the_cpu_does(gpu, family, rule):
    options = {"rule": rule, "max_new_tokens": 8, "no_repeat_ngram_size": 3}
    expected = fm.nmt.translate(*tiny.load(family), tiny.SOURCES, **options)
    found = fm.nmt.translate(*tiny.load(family, gpu), tiny.SOURCES, **options)
    for ours, theirs in zip(found, expected, strict=True):
        assert list(ours.decision.hypotheses) == list(theirs.decision.hypotheses)
        assert ours.decision.gains == pytest.approx(theirs.decision.gains, abs=1e-4)
        if rule != "sampling":
            for column in ("parents", "tokens", "fates", "log_probs"):
                wanted = pytest.approx(getattr(theirs.history, column), abs=1e-4)
                assert getattr(ours.history, column) == wanted


@HALVES
@pytest.mark.parametrize("family", ["t5", "marian", "llama"])
@pytest.mark.parametrize("beam", [1, 6])
def test_half_precision_is_recorded_as_it_was_searched(device, dtype, family, beam):
    model, tokenizer = tiny.load(family, device, dtype)
    inputs = tiny.encode(tokenizer, tiny.SOURCES).to(device)
    options = {"num_beams": beam, "num_return_sequences": beam, "max_new_tokens": 12}
    with fm.nmt.record(model, tokenizer) as histories:
        output = model.generate(**inputs, **options)
    assert output.equal(model.generate(**inputs, **options))
    start = 0 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
    texts = [t.strip() for t in tokenizer.batch_decode(output[:, start:], skip_special_tokens=True)]
    for sentence, history in enumerate(histories):
        assert sorted(history.candidates().texts) == sorted(texts[sentence * beam :][:beam])


@HALVES
@pytest.mark.parametrize("family", ["marian", "gpt2", "llama"])
def test_half_precision_resumes_near_the_full_scores(device, dtype, family):
    model, tokenizer = tiny.load(family, device, dtype)
    options = {"rule": "later-stage", "steps": 3, "max_new_tokens": 6}
    found = fm.nmt.translate(model, tokenizer, tiny.SOURCES, **options)
    for source, translation in zip(tiny.SOURCES, found, strict=True):
        history = translation.history
        for hypothesis in range(len(history) - 25, len(history)):
            *prefix, token = history.prefix(hypothesis)
            full = tiny.forced_log_probs(tiny.load(family)[0], tokenizer.encode(source), prefix)
            margin = 40 * torch.finfo(dtype).eps
            assert history.log_probs[hypothesis] == pytest.approx(full[-1, token], abs=margin)
