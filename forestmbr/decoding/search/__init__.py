"""Searches beyond a list of hypotheses."""
