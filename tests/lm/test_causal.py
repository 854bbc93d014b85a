import contextlib

import pytest
import torch
import transformers as hf
from hypothesis import given, settings

import forestmbr as fm
from forestmbr.lm import causal
from forestmbr.testing import all_paths, forests
from tests.nmt import tiny

TEXTS = ["a b the end", "a b the bats.", "a b", "a b a", "a b 12", "a b the end", "a b 1 a b a b"]


def forced(model, tokenizer, text):
    ids = [*tokenizer(text, add_special_tokens=False).input_ids, tokenizer.eos_token_id]
    log_probs = tiny.forced_log_probs(model, [tokenizer.eos_token_id], ids[:-1])
    return float(log_probs[range(len(ids)), ids].sum())


@contextlib.contextmanager
def counting_tokens(model):
    sizes, embeddings = [], model.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _, ids, __: sizes.append(ids[0].shape)):
        yield sizes


@pytest.mark.parametrize("rows", [2, 128])
@pytest.mark.parametrize("family", ["gpt2", "llama", "mistral"])
def test_equals_teacher_forcing_and_reads_each_prefix_once(family, rows, monkeypatch):
    monkeypatch.setattr(causal, "BATCH_ROWS", rows)
    model, tokenizer = pair = tiny.load(family)
    assert fm.rescore(fm.Candidates([""]), pair).scores == pytest.approx([forced(*pair, "")])
    with counting_tokens(model) as sizes:
        rescored = fm.rescore(fm.Candidates(TEXTS), pair)
    assert rescored.scores == pytest.approx([forced(*pair, text) for text in TEXTS], abs=1e-4)
    spelled = tokenizer(TEXTS, add_special_tokens=False).input_ids
    prefixes = {tuple(ids[:n]) for ids in spelled for n in range(len(ids) + 1)}
    assert sum(size.numel() for size in sizes) == len(prefixes)
    assert max(size[0] for size in sizes) <= rows
    assert fm.mbr(rescored).exact


@settings(max_examples=20)
@given(forests(words=["a", "b", "the"], possible=False))
def test_a_forest_keeps_its_best_strings_with_their_derivations(forest):
    pair = tiny.load("gpt2")
    if any(len(path.tokens) > 20 for path in all_paths(forest)):
        return
    rescored = fm.rescore(forest, pair, k=4, weight=0.5)
    wanted = {
        each.edges: (
            each.tokens,
            pytest.approx(each.score + forced(*pair, each.text) / 2, abs=1e-4),
        )
        for each in fm.kbest(forest, 4, unique=True)
    }
    assert {path.edges: (path.tokens, path.score) for path in all_paths(rescored)} == wanted
    assert fm.prune(rescored, 0).num_edges == rescored.num_edges  # which checks the graph


def test_decisions_say_that_it_is_approximate():
    listed = fm.Candidates(["▁a ▁b", "▁b", "▁a"], scores=[-1, -3, -2], units="sentencepiece")
    of_list, of_forest = (
        fm.rescore(e, tiny.load("gpt2"), k=2) for e in (listed, listed.to_forest())
    )
    assert {each.text for each in fm.kbest(of_list)} == {"a b", "a"}
    made = fm.prune(fm.join_subwords(fm.union([of_forest, listed])), 0.01)
    for evidence in of_list, of_list.to_forest(), of_forest, made:
        for rule in fm.viterbi, fm.consensus, fm.mbr, fm.word_error:
            assert "rescoring" in rule(evidence).approximations


def test_a_model_without_a_cache_scores_each_text_whole():
    config = hf.OpenAIGPTConfig(n_embd=16, n_layer=1, n_head=2, **tiny.IDS)
    model, tokenizer = hf.AutoModelForCausalLM.from_config(config), tiny.tokenizer()
    found = fm.rescore(fm.Candidates(TEXTS), (model, tokenizer)).scores
    assert model.training  # as it was, though dropout must not have touched the scores
    assert found == pytest.approx([forced(model.eval(), tokenizer, t) for t in TEXTS], abs=1e-4)


def test_other_models_and_long_texts_are_refused():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert = hf.AutoModelForCausalLM.from_config(hf.BertConfig(**sizes, **tiny.IDS))
    for pair, text, message in [
        ((bert, tiny.tokenizer()), "a", "looks ahead"),
        (tiny.load("t5"), "a", "needs a causal language model"),
        (
            tiny.load("gpt2"),
            "a " * 63 + "a",
            "takes 65 tokens, but the language model reads at most 64",
        ),
    ]:
        with pytest.raises(fm.InputError, match=message):
            fm.rescore(fm.Candidates([text]), pair)
