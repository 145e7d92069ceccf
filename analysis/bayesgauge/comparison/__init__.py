"""Choosing between models of the same observations."""
