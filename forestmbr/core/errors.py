"""The project's errors and its warning."""

import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the place and the cause."""


class SetupError(InputError):
    """A fault that is no sentence's own, so that a run stops even if it skips bad sentences."""


class JoinLimitError(InputError):
    """A forest's subwords make too many words."""


class InputWarning(UserWarning):
    """Input that is legal, but probably not what was meant."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class SentenceMemoryError(MemoryError):
    """Memory ran out, and the message names the sentence."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    options = list(choices)
    if value not in options:
        raise InputError(f"{name} must be one of {', '.join(options)}, not {value!r}")


def check_count(name: str, value: int, *, least: int = 1) -> None:
    if not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {module}: in the forestmbr checkout, run pip install ".[{extra}]"'
        ) from error


def out_of_memory(
    place: str, remedy: str = "prune it, or give a lower -k or fewer --jobs"
) -> MemoryError:
    return SentenceMemoryError(f"{place}: out of memory; {remedy}")
