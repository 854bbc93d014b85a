"""Record ``answers.txt`` and ``stored.zip`` from whichever forestmbr is importable.

They hold what the released commit did, so a new case is recorded from that commit too:

    git worktree add ../released 9ef2134
    cp -r tests/released ../released/tests/
    (cd ../released && MALLOC_PERTURB_=255 python -m tests.released.record)
    cp ../released/tests/released/{answers.txt,stored.zip} tests/released/

That variable makes glibc zero new memory. A pickled derivation holds the unused parts of the
k-best search's buffers, which would otherwise be noise that does not compress.
"""

import pickle
import pkgutil
import re
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import forestmbr as fm
from tests.released.calls import CALLS, PICKLES
from tests.released.corpus import write_inputs
from tests.released.running import (
    ANSWERS,
    STORED,
    evaluate,
    inside,
    listed,
    run_call,
    run_command,
)


def interrupt(command):
    """Press Ctrl-C after two sentences."""
    sink_class = pkgutil.resolve_name("forestmbr.corpus.resuming:Sink")  # as in 9ef2134
    add = sink_class.add

    def add_two(sink, *arguments, **options):
        if sink.done.sentences == 2:
            raise KeyboardInterrupt
        add(sink, *arguments, **options)

    with (
        mock.patch.object(sink_class, "add", add_two),
        mock.patch("tests.released.running._files", list),
    ):
        run_command(command)


def answers(folder, store):
    for command in listed("commands.txt"):
        with inside(folder):
            yield command, run_command(command)
    for call in CALLS:
        with inside(folder):
            yield call, run_call(call)
    for name, (making, using) in PICKLES.items():
        with inside(folder):
            store(f"{name}.pickle", data := pickle.dumps(evaluate(making)))
        with inside(folder):
            yield f"{name}.pickle", run_call(using, it=pickle.loads(data))
    for number, command in enumerate(listed("interrupted.txt")):
        with inside(folder):
            interrupt(command)
            for path in sorted(Path().glob("out*")):
                store(f"interrupted/{number}/{path}", path.read_bytes())
            yield f"{command} --resume", run_command(f"{command} --resume")


def shortened(line):
    return re.sub(
        r"\d+\.\d{10,}(e-\d+)?", lambda number: repr(float(f"{float(number[0]):.8g}")), line
    )


def main():
    print(f"recording from {Path(fm.__file__).parent}")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(STORED, "w") as archive:

        def store(name, data):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)

        write_inputs(Path(folder))
        with ANSWERS.open("w", encoding="utf-8", newline="\n") as stream:
            for case, lines in answers(Path(folder), store):
                print(f"=== {case}", *map(shortened, lines), sep="\n", file=stream)


if __name__ == "__main__":
    main()
