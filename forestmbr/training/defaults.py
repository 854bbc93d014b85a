"""Each trainer's defaults. This module is light, so that the command line can show them."""

from typing import Any

COBLEU: dict[str, Any] = {"epochs": 40, "batch_size": 100, "learning_rate": 0.02, "l2": 0.0}
ESTIMATOR: dict[str, Any] = {
    "epochs": 50,
    "batch_size": 8,
    "learning_rate": 0.002,
    "hidden": 128,
    "vocabulary": 128,
}
POLICY: dict[str, Any] = {"epochs": 1, "batch_size": 16, "learning_rate": 0.01, "pairs": 2}
