"""Peaks, quadrature and importance sampling, on plain arrays and functions."""
