"""The ``forestmbr`` command: finds the subcommands and turns errors into one line."""

import atexit
import gc
import importlib
import logging
import sys
import warnings
from typing import Any

import click

from forestmbr.core.errors import InputError, InputWarning, MissingExtraError, SentenceMemoryError

# Each is the function of that name in the module of that name.
_COMMANDS = (
    "decode",
    "combine",
    "translate",
    "transcribe",
    "kbest",
    "stats",
    "ngrams",
    "convert",
    "draw",
    "tune",
    "train",
)
_SECOND_NAMES = {"generate": "translate"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        cmd_name = _SECOND_NAMES.get(cmd_name, cmd_name)
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"forestmbr.cli.{cmd_name}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("forestmbr"), _Notices()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", InputWarning)
                warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (InputError, MissingExtraError, OSError) as error:
            _say(f"error: {error}")
            ctx.exit(2)
        except MemoryError as error:
            _say(f"error: {error if isinstance(error, SentenceMemoryError) else 'out of memory'}")
            ctx.exit(2)
        finally:
            logger.removeHandler(handler)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def _say(message: str) -> None:
    from tqdm import tqdm

    line = message.replace("\n", "\\n").replace("\r", "\\r")  # an id may hold a line break
    tqdm.write(f"forestmbr: {line}", file=sys.stderr)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="forestmbr")
def main() -> None:
    """Choose a model's best output from its whole distribution."""
    # Importing numba makes many lasting objects; sweeping them would take a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
