"""The defaults of translation, apart from torch so that the command line can show them."""

from typing import Literal, TypeAlias

Evidence: TypeAlias = Literal["finished", "lattice"]
EVIDENCE = ("finished", "lattice")

# Chosen on the development set of docs/neural-results.md. No setting was significantly better
# there, and this one keeps the beam's length and returns only what the model itself finished.
RULE, CONSENSUS_METRIC = "consensus", "chrf"
ALPHA, BETA = 0.3, 0.001

PAPER_METRIC = "bleu:smooth_method=add-k-all"
BEAM, MAX_NEW_TOKENS, BATCH_ROWS = 5, 256, 80
SAMPLES, EPSILON, LEAST_EPSILON = 64, 0.02, 1e-4
POLICY_CLASH = "a policy chooses alpha and beta, so give either it or them"
