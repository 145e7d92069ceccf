"""Posteriors whose mass is not where an integrator would look for it."""
