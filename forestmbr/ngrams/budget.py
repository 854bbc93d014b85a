"""The default budget of an exact search, apart from the kernels so that ``--help`` can show it."""

BUDGET = 10_000_000
"""The most edges that an exact search may split a forest into."""
