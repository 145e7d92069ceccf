"""Inference methods. They see a model only through its PyMC log density."""
