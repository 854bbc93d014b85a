"""Small random models and tokenisers, and their scores by teacher forcing."""

import functools

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

PIECES = ["<pad>", "</s>", "<unk>", "<lang>", "▁", ".", ",", "'", "▁the", "▁end", "▁a", "▁b", "▁1"]
PIECES += list("abstn12")
IDS = {"vocab_size": len(PIECES), "pad_token_id": 0, "eos_token_id": 1}
FAMILIES = ["t5", "marian", "bart", "nllb", "gpt2", "llama", "mistral"]
RULES = "beam", "mbr", "consensus", "later-stage", "sampling"
SOURCES = ["the end.", "a", "a b 12, the bats at a tab"]


def tokenizer(*, left=False, pieces=PIECES, **options):
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    made = hf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        padding_side="left" if left else "right",
        model_input_names=["input_ids", "attention_mask"],
        **options,
    )
    made.add_special_tokens({"additional_special_tokens": ["<lang>"]})
    return made


def bart_like(**others):
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
    both = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()}
    return {"d_model": 16, "decoder_start_token_id": 0, **both, **IDS, **others}


def _untrained(family):
    bart = bart_like(max_position_embeddings=64, init_std=0.3)
    llama = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, **IDS}
    llama |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
    t5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2, **IDS}
    gpt2 = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64, "bos_token_id": 1, **IDS}
    config = {
        "t5": lambda: hf.T5Config(decoder_start_token_id=0, **t5),
        "marian": lambda: hf.MarianConfig(forced_eos_token_id=1, **bart),
        "bart": lambda: hf.BartConfig(forced_eos_token_id=1, **bart),
        "nllb": lambda: hf.M2M100Config(**bart | {"decoder_start_token_id": 1}),
        "gpt2": lambda: hf.GPT2Config(initializer_range=0.3, **gpt2),
        "llama": lambda: hf.LlamaConfig(**llama),
        "mistral": lambda: hf.MistralConfig(sliding_window=4, **llama),
    }[family]()
    kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    return kind.from_config(config)


@functools.cache
def load(family, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    model = _untrained(family).eval().to(device, dtype)
    # Make the end likely enough that searches finish at different steps.
    bias = torch.zeros(len(PIECES)).index_fill(0, torch.tensor(1), 1.0).to(device, dtype)
    model.get_output_embeddings().register_forward_hook(lambda _, __, logits: logits + bias)
    model.generation_config.forced_eos_token_id = None
    return model, tokenizer(left=not model.config.is_encoder_decoder)


def encode(tokenizer, sources):
    return tokenizer(sources, return_tensors="pt", padding=True)


@torch.no_grad()
def forced_log_probs(model, source_ids, tokens):
    """The next-token distributions before each token and after the last, with no cache."""
    if model.config.is_encoder_decoder:
        start = [model.generation_config.decoder_start_token_id]
        inputs = {"input_ids": [source_ids], "decoder_input_ids": [[*start, *tokens]]}
    else:
        inputs = {"input_ids": [[*source_ids, *tokens]]}
    logits = model(**{name: torch.tensor(ids) for name, ids in inputs.items()}, use_cache=False)
    return logits.logits[0, -len(tokens) - 1 :].log_softmax(-1)
