"""An alias, by which stored pickles find `Summary`."""

from forestmbr.corpus.run import Summary as Summary
