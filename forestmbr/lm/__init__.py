"""Language models, and rescoring by them."""
