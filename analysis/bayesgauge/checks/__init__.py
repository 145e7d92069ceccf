"""Judging draws, kernels and whole procedures against the truth."""
