"""Writes api.md and commands.md from the docstrings and help texts. A test keeps them current."""

import importlib
import inspect
from pathlib import Path

import click

from forestmbr.cli.main import main

PACKAGES = ("forestmbr", "forestmbr.nmt", "forestmbr.training", "forestmbr.testing")

# A class's other methods and properties are the library's own.
MEMBERS = {
    "Candidates": "tokens probabilities systems scaled with_word_reward with_weights "
    "with_system_weights to_forest",
    "Decision": "text index gain risk risks ranking top derivation empty exact",
    "Derivation": "tokens edges features tree forest",
    "Forest": "from_arrays num_nodes num_edges is_lattice edges "
    "scaled with_word_reward with_weights",
    "ForestBuilder": "node add_edge build",
    "LatticeBuilder": "node add_arc add_final build",
    "BeamHistory": "prefix text best_finished candidates",
    "StepModel": "continuations symbols",
    "TransformersModel": "search",
    "RiskEstimator": "load save",
    "GaussianPolicy": "load save",
}
NOT_CONSTRUCTED = {"BeamHistory", "Decision", "Derivation", "Forest", "StepModel"}


def public_items():
    """Each public function, class and member as ``(package, call, object)``."""
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            item = getattr(package, name)
            bare = name in NOT_CONSTRUCTED or issubclass(_as_class(item), Exception)
            yield package.__name__, name + ("" if bare else _parameters(item)), item
            for member in MEMBERS.get(name, "").split():
                value = getattr(item, member)
                call = _parameters(value) if inspect.isroutine(value) and callable(value) else ""
                yield package.__name__, f"{name}.{member}{call}", value


def commands():
    context = click.Context(main, info_name="forestmbr", **main.context_settings)
    for name in main.list_commands(context):
        command = main.get_command(context, name)
        own = click.Context(command, context, name, terminal_width=100, max_content_width=100)
        yield own
        for part in command.list_commands(own) if isinstance(command, click.Group) else ():
            yield click.Context(command.get_command(own, part), own, part)


def _as_class(item):
    return item if isinstance(item, type) else object


def _parameters(function):
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def api_page():
    lines, current = ["# Python reference", "", "Only what is listed here is public."], None
    for package, call, item in public_items():
        if package != current:
            lines += ["", f"## {package}"]
            current = package
        name = call.split("(")[0]
        text = inspect.cleandoc(item.__doc__ or "")
        lines += ["", f"{'####' if '.' in name else '###'} {name}"]
        if "(" in call or text:
            body = [call, text] if "(" in call else [text]
            lines += ["", "```text", "\n\n".join(filter(None, body)).replace("``", "`"), "```"]
    return "\n".join(lines) + "\n"


def commands_page():
    lines = [
        "# Command reference",
        "",
        "Results go to standard output; progress and warnings go to standard error. Bad input",
        "exits with status 2 and one line that names the file, the place and the cause.",
    ]
    for context in commands():
        lines += ["", f"## {context.command_path}", "", "```text", context.get_help(), "```"]
    return "\n".join(lines) + "\n"


PAGES = {"api.md": api_page, "commands.md": commands_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), "utf-8")
