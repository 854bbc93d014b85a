"""Choices that flags offer: a list's kind and weighting, and what subwords are joined into."""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["samples", "derivations", "distinct"]
Weighting: TypeAlias = Literal["uniform", "counts", "scores", "average"]
Join: TypeAlias = Literal["words", "characters"]
