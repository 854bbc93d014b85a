"""Loading a model and its tokeniser by name."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from forestmbr.core.errors import InputError, require
from forestmbr.core.options import Option, check_fields


@dataclass(frozen=True, kw_only=True)
class Loading:
    device: Annotated[str, Option("The torch device for the model and the risks.", "NAME")] = "cpu"
    dtype: Annotated[
        Literal["float32", "bfloat16", "float16"],
        Option(
            "The model's precision. In half precision, a batch can sway its sentences' outputs."
        ),
    ] = "float32"

    def __post_init__(self) -> None:
        check_fields(self)


def load(name: str, device: str, dtype: str = "float32") -> tuple[Any, Any]:
    """Load from a folder or the Hugging Face Hub. Code that comes with a model is never run."""
    with _loading(name, device, "a text model") as (transformers, config):
        kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        model = getattr(transformers, kind).from_pretrained(
            name, dtype=dtype, trust_remote_code=False
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    _check_tokenizer(name, tokenizer)
    return model.to(device), tokenizer


def load_whisper(name: str, device: str, dtype: str = "float32") -> tuple[Any, Any]:
    """Likewise load a Whisper model and its processor."""
    with _loading(name, device, "Whisper") as (transformers, config):
        if config.model_type != "whisper":
            raise InputError(f"it is a {config.model_type} model")
        model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=dtype)
        processor = transformers.WhisperProcessor.from_pretrained(
            name, clean_up_tokenization_spaces=False, trust_remote_code=False
        )
    _check_tokenizer(name, processor.tokenizer)
    return model.to(device), processor


@contextlib.contextmanager
def _loading(name: str, device: str, what: str) -> Iterator[tuple[Any, Any]]:
    """Give transformers and the model's configuration, and turn any failure into a message."""
    torch = require("torch", extra="transformers")
    transformers = require("transformers", extra="transformers")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {device!r} cannot be used: {_first_line(error)}") from None
    transformers.logging.disable_progress_bar()
    try:
        yield transformers, transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # each library that reads a damaged file raises its own kind
        raise InputError(f"{name}: cannot load {what}: {_first_line(error)}") from None


def _check_tokenizer(name: str, tokenizer: Any) -> None:
    # Without its files, transformers makes up a tokeniser of special tokens and perhaps a space.
    if len(tokenizer) - len(tokenizer.all_special_ids) < 2:
        raise InputError(f"{name}: it has no tokeniser; save one beside the model")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
