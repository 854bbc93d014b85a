"""The picture of a training's losses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from forestmbr.core.errors import InputError, require
from forestmbr.core.files import writing

_POINTS = 25  # in the line of averages


def check_plot(path: str) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf")


def plot_losses(losses: Sequence[float], label: str, path: str, *, logarithmic: bool) -> None:
    figure = require("matplotlib.figure", extra="train").Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    points = np.column_stack([np.arange(1, len(losses) + 1), losses])
    axes.plot(*points.T, ".", color="0.7", markersize=3, label="each step")
    stretches = np.array_split(points, min(_POINTS, (len(points) + 3) // 4))
    axes.plot(*np.transpose([stretch.mean(0) for stretch in stretches]), label="average")
    axes.set(xlabel="step", ylabel=label, yscale="log" if logarithmic else "linear")
    axes.legend(frameon=False)
    with writing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=150)
