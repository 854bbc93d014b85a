"""The flags that the commands which decide share, and the headings of their help."""

from collections.abc import Callable

import click

from forestmbr.cli.metric_names import METRIC, SHORTLIST
from forestmbr.cli.output import json_option, output_option, resume_option, skip_bad_option

k_option = click.option(
    "-k",
    type=click.IntRange(min=1),
    metavar="K",
    help="Choose among a forest's K best distinct strings.  [default: 1000]",
)
_OPTIONS = (
    click.option(
        "--metric",
        type=METRIC,
        metavar="NAME",
        help="bleu, chrf, chrf++, nist, unigram-precision, wer, cer or ter, with any options, "
        "as in bleu:tokenize=zh; py:module.name for your own; or estimator:FILE, from train.  "
        "[default: bleu]",
    ),
    click.option(
        "--shortlist",
        type=SHORTLIST,
        metavar="METRIC:SIZE",
        help="MBR: weigh only the best few hypotheses by a cheap metric, as in chrf:16.",
    ),
    click.option("--source", metavar="FILE", help="The source sentences, for a batched metric."),
    click.option("--device", help="MBR: compute BLEU or chrF on this torch device, such as cuda."),
    click.option(
        "--device-memory", type=float, metavar="GIB", help="How much of it to use.  [default: 1]"
    ),
    click.option(
        "--nbest",
        type=click.IntRange(min=1),
        metavar="N",
        help="Write the N best distinct texts of each sentence, as id ||| text ||| gain.",
    ),
    click.option("--ids", is_flag=True, help="Write id, space, text, as Kaldi's scorers read."),
    json_option,
    output_option,
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Worker processes.  [default: all cores, unless the input is small or torch is used]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler's workers."),
    resume_option,
    skip_bad_option,
)
_SECTIONS = {
    "Choosing": "rule metric k search settings help",
    "Output": "output as_json nbest ids references evaluate",
    "Large corpora": "jobs scheduler resume skip_bad",
    "Evidence and hypotheses": "weighting hypotheses num_hypotheses evidence num_evidence mix "
    "system_weights source",
    "MBR": "samples seed shortlist device device_memory",
    "The rules linear and variational": "p r order order_weights word_penalty model_weight budget "
    "tokenize",
}


class Sectioned(click.Command):
    """Lists its flags under headings. Those that `_SECTIONS` leaves out are for reading."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {p.name: row for p in self.get_params(ctx) if (row := p.get_help_record(ctx))}
        sections = {
            title: [rows.pop(name) for name in names.split() if name in rows]
            for title, names in _SECTIONS.items()
        }
        for title, listed in (sections | {"Reading": list(rows.values())}).items():
            if listed:
                with formatter.section(title):
                    formatter.write_dl(listed, col_max=24)


def deciding_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
