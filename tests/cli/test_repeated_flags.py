"""No flag's value vanishes."""

import click
import pytest

from forestmbr.cli.main import main
from forestmbr.cli.options.flags import Sectioned


def commands(group):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands(command) if isinstance(command, click.Group) else [command]


@pytest.mark.parametrize("command", list(commands(main)), ids=lambda command: command.name)
def test_every_flag_of_every_command(command):
    assert isinstance(command, Sectioned)
    for option in command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            with pytest.raises(click.UsageError, match="given twice, as 1 and as 2"):
                command.make_context("it", [option.opts[0], "1", option.opts[-1], "2"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--acceptor --transducer", "are both given"),
        ("--field samples=a --field samples=b", "samples is given twice"),
        ("--metric bleu:tokenize=zh,tokenize=char", "tokenize of bleu is given twice"),
        ("-n3 --num-candidates=2", "given twice"),
    ],
)
def test_values_that_conflict(flags, message, cli):
    result = cli("decode", "-", *flags.split(), stdin='{"samples": ["a"]}')
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_same_value_may_be_repeated(cli):
    flags = ["-n", "1", "-n", "1", "--ids", "--ids", "--metric", "chrf++:word_order=1"]
    assert cli("decode", "-", *flags, stdin="a\n").stdout == "0 a\n"
