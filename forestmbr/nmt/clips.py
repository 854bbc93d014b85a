"""Reading short clips of audio."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestmbr.core.errors import InputError, check_count, require
from forestmbr.formats.options import PathLike

Clip: TypeAlias = PathLike | tuple[ArrayLike, int]
"""A file, or samples with their rate."""

SECONDS = 30  # Whisper's window


def key_of(clip: Clip, position: int) -> str:
    return str(position) if isinstance(clip, tuple) else Path(clip).stem


def check_clip(clip: Clip, position: int) -> None:
    """Refuse a clip that cannot be opened or is too long. Of a file, only the header is read."""
    if isinstance(clip, str | os.PathLike):
        with _opened(clip):
            pass
    elif isinstance(clip, tuple) and len(clip) == 2:
        _given(clip, position)
    else:
        raise InputError(f"clip {position}: give a file, or a pair of samples and their rate")


def read_clip(clip: Clip, position: int, rate: int) -> NDArray[np.float32]:
    """Return the mean of the channels, at this sampling rate."""
    if isinstance(clip, tuple):
        samples, own_rate = _given(clip, position)
    else:
        with _opened(clip) as sound:
            samples, own_rate = sound.read(dtype="float32", always_2d=True), sound.samplerate
    if not np.isfinite(samples).all():
        raise InputError(f"{place_of(clip, position)}: some samples are not finite")
    mono: NDArray[np.float32] = samples.mean(1)
    return (
        mono if own_rate == rate else require("soxr", extra="audio").resample(mono, own_rate, rate)
    )


def place_of(clip: Clip, position: int) -> str:
    return f"clip {position}" if isinstance(clip, tuple) else os.fspath(clip)


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    soundfile, name = require("soundfile", extra="audio"), os.fspath(path)
    if not Path(path).is_file():
        cause = "it is not a regular file" if Path(path).exists() else "there is no such file"
        raise InputError(f"{name}: {cause}")
    try:
        with soundfile.SoundFile(os.fsencode(name)) as sound:
            _check_length(name, sound.frames, sound.samplerate)
            yield sound
    except (soundfile.SoundFileError, TypeError) as error:  # the second for a file of bare samples
        cause = getattr(error, "error_string", "It has no header.")
        raise InputError(f"{name}: cannot read it as WAV, FLAC, Ogg or MP3. {cause}") from None


def _given(clip: tuple[ArrayLike, int], position: int) -> tuple[NDArray[np.float32], int]:
    samples, place = np.asarray(clip[0]), place_of(clip, position)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise InputError(f"{place}: give the samples as floats from -1 to 1")
    check_count("a sampling rate", clip[1])
    samples = samples[:, None] if samples.ndim == 1 else samples
    _check_length(place, len(samples), clip[1])
    if samples.shape[1] > len(samples):
        raise InputError(f"{place}: give a column for each channel, and not a row")
    return samples.astype(np.float32, copy=False), clip[1]


def _check_length(place: str, frames: int, rate: int) -> None:
    if not frames:
        raise InputError(f"{place}: it holds no sound")
    if frames > SECONDS * rate:
        seconds = np.ceil(10 * frames / rate) / 10
        raise InputError(
            f"{place}: it lasts {seconds:,.1f} s, but Whisper hears {SECONDS} s at a time; "
            "cut it into clips at its pauses"
        )
