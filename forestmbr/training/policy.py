"""An alias, by which stored pickles find `GaussianPolicy`."""

from forestmbr.nmt.policy import GaussianPolicy as GaussianPolicy
