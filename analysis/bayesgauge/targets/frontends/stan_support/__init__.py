"""How a Stan program is run and its output read, for ``stan_model.py``."""
