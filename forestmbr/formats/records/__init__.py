"""Records with named fields."""
