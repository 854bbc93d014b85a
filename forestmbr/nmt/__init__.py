"""Beam histories, later-stage MBR and sampling. Stored histories need no torch."""

from typing import TYPE_CHECKING

from forestmbr.core.exports import lazy_exports

if TYPE_CHECKING:
    from forestmbr.core.history import BeamHistory
    from forestmbr.core.history_arrays import history_from_steps
    from forestmbr.core.recombination import lattice
    from forestmbr.formats.lattices.history import read_histories, write_histories
    from forestmbr.nmt.adapter import TransformersModel
    from forestmbr.nmt.extra_steps import later_stage
    from forestmbr.nmt.recording import record
    from forestmbr.nmt.sampling import epsilon_samples
    from forestmbr.nmt.step_model import StepModel
    from forestmbr.nmt.transcription import transcribe
    from forestmbr.nmt.translation import generate, translate
else:
    __getattr__, __dir__ = lazy_exports(__name__, torch="transformers", transformers="transformers")

__all__ = [
    "BeamHistory",
    "StepModel",
    "TransformersModel",
    "epsilon_samples",
    "generate",
    "history_from_steps",
    "later_stage",
    "lattice",
    "read_histories",
    "record",
    "transcribe",
    "translate",
    "write_histories",
]
