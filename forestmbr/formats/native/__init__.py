"""The project's own text and binary formats."""
