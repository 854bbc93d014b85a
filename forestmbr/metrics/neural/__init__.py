"""Metrics that are torch models, and their checkpoints."""
