"""Files with a line for each sentence: plain, Kaldi's ``key words``, or NIST's ``words (key)``."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, islice, zip_longest
from typing import IO, Any, Literal, NamedTuple, TypeAlias

from forestmbr.core.errors import InputError, warn
from forestmbr.core.files import COMPRESSED
from forestmbr.corpus.pairing import MAIN, Entry, Side, paired
from forestmbr.formats.keys import Key
from forestmbr.formats.options import PathLike
from forestmbr.formats.pieces import count_lines, decoded_line, undecoded_lines
from forestmbr.formats.scan.source import file_name, is_regular, quoted

Layout: TypeAlias = Literal["trn", "kaldi"]

_HEAD, SAMPLE = 200, 8  # the lines and the other input's keys that settle a layout
_TRN_KEY = re.compile(rb"\(([^\s()]++)\)")
# As in utt1 or 84-121123-0000, but not 1984, 3.5 or 12:30.
_LIKE_A_KEY = re.compile(r"(?=.*\d)(?![\d.:]*+\Z)\w[\w.:/@+=-]*+(?<=\w)")
_TIMED_NAME = re.compile(rf"\.(stm|ctm)({'|'.join(map(re.escape, COMPRESSED))})?\Z", re.IGNORECASE)
_LABEL = re.compile(r"[A-Za-z]\d++")
_MARKUP = {
    "alternatives in braces": re.compile(rb"\{[^{/]*+/"),
    "<s> and </s>": re.compile(rb"</s>"),  # as Sphinx's transcripts have them
}


def split_key(line: bytes, layout: Layout) -> tuple[str, bytes] | None:
    """Return a line's key and words."""
    if layout == "kaldi":
        key, *words = line.strip().split(None, 1) or [b""]
    else:
        line = line.strip()
        found = _TRN_KEY.fullmatch(line, max(line.rfind(b"("), 0))
        key, words = (found[1], [line[: found.start()].rstrip()]) if found else (b"", [])
    return (key.decode(errors="replace"), b"".join(words)) if key else None


def is_filler(line: bytes) -> bool:
    return not line.strip() or line.startswith(b";;")


class _Guess(NamedTuple):
    """A layout in which most of the first lines have different keys."""

    layout: Layout
    keys: list[str]
    named: bool
    """Whether those look like keys, and not like words or numbers."""
    wordy: bool
    """Whether most lines have words too."""
    strict: bool
    """Whether each line also has a key of its own. One line's first field proves nothing."""

    @property
    def numbered(self) -> bool:
        return self.strict and all(map(str.isdecimal, self.keys))


