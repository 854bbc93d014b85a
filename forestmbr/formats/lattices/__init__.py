"""Lattices of speech recognisers and decoders, and beam histories."""
