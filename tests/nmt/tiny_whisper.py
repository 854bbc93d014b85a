"""A small random Whisper with its processor, and noise for it to hear."""

import functools

import numpy as np
import torch
import transformers as hf
from tokenizers import pre_tokenizers

from tests.nmt import tiny

RATE = 16_000
WORDS = ["Ġthe", "ĠThe", "Ġcat", "ĠCat", "Ġsat", "Ġa", "z", ".", ","]
NAMES = "endoftext startoftranscript en de translate transcribe startofprev notimestamps"
SPECIAL = [f"<|{name}|>" for name in NAMES.split()]
PIECES = [*WORDS, *sorted(set(pre_tokenizers.ByteLevel.alphabet()) - {*WORDS}), *SPECIAL]
END, START, EN, DE, TRANSLATE, TRANSCRIBE, _, NO_TIMES = map(PIECES.index, SPECIAL)
SUPPRESSED = [token for token in range(len(WORDS), len(PIECES)) if token != END]


def noise(seed, seconds=0.5):
    """Each seed is quieter than the last, as the model hears little else."""
    return np.random.default_rng(seed).normal(0, 0.2 / 30**seed, int(seconds * RATE)), RATE


@functools.cache
def load(device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    ids = {"eos_token_id": END, "pad_token_id": END, "decoder_start_token_id": START}
    options = tiny.bart_like(vocab_size=len(PIECES), bos_token_id=END, encoder_layers=1, **ids)
    sizes = {"num_mel_bins": 8, "max_source_positions": 50, "max_target_positions": 12}
    options |= {"tie_word_embeddings": False}  # or it repeats one word
    config = hf.WhisperConfig(init_std=0.3, begin_suppress_tokens=None, **options, **sizes)
    model = hf.WhisperForConditionalGeneration(config).eval().to(device, dtype)
    model.generation_config = hf.GenerationConfig(
        **ids,
        max_length=12,
        suppress_tokens=SUPPRESSED,
        begin_suppress_tokens=[END],
        is_multilingual=True,
        lang_to_id={"<|en|>": EN, "<|de|>": DE},
        task_to_id={"translate": TRANSLATE, "transcribe": TRANSCRIBE},
        no_timestamps_token_id=NO_TIMES,
    )
    vocabulary = {piece: token for token, piece in enumerate(PIECES)}
    tokenizer = hf.WhisperTokenizer(
        vocab=vocabulary, merges=[], additional_special_tokens=SPECIAL[1:]
    )
    extractor = hf.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    return model, hf.WhisperProcessor(extractor, tokenizer)


def features(clip):
    return load()[1](clip[0], sampling_rate=clip[1], return_tensors="pt").input_features
