"""Plots. Each takes ``ax=`` and returns the matplotlib axes.

For traces, ranks and autocorrelation use ArviZ: ``az.plot_trace(result["nuts"].draws)``.
"""

from bayesgauge.reports.error_plots import errors
from bayesgauge.reports.evidence_plots import evidence, sensitivity
from bayesgauge.reports.fit_plots import boundaries, fit
from bayesgauge.reports.posterior_plots import marginals, posterior

__all__ = ["boundaries", "errors", "evidence", "fit", "marginals", "posterior", "sensitivity"]
