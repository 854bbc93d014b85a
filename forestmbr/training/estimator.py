"""An alias, by which stored pickles find `RiskEstimator`."""

from forestmbr.metrics.neural.estimator import RiskEstimator as RiskEstimator
