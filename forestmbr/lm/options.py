"""What rescoring is told. This module is light, so that the command line can show it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from forestmbr.core.errors import InputError
from forestmbr.core.options import Option, check_fields, given, options_of, take
from forestmbr.formats.options import PathLike

ModelLike: TypeAlias = PathLike | tuple[Any, Any]
"""An ARPA file; a Hugging Face model's name or folder; or a loaded model and its tokeniser."""

FEATURE, ORIGINAL, WEIGHT, K = "rescore", "original", 1.0, 100
_WEIGHTS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30)
_FILE_SUFFIXES = {".arpa", ".lm", ".gz", ".bz2", ".xz", ".zst", ".bin", ".binary", ".txt"}


def is_arpa(model: ModelLike) -> bool:
    """Return whether the model is a file. Any other name is taken for one on the Hub."""
    if isinstance(model, tuple) or (path := Path(model)).is_dir():
        return False
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: each process reads the language model, so it cannot be a pipe")
    if not path.exists() and (path.suffix in _FILE_SUFFIXES or path.is_absolute()):
        raise FileNotFoundError(f"{path}: no such file or folder")
    return path.exists()


@dataclass(frozen=True, kw_only=True)
class Rescoring:
    """A run's language model. It comes after any joining, and before the scale and the reward."""

    rescore: Annotated[
        ModelLike | None,
        Option(
            "Add this language model's score: an ARPA file, which is exact, or a Hugging Face "
            "causal model, which keeps only a lattice's best strings.",
            "MODEL",
        ),
    ] = None
    rescore_weight: Annotated[
        float | None,
        Option(
            "Multiply that model's natural-log probability, before any scale.",
            "W",
            unset=f"{WEIGHT:g}, or its feature's in --weights",
            grid=tuple(map(float, _WEIGHTS)),
        ),
    ] = None
    rescore_k: Annotated[
        int | None,
        Option(
            "The best strings that a causal model scores.",
            "N",
            least=1,
            unset=f"{K} of a forest, all of a list",
        ),
    ] = None
    rescore_feature: Annotated[
        str | None, Option("The name of that model's feature.", "NAME", unset=FEATURE)
    ] = None
    rescore_device: Annotated[
        str | None,
        Option("The torch device for a causal model.", "NAME", unset="cpu", stored=False),
    ] = None

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def taken(
        cls, keywords: dict[str, Any], weights: Mapping[str, float] | None = None
    ) -> Self | None:
        """Remove these options from the keywords. Return them, if they name a model."""
        found = take(keywords, cls)
        if "rescore" not in found:
            for name in found:
                raise InputError(f"{options_of(cls)[name].flag} needs --rescore MODEL")
            return None
        if isinstance(found["rescore"], os.PathLike):
            found["rescore"] = os.fspath(found["rescore"])
        own = cls(**found)
        check_model(own.model, own.rescore_k, own.rescore_device)
        if (weight := (weights or {}).get(own.feature)) is None:
            return own
        if own.rescore_weight not in (None, weight):
            raise InputError(f"--weights gives {own.feature} a weight; leave out --rescore-weight")
        return replace(own, rescore_weight=weight)

    @property
    def model(self) -> ModelLike:
        assert self.rescore is not None
        return self.rescore

    @property
    def feature(self) -> str:
        return self.rescore_feature or FEATURE

    @property
    def weight(self) -> float:
        return WEIGHT if self.rescore_weight is None else self.rescore_weight

    @property
    def files(self) -> list[str]:
        """Those of the model that are on this machine."""
        if isinstance(self.model, tuple):
            return []
        paths = [Path(self.model), *sorted(Path(self.model).glob("*"))]
        return [str(path) for path in paths if path.is_file()]

    def values(self) -> dict[str, Any]:
        return given({name: getattr(self, name) for name in options_of(Rescoring)})


def check_model(model: ModelLike, k: int | None, device: str | None) -> None:
    if not isinstance(model, str | os.PathLike) and (
        not isinstance(model, tuple) or len(model) != 2
    ):
        raise InputError("give the language model as a path, a name, or a pair (model, tokenizer)")
    if is_arpa(model) and (k is not None or device is not None):
        raise InputError(f"{model}: an ARPA model scores every path, so it takes no k or device")
    if isinstance(model, tuple) and device is not None:
        raise InputError("a loaded language model runs where it is; leave out the device")
