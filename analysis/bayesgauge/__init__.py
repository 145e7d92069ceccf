"""Tell whether Bayesian inference is right, by comparing it with the true posterior.

Names are imported on first use, so that work which needs no PyMC never waits for it.
"""

import lazy_loader

import bayesgauge_models  # noqa: F401  (it finds PyTensor a folder, before PyMC is imported)

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
