"""An alias, by which stored pickles of decisions find their derivations' edges."""

from forestmbr.inference.edge_paths import _positions as _positions
