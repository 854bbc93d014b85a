"""A finished drawing, and Graphviz, which renders it."""

import html
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from forestmbr.core.errors import InputError, MissingExtraError, check_choice
from forestmbr.core.files import writing

FORMATS = ("svg", "png", "dot")
_SUFFIXES = {".svg": "svg", ".png": "png", ".dot": "dot", ".gv": "dot"}
_LAYOUT_SECONDS = 120
_PNG = ("-Gdpi=144", "-Gsize=100,100")  # the size, in inches, only ever shrinks a picture


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing, which shows itself in a notebook. Only ``svg`` and ``png`` need Graphviz."""

    dot: str

    @cached_property
    def svg(self) -> str:
        return self._rendered("-Tsvg").decode()

    @cached_property
    def png(self) -> bytes:
        return self._rendered("-Tpng", *_PNG)

    def save(self, path: str | os.PathLike[str], *, format: str | None = None) -> None:
        """Write ``svg``, ``png`` or ``dot``: by default, as the file's suffix says."""
        data = encoded(self, format_for(path, format))
        with writing(path) as stream:
            stream.write(data)

    def __repr__(self) -> str:
        return "<Picture: use .svg, .png, .dot or .save(path)>"

    def _repr_html_(self) -> str:
        try:
            svg = self.svg[self.svg.index("<svg") :]
        except (MissingExtraError, InputError) as error:
            return f"<p><small>No picture: {html.escape(str(error))}</small></p>"
        return f'<div style="overflow-x: auto">{svg}</div>'

    def _rendered(self, *flags: str) -> bytes:
        if (program := shutil.which("dot")) is None:
            raise MissingExtraError(
                "SVG and PNG need Graphviz's program dot: run apt install graphviz, "
                "brew install graphviz or conda install graphviz (DOT output needs nothing)"
            )
        try:
            done = subprocess.run(
                [program, *flags],
                input=self.dot.encode(),
                capture_output=True,
                timeout=_LAYOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise InputError(
                f"Graphviz found no layout in {_LAYOUT_SECONDS} s; give a lower --max-edges"
            ) from None
        if done.returncode or not done.stdout:
            cause = " ".join(done.stderr.decode(errors="replace").split())[:200]
            raise InputError(f"Graphviz failed with status {done.returncode}: {cause}")
        return done.stdout


def encoded(picture: Picture, format: str) -> bytes:
    return (
        picture.png
        if format == "png"
        else (picture.svg if format == "svg" else picture.dot).encode()
    )


def format_for(path: str | os.PathLike[str], format: str | None) -> str:
    if format is not None:
        check_choice("the picture's format", format, FORMATS)
        return format
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise InputError(
            f"{path}: end the name with .svg, .png or .dot, or name the format with --to "
            "(in Python, format=)"
        )
    return _SUFFIXES[suffix]