class Lines:
    """A text file. Its lines stay whole, unless `settle` finds that they have keys."""

    def __init__(self, path: PathLike, keys: bool | None, role: str = "") -> None:
        self.path, self.keys = os.fspath(path), keys
        self.name = f"--{role}" if role else file_name(self.path)
        self.layout: Layout | None = None
        self._unread: Iterator[bytes] | None = None  # a pipe's lines
        self._settled = False

    @property
    def seems_plain(self) -> bool:
        """Whether it should have exactly a line for each sentence, as far as is known."""
        if self._settled or not is_regular(self.path):
            return self.layout is None
        return self.guess is None or not (self.keys or self.guess.named)

    @cached_property
    def head(self) -> list[bytes]:
        head = list(islice(lines := undecoded_lines(self.path), _HEAD))
        if is_regular(self.path):
            lines.close()
        else:
            self._unread = chain(head, lines)
        return head

    @cached_property
    def guess(self) -> _Guess | None:
        if self.keys is False:
            return None
        head = [line for line in self.head if not is_filler(line)]
        guesses = []
        layout: Layout
        for layout in "trn", "kaldi":
            parts = [found for line in head if (found := split_key(line, layout))]
            keys = list(dict.fromkeys(key for key, _ in parts))
            named = 3 * sum(bool(_LIKE_A_KEY.fullmatch(key)) for key, _ in parts) > 2 * len(head)
            if 2 * len(keys) > len(head) or (named and len(keys) > 1):
                wordy = 2 * sum(bool(words) for _, words in parts) > len(head)
                strict = wordy and len(keys) == len(head) > (layout == "kaldi")
                guesses.append(_Guess(layout, keys, named, wordy, strict))
        return max(guesses, key=lambda each: (each.named, len(each.keys)), default=None)

    @property
    def starts_with_labels(self) -> bool:
        """Whether the first fields are such as Q1, which is as likely a part of the text."""
        guess = self.guess
        return bool(guess and guess.layout == "kaldi" and all(map(_LABEL.fullmatch, guess.keys)))

    def settle(self, known: Collection[str]) -> None:
        """Decide whether the lines have keys, given some of another input's."""
        if self._settled:
            return
        self._settled = True
        if (guess := self.guess) is None:
            self._note_keys_elsewhere(known)
            return
        if self.keys or (guess.layout == "trn" and guess.named and len(guess.keys) > 1):
            self.layout = guess.layout
            return
        hits = self._hits(guess.layout, known) if known and (guess.named or guess.wordy) else 0
        if hits and (guess.named or (guess.strict and hits == len(set(known)))):
            self.layout = guess.layout
        elif guess.named or guess.numbered or 2 * hits > len(set(known)):
            self.doubt()
        else:
            self._note_keys_elsewhere(known)

    def _note_keys_elsewhere(self, known: Collection[str]) -> None:
        """Warn of keys on only some lines, or in a layout such as ``key,words``."""
        for key in filter(_LIKE_A_KEY.fullmatch, known):
            name = re.escape(key.encode())
            at_an_end = re.compile(rb"^\W{0,4}%b(?![\w-])|[\t,;|(] ?%b[^a-zA-Z]*+$" % (name, name))
            if any(map(at_an_end.search, self.head)):
                warn(
                    f"{file_name(self.path)}: some lines hold keys, such as {quoted(key)}, but "
                    "those are taken for words and the lines are paired by position; write each as "
                    "'key words' or 'words (key)', or confirm this with --no-keys"
                )
                return

    def doubt(self) -> None:
        assert self.guess is not None
        place = "end" if self.guess.layout == "trn" else "start"
        warn(
            f"{file_name(self.path)}: the lines may {place} with keys, such as "
            f"{quoted(self.guess.keys[0])}, but those are taken for words; say which with --keys "
            "or --no-keys (in Python, keys=)"
        )

    def __iter__(self) -> Iterator[bytes]:
        """Yield the whole lines."""
        return undecoded_lines(self.path) if self._unread is None else self._unread

    def side(self, *, may_have_more: bool = False) -> Side:
        entries = map(Entry, self) if self.layout is None else self._keyed(self.layout)
        return Side(self.name, entries, may_have_more)

    def _keyed(self, layout: Layout) -> Iterator[Entry]:
        name, unwarned = file_name(self.path), dict(_MARKUP if layout == "trn" else {})
        for position, line in enumerate(self):
            if is_filler(line):
                continue
            text = decoded_line(line, self.path, position)  # while its place is known
            if (found := split_key(line, layout)) is None:
                cause = f"{quoted(text)} does not end with a key in parentheses, as the others do"
                raise InputError(f"{name}, line {position + 1}: {cause}")
            for markup in [each for each, pattern in unwarned.items() if pattern.search(line)]:
                del unwarned[markup]
                warn(f"{name}, line {position + 1}: {markup} are taken for words")
            yield Entry(found[1], Key(found[0]))

    def _hits(self, layout: Layout, known: Collection[str]) -> int:
        """Count the known keys that the whole file has. A pipe is copied, to be read again."""
        absent, lines = set(known), iter(self)
        copy = None if self._unread is None else tempfile.TemporaryFile()  # noqa: SIM115
        for line in lines:
            if found := split_key(line, layout):
                absent.discard(found[0])
            if copy is not None:
                copy.write(line + b"\n")
            if not absent:
                break
        if copy is not None:
            self._unread = chain(_replayed(copy), lines)
        return len(set(known)) - len(absent)


def _replayed(copy: IO[bytes]) -> Iterator[bytes]:
    with copy:
        copy.seek(0)
        yield from (line[:-1] for line in copy)


