"""Measurements of multilevel references, and of the verdicts that rest on them."""
