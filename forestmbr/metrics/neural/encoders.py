"""What the pretrained metrics share: a model loaded once, which encodes each distinct text once."""

import contextlib
import copy
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
import transformers
from torch import Tensor

from forestmbr.core.errors import InputError, SetupError, warn
from forestmbr.core.texts import Texts
from forestmbr.metrics.pairwise import Placement
from forestmbr.metrics.protocols import Comparison, Metric

_PARTS = ".safetensors", ".bin", ".ckpt", ".json", ".yaml", ".model", "vocab.txt", "merges.txt"
_ENTRY_BYTES = 1000  # of a kept encoding, beside its numbers
_TOKENS = 1024, 16384  # in one pass, for each GiB


class Encoding(NamedTuple):
    values: Tensor
    cut: bool
    """Whether the text was longer than the model reads."""


class Encoder(ABC):
    """A model, and the encodings that it made last."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model.eval().requires_grad_(False)
        self._kept: OrderedDict[Any, Encoding] = OrderedDict()
        self._bytes, self._device = 0, torch.device("cpu")
        self._lock = threading.Lock()  # Dask's workers have threads, which a tokeniser cannot serve

    @abstractmethod
    def encode(self, inputs: Sequence[Any], placement: Placement) -> list[Encoding]:
        """Run the model on distinct inputs: texts, or pairs of them."""

    def __call__(self, inputs: Sequence[Any], placement: Placement) -> list[Encoding]:
        """Encode the inputs that are new. They are kept, with as many older ones as fit."""
        with self._lock:
            if placement.device != self._device:
                self._kept.clear()
                self.model.to(placement.device)
                self._bytes, self._device = 0, placement.device
            kept, wanted = self._kept, dict.fromkeys(inputs)
            new = [each for each in wanted if each not in kept]
            if new:
                encodings = self.encode(new, placement)
                kept.update(zip(new, encodings, strict=True))
                self._bytes += sum(map(_size, encodings))
            for each in wanted:
                kept.move_to_end(each)
            while new and self._bytes > placement.budget // 4 and len(kept) > len(wanted):
                self._bytes -= _size(kept.popitem(last=False)[1])
            return [kept[each] for each in inputs]


def _size(encoding: Encoding) -> int:
    return encoding.values.nbytes + _ENTRY_BYTES


def in_passes(
    rows: Sequence[Sequence[int]],
    pad_id: int,
    forward: Callable[[Tensor, Tensor], Sequence[Tensor] | Tensor],
    placement: Placement,
) -> list[Tensor]:
    """Apply ``forward(ids, mask)`` to the distinct rows of ids, those of like length at once."""
    distinct = sorted(dict.fromkeys(map(tuple, rows)), key=len, reverse=True)
    room, start, found = placement.choose(*_TOKENS) * placement.budget // 2**30, 0, {}
    while start < len(distinct):
        width = len(distinct[start])
        batch = distinct[start : start + max(1, room // width)]
        ids = torch.tensor([row + (pad_id,) * (width - len(row)) for row in batch])
        mask = torch.arange(width) < torch.tensor(list(map(len, batch)))[:, None]
        results = forward(ids.to(placement.device), mask.to(placement.device))
        for row, result in zip(batch, results, strict=True):
            found[row] = result.clone()  # a view would keep the whole pass in memory
        start += len(batch)
    return [found[tuple(row)] for row in rows]


def token_ids(tokenizer: Any, texts: Sequence[str], limit: int) -> tuple[Any, list[bool]]:
    """Return each text's ids, at most ``limit``, and whether some were cut off."""
    tokens = tokenizer(list(texts), truncation=True, max_length=limit)
    return tokens["input_ids"], [bool(each.overflowing) for each in tokens.encodings]


def load_tokenizer(name: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    # Without its files, transformers makes up a tokeniser of special tokens and perhaps a space.
    if len(tokenizer) - len(tokenizer.all_special_ids) < 2:
        raise InputError("it has no tokeniser; save one beside the model")
    return tokenizer


def load_weights(kind: Any, name: str | None, **options: Any) -> Any:
    """Call ``from_pretrained``, but refuse what it would fill with random numbers."""
    model, report = kind.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"it lacks the weights {missing[0]}")
    return model


@dataclass(frozen=True, kw_only=True)
class Pretrained(Metric):
    """A metric that only names its model, so it is cheap to make and to send to a worker."""

    model: str
    _placement = Placement(torch.device("cpu"), 2**30)

    def __post_init__(self) -> None:
        if not self.model:
            raise InputError(f"name a model for {self.name}, or leave that option out")

    @property
    def uses_torch(self) -> bool:
        return True

    @property
    def looks_ahead(self) -> bool:
        return True

    @property
    def uses_device(self) -> bool:
        return True

    @property
    def files(self) -> Sequence[str]:
        found = [Path(self.model), *Path(self.model).rglob("*")]
        return sorted(str(path) for path in found if path.name.endswith(_PARTS) and path.is_file())

    def on(self, placement: Placement | None) -> Self:
        placed = copy.copy(self)
        object.__setattr__(placed, "_placement", placement or self._placement)
        return placed

    def prepare(self, comparisons: Sequence[Comparison]) -> None:
        inputs = [each for one in comparisons for each in self._inputs(*one)]
        self.encoder(inputs, self._placement)

    @property
    def encoder(self) -> Any:
        """The loaded model. A folder's is loaded again if its files have changed."""
        stamps = tuple((path, Path(path).stat().st_mtime_ns) for path in self.files)
        return _loaded(*self._recipe, stamps=stamps)

    @property
    @abstractmethod
    def _recipe(self) -> tuple[Any, ...]:
        """A kind of `Encoder`, the model's name, and any further arguments to make it from."""

    def _inputs(self, hypotheses: Texts, evidence: Texts, source: str | None) -> Sequence[Any]:
        """Return what must be encoded to compare these texts."""
        self.check_source(source)
        if "ids" in (hypotheses.form, evidence.form):
            raise InputError(f"{self.name} reads texts, not token ids")
        return [*hypotheses.strings, *evidence.strings]

    def _encoded(self, hypotheses: Texts, evidence: Texts, source: str | None) -> list[Tensor]:
        """Return the encodings of `_inputs`."""
        inputs = self._inputs(hypotheses, evidence, source)  # checks them before a model is loaded
        encodings = self.encoder(inputs, self._placement)
        if any(each.cut for each in encodings):
            warn(f"some texts are longer than {self.model} reads, so their ends do not count")
        return [each.values for each in encodings]


@lru_cache(maxsize=8)
def _loaded(kind: Callable[..., Encoder], name: str, *options: Any, stamps: object) -> Encoder:
    if name.startswith((".", "/")) and not Path(name).exists():
        raise SetupError(f"{name}: there is no such model folder")
    try:
        with _quietly():
            return kind(name, *options)
    except Exception as error:  # each library that reads a damaged file raises its own kind
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"{name}: cannot load the metric's model: {cause}") from None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide the progress bar, and the report on the layers and heads that a metric leaves out."""
    logging: Any = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
