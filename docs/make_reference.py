"""Write api.md, commands.md, and the marked tables of other pages. A test keeps them current."""

import dataclasses
import functools
import importlib
import inspect
import json
import re
from pathlib import Path

import click

from forestmbr.cli.main import main
from forestmbr.core.options import options_of
from forestmbr.formats.catalog import FORMATS, PARTICULAR
from forestmbr.formats.options import Options
from forestmbr.metrics.catalog import METRICS
from forestmbr.metrics.neural.encoders import Pretrained
from forestmbr.metrics.protocols import FeatureMetric, MatchMetric

PACKAGES = ("forestmbr", "forestmbr.nmt", "forestmbr.training", "forestmbr.testing")

# A class's other methods and properties are the library's own.
MEMBERS = {
    "Candidates": "tokens probabilities systems scaled with_word_reward with_weights "
    "with_system_weights to_forest",
    "Decision": "text index gain risk risks ranking top answer derivation empty exact",
    "Derivation": "tokens edges features tree forest",
    "Forest": "from_arrays num_nodes num_edges is_lattice edges times "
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
    """Yield each public function, class and member as ``(package, call, object)``."""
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


def metric_classes():
    """Return each metric's class, with the names that stand for it."""
    classes = {}
    for name, entry in METRICS.items():
        module, _, kind = f"forestmbr.metrics.{entry.home}".rpartition(".")
        spelled = f"`{name}:{entry.argument}`" if entry.argument else f"`{name}`"
        spelled += f" (`{entry.preset}`)" if entry.preset else ""
        classes.setdefault(getattr(importlib.import_module(module), kind), []).append(spelled)
    return classes


def metric_rows():
    yield "Name", "Class", "Value", "Consensus", "[GPU](gpu.md)"
    on_gpu = MatchMetric, Pretrained
    for kind, names in metric_classes().items():
        value = re.split(r"\.\s", inspect.getdoc(kind) + " ")[0].replace("``", "`")
        able = ("yes" if issubclass(kind, each) else "" for each in (FeatureMetric, on_gpu))
        yield ", ".join(names), f"`{kind.__name__}`", value, *able


def metric_option_rows():
    yield "Class", "Options and their defaults"
    for kind in filter(dataclasses.is_dataclass, metric_classes()):
        options = [f"`{each.name}={_literal(each.default)}`" for each in dataclasses.fields(kind)]
        yield f"`{kind.__name__}`", ", ".join(options)


def format_option_rows():
    yield "Flag", "Keyword of `fm.read`", "Formats", "Meaning"
    for name, option in options_of(Options).items():
        flags = ", ".join(option.flags or [option.flag]).replace("/", ", ").split(", ")
        if option.metavar:
            flags[-1] += f" {option.metavar}"
        choices = f" One of {_codes(option.choices)}." if option.choices else ""
        formats = _codes(PARTICULAR.get(name, ())) or "all"
        yield _codes(flags), f"`{name}`", formats, option.help + choices


def _literal(value):
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _codes(names):
    return ", ".join(f"`{name}`" for name in names)


TABLES = {
    "metrics": metric_rows,
    "metric-options": metric_option_rows,
    "format-options": format_option_rows,
}
MARKED = re.compile(
    r"(<!-- ([\w-]+): written by make_reference\.py -->\n).*?(?=<!-- end -->)", re.S
)


def with_tables(name):
    """Return a page that is written by hand, with its marked tables made anew."""

    def table(match):
        header, *rows = TABLES[match[2]]()
        cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
        lines = [f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *cells]]
        return f"{match[1]}\n{''.join(lines)}\n"

    return MARKED.sub(table, Path(__file__).with_name(name).read_text("utf-8"))


def formats_page():
    """Return formats.md. Its table of formats says more than the catalog, so it is only checked."""
    page = with_tables("formats.md")
    described = page.partition("## The formats")[2].partition("\n## ")[0]
    missing = [name for name in FORMATS if f"\n| `{name}` |" not in described]
    assert not missing, f"add {', '.join(missing)} to the table of formats in formats.md"
    return page


PAGES = {
    "api.md": api_page,
    "commands.md": commands_page,
    "metrics.md": functools.partial(with_tables, "metrics.md"),
    "formats.md": formats_page,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), "utf-8")
