"""The translation forests of cdec and Moses."""
