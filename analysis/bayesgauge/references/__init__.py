"""True posteriors, each with a bound on its own error."""
