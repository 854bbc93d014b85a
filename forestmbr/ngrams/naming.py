"""An alias, by which stored pickles find `NgramValues`."""

from forestmbr.ngrams.ids import NgramValues as NgramValues
