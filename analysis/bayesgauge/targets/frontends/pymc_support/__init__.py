"""How a PyMC model is read and compiled, for ``pymc_model.py``."""
