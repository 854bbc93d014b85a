"""Toolkits' n-best lists, and flat text."""
