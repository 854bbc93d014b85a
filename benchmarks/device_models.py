"""Models with random weights, so that devices can be checked and timed without a download.

Unless ``tiny``, they have the layers of t5-small, DistilGPT2, MiniLM-L6 and whisper-tiny.
"""

import string
import types

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from benchmarks.long_data import vocabulary

IDS = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}


def tokenizer(tiny):
    words = (f"▁{word}" for word in vocabulary()[: 10 if tiny else None])
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase, *words]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        model_max_length=512,
        model_input_names=["input_ids", "attention_mask"],
    )


def _built(kind, configure, tiny, width, layers, heads):
    words = tokenizer(tiny)
    torch.manual_seed(0)
    shape = (16, 1, 2) if tiny else (width, layers, heads)
    config = configure(*shape, vocab_size=len(words), **IDS)
    return kind.from_config(config).eval(), words


def encoder_decoder(tiny):
    def configure(width, layers, heads, **ids):
        sizes = {"d_model": width, "d_ff": 4 * width, "d_kv": width // heads}
        return hf.T5Config(
            **sizes, num_layers=layers, num_heads=heads, decoder_start_token_id=0, **ids
        )

    return _built(hf.AutoModelForSeq2SeqLM, configure, tiny, 512, 6, 8)


def causal(tiny):
    def configure(width, layers, heads, **ids):
        sizes = {"n_embd": width, "n_layer": layers, "n_head": heads}
        # Wide weights make a few words likely, as sampling needs.
        return hf.GPT2Config(**sizes, initializer_range=0.1, **ids)

    return _built(hf.AutoModelForCausalLM, configure, tiny, 768, 6, 12)


def save_encoder(folder, tiny):
    def configure(width, layers, heads, **ids):
        sizes = {"hidden_size": width, "intermediate_size": 4 * width}
        return hf.BertConfig(**sizes, num_hidden_layers=layers, num_attention_heads=heads, **ids)

    model, words = _built(hf.AutoModel, configure, tiny, 384, 6, 12)
    for part in model, words:
        part.save_pretrained(folder)
    return model.config.num_hidden_layers


def whisper(tiny):
    def configure(width, layers, heads, **ids):
        sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
        both = {f"{side}_{name}": sizes[name] for side in ("encoder", "decoder") for name in sizes}
        start = {"decoder_start_token_id": 0, "begin_suppress_tokens": None}
        return hf.WhisperConfig(d_model=width, init_std=0.1, **both, **start, **ids)

    model, words = _built(hf.AutoModelForSpeechSeq2Seq, configure, tiny, 384, 4, 6)
    model.generation_config.no_timestamps_token_id = 2
    return model, types.SimpleNamespace(
        feature_extractor=hf.WhisperFeatureExtractor(), tokenizer=words
    )
