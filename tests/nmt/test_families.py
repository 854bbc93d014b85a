import pytest
import transformers as hf

import forestmbr as fm
from forestmbr.nmt import routes
from tests.nmt import families, tiny

FAST = "t5 marian m2m_100 pegasus gpt2 gpt_neo opt bloom falcon llama gemma2 phi3"
EXPERTS = "switch_transformers nllb-moe mixtral qwen3_moe"
RECURRENT = "mamba mamba2 rwkv recurrent_gemma"
HYBRID = "lfm2 qwen3_next qwen3_5_text jamba"
UNCACHED = "openai-gpt"
IS_OLDEST = hf.__version__.startswith("5.0.")


@pytest.mark.parametrize("family", f"{FAST} {EXPERTS} {RECURRENT} {HYBRID} {UNCACHED} fsmt".split())
def test_search_later_stage_and_samples_score_as_under_teacher_forcing(family):
    if family not in hf.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {family}")
    if family == "fsmt" and IS_OLDEST:
        pytest.skip("there its generate() is wrong, with a cache and without")
    families.check(family)


@pytest.mark.parametrize("family", f"{FAST} {EXPERTS}".split())
def test_attention_takes_the_fast_route(family):
    """A trial that fails by our own fault would only make things slow, so no score shows it."""
    searching, route, _ = families.ways(family)
    assert (*searching, route) == (True, True, "KeptAttention")


@pytest.mark.skipif(IS_OLDEST, reason="its recurrent caches are each model's own")
@pytest.mark.parametrize("family", ["mamba", "lfm2"])
def test_a_recurrent_cache_is_reordered_even_for_several_passes(family, monkeypatch):
    assert families.ways(family)[1:] == ("Reruns", True)
    monkeypatch.setattr(routes, "_MAX_ROWS", 2)
    model, tokenizer = families.load(family)
    stepper = fm.nmt.TransformersModel(
        model, tokenizer, tiny.encode(tokenizer, tiny.SOURCES[:1]), max_new_tokens=4
    )
    stepper.continuations([(0, (8,)), (0, (9,))], 1)
    children, fed = [(0, (8, 5)), (0, (8, 6)), (0, (8, 7)), (0, (9, 5)), (0, (9, 6))], []
    with model.get_input_embeddings().register_forward_hook(lambda _, ids, __: fed.extend(ids[0])):
        rows = stepper.continuations(children, 1)
    assert list(map(len, fed)) == [1] * 5
    for (_, prefix), ((token, score),) in zip(children, rows, strict=True):
        forced = tiny.forced_log_probs(model, tokenizer.encode(tiny.SOURCES[0]), prefix)[-1]
        assert (token, score) == (forced.argmax(), pytest.approx(forced.max().item(), abs=1e-4))


@pytest.mark.filterwarnings("ignore:.*reached max_new_tokens")
@pytest.mark.parametrize("family", ["rwkv", "nllb-moe"])
@pytest.mark.parametrize("rule", ["later-stage", "sampling"])
def test_a_batch_translates_as_its_sentences_do(family, rule):
    options = {"rule": rule, "max_new_tokens": 4, "suppress_tokens": [0], "repetition_penalty": 1.5}
    options |= {"samples": 4, "top_k": 3} if rule == "sampling" else {"beam": 2, "steps": 2}
    together = fm.nmt.translate(*families.load(family), tiny.SOURCES[:2], **options)
    for source, found in zip(tiny.SOURCES, together, strict=False):
        (alone,) = fm.nmt.translate(*families.load(family), [source], **options)
        assert list(found.decision.hypotheses) == list(alone.decision.hypotheses)
        assert found.decision.gains == pytest.approx(alone.decision.gains, abs=1e-4)
