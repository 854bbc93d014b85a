"""Edit alignment of texts with each other and with lattices."""
