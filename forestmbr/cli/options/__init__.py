"""Flags, built from the declarations of the options."""
