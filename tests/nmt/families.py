"""Any architecture as a tiny random model, and its check against teacher forcing."""

import functools

import pytest
import torch
import transformers as hf

import forestmbr as fm
from forestmbr.nmt.model_inputs import ModelInputs
from forestmbr.nmt.trials import resuming, searching
from tests.nmt import tiny

_SIZES = {
    len(tiny.PIECES): "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size "
    "vocab_size_per_layer_input",
    64: "max_position_embeddings n_positions",
    16: "hidden_size d_model n_embd emb_dim embedding_size word_embed_proj_dim intermediate_size "
    "ffn_dim d_ff dff ffn_hidden_size encoder_ffn_dim decoder_ffn_dim moe_intermediate_size "
    "shared_expert_intermediate_size shared_intermediate_size intermediate_size_mlp lru_width "
    "attention_hidden_size",
    8: "head_dim d_kv v_head_dim kv_lora_rank q_lora_rank linear_key_head_dim "
    "linear_value_head_dim hidden_size_per_layer_input",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts sliding_window state_size "
    "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_d_state window_size attention_chunk_size "
    "attention_window_size chunk_size mamba_chunk_size",
    2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers "
    "num_decoder_layers num_encoder_layers num_attention_heads num_key_value_heads num_heads "
    "n_head n_heads encoder_attention_heads decoder_attention_heads num_experts_per_tok "
    "linear_num_key_heads linear_num_value_heads num_encoder_attention_heads "
    "num_decoder_attention_heads",
    1: "eos_token_id bos_token_id n_group topk_group n_groups first_k_dense_replace "
    "num_sparse_encoder_layers num_sparse_decoder_layers encoder_sparse_step decoder_sparse_step",
    0.3: "initializer_range init_std",
    0: "pad_token_id decoder_start_token_id",
}
_HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
_PARTICULARS = {
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    **dict.fromkeys(["qwen3_next", "qwen3_5_text", "qwen3_5_moe_text", "olmo_hybrid"], _HYBRID),
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "bamba": {"attn_layer_indices": [1], "mamba_n_heads": 4, "mamba_d_head": 8},
    "falcon_h1": {"mamba_n_heads": 2, "mamba_d_head": 8, "mamba_d_ssm": 16},
    "mamba2": {"num_heads": 4},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "deepseek_v3": {"head_dim": 4},
    "fsmt": {"langs": ["en", "de"], "decoder_start_token_id": 1},
    **{family: {"decoder_start_token_id": 1} for family in ("m2m_100", "nllb-moe")},
}


def configuration(family):
    usual = hf.AutoConfig.for_model(family)
    known = usual.to_dict()
    sizes = {
        name: size for size, names in _SIZES.items() for name in names.split() if name in known
    }
    if usual.is_encoder_decoder:
        sizes["decoder_start_token_id"] = 0
    elif "is_decoder" in known:
        sizes["is_decoder"] = True
    return hf.AutoConfig.for_model(family, **sizes | _PARTICULARS.get(family, {}))


def auto(config):
    return hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM


@functools.cache
def load(family):
    torch.manual_seed(0)
    config = configuration(family)
    model = auto(config).from_config(config).eval()
    model.generation_config = hf.GenerationConfig(
        eos_token_id=1,
        pad_token_id=0,
        decoder_start_token_id=model.generation_config.decoder_start_token_id,
    )
    return model, tiny.tokenizer(left=not config.is_encoder_decoder)


def ways(family):
    """How the family searches, and the route that resumes its prefixes."""
    model, tokenizer = load(family)
    inputs = ModelInputs(model, tiny.encode(tokenizer, tiny.SOURCES))
    route = resuming(inputs).route
    return searching(inputs), route.func.__name__, *route.keywords.values()


def check(family):
    """Every score of a batch's search, later stage and samples is that of its source alone."""
    model, tokenizer = load(family)
    sources = tiny.SOURCES[::2]
    inputs = tiny.encode(tokenizer, sources)
    # Some models number positions by the tokens that are not padding.
    options = {"num_beams": 2, "max_new_tokens": 6, "suppress_tokens": [0]}
    stepper = fm.nmt.TransformersModel(model, tokenizer, inputs, **options)
    searched = stepper.search()
    outcomes = fm.nmt.later_stage(stepper, searched, steps=2, alpha=0.0, metric="exact")
    stepper = fm.nmt.TransformersModel(model, tokenizer, inputs, **options | {"max_new_tokens": 4})
    stepper.symbols = lambda tokens: {token: str(token) for token in tokens}
    lists = fm.nmt.epsilon_samples(stepper, [0, 1], samples=3)
    for source, before, (_, history), drawn in zip(sources, searched, outcomes, lists, strict=True):
        assert len(history) > len(before)
        chosen = [*before.best_finished(), *range(len(before), len(history), 2)]
        scored = [(history.prefix(h), history.scores[h]) for h in chosen]
        scored += zip(
            ([*map(int, text.split())] for text in drawn.texts), drawn.scores, strict=True
        )
        for tokens, score in scored:
            forced = tiny.forced_log_probs(model, tokenizer.encode(source), tokens)
            assert score == pytest.approx(forced[range(len(tokens)), tokens].sum().item(), abs=2e-4)
