"""Plots. Each takes ``ax=`` and returns the matplotlib axes.

For traces, ranks and autocorrelation use ArviZ: ``az.plot_trace(result["nuts"].draws)``.
"""

from bayesgauge.reports.error_plots import errors
from bayesgauge.reports.estimate_plots import estimates
from bayesgauge.reports.evidence_plots import evidence, sensitivity
from bayesgauge.reports.fit_plots import boundaries, curves, fit, plug_in
from bayesgauge.reports.marginal_plots import marginals
from bayesgauge.reports.method_plots import bayes_rule, newton, path
from bayesgauge.reports.posterior_plots import posterior

__all__ = [
    "bayes_rule",
    "boundaries",
    "curves",
    "errors",
    "estimates",
    "evidence",
    "fit",
    "marginals",
    "newton",
    "path",
    "plug_in",
    "posterior",
    "sensitivity",
]