def with_lines(first: Side, files: Iterable[Lines], keys: bool | None) -> Iterator[Entry]:
    """Add each file's line to the first input's entries."""
    for file in files:
        sample: list[Entry] = []
        if keys is None:
            for entry in islice(first.entries, SAMPLE):
                sample.append(entry)
                if entry.key and entry.key.kind == "number":
                    break
        file.settle([each.key.text for each in sample if each.key and each.key.kind != "number"])
        first = first._replace(entries=chain(sample, first.entries))
        first = paired(first, file.side(may_have_more=True), keys)
    yield from first.entries


def with_references(
    entries: Iterable[Entry], paths: Sequence[PathLike], keys: bool | None
) -> Iterator[tuple[Any, list[str]]]:
    """Yield each entry's value with its references."""
    files = reference_files(paths, keys)
    for position, entry in enumerate(with_lines(Side(MAIN, iter(entries)), files, keys)):
        value, *lines = entry.values
        pairs = zip(lines, paths, strict=True)
        yield value, [decoded_line(line, path, position) for line, path in pairs]


def reference_files(paths: Sequence[PathLike], keys: bool | None) -> list[Lines]:
    for path in paths:
        if timed := _TIMED_NAME.search(os.fspath(path)):
            raise InputError(
                f"{file_name(os.fspath(path))}: references cannot be {timed[1].upper()}; score "
                "against it with sclite, or give a line of key and words for each recording"
            )
    roles = (f"references {path}" if n else "references" for n, path in enumerate(paths))
    files = [Lines(path, keys, role) for path, role in zip(paths, roles, strict=True)]
    common_length(files)
    return files


def sample_of_keys(files: Iterable[Lines]) -> list[str]:
    """Return some keys of the first file whose lines look keyed.

    Plain translations of one text often start with the same words, so other fields prove nothing.
    """
    guesses = filter(None, (file.guess for file in files))
    return next((each.keys[:SAMPLE] for each in guesses if each.named and each.keys[1:]), [])


def settle_together(files: Sequence[Lines], beside: Sequence[Lines]) -> None:
    """Settle files that have only each other's keys to go by."""
    if _share_labels(files) and not sample_of_keys(beside):
        return
    for file in files:
        file.settle(sample_of_keys(other for other in [*files, *beside] if other is not file))
    _note_a_guessed_join(files)
    guesses = filter(None, (file.guess for file in files))
    orders = [each.keys for each in guesses if each.strict and not (each.numbered or each.named)]
    shuffled = len(set(map(frozenset, orders))) == 1 < len(set(map(tuple, orders)))
    if shuffled and len(orders) == len(files) and files[0].layout is None:
        files[0].doubt()


def _note_a_guessed_join(files: Sequence[Lines]) -> None:
    """Warn where lines leave their positions on the strength of their first words alone."""
    guesses = [file.guess for file in files if file.layout == "kaldi" and file.guess]
    if files[0].keys or len(guesses) < len(files):
        return
    if len({tuple(each.keys) for each in guesses}) > 1:
        warn(
            f"the files' lines start with keys, such as {quoted(guesses[0].keys[0])}, that do not "
            "line up, so they are joined on those; confirm this with --keys (in Python, keys=True)"
        )


def _share_labels(files: Sequence[Lines]) -> bool:
    """Whether the files' lines start with the same labels in the same order."""
    if files[0].keys or not all(is_regular(file.path) for file in files):
        return False
    rows = ({tuple(line.split()[:1]) for line in row} for row in zip_longest(*files, fillvalue=b""))
    return files[0].starts_with_labels and all(len(starts) == 1 for starts in rows)


def side_by_side(files: Sequence[Lines], keys: bool | None) -> Iterator[Entry]:
    """Yield each sentence's line from every settled file, in the order of the first."""
    return reduce(partial(paired, keys=keys), (file.side() for file in files)).entries


def common_length(files: Iterable[Lines]) -> int | None:
    """Return the lines that each plain file has, or refuse unequal ones. Pipes are left alone."""
    paths = [file.path for file in files if file.seems_plain]
    counts = {path: count for path in paths if (count := count_lines(path)) is not None}
    if len(set(counts.values())) > 1:
        raise unequal_lines(counts)
    return next(iter(counts.values()), None)


def unequal_lines(counts: Mapping[str, int]) -> InputError:
    (first, expected), *others = counts.items()
    path, count = next(other for other in others if other[1] != expected)
    return InputError(f"{file_name(path)} has {count} lines, but {file_name(first)} has {expected}")
