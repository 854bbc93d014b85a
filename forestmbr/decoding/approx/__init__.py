"""Cheaper, approximate expected gains."""
