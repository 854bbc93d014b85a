"""Steps 1 and 2 in this process, for the commands that describe or convert evidence."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from forestmbr.core.errors import SentenceMemoryError, out_of_memory, warn
from forestmbr.core.kinds import Join
from forestmbr.corpus.evidence import Item, joined
from forestmbr.corpus.rescorer import Rescorer
from forestmbr.formats.options import BESIDE
from forestmbr.formats.output.progress import progress
from forestmbr.formats.read import checked_options, count_sentences, find_files, read_files
from forestmbr.formats.weights import weight_files


class Items:
    """A command's reweighted forests and lists. Iterating reads them, and shows progress."""

    def __init__(
        self,
        paths: Sequence[str],
        format: str | None,
        join: Join | None,
        options: Mapping[str, Any],
        rescoring: Mapping[str, Any],
    ) -> None:
        self.paths, self._format, self._join = find_files(paths), format, join
        self.options, self._place = checked_options(format, **options), "before the first sentence"
        named = [*weight_files(options.get("weights")), *map(options.get, BESIDE)]
        self.files = [*self.paths, *map(os.fspath, filter(None, named))]
        self.rescorer = Rescorer.taken(dict(rescoring), self.options)
        self.files += self.rescorer.how.files if self.rescorer else []

    def __iter__(self) -> Iterator[Item]:
        join, rescorer = self._join, self.rescorer
        options = rescorer.for_readers if rescorer else self.options
        items = read_files(
            self.paths, self._format, replace(options, word_reward=0.0) if join else options
        )
        self._place = "reading the first sentence"
        for item in progress(items, total=count_sentences(self.paths, self._format)):
            self._place = f"sentence {item.id}"
            item = joined(item, join, options.word_reward) if join else item
            if rescorer and (item := rescorer(item)).approximations:
                warn("rescoring is approximate, as it keeps only each sentence's best strings")
            yield item
            self._place = f"after sentence {item.id}"

    @contextlib.contextmanager
    def naming_the_sentence(self) -> Iterator[None]:
        """Say how far the work had come, if memory runs out."""
        try:
            yield
        except SentenceMemoryError:
            raise
        except MemoryError:
            raise out_of_memory(self._place, "prune the forests, or ask for less") from None
